#include "tracer/backends/ptrace/estimate.h"

#include "base/clock.h"

enum { RARE_MARK = 16 };

struct sampled_call {
    struct span span;
    char *target;
    bool selected;
    int64_t marks[YARDSTICK_COUNT];
};

struct call_sample {
    ARRAY_OF(struct sampled_call) calls;
    size_t added;
    int64_t unplaced[YARDSTICK_COUNT]; /* reads and writes that wait for one like them to be seen */
};

struct readings take_readings(pid_t tid)
{
    struct readings readings = {{UNMEASURED, UNMEASURED, UNMEASURED, UNMEASURED}};
    struct proc_schedstat schedstat;
    struct proc_status status;
    struct proc_stat stat;
    AUTO_FREE char *io = proc_read(tid, "io");
    if (io && proc_field(io, "syscr")) {
        readings.of[BY_READS] = (int64_t)proc_number(io, "syscr", 10);
        readings.of[BY_WRITES] = (int64_t)proc_number(io, "syscw", 10);
    }
    if (proc_status(tid, &status))
        readings.of[BY_SLEEPS] = status.voluntary_switches;
    if (proc_schedstat(tid, &schedstat))
        readings.of[BY_CPU] = schedstat.cpu_ns;
    else if (proc_thread_stat(tid, &stat))
        readings.of[BY_CPU] = stat.user_ns + stat.kernel_ns;
    return readings;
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
static void mark_transfer(enum syscall_id id, int64_t marks[YARDSTICK_COUNT])
{
    bool copies =
        id == SYSCALL_sendfile || id == SYSCALL_sendfile64 || id == SYSCALL_copy_file_range;
    marks[BY_READS] = copies || id == SYSCALL_read || id == SYSCALL_readv ||
                      id == SYSCALL_pread64 || id == SYSCALL_preadv || id == SYSCALL_preadv2;
    marks[BY_WRITES] = copies || id == SYSCALL_write || id == SYSCALL_writev ||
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
                                  .marks = {[BY_SLEEPS] = open->slept, [BY_CPU] = cpu_ns}};
    call->span.target = call->target;
    call->span.second_target = call->span.arguments = call->span.result_text = NULL;
    mark_transfer(open->call.info->id, call->marks);
}

struct scales {
    double of[YARDSTICK_COUNT]; /* how many unseen calls each sampled one stands for */
    enum yardstick proxy;       /* for calls that the kernel does not count */
};

static struct scales find_scales(struct call_sample *sample, const struct readings *before,
                                 const struct readings *after)
{
    struct scales scales = {.proxy = BY_CPU};
    for (int by = YARDSTICK_COUNT; by-- > 0;) {
        int64_t marks = 0;
        ARRAY_FOREACH (call, &sample->calls)
            marks += call->marks[by];
        scales.of[by] = -1;
        if (before->of[by] == UNMEASURED || after->of[by] < before->of[by])
            continue;
        int64_t rise = after->of[by] - before->of[by] + sample->unplaced[by];
        sample->unplaced[by] = marks == 0 && by <= BY_WRITES ? rise : 0;
        if (marks > 0)
            scales.of[by] = (double)rise / (double)marks;
        if (marks * RARE_MARK >= (int64_t)sample->calls.count)
            scales.proxy = by;
    }
    return scales;
}

static double scale_of(const struct sampled_call *call, const struct scales *scales)
{
    for (enum yardstick by = BY_READS; by <= BY_WRITES; by++) {
        if (call->marks[by] && scales->of[by] >= 0)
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
                        const struct readings *before, const struct readings *after,
                        int64_t unseen_ns)
{
    double waits_ns = 0,
           off_cpu_ns = (double)MAX(unseen_ns - (after->of[BY_CPU] - before->of[BY_CPU]), 0);
    ARRAY_FOREACH (call, &sample->calls) {
        if (call->marks[BY_SLEEPS])
            waits_ns +=
                scale_of(call, scales) * (double)(call->span.duration_ns - on_cpu_ns(&call->span));
    }
    return waits_ns > off_cpu_ns ? off_cpu_ns / waits_ns : 1;
}

void emit_estimate(struct call_sample *sample, const struct readings *before,
                   const struct readings *after, int64_t since_ns, const struct thread *thread,
                   const struct event_sink *sink)
{
    if (!sample->calls.count)
        return;
    struct scales scales = find_scales(sample, before, after);
    int64_t unseen_ns = now_ns() - since_ns, step_ns = unseen_ns / (int64_t)sample->calls.count;
    double wait_scale = fit_waits(sample, &scales, before, after, unseen_ns);
    ARRAY_FOREACH (call, &sample->calls) {
        struct span span = call->span;
        if (call->marks[BY_SLEEPS])
            span.duration_ns =
                on_cpu_ns(&span) +
                (int64_t)(wait_scale * (double)(span.duration_ns - on_cpu_ns(&span)));
        /* Rounded at random, since a steady pattern of calls would beat against a remainder. */
        span.weight = (uint32_t)(scale_of(call, &scales) + drand48());
        span.start_ns = since_ns += step_ns;
        if (call->selected && span.weight)
            emit(sink, &(struct event){.kind = EVENT_SPAN,
                                       .process = &thread->process->identity,
                                       .thread = &thread->identity,
                                       .span = &span});
    }
}
