#include "tracer/backends/inline/patch_session.h"

#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/os/proc.h"
#include "tracer/os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define KEPT_INTERRUPTED "signals kept interrupting"

struct patch_session patch_session_open(struct process *process, struct patch_set *patch_set,
                                        struct code_scan scan)
{
    pid_t tid = LIST_FIRST(&process->threads)->identity.tid;
    struct patch_session session = {.process = process,
                                    .patch_set = patch_set,
                                    .scan = scan,
                                    .tid = tid,
                                    .all_parked = true,
                                    .memory = proc_open(tid, "mem", O_RDWR)};
    struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        struct held_thread held = {.thread = thread, .parked = !is_held(tracee_of(thread))};
        session.all_parked &= held.parked;
        if (held.parked) {
            held.regs = regs_in_call(&thread->calls.top->call);
            ARRAY_PUSH(&session.fixed_addresses, held.regs.address);
            ARRAY_PUSH(&session.fixed_addresses, thread->calls.top->call.instruction_pointer);
        }
        if (held.parked || read_thread_regs(thread->identity.tid, &held.regs))
            ARRAY_PUSH(&session.threads, held);
    }
    return session;
}

void patch_session_close(struct patch_session *session)
{
    end_injection(session);
    code_scan_free(&session->scan);
    free(session->threads.items);
    free(session->fixed_addresses.items);
    if (session->memory >= 0)
        close(session->memory);
}

void move_held_thread(struct held_thread *held, uint64_t address)
{
    move_thread(held->thread->identity.tid, address);
    held->regs.address = address;
}

const address_list *fixed_addresses(struct patch_session *session)
{
    if (session->stacks == STACKS_UNREAD) {
        bool read = session->scan.maps.mappings.count > 0;
        ARRAY_FOREACH (held, &session->threads)
            read = read && find_signal_returns(session->tid, session->memory, &session->scan.maps,
                                               held->regs.stack_pointer, &session->fixed_addresses);
        session->stacks = read ? STACKS_READ : STACKS_UNREADABLE;
    }
    return session->stacks == STACKS_READ ? &session->fixed_addresses : NULL;
}

static bool cave_is_in_use(struct patch_session *session, const struct code_cave *cave)
{
    const address_list *addresses = fixed_addresses(session);
    if (!addresses)
        return true;
    bool found = false;
    ARRAY_FOREACH (address, addresses)
        found |= *address - cave->address < CAVE_SIZE;
    ARRAY_FOREACH (held, &session->threads)
        found |= held->regs.address - cave->address < CAVE_SIZE;
    return found;
}

/* A thread that an earlier lattrace left in the injected routine may still be running it. */
static bool clean_caves(struct patch_session *session)
{
    ARRAY_FOREACH (cave, &session->scan.caves) {
        if (!cave_is_dirty(cave, session->memory))
            continue;
        if (cave_is_in_use(session, cave))
            return false;
        cave_clean(cave, session->memory);
    }
    return true;
}

/* Syscall user dispatch could kill the process for an injected call, or for a probe's. */
static const char *find_interception(const struct patch_session *session)
{
    struct proc_status status;
    if (!proc_status(session->tid, &status))
        return STATUS_UNKNOWN;
    const char *reason = NULL;
    ARRAY_FOREACH (held, &session->threads)
        reason = reason
                     ?: find_syscall_user_dispatch(held->thread->identity.tid,
                                                   status.caught & SIGNAL_BIT(SIGSYS));
    return reason;
}

static bool can_be_borrowed(const struct patch_session *session, const struct held_thread *held)
{
    uint64_t address = held->regs.address;
    const struct mapping *stack = maps_find(&session->scan.maps, held->regs.stack_pointer);
    bool is_at_call = patch_set_find_stubs(session->patch_set, address) ||
                      patch_set_position(session->patch_set, address).phase != PHASE_ELSEWHERE;
    /* The routine keeps its state on the stack, and a write to a file could wait for a server. */
    return !held->parked && stack && !stack->inode &&
           (is_at_call || !may_be_in_restartable_sequence(held->thread->identity.tid));
}

struct patch_result begin_injection(struct patch_session *session)
{
    if (session->injection)
        return PATCH_OK;
    if (session->left_its_stop)
        return RETRY_BECAUSE(KEPT_INTERRUPTED);
    if (session->all_parked)
        return RETRY_BECAUSE(ASLEEP);
    if (session->memory < 0)
        return FAIL_BECAUSE("its memory cannot be written");
    if (session->scan.maps.mappings.count == 0)
        return RETRY_BECAUSE(NOT_READABLE);
    if (!clean_caves(session))
        return RETRY_BECAUSE("a thread is still in code that an earlier lattrace left");
    const char *interception = find_interception(session);
    if (interception)
        return FAIL_BECAUSE(interception);
    if (session->scan.caves.count == 0)
        return session->scan.awaits_analysis ? RETRY_BECAUSE(NOT_ANALYSED)
                                             : FAIL_BECAUSE("its code has no room to spare");

    ARRAY_FOREACH (held, &session->threads)
        if (run_state(tracee_of(held->thread)) == HELD_WITH_GROUP)
            return LATER_BECAUSE("it is stopped");
    ARRAY_FOREACH (held, &session->threads) {
        if (!can_be_borrowed(session, held))
            continue;
        struct proc_status status;
        if (!proc_status(held->thread->identity.tid, &status))
            continue;
        if (status.seccomp_mode)
            return FAIL_BECAUSE(HAS_FILTER);
        session->injected = held->thread;
        session->injection = injection_begin(session->injected->identity.tid, session->memory,
                                             session->scan.caves.items);
        if (session->injection)
            return PATCH_OK;
    }
    return RETRY_BECAUSE(
        "none of its threads was at a point where it can safely make a call for lattrace");
}

struct patch_result end_injection(struct patch_session *session)
{
    if (session->injection && !injection_end(session->injection)) {
        session->left_its_stop = true;
        tracee_left_hold(tracee_of(session->injected));
    }
    session->injection = NULL;
    return session->left_its_stop ? RETRY_BECAUSE(KEPT_INTERRUPTED) : PATCH_OK;
}

struct patch_result injection_failure(long error, const char *reason)
{
    return error == -EINTR ? RETRY_BECAUSE(KEPT_INTERRUPTED) : FAIL_BECAUSE(reason);
}
