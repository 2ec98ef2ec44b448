/* --cpu: at each tick, stops the threads that are running and takes their stacks. A sample stands
 * for the CPU time that its thread has used since the one before. */
#include "base/clock.h"
#include "tracer/stacks/guard.h"
#include "tracer/stacks/roster.h"
#include "tracer/stacks/unwinder.h"

#include <sched.h>

/* In periods: how much older CPU time one sample may make up for, and how much may be left over
 * before it is reported as not sampled. */
enum { MAX_ARREARS_PER_SAMPLE = 4, MAX_UNREPORTED = 8 };

#define IDLE_TICK (20 * NS_PER_MS)
#define WAKING_UP (50 * NS_PER_US)

struct sampler {
    const struct trace_context *context;
    struct unwinder *unwinder;
    struct roster roster;
    struct grace_pool grace_pool;
    LIST_HEAD(, subject) subjects;
    int64_t period;
    int64_t next_tick;
    unsigned short random_state[3];
    bool told_of_watching;
};

struct sampled_process {
    struct roster_process entry;
    struct space space;
};

/* What was known when a sample was asked for. */
struct request {
    int64_t at; /* 0: none is outstanding */
    int64_t since_previous_look;
    bool on_our_cpu;
    bool wanted; /* else the stop only starts the watching of calls */
};

struct subject {
    LIST_ENTRY(subject) others;
    struct meter meter;
    struct guard guard;
    struct request request;
    int64_t looked_at;
    bool was_running;
    struct proc_schedstat at_last_stop;
    int64_t charged_ns;
    bool charged_before;
    int64_t expected_switches; /* voluntary ones, if it has not slept since they were read */
};

static struct subject *subject_of(const struct thread *thread)
{
    return thread->observed[OBSERVER_CPU];
}

static struct sampled_process *process_of(const struct thread *thread)
{
    return thread->process->observed[OBSERVER_CPU];
}

static int64_t arrears(const struct subject *subject)
{
    return subject->meter.usage.cpu_ns - subject->charged_ns;
}

static void emit_sample(const struct sampler *sampler, const struct subject *subject,
                        const struct stack *stack, int64_t cpu_ns)
{
    const struct thread *thread = subject->guard.thread;
    emit(&sampler->context->sink, &(struct event){.kind = EVENT_SAMPLE,
                                                  .process = &thread->process->identity,
                                                  .thread = &thread->identity,
                                                  .sample = &(struct sample){cpu_ns, stack}});
}

static void charge(const struct sampler *sampler, struct subject *subject,
                   const struct stack *stack, int64_t now)
{
    const struct request *request = &subject->request;
    int64_t limit = MAX_ARREARS_PER_SAMPLE * sampler->period + request->since_previous_look +
                    (now - request->at);
    int64_t cpu_ns = MIN(arrears(subject), limit);
    subject->charged_ns += cpu_ns;

    /* No sample follows a thread's last moments, and a brief thread may get none at all. A whole
     * period for the first one makes up for both, on average. */
    const struct proc_schedstat *usage = &subject->meter.usage;
    if (!subject->charged_before) {
        double share = (double)usage->cpu_ns / (double)(usage->cpu_ns + usage->cpu_wait_ns);
        cpu_ns = MAX(cpu_ns, (int64_t)(share * (double)sampler->period));
    }
    subject->charged_before = true;
    emit_sample(sampler, subject, stack, cpu_ns);
}

static void report_unsampled(const struct sampler *sampler, struct subject *subject)
{
    if (arrears(subject) <= MAX_UNREPORTED * sampler->period)
        return;
    const char *excuse =
        subject->guard.held_back ? "[not sampled: in large transfers]" : "[not sampled]";
    emit_sample(sampler, subject, stack_of_excuse(sampler->unwinder, excuse), arrears(subject));
    subject->charged_ns = subject->meter.usage.cpu_ns;
}

static bool has_slept_lately(struct subject *subject)
{
    struct proc_status status;
    if (!proc_status(subject->meter.tid, &status))
        return true;
    bool slept = status.voluntary_switches > subject->expected_switches;
    subject->expected_switches = status.voluntary_switches;
    return slept;
}

/* The engine's own tick takes the CPU from a thread that shares it, wherever that thread is. */
static bool was_preempted_by_tick(const struct subject *subject, const struct syscall_info *call,
                                  int64_t waited_ns, int64_t now)
{
    return subject->request.on_our_cpu && !(call->sets & SET_WAIT) &&
           !guard_sees_calls(&subject->guard) && waited_ns < now - subject->request.at;
}

/* /proc shows a thread as running from when it is woken. Samples of its wait for a CPU would blame
 * the call that it slept in, whereas one that was preempted is a fair sample. */
static bool was_only_waking(struct subject *subject, const struct syscall_info *call,
                            const struct proc_schedstat *before, int64_t now)
{
    const struct proc_schedstat *after = &subject->meter.usage;
    return after->slices != before->slices && after->cpu_ns - before->cpu_ns < WAKING_UP &&
           !was_preempted_by_tick(subject, call, after->cpu_wait_ns - before->cpu_wait_ns, now) &&
           has_slept_lately(subject);
}

static const struct stack *take_stack(struct sampler *sampler, struct subject *subject,
                                      const struct proc_schedstat *before, int64_t now)
{
    const struct thread *thread = subject->guard.thread;
    struct space *space = &process_of(thread)->space;
    struct registers registers;
    if (!registers_read(thread->identity.tid, &registers))
        return NULL;
    if (registers.call_number < 0)
        return unwind(sampler->unwinder, space, thread->identity.tid, &registers, NULL);

    const struct syscall_info *call =
        syscall_by_number(registers.architecture->abi, registers.call_number);
    if (was_only_waking(subject, call, before, now))
        return NULL;
    AUTO_FREE char *kernel_function = format_text("sys_%s", call->name);
    return unwind(sampler->unwinder, space, thread->identity.tid, &registers, kernel_function);
}

static void answer_request(struct sampler *sampler, struct thread *thread)
{
    struct subject *subject = subject_of(thread);
    struct proc_schedstat before = subject->meter.usage;
    int64_t now = now_ns();
    roster_read(&sampler->roster, &subject->meter, now);
    subject->at_last_stop = subject->meter.usage;

    bool wanted = subject->request.wanted && arrears(subject) > 0;
    const struct stack *stack = wanted ? take_stack(sampler, subject, &before, now) : NULL;
    if (stack)
        charge(sampler, subject, stack, now);
    guard_sampled(&subject->guard);
    subject->request.at = 0;
}

static bool has_run_since_last_stop(const struct subject *subject)
{
    return subject->meter.usage.slices != subject->at_last_stop.slices ||
           subject->meter.usage.cpu_ns != subject->at_last_stop.cpu_ns;
}

static void interrupt(struct subject *subject, struct request request)
{
    subject->request = request;
    subject->expected_switches++;
    engine_interrupt(subject->guard.thread);
}

static void look_at(struct sampler *sampler, struct subject *subject, int64_t now)
{
    struct request request = {now, MIN(now - subject->looked_at, NS_PER_S), false, false};
    struct proc_stat stat = {0};
    if (subject->request.at)
        return;
    subject->looked_at = now;
    if (roster_read(&sampler->roster, &subject->meter, now) || subject->was_running)
        proc_thread_stat(subject->meter.tid, &stat);
    subject->was_running = stat.state == 'R';

    if (stat.state == 'S' && guard_saw_sleep(&subject->guard)) {
        interrupt(subject, request);
    } else if (!subject->was_running) {
        roster_rest(&sampler->roster, &subject->meter, now);
    } else if (has_run_since_last_stop(subject)) {
        request.wanted = true;
        request.on_our_cpu = stat.cpu == sched_getcpu();
        if (subject->guard.in_call)
            subject->request = request;
        else if (guard_allows_interrupt(&subject->guard))
            interrupt(subject, request);
    }
}

static int64_t tick(void *self, int64_t now)
{
    struct sampler *sampler = self;
    struct roster *roster = &sampler->roster;
    if (now < sampler->next_tick)
        return sampler->next_tick;
    roster_search(roster, now, sampler->period / 4);
    for (size_t left = MIN(roster->busy_count, ROSTER_ROUND); left > 0; left--)
        look_at(sampler, CONTAINER_OF(roster_next_busy(roster), struct subject, meter), now);

    /* Uneven, so as not to keep step with anything that the target does. */
    int64_t interval = roster->busy_count ? sampler->period : MAX(sampler->period, IDLE_TICK);
    sampler->next_tick = now + interval * 3 / 4 + nrand48(sampler->random_state) % (interval / 2);
    return sampler->next_tick;
}

static void thread_interrupted(void *self, struct thread *thread)
{
    if (subject_of(thread)->request.at)
        answer_request(self, thread);
}

static void call_entered(UNUSED void *self, struct thread *thread, UNUSED const struct call *call)
{
    guard_call_entered(&subject_of(thread)->guard);
}

static void call_returned(void *self, struct thread *thread, const struct call *call,
                          UNUSED struct span *span)
{
    struct sampler *sampler = self;
    thread_interrupted(self, thread);
    if (guard_call_returned(&subject_of(thread)->guard, &sampler->grace_pool, call) &&
        !sampler->told_of_watching) {
        sampler->told_of_watching = true;
        emit_caveat(sampler->context, thread->process,
                    "--cpu stopped threads on every call while they made large transfers, which a "
                    "sample could have cut short");
    }
}

static void process_started(void *self, struct process *process, UNUSED const struct origin *origin)
{
    struct sampler *sampler = self;
    struct sampled_process *sampled = process->observed[OBSERVER_CPU] = NEW(struct sampled_process);
    roster_add_process(&sampler->roster, &sampled->entry, process->identity.pid);
}

static void process_ended(void *self, struct process *process)
{
    struct sampler *sampler = self;
    struct sampled_process *sampled = process->observed[OBSERVER_CPU];
    roster_remove_process(&sampler->roster, &sampled->entry);
    space_clear(&sampled->space);
    free(sampled);
}

static void thread_started(void *self, struct thread *thread, const struct origin *origin)
{
    struct sampler *sampler = self;
    struct subject *subject = thread->observed[OBSERVER_CPU] = NEW(struct subject);
    if (sampler->roster.busy_count == 0) {
        sampler->next_tick = now_ns() + nrand48(sampler->random_state) % sampler->period;
        engine_tick(sampler->context->engine);
    }
    LIST_INSERT_HEAD(&sampler->subjects, subject, others);
    roster_add_thread(&sampler->roster, &process_of(thread)->entry, &subject->meter,
                      thread->identity.tid);
    guard_init(&subject->guard, thread, origin);
    subject->looked_at = subject->meter.moved_at;
    subject->charged_ns = subject->meter.usage.cpu_ns;
}

static void image_replaced(void *self, struct thread *thread)
{
    struct sampler *sampler = self;
    struct subject *subject = subject_of(thread);
    space_clear(&process_of(thread)->space);
    roster_renumber(&sampler->roster, &subject->meter, thread->identity.tid);
    guard_image_replaced(&subject->guard);
}

static void thread_ended(void *self, struct thread *thread)
{
    struct sampler *sampler = self;
    struct subject *subject = subject_of(thread);
    report_unsampled(sampler, subject);
    roster_remove_thread(&sampler->roster, &subject->meter);
    LIST_REMOVE(subject, others);
    free(subject);
}

static void flush(void *self)
{
    struct sampler *sampler = self;
    struct subject *subject;
    LIST_FOREACH (subject, &sampler->subjects, others)
        report_unsampled(sampler, subject);
}

static void *open_sampler(const struct trace_context *context, UNUSED char **error)
{
    if (context->options->cpu_hz == 0)
        return NULL;
    struct sampler *sampler = NEW(struct sampler);
    sampler->context = context;
    sampler->unwinder = unwinder_new();
    sampler->period = NS_PER_S / context->options->cpu_hz;
    sampler->random_state[1] = (unsigned short)now_ns();
    roster_init(&sampler->roster);
    return sampler;
}

static void close_sampler(void *self)
{
    struct sampler *sampler = self;
    unwinder_free(sampler->unwinder);
    free(sampler);
}

const struct observer cpu_observer = {
    .open = open_sampler,
    .close = close_sampler,
    .process_started = process_started,
    .thread_started = thread_started,
    .image_replaced = image_replaced,
    .thread_ended = thread_ended,
    .process_ended = process_ended,
    .call_entered = call_entered,
    .call_returned = call_returned,
    .thread_interrupted = thread_interrupted,
    .tick = tick,
    .flush = flush,
};
