/* --inline: times calls inside the process. docs/inline.md explains the method. */
#include "tracer/backends/inline/inline_process.h"

#include "base/clock.h"
#include "tracer/backends/inline/host.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/policy/policy.h"

#include <errno.h>

/* In the longer interval, the fastest caller fills a quarter of a ring. */
#define BUSY_INTERVAL_NS (5 * NS_PER_MS)
#define IDLE_INTERVAL_NS (10 * NS_PER_MS)
#define ANALYSIS_INTERVAL_NS (200 * NS_PER_US)

enum { SMALLEST_BATCH = 32, BATCHES_IN_A_FLUSH = 8 };

static struct inline_process *inline_process_of(const struct process *process)
{
    return process->backend_data[BACKEND_INLINE];
}

/* Also opens for an attach without --inline, to remove the patches of a killed lattrace. */
static void *open_backend(struct trace *trace, char **error UNUSED)
{
    const struct trace_options *options = trace->options;
    if (!options->in_process && options->command)
        return NULL;
    struct inline_state *backend = NEW(struct inline_state);
    backend->shared = (struct reader_shared){.scale = tick_scale_start()};
    if (options->in_process)
        backend->shared.wanted = wanted_calls_of(options->calls);
    backend->elf_cache = elf_cache_new(options->in_process ? &backend->shared.wanted : NULL);
    backend->fallback_reason = options->in_process ? inline_check_host() : NULL;
    if (options->in_process && !options->command && !backend->fallback_reason)
        inline_analyse_in_advance(backend, options);
    return backend;
}

static void close_backend(void *self)
{
    struct inline_state *backend = self;
    ARRAY_FOREACH (analysed, &backend->in_advance) {
        if (analysed->analysis)
            analysis_abandon(analysed->analysis);
        free(analysed->files.items);
    }
    free(backend->in_advance.items);
    elf_cache_release(backend->elf_cache);
    free(backend);
}

/* A CLONE_VM child's probes write to the parent's ring with the parent's key, so ptrace times
 * the child's calls. */
static void share_memory(struct inline_process *child, struct inline_process *parent,
                         const struct origin *origin)
{
    child->shares_memory = SHARES_MEMORY;
    child->uses_parent_memory = true;
    if (origin->suspends_creator &&
        (!is_probing(parent) || reader_begin_vfork(parent->reader, origin->creator)))
        return;
    parent->shares_memory = SHARES_MEMORY;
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
        if (is_probing(parent))
            reader_note_clone(parent->reader, origin->creator, true);
        /* The flags of a clone3 are in memory, which may have been unreadable. */
        if (origin->shares_memory ||
            ((parent->goal <= GOAL_PROBES || !patch_set_is_empty(&parent->patch_set)) &&
             may_share_memory(origin->creator->identity.tid, process->identity.pid)))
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
    bool is_clean = patch_set_is_empty(&inlined->patch_set);
    inline_free(inlined);
    if (!process->trace->detaching || process->backend != BACKEND_INLINE)
        return;
    policy_use_backend(process, BACKEND_PTRACE);
    /* Stops have not shown which calls it makes, so any thread may be about to enter a wait that an
     * ignored signal would end. Only a detach from a hold rules that out. */
    if (is_clean)
        hold_process(process);
}

static void thread_started(void *self UNUSED, struct thread *thread, const struct origin *origin)
{
    struct inline_process *inlined = inline_process_of(thread->process);
    if (origin->creator && origin->creator->process == thread->process && is_probing(inlined))
        reader_note_clone(inlined->reader, origin->creator, false);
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
    inline_thread_stopped(inlined, thread);
    if (!is_probing(inlined)) {
        if (returned && inlined->goal == GOAL_AWAIT_TLS &&
            sets_thread_pointer(call->info, call->arguments)) {
            inlined->goal = GOAL_PROBES;
            inline_analyse(inlined, thread);
        }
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
    inline_thread_stopped(inlined, thread);
    return signal && inline_handle_signal(inlined, thread, signal);
}

/* Stops are served between two ticks, so all readers share one batch. */
static int64_t tick(void *self, int64_t now)
{
    struct inline_state *backend = self;
    struct inline_process *inlined;
    size_t batch = MAX(READER_BATCH / MAX(backend->busy_readers, 1), SMALLEST_BATCH);
    int64_t next_ns = NEVER;
    backend->busy_readers = 0;
    LIST_FOREACH (inlined, &backend->processes, all) {
        inline_check_analysis(inlined, now);
        if (inlined->analysis)
            next_ns = MIN(next_ns, now + ANALYSIS_INTERVAL_NS);
        if (!is_probing(inlined))
            continue;
        size_t count = reader_advance(inlined->reader, batch);
        backend->busy_readers += count >= batch;
        next_ns = MIN(next_ns, now + (count >= batch ? 0
                                      : count > 0    ? BUSY_INTERVAL_NS
                                                     : IDLE_INTERVAL_NS));
        if (reader_defect(inlined->reader) && inlined->goal == GOAL_PROBES)
            inline_use_stops(inlined, reader_defect(inlined->reader));
    }
    backend->ticking = next_ns != NEVER;
    return next_ns;
}

static void flush(void *self)
{
    struct inline_state *backend = self;
    struct inline_process *inlined;
    LIST_FOREACH (inlined, &backend->processes, all) {
        if (is_probing(inlined)) {
            /* Until the last flush, a backlog can go into the next interval. */
            reader_advance(inlined->reader,
                           inlined->is_detaching ? CELL_COUNT : BATCHES_IN_A_FLUSH * READER_BATCH);
            reader_report_in_flight(inlined->reader);
        }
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
              .thread_started = thread_started,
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
