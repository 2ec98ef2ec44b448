#include "tracer/policy/estimate.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/os/proc.h"

/* A counter scales other calls only if at least one call in so many moves it. */
enum { RAREST_PROXY = 16 };

struct sampled_call {
    struct span span;
    char *target;
    bool selected;
    int64_t counts[COUNTER_COUNT]; /* what it added to each counter */
};

struct call_sample {
    ARRAY_OF(struct sampled_call) calls;
    size_t added;
    int64_t unplaced[COUNTER_COUNT]; /* reads and writes with none like them in the sample yet */
};

struct counters read_counters(pid_t tid)
{
    struct counters counters = {{UNMEASURED, UNMEASURED, UNMEASURED, UNMEASURED}};
    struct proc_status status;
    AUTO_FREE char *io = proc_read(tid, "io");
    if (io && proc_field(io, "syscr")) {
        counters.of[BY_READS] = (int64_t)proc_number(io, "syscr", 10);
        counters.of[BY_WRITES] = (int64_t)proc_number(io, "syscw", 10);
    }
    if (proc_status(tid, &status))
        counters.of[BY_SLEEPS] = status.voluntary_switches;
    counters.of[BY_CPU] = proc_cpu_time(tid, &(bool){0});
    return counters;
}

struct call_sample *call_sample_new(void)
{
    return NEW(struct call_sample);
}

void call_sample_free(struct call_sample *sample)
{
    ARRAY_FOREACH (call, &sample->calls)
        free(call->target);
    free(sample->calls.items);
    free(sample);
}

/* What the call adds to syscr and syscw in /proc/PID/io. */
static void count_transfer(enum syscall_id id, int64_t counts[COUNTER_COUNT])
{
    bool copies =
        id == SYSCALL_sendfile || id == SYSCALL_sendfile64 || id == SYSCALL_copy_file_range;
    counts[BY_READS] = copies || id == SYSCALL_read || id == SYSCALL_readv ||
                       id == SYSCALL_pread64 || id == SYSCALL_preadv || id == SYSCALL_preadv2;
    counts[BY_WRITES] = copies || id == SYSCALL_write || id == SYSCALL_writev ||
                        id == SYSCALL_pwrite64 || id == SYSCALL_pwritev || id == SYSCALL_pwritev2;
}

void call_sample_add(struct call_sample *sample, const struct open_call *open,
                     const struct span *span, int64_t cpu_ns)
{
    if (sample->calls.count < SAMPLE_SIZE)
        ARRAY_PUSH(&sample->calls, (struct sampled_call){0});
    struct sampled_call *call = &sample->calls.items[sample->added++ % SAMPLE_SIZE];
    free(call->target);
    *call = (struct sampled_call){.span = *span,
                                  .target = copy_text(span->target),
                                  .selected = open->call.selected,
                                  .counts = {[BY_SLEEPS] = open->slept, [BY_CPU] = cpu_ns}};
    call->span.target = call->target;
    call->span.second_target = call->span.arguments = call->span.result_text = NULL;
    count_transfer(open->call.info->id, call->counts);
}

struct scales {
    double of[COUNTER_COUNT]; /* how many unseen calls each sampled one stands for */
    enum counter proxy;       /* for calls that the kernel does not count */
};

static struct scales find_scales(struct call_sample *sample, const struct counters *before,
                                 const struct counters *after)
{
    struct scales scales = {.proxy = BY_CPU};
    for (int by = COUNTER_COUNT; by-- > 0;) {
        int64_t counts = 0;
        ARRAY_FOREACH (call, &sample->calls)
            counts += call->counts[by];
        scales.of[by] = -1;
        if (before->of[by] == UNMEASURED || after->of[by] < before->of[by])
            continue;
        int64_t rise = after->of[by] - before->of[by] + sample->unplaced[by];
        sample->unplaced[by] = counts == 0 && by <= BY_WRITES ? rise : 0;
        if (counts > 0)
            scales.of[by] = (double)rise / (double)counts;
        if (counts * RAREST_PROXY >= (int64_t)sample->calls.count)
            scales.proxy = by;
    }
    return scales;
}

static double scale_of(const struct sampled_call *call, const struct scales *scales)
{
    for (enum counter by = BY_READS; by <= BY_WRITES; by++) {
        if (call->counts[by] && scales->of[by] >= 0)
            return scales->of[by];
    }
    return MAX(scales->of[scales->proxy], 0);
}

static int64_t on_cpu_ns(const struct span *span)
{
    return MAX(span->cpu_ns, 0);
}

/* A traced thread waits longer for others than a free one. Returns what to multiply waits by, so
 * that they do not come to more than the time that the thread was off its CPU. */
static double fit_waits(const struct call_sample *sample, const struct scales *scales,
                        const struct counters *before, const struct counters *after,
                        int64_t unseen_ns)
{
    double waits_ns = 0,
           off_cpu_ns = (double)MAX(unseen_ns - (after->of[BY_CPU] - before->of[BY_CPU]), 0);
    ARRAY_FOREACH (call, &sample->calls) {
        if (call->counts[BY_SLEEPS])
            waits_ns +=
                scale_of(call, scales) * (double)(call->span.duration_ns - on_cpu_ns(&call->span));
    }
    return waits_ns > off_cpu_ns ? off_cpu_ns / waits_ns : 1;
}

void emit_estimate(struct call_sample *sample, const struct counters *before,
                   const struct counters *after, int64_t since_ns, const struct thread *thread)
{
    if (!sample->calls.count)
        return;
    struct scales scales = find_scales(sample, before, after);
    int64_t unseen_ns = now_ns() - since_ns, step_ns = unseen_ns / (int64_t)sample->calls.count;
    double wait_scale = fit_waits(sample, &scales, before, after, unseen_ns);
    ARRAY_FOREACH (call, &sample->calls) {
        struct span span = call->span;
        if (call->counts[BY_SLEEPS])
            span.duration_ns =
                on_cpu_ns(&span) +
                (int64_t)(wait_scale * (double)(span.duration_ns - on_cpu_ns(&span)));
        /* Rounded at random, since a carried remainder could always fall on the same call. */
        span.weight = (uint32_t)(scale_of(call, &scales) + drand48());
        span.start_ns = since_ns += step_ns;
        if (call->selected && span.weight)
            emit_span(thread, &span);
    }
}
