/* --inline: times calls inside the process. docs/inline.md explains the method. */
#include "tracer/backends/inline/subject.h"

#include "base/clock.h"
#include "tracer/os/family.h"

#include <errno.h>
#include <sys/wait.h>

/* At the longer rest, the fastest caller fills a quarter of a ring. */
#define BUSY_REST_NS (5 * NS_PER_MS)
#define IDLE_REST_NS (10 * NS_PER_MS)

static struct subject *subject_of(const struct process *process)
{
    return process->observed[OBSERVER_INLINE];
}

static const char *find_host_obstacle(void)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | WNOHANG | __WALL) != 0 && errno == EINVAL)
        return "--inline needs Linux 4.7 or later";
    return machine_ticks_are_steady() ? NULL : "this host has no steady cycle counter";
}

/* Once it is seized, a thread that forks or gets a signal would wait for the analysis. */
static void analyse_in_advance(struct inliner *inliner, const struct trace_options *options)
{
    pid_list pids = {0};
    free(find_named_processes(options, &pids));
    ARRAY_FOREACH (pid, &pids) {
        struct survey survey = survey_process(inliner->catalog, *pid, true);
        survey_free(&survey);
    }
    free(pids.items);
}

/* Any attach takes out what a lattrace that was killed has left, so this is open for those too. */
static void *open_inliner(const struct trace_context *context, char **error UNUSED)
{
    const struct trace_options *options = context->options;
    if (!options->in_process && options->command)
        return NULL;
    struct inliner *inliner = NEW(struct inliner);
    inliner->reading = (struct reading){.context = context, .scale = tick_scale_start()};
    inliner->catalog = catalog_new(&inliner->reading.wanted);
    if (options->in_process) {
        inliner->reading.wanted = wanted_calls_of(options->calls);
        inliner->obstacle = find_host_obstacle();
        if (!options->command && !inliner->obstacle)
            analyse_in_advance(inliner, options);
    }
    return inliner;
}

static void close_inliner(void *self)
{
    struct inliner *inliner = self;
    catalog_free(inliner->catalog);
    free(inliner);
}

/* Its probes write to the parent's ring under the parent's key, so the engine times its calls. */
static void share_memory(struct subject *child, struct subject *parent, const struct origin *origin)
{
    child->shares_memory = child->borrows_memory = true;
    if (origin->suspends_creator &&
        (!parent->probing || reader_lend_key(parent->reader, origin->creator)))
        return;
    parent->shares_memory = true;
    subject_use_stops(parent, SHARES_MEMORY);
    subject_silence(parent);
}

static void process_started(void *self, struct process *process, const struct origin *origin)
{
    struct subject *subject = subject_new(self, process);
    struct subject *parent = origin->creator ? subject_of(origin->creator->process) : NULL;
    if (origin->kind == ORIGIN_LAUNCHED) {
        subject_start_image(subject);
    } else if (parent) {
        /* The child inherits labels, which must have heard of every close. */
        if (parent->probing)
            reader_drain(parent->reader);
        if (origin->shares_memory)
            share_memory(subject, parent, origin);
        subject_start_forked(subject, parent);
    } else {
        subject_start_attached(subject);
    }
}

static void process_ended(void *self UNUSED, struct process *process)
{
    struct subject *subject = subject_of(process);
    if (subject->aim == AIM_WAIT)
        engine_explain_stops(process, NO_THREAD_POINTER);
    subject_free(subject);
}

static void thread_started(void *self UNUSED, struct thread *thread,
                           const struct origin *origin UNUSED)
{
    const struct subject *subject = subject_of(thread->process);
    if (subject->probing)
        engine_interrupt(thread);
}

/* A new thread's first stop. */
static void thread_interrupted(void *self UNUSED, struct thread *thread)
{
    struct subject *subject = subject_of(thread->process);
    if (!subject->probing || thread->observed[OBSERVER_INLINE] ||
        subject_bind_thread(subject, thread))
        return;
    subject_use_stops(subject, NO_THREAD_POINTER);
    subject_silence(subject);
}

static void thread_ended(void *self UNUSED, struct thread *thread)
{
    struct subject *subject = subject_of(thread->process);
    if (subject->reader)
        reader_unbind(subject->reader, thread);
}

static void image_replaced(void *self UNUSED, struct thread *thread)
{
    struct subject *subject = subject_of(thread->process);
    if (subject->probing)
        reader_note_exec(subject->reader, thread);
    subject_start_image(subject);
}

/* The engine has come upon a call midway. If it restarts that, the timeout must keep its length. */
static void call_entered(void *self UNUSED, struct thread *thread, const struct call *call)
{
    struct subject *subject = subject_of(thread->process);
    if (subject->probing && call->began_untraced && !call->selected)
        reader_recall_start(subject->reader, thread, call->number, (int64_t *)&call->start_ns);
}

static void call_returned(void *self UNUSED, struct thread *thread, const struct call *call,
                          struct span *span UNUSED)
{
    struct subject *subject = subject_of(thread->process);
    if (subject->aim == AIM_WAIT && sets_thread_pointer(call->info, call->arguments))
        subject_use_probes(subject);
    else if (subject->probing && call->result == -EINTR)
        reader_accept_eintr(subject->reader, thread);
}

static void process_held(void *self UNUSED, struct process *process, bool complete)
{
    subject_held(subject_of(process), complete);
}

static bool signal_arrived(void *self UNUSED, struct thread *thread, const siginfo_t *signal)
{
    return subject_meet_signal(subject_of(thread->process), thread, signal->si_signo);
}

static int64_t tick(void *self, int64_t now)
{
    struct inliner *inliner = self;
    struct subject *subject;
    size_t most = 0;
    inliner->ticking = false;
    LIST_FOREACH (subject, &inliner->subjects, all) {
        size_t count = subject->probing ? reader_advance(subject->reader) : 0;
        most = MAX(most, count);
        inliner->ticking |= subject->probing;
    }
    if (!inliner->ticking)
        return NEVER;
    return now + (most >= READER_BATCH ? 0 : most > 0 ? BUSY_REST_NS : IDLE_REST_NS);
}

static void flush(void *self)
{
    struct inliner *inliner = self;
    struct subject *subject;
    LIST_FOREACH (subject, &inliner->subjects, all) {
        if (subject->probing)
            reader_report_in_flight(subject->reader);
        if (engine_is_counted(subject->process))
            subject_report_remains(subject);
    }
}

static void process_leaving(void *self UNUSED, struct process *process)
{
    subject_leave(subject_of(process));
}

const struct observer inline_observer = {
    .open = open_inliner,
    .close = close_inliner,
    .process_started = process_started,
    .thread_started = thread_started,
    .image_replaced = image_replaced,
    .thread_ended = thread_ended,
    .process_ended = process_ended,
    .call_entered = call_entered,
    .call_returned = call_returned,
    .thread_interrupted = thread_interrupted,
    .process_held = process_held,
    .signal_arrived = signal_arrived,
    .tick = tick,
    .flush = flush,
    .process_leaving = process_leaving,
};
