#include "tracer/backends/ptrace/stopwatch.h"

#include "base/clock.h"
#include "tracer/os/shortage.h"

#include <fcntl.h>
#include <unistd.h>

enum { MAX_RINGS = 256, RETRY_EVERY_USES = 64 };
#define RING_IDLE_NS (200 * NS_PER_MS)

struct switch_record {
    struct perf_event_header header;
    uint64_t time;
};

void clocks_init(struct clocks *clocks)
{
    *clocks = (struct clocks){.available[CLOCK_KIND_STOPS] = true};
    TAILQ_INIT(&clocks->ring_holders);
}

struct method clocks_describe(const struct clocks *clocks, enum clock_kind kind)
{
    static const char *const names[] = {"clock_gettime at stops", "schedstat",
                                        "perf context switches"};
    /* What is subtracted varies from lap to lap by about half of itself. */
    int64_t resolution_ns = MAX(clocks->empty_lap_ns[kind] / 2, NS_PER_US);
    return (struct method){
        .engine = "ptrace", .clock = names[kind], .resolution_ns = resolution_ns};
}

int open_switch_records(pid_t tid)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_DUMMY,
        .context_switch = 1,
        .sample_id_all = 1,
        .sample_type = PERF_SAMPLE_TIME,
        .watermark = 1,
        .wakeup_watermark = UINT32_MAX,
    };
    return perf_open_software(&attributes, tid, -1);
}

void stopwatch_release(struct clocks *clocks, struct stopwatch *watch)
{
    if (watch->kind == CLOCK_KIND_SCHEDSTAT)
        close(watch->schedstat_descriptor);
    if (watch->kind == CLOCK_KIND_SWITCHES) {
        perf_ring_close(&watch->ring);
        TAILQ_REMOVE(&clocks->ring_holders, watch, ring_holders);
        clocks->ring_count--;
    }
    watch->kind = CLOCK_KIND_STOPS;
    watch->uses = 0;
}

static bool take_ring(struct clocks *clocks, struct stopwatch *watch, pid_t tid)
{
    if (clocks->ring_count == MAX_RINGS) {
        struct stopwatch *oldest = TAILQ_FIRST(&clocks->ring_holders);
        if (now_ns() - oldest->resumed_ns < RING_IDLE_NS)
            return false;
        stopwatch_release(clocks, oldest);
    }
    if (!perf_ring_map(&watch->ring, open_switch_records(tid), 1))
        return false;
    /* The mapping keeps the event alive. */
    close(watch->ring.descriptor);
    watch->ring.descriptor = -1;
    stopwatch_release(clocks, watch);
    watch->kind = CLOCK_KIND_SWITCHES;
    TAILQ_INSERT_TAIL(&clocks->ring_holders, watch, ring_holders);
    clocks->ring_count++;
    return true;
}

static void take_schedstat(struct stopwatch *watch, pid_t tid)
{
    int descriptor = proc_open(tid, "schedstat", O_RDONLY);
    if (descriptor < 0)
        return;
    if (!may_keep_descriptor(descriptor) || !proc_read_schedstat(descriptor, &watch->schedstat)) {
        close(descriptor);
        return;
    }
    watch->kind = CLOCK_KIND_SCHEDSTAT;
    watch->schedstat_descriptor = descriptor;
}

void stopwatch_improve(struct clocks *clocks, struct stopwatch *watch, pid_t tid)
{
    if (watch->kind == CLOCK_KIND_SWITCHES || watch->uses++ % RETRY_EVERY_USES != 0)
        return;
    if (clocks->available[CLOCK_KIND_SWITCHES] && take_ring(clocks, watch, tid))
        return;
    if (clocks->available[CLOCK_KIND_SCHEDSTAT] && watch->kind == CLOCK_KIND_STOPS)
        take_schedstat(watch, tid);
}

/* Calibration may have met a bad moment: no lap can be shorter than an empty one. */
static int64_t empty_lap_ns(struct clocks *clocks, enum clock_kind kind, int64_t lap_ns)
{
    int64_t *decile = &clocks->shortest_laps_ns[kind], step = *decile / 512 + 1;
    if (lap_ns > clocks->null_call_ns && lap_ns < *decile / 2)
        *decile /= 2;
    *decile = MIN(*decile + (lap_ns < *decile ? -9 * step : step), clocks->empty_lap_ns[kind]);
    return *decile = MAX(*decile, 0);
}

static struct lap lap_ending(const struct clocks *clocks, int64_t end_ns, int64_t length_ns)
{
    return (struct lap){.start_ns = end_ns - MAX(length_ns, clocks->null_call_ns),
                        .end_ns = end_ns,
                        .cpu_ns = UNMEASURED};
}

static struct lap lap_by_stops(struct clocks *clocks, const struct stopwatch *watch,
                               int64_t seen_ns)
{
    int64_t length_ns = seen_ns - watch->resumed_ns;
    int64_t empty_ns = empty_lap_ns(clocks, CLOCK_KIND_STOPS, length_ns);
    return lap_ending(clocks, seen_ns, length_ns - empty_ns);
}

static bool lap_by_schedstat(struct clocks *clocks, struct stopwatch *watch, int64_t seen_ns,
                             struct lap *lap)
{
    struct proc_schedstat before = watch->schedstat, *after = &watch->schedstat;
    if (!proc_read_schedstat(watch->schedstat_descriptor, after))
        return false;
    int64_t cpu_ns = after->cpu_ns - before.cpu_ns, slices = after->slices - before.slices;
    int64_t empty_ns = empty_lap_ns(clocks, CLOCK_KIND_SCHEDSTAT, cpu_ns);
    cpu_ns = MAX(cpu_ns - empty_ns, clocks->null_call_ns);
    int64_t length_ns = cpu_ns;
    int64_t wait_ns = after->cpu_wait_ns - before.cpu_wait_ns,
            wall_ns = seen_ns - watch->resumed_ns;
    int64_t empty_wall_ns = empty_lap_ns(clocks, CLOCK_KIND_STOPS, wall_ns);
    if (slices <= 1) {
        clocks->resume_wait_ns += (wait_ns - clocks->resume_wait_ns) / 16;
    } else {
        /* Of the waits for a CPU, the one that followed our resume is ours. */
        int64_t our_wait_ns = MIN(wait_ns, clocks->resume_wait_ns);
        length_ns = MAX(wall_ns - MAX(our_wait_ns + empty_ns, empty_wall_ns), cpu_ns);
    }
    *lap = lap_ending(clocks, seen_ns, length_ns);
    lap->cpu_ns = cpu_ns;
    lap->slept = slices > 1;
    return true;
}

static bool lap_by_switches(struct clocks *clocks, struct stopwatch *watch, int64_t seen_ns,
                            struct lap *lap)
{
    int64_t first_in_ns = 0, in_ns = 0, out_ns = 0, cpu_ns = 0;
    size_t records = 0, sleeps = 0;
    for (struct switch_record record;
         perf_ring_next(&watch->ring, &record.header, sizeof record);) {
        records++;
        if (record.header.type != PERF_RECORD_SWITCH)
            continue;
        if (!(record.header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
            in_ns = (int64_t)record.time;
            first_in_ns = first_in_ns ? first_in_ns : in_ns;
        } else if (in_ns) {
            out_ns = (int64_t)record.time;
            cpu_ns += out_ns - in_ns;
            sleeps += !(record.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
        }
    }
    /* The kernel takes the event away at a privileged exec. In a time namespace, perf's clock is
     * not ours. */
    if (first_in_ns < watch->resumed_ns || first_in_ns > seen_ns)
        return false;
    bool overflowed = records + 4 > watch->ring.data_size / sizeof(struct switch_record);
    if (overflowed || out_ns < in_ns)
        out_ns = seen_ns;
    int64_t empty_ns = empty_lap_ns(clocks, CLOCK_KIND_SWITCHES, out_ns - first_in_ns);
    *lap = lap_ending(clocks, out_ns - empty_ns / 2, out_ns - first_in_ns - empty_ns);
    lap->cpu_ns = overflowed ? UNMEASURED : MAX(cpu_ns - empty_ns, clocks->null_call_ns);
    lap->slept = sleeps > 1;
    TAILQ_REMOVE(&clocks->ring_holders, watch, ring_holders);
    TAILQ_INSERT_TAIL(&clocks->ring_holders, watch, ring_holders);
    return true;
}

struct lap stopwatch_stop(struct clocks *clocks, struct stopwatch *watch, int64_t seen_ns)
{
    struct lap lap;
    if (watch->kind == CLOCK_KIND_SWITCHES && lap_by_switches(clocks, watch, seen_ns, &lap))
        return lap;
    if (watch->kind == CLOCK_KIND_SCHEDSTAT && lap_by_schedstat(clocks, watch, seen_ns, &lap))
        return lap;
    if (watch->kind != CLOCK_KIND_STOPS)
        stopwatch_release(clocks, watch);
    return lap_by_stops(clocks, watch, seen_ns);
}
