#include "tracer/observers/wakeups/switch_log.h"

#include "tracer/os/perf_ring.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { SWITCH_PAGES = 64, NAME_PAGES = 16 }; /* some 4,000 switches and 400 processes a CPU */

union record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        int32_t other_pid, other_tid; /* for a switch in, the task that left */
        int32_t pid, tid;
        int64_t time_ns;
    } context_switch;
    struct {
        struct perf_event_header header;
        int32_t pid, tid;
        char name[TASK_NAME_SIZE];
    } comm;
    struct {
        struct perf_event_header header;
        int32_t pid, parent_pid, tid, parent_tid;
    } fork;
};

typedef ARRAY_OF(struct perf_ring) ring_list; /* by CPU; an offline one's is closed */

/* Names have their own rings: they are read later, when switches would have overwritten them. */
struct switch_log {
    ring_list switches;
    ring_list names;
};

/* Goes from a ring's newest record to its oldest. The kernel writes downwards from 0. */
struct cursor {
    const struct perf_ring *ring;
    uint64_t position;
};

static uint64_t newest(const struct perf_ring *ring)
{
    return ring->header ? __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE) : 0;
}

static bool step_back(struct cursor *cursor, union record *record)
{
    if (cursor->position == 0)
        return false;
    perf_ring_copy(cursor->ring, cursor->position, record, sizeof *record);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    /* The margin is for a record that is being written, and is not yet counted in the head. */
    uint64_t depth = cursor->position - newest(cursor->ring) + 4 * sizeof *record;
    if (depth > cursor->ring->data_size || record->header.size == 0)
        return false;
    cursor->position += record->header.size;
    return true;
}

static bool open_rings(ring_list *rings, struct perf_event_attr attributes, size_t pages)
{
    attributes.config = PERF_COUNT_SW_DUMMY;
    attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attributes.sample_id_all = 1;
    attributes.write_backward = 1;
    for (int cpu = 0, count = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++) {
        struct perf_ring ring;
        int descriptor = perf_open_software(&attributes, -1, cpu);
        if (!perf_ring_map_overwriting(&ring, descriptor, pages) && errno != ENODEV)
            return false;
        ARRAY_PUSH(rings, ring);
    }
    return true;
}

static void close_rings(ring_list *rings)
{
    ARRAY_FOREACH (ring, rings)
        perf_ring_close(ring);
    free(rings->items);
}

struct switch_log *switch_log_open(void)
{
    struct switch_log *log = NEW(struct switch_log);
    if (open_rings(&log->switches, (struct perf_event_attr){.context_switch = 1}, SWITCH_PAGES) &&
        open_rings(&log->names, (struct perf_event_attr){.comm = 1, .task = 1}, NAME_PAGES))
        return log;
    int error = errno;
    switch_log_close(log);
    errno = error;
    return NULL;
}

void switch_log_close(struct switch_log *log)
{
    if (!log)
        return;
    close_rings(&log->switches);
    close_rings(&log->names);
    free(log);
}

static void add_share(cpu_shares *shares, struct cpu_share share)
{
    if (share.ran_ns <= 0 || share.tid < 0)
        return;
    ARRAY_FOREACH (known, shares) {
        if (known->tid == share.tid) {
            known->ran_ns += share.ran_ns;
            return;
        }
    }
    ARRAY_PUSH(shares, share);
}

static int longest_first(const void *left, const void *right)
{
    const struct cpu_share *a = left, *b = right;
    return (a->ran_ns < b->ran_ns) - (a->ran_ns > b->ran_ns);
}

void sort_longest_first(cpu_shares *shares)
{
    if (shares->count)
        qsort(shares->items, shares->count, sizeof shares->items[0], longest_first);
}

cpu_shares switch_log_who_ran(const struct switch_log *log, int cpu, int64_t from_ns, int64_t to_ns)
{
    cpu_shares shares = {0};
    if (cpu < 0 || (size_t)cpu >= log->switches.count)
        return shares;
    struct cursor cursor = {&log->switches.items[cpu], newest(&log->switches.items[cpu])};
    struct cpu_share earlier = {.tid = -1};
    union record record;
    while (to_ns > from_ns && step_back(&cursor, &record)) {
        if (record.header.type != PERF_RECORD_SWITCH_CPU_WIDE)
            continue;
        /* Some kernels leave out the idle task's own records, so both halves of a switch count. */
        struct cpu_share own = {record.context_switch.pid, record.context_switch.tid, 0};
        struct cpu_share other = {record.context_switch.other_pid, record.context_switch.other_tid,
                                  0};
        bool leaving = record.header.misc & PERF_RECORD_MISC_SWITCH_OUT;
        struct cpu_share later = leaving ? other : own;
        later.ran_ns = to_ns - MAX(from_ns, record.context_switch.time_ns);
        add_share(&shares, later);
        earlier = leaving ? own : other;
        to_ns = MIN(to_ns, record.context_switch.time_ns);
    }
    bool ran_since_before_log = cursor.position == 0;
    earlier.ran_ns = ran_since_before_log ? to_ns - from_ns : 0;
    add_share(&shares, earlier);
    sort_longest_first(&shares);
    return shares;
}

bool switch_log_find_name(const struct switch_log *log, pid_t tid, char name[TASK_NAME_SIZE])
{
    int64_t named_ns = 0;
    pid_t parent = 0;
    ARRAY_FOREACH (ring, &log->names) {
        struct cursor cursor = {ring, newest(ring)};
        union record record;
        while (step_back(&cursor, &record)) {
            if (record.header.type == PERF_RECORD_FORK && record.fork.tid == tid)
                parent = record.fork.parent_tid;
            if (record.header.type != PERF_RECORD_COMM || record.comm.tid != tid)
                continue;
            int64_t time_ns;
            perf_ring_copy(ring, cursor.position - sizeof time_ns, &time_ns, sizeof time_ns);
            if (time_ns > named_ns)
                snprintf(name, TASK_NAME_SIZE, "%.*s", TASK_NAME_SIZE - 1, record.comm.name);
            named_ns = MAX(named_ns, time_ns);
        }
    }
    struct proc_stat stat;
    if (named_ns || !parent || !proc_thread_stat(parent, &stat))
        return named_ns != 0;
    snprintf(name, TASK_NAME_SIZE, "%s", stat.name);
    return true;
}
