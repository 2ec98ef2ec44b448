#include "tracer/observers/cpu/busy_threads.h"

#include "base/clock.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 2 * THREADS_PER_TICK,
    READS_PER_SEARCH = 128,
    THREADS_PER_THRESHOLD = 256
};

#define IDLE_AFTER NS_PER_S
#define IDLE_AFTER_IF_MANY_BUSY (50 * NS_PER_MS)
/* The kernel adds up every thread to read a process's clock. */
#define CHECK_INTERVAL_PER_THREAD (10 * NS_PER_US)

#define MOVE_TO_BACK(queue, element)             \
    do {                                         \
        TAILQ_REMOVE(queue, element, link);      \
        TAILQ_INSERT_TAIL(queue, element, link); \
    } while (0)

void busy_threads_init(struct busy_threads *set)
{
    TAILQ_INIT(&set->busy);
    TAILQ_INIT(&set->processes);
}

void busy_threads_add_process(struct busy_threads *set, struct process_usage *process, pid_t pid)
{
    TAILQ_INIT(&process->idle);
    /* If it is gone already, so that this fails, the clock is lattrace's own and does no harm. */
    if (clock_getcpuclockid(pid, &process->clock) != 0)
        process->clock = CLOCK_PROCESS_CPUTIME_ID;
    process->explained_ns = process->clock_ns = clock_ns(process->clock);
    TAILQ_INSERT_TAIL(&set->processes, process, link);
    set->process_count++;
}

void busy_threads_remove_process(struct busy_threads *set, struct process_usage *process)
{
    TAILQ_REMOVE(&set->processes, process, link);
    set->process_count--;
}

static void enter_queue(struct busy_threads *set, struct thread_usage *usage, bool busy)
{
    struct usage_queue *queue = busy ? &set->busy : &usage->process->idle;
    TAILQ_INSERT_TAIL(queue, usage, link);
    ++*(busy ? &set->busy_count : &usage->process->idle_count);
    usage->busy = busy;
}

void busy_threads_remove_thread(struct busy_threads *set, struct thread_usage *usage)
{
    struct usage_queue *queue = usage->busy ? &set->busy : &usage->process->idle;
    TAILQ_REMOVE(queue, usage, link);
    --*(usage->busy ? &set->busy_count : &usage->process->idle_count);
    if (usage->descriptor >= 0) {
        close(usage->descriptor);
        usage->descriptor = -1;
        set->descriptor_count--;
    }
}

static void requeue(struct busy_threads *set, struct thread_usage *usage, bool busy)
{
    busy_threads_remove_thread(set, usage);
    enter_queue(set, usage, busy);
}

static void read_schedstat(const struct thread_usage *usage, struct proc_schedstat *schedstat)
{
    struct proc_stat stat;
    bool exact = usage->descriptor >= 0 ? proc_read_schedstat(usage->descriptor, schedstat)
                                        : proc_schedstat(usage->tid, schedstat);
    if (exact)
        return;
    *schedstat = usage->schedstat;
    if (proc_thread_stat(usage->tid, &stat))
        schedstat->cpu_ns = MAX(schedstat->cpu_ns, stat.user_ns + stat.kernel_ns);
}

void busy_threads_add_thread(struct busy_threads *set, struct process_usage *process,
                             struct thread_usage *usage, pid_t tid)
{
    struct proc_schedstat schedstat;
    *usage = (struct thread_usage){
        .process = process, .tid = tid, .descriptor = -1, .last_ran_at = now_ns()};
    read_schedstat(usage, &schedstat);
    usage->schedstat = schedstat;
    enter_queue(set, usage, set->busy_count < THREADS_PER_TICK);
}

void busy_threads_renumber(struct busy_threads *set, struct thread_usage *usage, pid_t tid)
{
    usage->tid = tid;
    requeue(set, usage, true);
}

struct thread_usage *busy_threads_next(struct busy_threads *set)
{
    struct thread_usage *usage = TAILQ_FIRST(&set->busy);
    MOVE_TO_BACK(&set->busy, usage);
    return usage;
}

bool busy_threads_read(struct busy_threads *set, struct thread_usage *usage, int64_t now)
{
    if (usage->busy && usage->descriptor < 0 && set->descriptor_count < MAX_DESCRIPTORS) {
        usage->descriptor = proc_open(usage->tid, "schedstat", O_RDONLY);
        set->descriptor_count += usage->descriptor >= 0;
    }
    struct proc_schedstat schedstat;
    read_schedstat(usage, &schedstat);
    if (schedstat.cpu_ns == usage->schedstat.cpu_ns && schedstat.slices == usage->schedstat.slices)
        return false;
    usage->process->explained_ns += schedstat.cpu_ns - usage->schedstat.cpu_ns;
    usage->schedstat = schedstat;
    usage->last_ran_at = now;
    return true;
}

bool busy_threads_demote(struct busy_threads *set, struct thread_usage *usage, int64_t now)
{
    bool many_busy = set->busy_count > THREADS_PER_TICK / 2;
    if (now - usage->last_ran_at > (many_busy ? IDLE_AFTER_IF_MANY_BUSY : IDLE_AFTER))
        requeue(set, usage, false);
    return !usage->busy;
}

/* Starts a search if the clock shows time that no thread accounts for. It compares the previous
 * reading of the clock, because the busy threads have all been read again since then. */
static void check_clock(struct process_usage *process, int64_t now, int64_t threshold_ns)
{
    int64_t limit = threshold_ns * (1 + (int64_t)process->idle_count / THREADS_PER_THRESHOLD);
    if (process->clock_ns - process->explained_ns > limit) {
        process->left_to_search = process->idle_count;
        process->clock_before_search = process->clock_ns;
    }
    process->clock_ns = clock_ns(process->clock);
    process->next_check = now + (int64_t)process->idle_count * CHECK_INTERVAL_PER_THREAD;
}

/* Returns how many threads it read. */
static size_t search_process(struct busy_threads *set, struct process_usage *process, int64_t now,
                             size_t limit)
{
    size_t count = MIN(limit, MIN(process->left_to_search, process->idle_count));
    for (size_t i = 0; i < count; i++) {
        struct thread_usage *usage = TAILQ_FIRST(&process->idle);
        requeue(set, usage, busy_threads_read(set, usage, now));
    }
    process->left_to_search = count < limit ? 0 : process->left_to_search - count;
    /* What is still unexplained was used by threads that have exited. */
    if (process->left_to_search == 0)
        process->explained_ns = MAX(process->explained_ns, process->clock_before_search);
    return count;
}

void busy_threads_search(struct busy_threads *set, int64_t now, int64_t threshold_ns)
{
    size_t reads = 0;
    for (size_t i = 0; i < set->process_count && reads < READS_PER_SEARCH; i++) {
        struct process_usage *process = TAILQ_FIRST(&set->processes);
        MOVE_TO_BACK(&set->processes, process);
        if (process->left_to_search == 0 && process->idle_count > 0 && now >= process->next_check) {
            check_clock(process, now, threshold_ns);
            reads++;
        }
        if (process->left_to_search > 0)
            reads += search_process(set, process, now, READS_PER_SEARCH - reads);
    }
}
