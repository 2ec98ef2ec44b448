/* --inline: times calls inside the process. docs/inline.md explains the method. */
#include "tracer/backends/inline/inline_process.h"

#include "base/clock.h"
#include "tracer/os/family.h"

#include <errno.h>
#include <sys/wait.h>

/* In the longer interval, the fastest caller fills a quarter of a ring. */
#define BUSY_INTERVAL_NS (5 * NS_PER_MS)
#define IDLE_INTERVAL_NS (10 * NS_PER_MS)

static struct inline_process *inline_process_of(const struct process *process)
{
    return process->observed[OBSERVER_INLINE];
}

static const char *check_host(void)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | WNOHANG | __WALL) != 0 && errno == EINVAL)
        return "--inline needs Linux 4.7 or later";
    return machine_ticks_are_steady() ? NULL : "this host has no steady cycle counter";
}

/* Runs before PTRACE_SEIZE, after which a fork or a signal would wait for the analysis. */
static void analyse_in_advance(struct inline_backend *backend, const struct trace_options *options)
{
    pid_list pids = {0};
    free(find_named_processes(options, &pids));
    ARRAY_FOREACH (pid, &pids) {
        struct code_scan scan = code_scan_process(backend->elf_cache, *pid, true);
        code_scan_free(&scan);
    }
    free(pids.items);
}

/* Also opens for an attach without --inline, to remove the patches of a killed lattrace. */
static void *open_backend(const struct trace_context *context, char **error UNUSED)
{
    const struct trace_options *options = context->options;
    if (!options->in_process && options->command)
        return NULL;
    struct inline_backend *backend = NEW(struct inline_backend);
    backend->shared = (struct reader_shared){.context = context, .scale = tick_scale_start()};
    backend->elf_cache = elf_cache_new(&backend->shared.wanted);
    if (options->in_process) {
        backend->shared.wanted = wanted_calls_of(options->calls);
        backend->fallback_reason = check_host();
        if (!options->command && !backend->fallback_reason)
            analyse_in_advance(backend, options);
    }
    return backend;
}

static void close_backend(void *self)
{
    struct inline_backend *backend = self;
    elf_cache_free(backend->elf_cache);
    free(backend);
}

/* A CLONE_VM child's probes write to the parent's ring with the parent's key, so the engine times
 * the child's calls. */
static void share_memory(struct inline_process *child, struct inline_process *parent,
                         const struct origin *origin)
{
    child->shares_memory = child->uses_parent_memory = true;
    if (origin->suspends_creator &&
        (!parent->probing || reader_begin_vfork(parent->reader, origin->creator)))
        return;
    parent->shares_memory = true;
    inline_use_stops(parent, SHARES_MEMORY);
    inline_disable_probes(parent);
}

static void process_started(void *self, struct process *process, const struct origin *origin)
{
    struct inline_process *inlined = inline_new(self, process);
    struct inline_process *parent =
        origin->creator ? inline_process_of(origin->creator->process) : NULL;
    if (origin->kind == ORIGIN_LAUNCHED) {
        inline_start_image(inlined);
    } else if (parent) {
        /* The child inherits the descriptor cache, so apply every recorded close to that first. */
        if (parent->probing)
            reader_drain(parent->reader);
        if (origin->shares_memory)
            share_memory(inlined, parent, origin);
        inline_start_forked(inlined, parent);
    } else {
        inline_start_attached(inlined);
    }
}

static void process_ended(void *self UNUSED, struct process *process)
{
    struct inline_process *inlined = inline_process_of(process);
    if (inlined->goal == GOAL_AWAIT_TLS)
        engine_explain_stops(process, NO_THREAD_POINTER);
    inline_free(inlined);
}

static void thread_started(void *self UNUSED, struct thread *thread,
                           const struct origin *origin UNUSED)
{
    const struct inline_process *inlined = inline_process_of(thread->process);
    if (inlined->probing)
        engine_interrupt(thread);
}

/* A new thread's first stop. */
static void thread_interrupted(void *self UNUSED, struct thread *thread)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    if (!inlined->probing || thread->observed[OBSERVER_INLINE] ||
        inline_bind_thread(inlined, thread))
        return;
    inline_use_stops(inlined, NO_THREAD_POINTER);
    inline_disable_probes(inlined);
}

static void thread_ended(void *self UNUSED, struct thread *thread)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    if (inlined->reader)
        reader_unbind(inlined->reader, thread);
}

static void image_replaced(void *self UNUSED, struct thread *thread)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    if (inlined->probing)
        reader_note_exec(inlined->reader, thread);
    inline_start_image(inlined);
}

/* The engine first saw this call in progress. If it restarts the call, it needs the true start time
 * to keep the timeout's length. */
static void call_entered(void *self UNUSED, struct thread *thread, const struct call *call)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    if (inlined->probing && call->began_untraced && !call->selected)
        reader_recall_start(inlined->reader, thread, call->number, (int64_t *)&call->start_ns);
}

static void call_returned(void *self UNUSED, struct thread *thread, const struct call *call,
                          struct span *span UNUSED)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    if (inlined->goal == GOAL_AWAIT_TLS && sets_thread_pointer(call->info, call->arguments))
        inline_use_probes(inlined);
    else if (inlined->probing && call->result == -EINTR)
        reader_accept_eintr(inlined->reader, thread);
}

static void process_held(void *self UNUSED, struct process *process, bool complete)
{
    inline_held(inline_process_of(process), complete);
}

static bool signal_arrived(void *self UNUSED, struct thread *thread, const siginfo_t *signal)
{
    return inline_handle_signal(inline_process_of(thread->process), thread, signal->si_signo);
}

static int64_t tick(void *self, int64_t now)
{
    struct inline_backend *backend = self;
    struct inline_process *inlined;
    size_t most = 0;
    backend->ticking = false;
    LIST_FOREACH (inlined, &backend->processes, all) {
        size_t count = inlined->probing ? reader_advance(inlined->reader) : 0;
        most = MAX(most, count);
        backend->ticking |= inlined->probing;
    }
    if (!backend->ticking)
        return NEVER;
    return now + (most >= READER_BATCH ? 0 : most > 0 ? BUSY_INTERVAL_NS : IDLE_INTERVAL_NS);
}

static void flush(void *self)
{
    struct inline_backend *backend = self;
    struct inline_process *inlined;
    LIST_FOREACH (inlined, &backend->processes, all) {
        if (inlined->probing)
            reader_report_in_flight(inlined->reader);
        if (engine_is_counted(inlined->process))
            inline_report_leftovers(inlined);
    }
}

static void process_leaving(void *self UNUSED, struct process *process)
{
    inline_detach(inline_process_of(process));
}

const struct observer inline_observer = {
    .open = open_backend,
    .close = close_backend,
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
