/* --inline: times calls inside the process. docs/inline.md explains the method. */
#include "tracer/backends/inline/inline_process.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/os/family.h"

#include <errno.h>
#include <sys/wait.h>

/* In the longer interval, the fastest caller fills a quarter of a ring. */
#define BUSY_INTERVAL_NS (5 * NS_PER_MS)
#define IDLE_INTERVAL_NS (10 * NS_PER_MS)

static struct inline_process *inline_process_of(const struct process *process)
{
    return process->backend_data[BACKEND_INLINE];
}

static const char *check_host(void)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | WNOHANG | __WALL) != 0 && errno == EINVAL)
        return "--inline needs Linux 4.7 or later";
    return machine_ticks_are_steady() ? NULL : "this host has no steady cycle counter";
}

/* Runs before PTRACE_SEIZE, after which a fork or a signal would wait for the analysis. */
static void analyse_in_advance(struct inline_state *backend, const struct trace_options *options)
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
static void *open_backend(struct trace *trace, char **error UNUSED)
{
    const struct trace_options *options = trace->options;
    if (!options->in_process && options->command)
        return NULL;
    struct inline_state *backend = NEW(struct inline_state);
    backend->shared = (struct reader_shared){.scale = tick_scale_start()};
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
    struct inline_state *backend = self;
    elf_cache_free(backend->elf_cache);
    free(backend);
}

/* A CLONE_VM child's probes write to the parent's ring with the parent's key, so ptrace times
 * the child's calls. */
static void share_memory(struct inline_process *child, struct inline_process *parent,
                         const struct origin *origin)
{
    child->shares_memory = child->uses_parent_memory = true;
    if (origin->suspends_creator &&
        (!is_probing(parent) || reader_begin_vfork(parent->reader, origin->creator)))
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
        if (is_probing(parent))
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
        ptrace_explain_fallback(process, NO_THREAD_POINTER);
    inline_free(inlined);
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
    if (is_probing(inlined))
        reader_note_exec(inlined->reader, thread);
    inline_start_image(inlined);
}

static void stop_showed_call(void *self UNUSED, struct thread *thread, struct call *call,
                             bool returned)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    if (!is_probing(inlined)) {
        if (returned && inlined->goal == GOAL_AWAIT_TLS &&
            sets_thread_pointer(call->info, call->arguments))
            inline_use_probes(inlined);
    } else if (returned && call->result == -EINTR) {
        reader_accept_eintr(inlined->reader, thread);
    } else if (!returned && call->began_untraced && !call->selected) {
        /* If ptrace restarts the call, it needs the true start to keep the timeout's length. */
        reader_recall_start(inlined->reader, thread, call);
    }
}

static void process_held(void *self UNUSED, struct process *process, bool complete)
{
    inline_held(inline_process_of(process), complete);
}

static bool thread_stopped(void *self UNUSED, struct thread *thread, const siginfo_t *signal)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    /* A new thread is bound at its first stop. */
    if (is_probing(inlined) && !thread->backend_data[BACKEND_INLINE] &&
        !inline_bind_thread(inlined, thread)) {
        inline_use_stops(inlined, NO_THREAD_POINTER);
        inline_disable_probes(inlined);
    }
    return signal && inline_handle_signal(inlined, thread, signal->si_signo);
}

static int64_t tick(void *self, int64_t now)
{
    struct inline_state *backend = self;
    struct inline_process *inlined;
    size_t most = 0;
    backend->ticking = false;
    LIST_FOREACH (inlined, &backend->processes, all) {
        size_t count = is_probing(inlined) ? reader_advance(inlined->reader) : 0;
        most = MAX(most, count);
        backend->ticking |= is_probing(inlined);
    }
    if (!backend->ticking)
        return NEVER;
    return now + (most >= READER_BATCH ? 0 : most > 0 ? BUSY_INTERVAL_NS : IDLE_INTERVAL_NS);
}

static void flush(void *self)
{
    struct inline_state *backend = self;
    struct inline_process *inlined;
    LIST_FOREACH (inlined, &backend->processes, all) {
        if (is_probing(inlined))
            reader_report_in_flight(inlined->reader);
        if (inlined->process->counted)
            inline_report_leftovers(inlined);
    }
}

static void process_leaving(void *self UNUSED, struct process *process)
{
    inline_detach(inline_process_of(process));
}

const struct backend inline_backend = {
    .tasks = {.open = open_backend,
              .close = close_backend,
              .process_started = process_started,
              .image_replaced = image_replaced,
              .thread_ended = thread_ended,
              .process_ended = process_ended,
              .tick = tick,
              .flush = flush},
    .thread_stopped = thread_stopped,
    .stop_showed_call = stop_showed_call,
    .process_held = process_held,
    .process_leaving = process_leaving,
};
