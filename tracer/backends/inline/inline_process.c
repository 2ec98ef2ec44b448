#include "tracer/backends/inline/inline_process.h"

#include "base/clock.h"
#include "tracer/backends/inline/patch_session.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/core/emit.h"
#include "tracer/os/proc.h"

enum { MAX_ATTEMPTS = 9, RESOLUTION_NS = 50 };
#define FIRST_RETRY_NS NS_PER_MS

#define NOT_HELD "not all of its threads could be stopped"

static pid_t any_thread(const struct inline_process *inlined)
{
    return LIST_FIRST(&inlined->process->threads)->identity.tid;
}

static struct code_scan scan_code(const struct inline_process *inlined, bool planning)
{
    return code_scan_process(inlined->backend->elf_cache, any_thread(inlined), planning);
}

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
    if (goal == GOAL_PROBES ||
        (!patch_set_is_empty(&inlined->patch_set) && !inlined->shares_memory))
        hold_process(inlined->process);
}

void inline_use_probes(struct inline_process *inlined)
{
    set_goal(inlined, GOAL_PROBES);
}

static void note_reason(struct inline_process *inlined, const char *reason)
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
    note_reason(inlined, reason);
    set_goal(inlined, GOAL_STOPS);
}

void inline_detach(struct inline_process *inlined)
{
    inlined->is_detaching = true;
    set_goal(inlined, GOAL_DETACH);
}

/* Analyses all of its code now, so that its threads are not stopped for that later. */
static bool can_be_patched(struct inline_process *inlined)
{
    const char *fallback_reason = inlined->backend->fallback_reason
                                      ? inlined->backend->fallback_reason
                                  : has_seccomp_filter(any_thread(inlined)) ? HAS_FILTER
                                  : inlined->shares_memory                  ? SHARES_MEMORY
                                                                            : NULL;
    struct code_scan scan = fallback_reason ? (struct code_scan){0} : scan_code(inlined, true);
    fallback_reason = fallback_reason ? fallback_reason : scan.fallback_reason;
    if (fallback_reason)
        inline_use_stops(inlined, fallback_reason);
    code_scan_free(&scan);
    return !fallback_reason;
}

void inline_start_attached(struct inline_process *inlined)
{
    struct maps maps = maps_read(any_thread(inlined));
    inlined->patch_set = patch_set_find(any_thread(inlined), &maps);
    maps_free(&maps);
    inlined->has_stale_patches = !patch_set_is_empty(&inlined->patch_set);
    bool wanted = inlined->process->trace->options->in_process && inlined->process->counted;
    inlined->shares_memory =
        (wanted || inlined->has_stale_patches) && shares_memory(inlined->process->identity.pid);
    if (!wanted)
        inline_detach(inlined);
    else if (can_be_patched(inlined))
        inline_use_probes(inlined);
}

static void start_probing(struct inline_process *inlined)
{
    struct method method = {"inline", machine_clock_name, RESOLUTION_NS, NULL};
    policy_use_backend(inlined->process, BACKEND_INLINE);
    emit_process_event(inlined->process, (struct event){.kind = EVENT_METHOD, .method = &method});
    if (!inlined->backend->ticking)
        trace_request_tick(inlined->process->trace);
}

void inline_start_image(struct inline_process *inlined)
{
    forget_reader(inlined);
    patch_set_clear(&inlined->patch_set);
    inlined->shares_memory = inlined->uses_parent_memory = inlined->has_stale_patches = false;
    policy_use_backend(inlined->process, BACKEND_PTRACE);
    if (!inlined->process->trace->options->in_process || inlined->is_detaching)
        return;
    inlined->goal = GOAL_AWAIT_TLS;
    if (can_be_patched(inlined))
        note_reason(inlined, NULL);
}

void inline_start_forked(struct inline_process *inlined, const struct inline_process *parent)
{
    inlined->patch_set = patch_set_copy(&parent->patch_set);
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

bool inline_has_new_code(struct inline_process *inlined)
{
    struct code_scan scan = scan_code(inlined, true);
    bool found = scan.fallback_reason;
    ARRAY_FOREACH (object, &scan.objects)
        found |= !patch_set_covers(&inlined->patch_set, any_thread(inlined), object);
    code_scan_free(&scan);
    return found;
}

bool inline_bind_thread(struct inline_process *inlined, struct thread *thread)
{
    struct thread_regs regs;
    if (!read_thread_regs(thread->identity.tid, &regs) || !regs.address)
        return true; /* it has been killed, or never runs user code */
    uint64_t key = thread_key(thread->identity.tid, regs.thread_pointer);
    return key && reader_bind(inlined->reader, thread, key);
}

static struct patch_result start_reading(struct inline_process *inlined,
                                         struct patch_session *session)
{
    struct reader_shared *shared = &inlined->backend->shared;
    struct ring *ring = NULL;
    struct patch_result result = install_ring(session, &shared->rings, &shared->wanted, &ring);
    if (!result.outcome)
        inlined->reader = reader_new(shared, inlined->process, ring);
    return result;
}

/* A thread that is about to run the syscall instruction is already past its entry probe. */
static void add_missed_entries(struct inline_process *inlined)
{
    struct thread *thread;
    struct thread_regs regs;
    LIST_FOREACH (thread, &inlined->process->threads, siblings) {
        if (ptrace_is_timing_call(thread) || !read_thread_regs(thread->identity.tid, &regs) ||
            regs.restarts)
            continue;
        struct call_position position = patch_set_position(&inlined->patch_set, regs.address);
        regs.entry.stack += position.depth;
        if (position.phase == PHASE_BEFORE_CALL)
            reader_add_missed_record(inlined->reader, thread,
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

static struct patch_result install_probes(struct inline_process *inlined,
                                          struct patch_session *session)
{
    struct patch_result result =
        session->scan.fallback_reason ? FAIL_BECAUSE(session->scan.fallback_reason) : PATCH_OK;
    if (!result.outcome && inlined->has_stale_patches)
        result = remove_stale_patches(inlined, session);
    inlined->has_stale_patches &= result.outcome != PATCH_DONE;
    if (!result.outcome && !inlined->reader)
        result = start_reading(inlined, session);
    struct thread *thread;
    LIST_FOREACH (thread, &inlined->process->threads, siblings)
        if (!result.outcome && !is_probing(inlined) && !inline_bind_thread(inlined, thread))
            result = FAIL_BECAUSE(NO_THREAD_POINTER);
    if (!result.outcome)
        result = install_stubs(session);
    if (!result.outcome)
        result = install_patches(session);
    if (result.outcome || is_probing(inlined))
        return result;
    add_missed_entries(inlined);
    note_reason(inlined, NULL);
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
    /* At the end, a backlog can be read once the process runs again. */
    bool finishes =
        is_probing(inlined) && !(inlined->is_detaching && reader_is_behind(inlined->reader));
    struct thread *thread;
    struct thread_regs regs;
    LIST_FOREACH (thread, &inlined->process->threads, siblings)
        if (finishes && read_thread_regs(thread->identity.tid, &regs))
            reader_finish_thread(inlined->reader, thread, &regs,
                                 patch_set_position(&inlined->patch_set, regs.address),
                                 inlined->goal == GOAL_STOPS);
    inline_disable_probes(inlined);
    inlined->has_stale_patches = true;
    return result.outcome || patch_set_is_empty(&inlined->patch_set) ? result
                                                                     : remove_mappings(session);
}

static bool try_again(struct inline_process *inlined, struct patch_result result)
{
    if (result.outcome != PATCH_RETRY || inlined->attempts >= MAX_ATTEMPTS)
        return false;
    hold_process_later(inlined->process, FIRST_RETRY_NS << inlined->attempts++);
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
    note_reason(inlined, result.reason);
    if (is_probing(inlined) ||
        (result.outcome != PATCH_AFTER_SIGCONT && !try_again(inlined, result))) {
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
    inlined->leftovers = session && session->code_is_restored ? "unused mappings" : "idle patches";
    inlined->leftovers_reason = result.reason;
    try_again(inlined, result);
}

void inline_report_leftovers(struct inline_process *inlined)
{
    if (!inlined->is_detaching || inlined->uses_parent_memory || inlined->leftovers_reported ||
        patch_set_is_empty(&inlined->patch_set))
        return;
    const char *reason = inlined->shares_memory ? SHARES_MEMORY : inlined->leftovers_reason;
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
    struct patch_session opened,
        *session = complete && !has_untraced_thread(inlined->process) ? &opened : NULL;
    if (session)
        opened = patch_session_open(inlined->process, &inlined->patch_set,
                                    scan_code(inlined, wants_probes));
    if (!wants_probes || try_to_patch(inlined, session))
        try_to_unpatch(inlined, session);
    if (session)
        patch_session_close(session);
}
