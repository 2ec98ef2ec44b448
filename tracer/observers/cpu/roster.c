#include "tracer/observers/cpu/roster.h"

#include "base/clock.h"

#include <fcntl.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 2 * ROSTER_ROUND, READS_PER_SEARCH = 128, THREADS_PER_NOTABLE = 256 };

#define PARK_AFTER NS_PER_S
#define PARK_AFTER_IF_CROWDED (50 * NS_PER_MS)
/* The kernel adds up every thread to read a process's clock. */
#define CHECK_INTERVAL_PER_THREAD (10 * NS_PER_US)

#define MOVE_TO_BACK(queue, element)             \
    do {                                         \
        TAILQ_REMOVE(queue, element, turn);      \
        TAILQ_INSERT_TAIL(queue, element, turn); \
    } while (0)

void roster_init(struct roster *roster)
{
    TAILQ_INIT(&roster->busy);
    TAILQ_INIT(&roster->processes);
}

void roster_add_process(struct roster *roster, struct roster_process *process, pid_t pid)
{
    TAILQ_INIT(&process->parked);
    /* If it is gone already, so that this fails, the clock is lattrace's own and does no harm. */
    if (clock_getcpuclockid(pid, &process->clock) != 0)
        process->clock = CLOCK_PROCESS_CPUTIME_ID;
    process->explained_ns = process->clock_ns = clock_ns(process->clock);
    TAILQ_INSERT_TAIL(&roster->processes, process, turn);
    roster->process_count++;
}

void roster_remove_process(struct roster *roster, struct roster_process *process)
{
    TAILQ_REMOVE(&roster->processes, process, turn);
    roster->process_count--;
}

static void enter_queue(struct roster *roster, struct meter *meter, bool busy)
{
    struct meter_queue *queue = busy ? &roster->busy : &meter->process->parked;
    TAILQ_INSERT_TAIL(queue, meter, turn);
    ++*(busy ? &roster->busy_count : &meter->process->parked_count);
    meter->busy = busy;
}

void roster_remove_thread(struct roster *roster, struct meter *meter)
{
    struct meter_queue *queue = meter->busy ? &roster->busy : &meter->process->parked;
    TAILQ_REMOVE(queue, meter, turn);
    --*(meter->busy ? &roster->busy_count : &meter->process->parked_count);
    if (meter->descriptor >= 0) {
        close(meter->descriptor);
        meter->descriptor = -1;
        roster->descriptor_count--;
    }
}

static void requeue(struct roster *roster, struct meter *meter, bool busy)
{
    roster_remove_thread(roster, meter);
    enter_queue(roster, meter, busy);
}

static void read_usage(const struct meter *meter, struct proc_schedstat *usage)
{
    struct proc_stat stat;
    bool exact = meter->descriptor >= 0 ? proc_read_schedstat(meter->descriptor, usage)
                                        : proc_schedstat(meter->tid, usage);
    if (exact)
        return;
    *usage = meter->usage;
    if (proc_thread_stat(meter->tid, &stat))
        usage->cpu_ns = MAX(usage->cpu_ns, stat.user_ns + stat.kernel_ns);
}

void roster_add_thread(struct roster *roster, struct roster_process *process, struct meter *meter,
                       pid_t tid)
{
    struct proc_schedstat usage;
    *meter = (struct meter){.process = process, .tid = tid, .descriptor = -1, .moved_at = now_ns()};
    read_usage(meter, &usage);
    meter->usage = usage;
    enter_queue(roster, meter, roster->busy_count < ROSTER_ROUND);
}

void roster_renumber(struct roster *roster, struct meter *meter, pid_t tid)
{
    meter->tid = tid;
    requeue(roster, meter, true);
}

struct meter *roster_next_busy(struct roster *roster)
{
    struct meter *meter = TAILQ_FIRST(&roster->busy);
    MOVE_TO_BACK(&roster->busy, meter);
    return meter;
}

bool roster_read(struct roster *roster, struct meter *meter, int64_t now)
{
    if (meter->busy && meter->descriptor < 0 && roster->descriptor_count < MAX_DESCRIPTORS) {
        meter->descriptor = proc_open(meter->tid, "schedstat", O_RDONLY);
        roster->descriptor_count += meter->descriptor >= 0;
    }
    struct proc_schedstat usage;
    read_usage(meter, &usage);
    if (usage.cpu_ns == meter->usage.cpu_ns && usage.slices == meter->usage.slices)
        return false;
    meter->process->explained_ns += usage.cpu_ns - meter->usage.cpu_ns;
    meter->usage = usage;
    meter->moved_at = now;
    return true;
}

bool roster_rest(struct roster *roster, struct meter *meter, int64_t now)
{
    bool crowded = roster->busy_count > ROSTER_ROUND / 2;
    if (now - meter->moved_at > (crowded ? PARK_AFTER_IF_CROWDED : PARK_AFTER))
        requeue(roster, meter, false);
    return !meter->busy;
}

/* Judges by the previous reading, with which the busy threads' own have caught up since. */
static void check_clock(struct roster_process *process, int64_t now, int64_t notable_ns)
{
    int64_t threshold = notable_ns * (1 + (int64_t)process->parked_count / THREADS_PER_NOTABLE);
    if (process->clock_ns - process->explained_ns > threshold) {
        process->left_to_search = process->parked_count;
        process->clock_before_search = process->clock_ns;
    }
    process->clock_ns = clock_ns(process->clock);
    process->next_check = now + (int64_t)process->parked_count * CHECK_INTERVAL_PER_THREAD;
}

/* Returns how many threads it read. */
static size_t search_process(struct roster *roster, struct roster_process *process, int64_t now,
                             size_t limit)
{
    size_t count = MIN(limit, MIN(process->left_to_search, process->parked_count));
    for (size_t i = 0; i < count; i++) {
        struct meter *meter = TAILQ_FIRST(&process->parked);
        requeue(roster, meter, roster_read(roster, meter, now));
    }
    process->left_to_search = count < limit ? 0 : process->left_to_search - count;
    /* What is still unexplained was used by threads that have exited. */
    if (process->left_to_search == 0)
        process->explained_ns = MAX(process->explained_ns, process->clock_before_search);
    return count;
}

void roster_search(struct roster *roster, int64_t now, int64_t notable_ns)
{
    size_t reads = 0;
    for (size_t i = 0; i < roster->process_count && reads < READS_PER_SEARCH; i++) {
        struct roster_process *process = TAILQ_FIRST(&roster->processes);
        MOVE_TO_BACK(&roster->processes, process);
        if (process->left_to_search == 0 && process->parked_count > 0 &&
            now >= process->next_check) {
            check_clock(process, now, notable_ns);
            reads++;
        }
        if (process->left_to_search > 0)
            reads += search_process(roster, process, now, READS_PER_SEARCH - reads);
    }
}
