#include "tracer/backends/ptrace/restart.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/arch.h"
#include "tracer/backends/ptrace/own_filter.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/core/timeout.h"
#include "tracer/os/signals.h"
#include "tracer/policy/transfer.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

enum { MAX_UNEXPLAINED_RESTARTS = 8 };
#define NOTICEABLE_DELAY_NS (20 * NS_PER_MS)
#define SIBLING_WAIT_NS (5 * NS_PER_MS)
#define DIVERSION_MEMORY_NS (100 * NS_PER_MS)

static bool can_fail_falsely(const struct tracee *tracee, const struct call *call)
{
    return (call->info->traits & TRAIT_FALSE_EINTR) || timed_socket_of(tid_of(tracee), call) >= 0;
}

/* The target's own seccomp filter may kill it for a restart_syscall that it would never make. */
static bool would_die_of_restart(const struct tracee *tracee, const struct call *call,
                                 int64_t result)
{
    long number = syscall_number(call->abi, SYSCALL_restart_syscall);
    return result == -ERESTART_RESTARTBLOCK && (call->info->traits & TRAIT_RESTART_BLOCK) &&
           call->number != number && !process_relies_on_filter(tracee->thread.process) &&
           own_filter_may_forbid(tid_of(tracee), call->abi, number);
}

bool restart_may_be_needed(const struct tracee *tracee, const struct call *call, int64_t result)
{
    return result == -EINTR ? can_fail_falsely(tracee, call)
                            : would_die_of_restart(tracee, call, result);
}

bool restart_before_transfer(const struct tracee *tracee, const struct call *entry)
{
    pid_t tid = tid_of(tracee);
    return call_could_be_cut_short(tid, entry) && !own_filter_may_forbid(tid, entry->abi, -1) &&
           arch_reenter_call(tid, entry);
}

int64_t restart_check_exit(struct tracee *tracee, int64_t result)
{
    const struct stopped_call *stopped = current_call(tracee);
    const struct call *call = &stopped->open.call;
    if (result == -EALREADY && stopped->restarted_by_us && call->info->id == SYSCALL_connect) {
        /* It found its own first attempt under way, and timed out. */
        result = -EINPROGRESS;
        arch_set_exit_result(tid_of(tracee), result);
    }
    /* A sibling may take the signal that woke this thread, so a trap makes sure of another stop. */
    set_stop_reason(&tracee->thread.stop_reasons, STOP_TO_RESTART,
                    result == -EINTR || result == -ERESTART_RESTARTBLOCK
                        ? restart_may_be_needed(tracee, call, result)
                        : is_repeatable_short_read(tid_of(tracee), call, result));
    return result;
}

void restart_note_signal(struct tracee *tracee, const siginfo_t *signal)
{
    struct traced_process *owner = process_of(tracee);
    struct proc_status status;
    uint64_t bit = SIGNAL_BIT(signal->si_signo);
    owner->disturbances++;
    if (!owner->met_ignored_signal && proc_status(tid_of(tracee), &status))
        owner->met_ignored_signal = bit & ignored_signals(&status);
    if (!is_for_whole_process(signal))
        return;
    int64_t now = owner->last_signal_ns = now_ns();
    if (tracee->thread.id != owner->process.id) {
        if (now - owner->diverted_at_ns > DIVERSION_MEMORY_NS)
            owner->diverted_signals = 0;
        owner->diverted_signals |= bit;
        owner->diverted_at_ns = now;
    }
}

/* Untraced, the kernel gives the main thread any signal for the process that it does not block, and
 * programs count on the EINTR. Traced, a sibling that is leaving a stop may take it first. */
static uint64_t signals_meant_for_main(struct tracee *tracee, const struct proc_status *status)
{
    struct traced_process *owner = process_of(tracee);
    const struct call *call = &current_call(tracee)->open.call;
    uint64_t signals = status->shared_pending;
    if (owner->diverted_at_ns > MAX(call->start_ns, now_ns() - DIVERSION_MEMORY_NS) ||
        (call->began_untraced && owner->diverted_at_ns > now_ns() - NS_PER_MS))
        signals |= owner->diverted_signals;
    struct thread *thread;
    LIST_FOREACH (thread, &owner->process.threads, siblings) {
        struct stop stop;
        siginfo_t signal;
        if (thread != &tracee->thread &&
            peek_stop(&ptracer_of(&owner->process)->waiter, thread->identity.tid, &stop) &&
            stop.kind == STOP_SIGNAL && ptrace(PTRACE_GETSIGINFO, stop.tid, 0, &signal) == 0 &&
            is_for_whole_process(&signal))
            signals |= SIGNAL_BIT(stop.signal);
    }
    return signals;
}

/* Whether the call would have failed with EINTR untraced too. */
static bool is_truly_interrupted(struct tracee *tracee, const siginfo_t *signal)
{
    const struct process *process = tracee->thread.process;
    struct proc_status status;
    bool main_of_many = tracee->thread.id == process->id && process->thread_count > 1;
    if (run_state(tracee) == STOPPED_WITH_GROUP)
        return true;
    if ((!signal && !main_of_many) || !proc_status(tid_of(tracee), &status))
        return false;
    if (signal && (SIGNAL_BIT(signal->si_signo) & status.caught))
        return true;
    /* SIGCONT wakes every traced thread, whoever it is for. */
    uint64_t handled = status.caught & ~status.blocked & ~SIGNAL_BIT(SIGCONT);
    return main_of_many && handled && (signals_meant_for_main(tracee, &status) & handled);
}

/* A filter or a driver may answer EINTR every time, with no signal or interrupt anywhere. */
static bool fails_of_itself(struct tracee *tracee)
{
    struct stopped_call *stopped = current_call(tracee);
    uint64_t disturbances = process_of(tracee)->disturbances;
    stopped->unexplained_restarts =
        disturbances == stopped->disturbances ? stopped->unexplained_restarts + 1 : 0;
    stopped->disturbances = disturbances;
    return stopped->unexplained_restarts > MAX_UNEXPLAINED_RESTARTS;
}

static int64_t timeout_result(const struct call *call, pid_t tid)
{
    int64_t result;
    syscall_timeout_result(call->info, &result);
    return call->info->id == SYSCALL_connect && !connects_locally(tid, call) ? -EINPROGRESS
                                                                             : result;
}

/* A sleep that writes the time left over its request is restarted with just that. */
static bool keeps_own_deadline(const struct call *call)
{
    int request = syscall_argument(call->info, ARG_TIMESPEC);
    return call->info->wait_rule == RULE_SLEEP && request >= 0 &&
           call->arguments[request] == call->arguments[request + 1];
}

static bool has_relative_timeout(const struct thread *thread, const struct call *call, int64_t *ns)
{
    struct timeout timeout;
    if (call->info->traits & (TRAIT_RECEIVE_TIMEOUT | TRAIT_SEND_TIMEOUT))
        return socket_timeout(&ptracer_of(thread->process)->socket_timeouts, thread, call, ns);
    if (!call_timeout(thread->identity.tid, call, &timeout))
        return false;
    *ns = timeout.ns;
    return !timeout.absolute;
}

enum eintr_risk restart_eintr_risk(const struct tracee *tracee)
{
    const struct stopped_call *stopped = current_call(tracee);
    int64_t timeout_ns;
    if (!stopped || !can_fail_falsely(tracee, &stopped->open.call))
        return EINTR_IMPOSSIBLE;
    const struct call *call = &stopped->open.call;
    if (!has_relative_timeout(&tracee->thread, call, &timeout_ns))
        return call->info->traits & TRAIT_FALSE_EINTR ? EINTR_POSSIBLE : EINTR_IMPOSSIBLE;
    return now_ns() - call->start_ns > NOTICEABLE_DELAY_NS ? EINTR_POSSIBLE_LATE_IN_TIMEOUT
                                                           : EINTR_POSSIBLE;
}

static bool has_free_sibling(const struct tracee *tracee)
{
    const struct thread *thread;
    LIST_FOREACH (thread, &tracee->thread.process->threads, siblings) {
        if (run_state(tracee_of(thread)) == RUN_FREE)
            return true;
    }
    return false;
}

/* An ignored signal that came while this thread was stopped has woken another. If this one took it
 * first, a sibling that does not stop at calls would go back to the program with its EINTR. */
void restart_let_sibling_take_signal(struct tracee *tracee)
{
    struct proc_status status;
    if (now_ns() - process_of(tracee)->last_signal_ns > NS_PER_S || !has_free_sibling(tracee))
        return;
    int64_t deadline_ns = now_ns() + SIBLING_WAIT_NS;
    while (proc_status(tid_of(tracee), &status) &&
           (status.shared_pending & ignored_signals(&status) & ~status.blocked) &&
           now_ns() < deadline_ns)
        usleep(1);
}

static int64_t end_call(struct tracee *tracee, int64_t result)
{
    arch_end_call(tid_of(tracee), &current_call(tracee)->open.call, result);
    return result;
}

static int64_t restart_call(struct tracee *tracee, int restart_code)
{
    arch_restart_call(tid_of(tracee), &current_call(tracee)->open.call, restart_code);
    current_call(tracee)->restarted_by_us = true;
    return -restart_code;
}

static bool has_handler_due(pid_t tid)
{
    struct proc_status status;
    return proc_status(tid, &status) &&
           ((status.pending | status.shared_pending) & status.caught & ~status.blocked);
}

int64_t restart_or_end_call(struct tracee *tracee, int64_t result, const siginfo_t *signal)
{
    struct stopped_call *stopped = current_call(tracee);
    const struct call *call = &stopped->open.call;
    bool restart_pending =
        stopped->restarted_by_us && asks_for_restart(result) && can_fail_falsely(tracee, call);
    if (!signal && is_repeatable_short_read(tid_of(tracee), call, result) &&
        !has_handler_due(tid_of(tracee)))
        return restart_call(tracee, ERESTARTNOINTR);
    if (!restart_pending && !restart_may_be_needed(tracee, call, result))
        return result;
    if (result != -EINTR && !restart_pending)
        stopped->avoids_restart_syscall = true;
    else if (is_truly_interrupted(tracee, signal) ||
             ((tracee->thread.stop_reasons & STOP_TO_RESTART) && fails_of_itself(tracee)))
        return end_call(tracee, -EINTR);

    int64_t timeout_ns;
    if (!stopped->deadline_ns && !keeps_own_deadline(call) &&
        has_relative_timeout(&tracee->thread, call, &timeout_ns))
        stopped->deadline_ns = call->start_ns + timeout_ns;
    if (stopped->deadline_ns && now_ns() >= stopped->deadline_ns && !signal)
        return end_call(tracee, timeout_result(call, tid_of(tracee)));
    /* Should a handler run after all, the kernel turns this back into EINTR. */
    return restart_call(tracee, ERESTARTNOHAND);
}

void restart_entered(struct tracee *tracee, const struct call *entry)
{
    const struct stopped_call *stopped = current_call(tracee);
    if (stopped->avoids_restart_syscall && entry->number != stopped->open.call.number)
        arch_replace_call(tid_of(tracee), stopped->open.call.number);
    if (stopped->deadline_ns)
        thread_set_timer(&tracee->thread, stopped->deadline_ns);
}

void restart_timer_expired(struct tracee *tracee, int64_t now)
{
    const struct stopped_call *stopped = current_call(tracee);
    if (run_state(tracee) != RUN_TO_EXIT || !stopped || !stopped->deadline_ns)
        return;
    if (now < stopped->deadline_ns)
        thread_set_timer(&tracee->thread, stopped->deadline_ns);
    else
        tracee_interrupt_unless_stopped(tracee);
}
