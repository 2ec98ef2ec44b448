#include "tracer/backends/inline/inline_process.h"

#include "base/clock.h"
#include "tracer/backends/inline/patch_session.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/core/emit.h"
#include "tracer/policy/interruption.h"

enum { MAX_ATTEMPTS = 9, RESOLUTION_NS = 50 };
#define FIRST_RETRY_NS NS_PER_MS
#define DETACH_RETRIES_NS (550 * NS_PER_MS)

#define NOT_HELD "not all of its threads could be stopped"

struct inline_process *inline_new(struct inline_state *backend, struct process *process)
{
    struct inline_process *inlined = NEW(struct inline_process);
    *inlined = (struct inline_process){.backend = backend, .process = process, .goal = GOAL_DETACH};
    LIST_INSERT_HEAD(&backend->processes, inlined, all);
    process->backend_data[BACKEND_INLINE] = inlined;
    return inlined;
}

static void forget_reader(struct inline_process *inlined)
{
    if (inlined->reader)
        reader_free(inlined->reader);
    inlined->reader = NULL;
}

void inline_free(struct inline_process *inlined)
{
    forget_reader(inlined);
    inline_forget_files(inlined);
    patch_set_clear(&inlined->patch_set);
    LIST_REMOVE(inlined, all);
    inlined->process->backend_data[BACKEND_INLINE] = NULL;
    free(inlined->reason);
    free(inlined);
}

static void set_goal(struct inline_process *inlined, int goal)
{
    inlined->goal = goal;
    inlined->attempts = 0;
    bool must_change = goal == GOAL_PROBES ||
                       (!patch_set_is_empty(&inlined->patch_set) && !inlined->shares_memory);
    if (must_change)
        hold_process(inlined->process);
    inline_release_waiters(inlined, must_change);
}

void inline_use_probes(struct inline_process *inlined)
{
    set_goal(inlined, GOAL_PROBES);
}

void inline_note_reason(struct inline_process *inlined, const char *reason)
{
    char *copy = copy_text(reason);
    free(inlined->reason);
    inlined->reason = copy;
    ptrace_explain_fallback(inlined->process, reason);
}

void inline_use_stops(struct inline_process *inlined, const char *reason)
{
    if (inlined->is_detaching)
        return;
    inline_note_reason(inlined, reason);
    set_goal(inlined, GOAL_STOPS);
}

void inline_detach(struct inline_process *inlined)
{
    inlined->is_detaching = true;
    inlined->retries_end_ns = now_ns() + DETACH_RETRIES_NS;
    set_goal(inlined, GOAL_DETACH);
}

static bool can_be_patched(struct inline_process *inlined)
{
    const char *fallback_reason = inlined->backend->fallback_reason
                                      ?: find_restriction(any_thread(inlined))
                                      ?: inlined->shares_memory;
    if (fallback_reason)
        inline_use_stops(inlined, fallback_reason);
    return !fallback_reason;
}

void inline_start_attached(struct inline_process *inlined)
{
    pid_t pid = inlined->process->identity.pid;
    ARRAY_FOREACH (analysed, &inlined->backend->in_advance) {
        if (analysed->pid == pid) {
            inlined->files = analysed->files;
            inlined->analysis = analysed->analysis;
            *analysed = (struct analysed_process){0};
        }
    }
    inlined->patch_set = patch_set_find(any_thread(inlined));
    inlined->has_stale_patches = !patch_set_is_empty(&inlined->patch_set);
    bool wanted = inlined->process->trace->options->in_process && inlined->process->counted;
    if (wanted || inlined->has_stale_patches)
        inlined->shares_memory = find_memory_sharer(pid, any_thread(inlined));
    if (!wanted) {
        inline_detach(inlined);
    } else if (can_be_patched(inlined)) {
        inlined->goal = GOAL_PROBES;
        trace_request_tick(inlined->process->trace);
        if (inlined->analysis)
            inline_note_reason(inlined, NOT_ANALYSED);
        else
            inline_review_code(inlined);
    }
}

static void announce_probes(struct inline_process *inlined)
{
    struct method method = {"inline", machine_clock_name, RESOLUTION_NS, NULL};
    inline_note_reason(inlined, NULL);
    emit_process_event(inlined->process, (struct event){.kind = EVENT_METHOD, .method = &method});
}

static void start_probing(struct inline_process *inlined)
{
    policy_use_backend(inlined->process, BACKEND_INLINE);
    announce_probes(inlined);
    if (!inlined->backend->ticking)
        trace_request_tick(inlined->process->trace);
}

void inline_start_image(struct inline_process *inlined)
{
    forget_reader(inlined);
    patch_set_clear(&inlined->patch_set);
    inline_forget_files(inlined);
    inline_release_waiters(inlined, false);
    inlined->shares_memory = NULL;
    inlined->uses_parent_memory = inlined->has_stale_patches = false;
    policy_use_backend(inlined->process, BACKEND_PTRACE);
    if (!inlined->process->trace->options->in_process || inlined->is_detaching)
        return;
    inlined->goal = GOAL_AWAIT_TLS;
    if (can_be_patched(inlined))
        inline_note_reason(inlined, NULL);
}

void inline_start_forked(struct inline_process *inlined, const struct inline_process *parent)
{
    inlined->patch_set = patch_set_copy(&parent->patch_set);
    inlined->files = mapped_files_copy(&parent->files);
    inlined->has_stale_patches = parent->has_stale_patches || !is_probing(parent);
    if (!inlined->process->counted || parent->goal == GOAL_DETACH) {
        inline_detach(inlined);
        return;
    }
    /* It needs a ring of its own, and runs no instruction until a patch session has mapped one. */
    if (inlined->shares_memory)
        inline_use_stops(inlined, SHARES_MEMORY);
    else if (parent->goal == GOAL_STOPS)
        inline_use_stops(inlined, parent->reason);
    else if (parent->goal == GOAL_PROBES)
        inline_use_probes(inlined);
    else
        inlined->goal = GOAL_AWAIT_TLS;
}

static bool bind_by_regs(struct inline_process *inlined, struct thread *thread,
                         const struct thread_regs *regs)
{
    if (!regs->address)
        return true; /* it never runs user code */
    uint64_t key = thread_key(any_thread(inlined), regs->thread_pointer);
    return key && reader_bind(inlined->reader, thread, key);
}

/* Makes sure of a stop when each thread that the hold has left asleep wakes. False if none was. */
static bool await_sleepers(struct inline_process *inlined)
{
    bool found = false;
    struct thread *thread;
    LIST_FOREACH (thread, &inlined->process->threads, siblings) {
        if (is_running(tracee_of(thread)) && (is_parked(thread) || interrupt_would_harm(thread))) {
            thread->stop_reasons |= STOP_TO_CATCH_EINTR;
            found = true;
        }
    }
    return found;
}

static bool has_work_left(const struct inline_process *inlined)
{
    if (inlined->goal == GOAL_PROBES)
        return !is_probing(inlined);
    return !patch_set_is_empty(&inlined->patch_set) &&
           (!inlined->is_detaching || now_ns() < inlined->retries_end_ns);
}

void inline_thread_stopped(struct inline_process *inlined, struct thread *thread)
{
    struct thread_regs regs;
    bool was_awaited = thread->stop_reasons & STOP_TO_CATCH_EINTR;
    set_stop_reason(&thread->stop_reasons, STOP_TO_CATCH_EINTR, false);
    if (was_awaited && has_work_left(inlined))
        hold_process(inlined->process);
    if (is_probing(inlined) && !thread->backend_data[BACKEND_INLINE] &&
        read_thread_regs(thread->identity.tid, &regs) && !bind_by_regs(inlined, thread, &regs)) {
        inline_use_stops(inlined, NO_THREAD_POINTER);
        inline_disable_probes(inlined);
    }
}

static struct patch_result start_reading(struct inline_process *inlined,
                                         struct patch_session *session)
{
    struct reader_shared *shared = &inlined->backend->shared;
    struct ring *ring = NULL;
    struct patch_result result = install_ring(session, &shared->rings, &shared->wanted, &ring);
    if (!result.outcome)
        inlined->reader = reader_new(shared, inlined->process, ring, &inlined->patch_set);
    return result;
}

/* A thread that is about to run the syscall instruction is already past its entry probe. */
static void add_missed_entries(struct inline_process *inlined, const struct patch_session *session)
{
    ARRAY_FOREACH (held, &session->threads) {
        struct thread_regs regs = held->regs;
        if (ptrace_is_timing_call(held->thread) || regs.restarts)
            continue;
        struct call_position position = patch_set_position(&inlined->patch_set, regs.address);
        regs.entry.stack += position.depth;
        if (position.phase == PHASE_BEFORE_CALL)
            reader_add_missed_record(inlined->reader, held->thread,
                                     &(struct stub_exit){.missed = regs.entry});
    }
}

static struct patch_result remove_stale_patches(struct inline_process *inlined,
                                                struct patch_session *session)
{
    if (patch_set_is_empty(&inlined->patch_set))
        return PATCH_OK;
    struct patch_result result = remove_patches(session);
    return result.outcome ? result : remove_mappings(session);
}

static struct patch_result check_scan(const struct code_scan *scan)
{
    if (scan->fallback_reason)
        return FAIL_BECAUSE(scan->fallback_reason);
    if (scan->maps.mappings.count == 0)
        return RETRY_BECAUSE(NOT_READABLE);
    return scan->awaits_analysis ? LATER_BECAUSE(NOT_ANALYSED) : PATCH_OK;
}

/* All but the jumps. */
static struct patch_result prepare_probes(struct inline_process *inlined,
                                          struct patch_session *session)
{
    struct patch_result result = check_scan(&session->scan);
    if (!result.outcome && inlined->has_stale_patches)
        result = remove_stale_patches(inlined, session);
    inlined->has_stale_patches &= result.outcome != PATCH_DONE;
    if (!result.outcome && !inlined->reader)
        result = start_reading(inlined, session);
    ARRAY_FOREACH (held, &session->threads)
        if (!result.outcome && !is_probing(inlined) && !held->parked &&
            !bind_by_regs(inlined, held->thread, &held->regs))
            result = FAIL_BECAUSE(NO_THREAD_POINTER);
    return result.outcome ? result : install_stubs(session);
}

static struct patch_result install_probes(struct inline_process *inlined,
                                          struct patch_session *session)
{
    /* A filter of any thread could kill it for a probe's calls. Later ones are notified. */
    struct filter_search *search =
        is_probing(inlined) ? NULL : filter_search_start(inlined->process);
    struct patch_result result = prepare_probes(inlined, session);
    const char *filter = is_probing(inlined) ? NULL : filter_search_finish(search);
    if (filter)
        result = FAIL_BECAUSE(filter);
    if (!result.outcome)
        result = install_patches(session);
    if (result.outcome || is_probing(inlined))
        return result;
    add_missed_entries(inlined, session);
    await_sleepers(inlined);
    start_probing(inlined);
    return result;
}

void inline_disable_probes(struct inline_process *inlined)
{
    if (inlined->reader)
        reader_disable_probes(inlined->reader);
    if (!is_probing(inlined))
        return;
    if (inlined->is_detaching) {
        /* No more calls count, but with no probes only stops can show a false EINTR. */
        inlined->process->stop_reasons |= STOP_TO_CATCH_EINTR;
        return;
    }
    policy_use_backend(inlined->process, BACKEND_PTRACE);
    forget_reader(inlined);
}

/* Runs with every thread stopped, so that each call is counted by the probes or by ptrace, and
 * never by both. */
static struct patch_result remove_probes(struct inline_process *inlined,
                                         struct patch_session *session)
{
    struct patch_result result = remove_patches(session);
    ARRAY_FOREACH (held, &session->threads)
        if (is_probing(inlined))
            reader_finish_thread(inlined->reader, held->thread, &held->regs,
                                 patch_set_position(&inlined->patch_set, held->regs.address),
                                 !inlined->is_detaching);
    inline_disable_probes(inlined);
    inlined->has_stale_patches = true;
    return result.outcome || patch_set_is_empty(&inlined->patch_set) ? result
                                                                     : remove_mappings(session);
}

static bool try_again(struct inline_process *inlined, struct patch_result result)
{
    int64_t delay_ns = FIRST_RETRY_NS << MIN(inlined->attempts, MAX_ATTEMPTS);
    if (result.outcome != PATCH_RETRY || inlined->attempts >= MAX_ATTEMPTS ||
        (inlined->is_detaching && now_ns() + delay_ns > inlined->retries_end_ns))
        return false;
    inlined->attempts++;
    hold_process_later(inlined->process, delay_ns);
    return true;
}

static void mention_generated_code(struct inline_process *inlined, const struct code_scan *scan)
{
    if (!scan->generates_code || inlined->backend->mentioned_generated_code)
        return;
    inlined->backend->mentioned_generated_code = true;
    emit_caveat(inlined->process->trace, NULL,
                "%s generates code; --inline does not see system calls made directly from that",
                inlined->process->identity.name);
}

/* Returns true if that failed, and the probes must be removed. */
static bool try_to_patch(struct inline_process *inlined, struct patch_session *session)
{
    struct patch_result result =
        session ? install_probes(inlined, session) : RETRY_BECAUSE(NOT_HELD);
    if (!result.outcome) {
        mention_generated_code(inlined, &session->scan);
        return false;
    }
    /* Its code must not run meanwhile with probes missing, or with its parent's ring. */
    inlined->has_stale_patches = true;
    if (result.outcome == PATCH_RETRY && (!session || session->all_parked) &&
        await_sleepers(inlined)) {
        announce_probes(inlined); /* it is patched when a sleeper wakes */
        return true;
    }
    inline_note_reason(inlined, result.reason);
    if (result.outcome != PATCH_LATER && (is_probing(inlined) || !try_again(inlined, result))) {
        inlined->goal = GOAL_STOPS;
        inlined->attempts = 0;
    }
    return true;
}

static void try_to_unpatch(struct inline_process *inlined, struct patch_session *session)
{
    struct patch_result result =
        session ? remove_probes(inlined, session) : RETRY_BECAUSE(NOT_HELD);
    if (!session) {
        inline_disable_probes(inlined);
        inlined->attempts += MAX_ATTEMPTS / 2; /* each such attempt takes long */
    }
    if (inlined->goal == GOAL_PROBES) {
        forget_reader(inlined);
        return;
    }
    if (!result.outcome)
        return;
    if (await_sleepers(inlined) && !session)
        result.reason = ASLEEP;
    inlined->leftovers = session && session->code_is_restored ? "unused mappings" : "idle patches";
    inlined->leftovers_reason = result.reason;
    /* An incomplete hold has used up the time that a detach may take. */
    if (!session && inlined->is_detaching)
        inlined->retries_end_ns = 0;
    try_again(inlined, result);
}

void inline_report_leftovers(struct inline_process *inlined)
{
    if (!inlined->is_detaching || inlined->uses_parent_memory || inlined->leftovers_reported ||
        patch_set_is_empty(&inlined->patch_set))
        return;
    const char *reason = inlined->shares_memory ?: inlined->leftovers_reason;
    AUTO_FREE char *text =
        format_text("harmless %s stay in process %d, as %s; a later attach removes them if it can",
                    inlined->leftovers ? inlined->leftovers : "idle patches",
                    inlined->process->identity.pid, reason ? reason : NOT_HELD);
    emit_warning(inlined->process->trace, text);
    inlined->leftovers_reported = true;
}

void inline_held(struct inline_process *inlined, bool complete)
{
    bool wants_probes = inlined->goal == GOAL_PROBES;
    if (inlined->shares_memory || (!wants_probes && patch_set_is_empty(&inlined->patch_set)))
        return;
    struct code_scan scan = code_scan_process(&inlined->files, any_thread(inlined));
    if (wants_probes && inline_is_wholly_patched(inlined, &scan)) {
        code_scan_free(&scan);
        return;
    }
    struct patch_session opened,
        *session = complete && !has_untraced_thread(inlined->process) ? &opened : NULL;
    if (session)
        opened = patch_session_open(inlined->process, &inlined->patch_set, scan);
    else
        code_scan_free(&scan);
    if (!wants_probes || try_to_patch(inlined, session))
        try_to_unpatch(inlined, session);
    if (!session)
        return;
    /* Unpatching needs the analysis too, for a code cave. */
    if (session->scan.awaits_analysis && !inlined->analysis &&
        (inlined->goal == GOAL_PROBES || !patch_set_is_empty(&inlined->patch_set)))
        inline_analyse(inlined, NULL);
    patch_session_close(session);
}
