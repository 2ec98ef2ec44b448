#include "tracer/backends/ptrace/restart.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/arch.h"
#include "tracer/backends/ptrace/own_filter.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/os/signals.h"
#include "tracer/policy/interruption.h"
#include "tracer/policy/transfer.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_UNEXPLAINED_RESTARTS = 8, MAX_REPEATED_READS = 4 };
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

/* The kernel will restart it, but with a whole new timeout. A socket's would have given EINTR. */
static bool kernel_renews_timeout(const struct tracee *tracee, const struct call *call)
{
    return (call->info->traits & TRAIT_RESTART_RENEWS_TIMEOUT) ||
           (call->info->wait_rule == RULE_READ && timed_socket_of(tid_of(tracee), call) < 0 &&
            interruption_of(&tracee->thread, call).timeout_ns > 0);
}

/* A send that opens a connection with TCP Fast Open puts data in the SYN, and does not say so if it
 * is interrupted in the handshake. Returns how much, or UNMEASURED; 0 for any other call. */
static int64_t sent_with_syn(const struct tracee *tracee, const struct call *call)
{
    const struct thread *thread = &tracee->thread;
    int socket = call->info->wait_rule == RULE_WRITE ? timed_socket_of(tid_of(tracee), call) : -1;
    if (socket < 0)
        return 0;
    struct socket_settings settings =
        socket_settings(&thread->process->trace->policy->socket_timeouts, thread, call, socket);
    return settings.connecting || (message_flags(call) & MSG_FASTOPEN) ? settings.bytes_sent : 0;
}

bool restart_may_be_needed(const struct tracee *tracee, const struct call *call, int64_t result)
{
    if (result == -EINTR)
        return can_fail_falsely(tracee, call);
    if (asks_for_restart(result))
        return would_die_of_restart(tracee, call, result) || kernel_renews_timeout(tracee, call) ||
               sent_with_syn(tracee, call);
    return is_repeatable_short_read(tid_of(tracee), call, result);
}

bool restart_before_entry(const struct tracee *tracee, const struct call *entry)
{
    pid_t tid = tid_of(tracee);
    bool may_wait = entry->info->wait_rule != RULE_WORK || (entry->info->sets & SET_DESC) ||
                    entry->info->id == SYSCALL_getrandom;
    return may_wait && interruption_of(&tracee->thread, entry).effect >= EFFECT_FAILS_REQUEST &&
           !own_filter_may_forbid(tid, entry->abi, -1) && arch_reenter_call(tid, entry);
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
                    restart_may_be_needed(tracee, call, result));
    return result;
}

void restart_note_signal(struct tracee *tracee, const siginfo_t *signal)
{
    struct traced_process *owner = process_of(tracee);
    uint64_t bit = SIGNAL_BIT(signal->si_signo);
    owner->disturbances++;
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

/* A sleep that writes the time left over its request is restarted with just that. */
static bool keeps_own_deadline(const struct call *call)
{
    int request = syscall_argument(call->info, ARG_TIMESPEC);
    return call->info->wait_rule == RULE_SLEEP && request >= 0 &&
           call->arguments[request] == call->arguments[request + 1];
}

bool restart_guards_call(const struct tracee *tracee)
{
    const struct stopped_call *stopped = current_call(tracee);
    return stopped && can_fail_falsely(tracee, &stopped->open.call) &&
           !interrupt_would_harm(&tracee->thread) &&
           ((stopped->open.call.info->traits & TRAIT_FALSE_EINTR) ||
            interruption_of(&tracee->thread, &stopped->open.call).timeout_ns);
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

static bool has_handler_due(pid_t tid, const siginfo_t *signal)
{
    struct proc_status status;
    uint64_t delivered = signal ? SIGNAL_BIT(signal->si_signo) : 0;
    return proc_status(tid, &status) &&
           ((((status.pending | status.shared_pending) & ~status.blocked) | delivered) &
            status.caught);
}

static void note_harm(struct tracee *tracee, const struct call *call)
{
    process_of(tracee)->harmed_call = call->info->name;
}

/* A buffer that ends in an unmapped page gives a short count too, but the same one every time. */
static int64_t repeat_short_read(struct tracee *tracee, int64_t result, const siginfo_t *signal)
{
    struct stopped_call *stopped = current_call(tracee);
    if ((result == stopped->short_result && !signal) ||
        stopped->restarts > 2 * MAX_REPEATED_READS || has_handler_due(tid_of(tracee), signal))
        return result;
    stopped->short_result = result;
    if (++stopped->restarts == MAX_REPEATED_READS && signal)
        note_harm(tracee, &stopped->open.call);
    return restart_call(tracee, ERESTARTNOINTR);
}

/* Returns true, with the result of a timeout, if the call's deadline has passed. */
static bool keep_deadline(struct tracee *tracee, int64_t *result)
{
    struct stopped_call *stopped = current_call(tracee);
    const struct call *call = &stopped->open.call;
    if (!stopped->deadline_ns && !keeps_own_deadline(call)) {
        struct interruption interruption = interruption_of(&tracee->thread, call);
        stopped->timeout_result = interruption.timeout_result;
        if (interruption.timeout_ns > 0)
            stopped->deadline_ns =
                (stopped->open.entered_by_ns ?: call->start_ns) + interruption.timeout_ns;
        /* The first restart may be for our own interrupt, which comes only early in a timeout. */
        else if (interruption.timeout_ns == UNMEASURED && process_of(tracee)->last_ignored_ns &&
                 stopped->restarts > 1)
            note_harm(tracee, call);
    }
    *result = stopped->timeout_result;
    return stopped->deadline_ns && now_ns() >= stopped->deadline_ns;
}

int64_t restart_or_end_call(struct tracee *tracee, int64_t result, const siginfo_t *signal)
{
    struct stopped_call *stopped = current_call(tracee);
    const struct call *call = &stopped->open.call;
    bool failed = result == -EINTR || (stopped->restarted_by_us && asks_for_restart(result));
    failed = failed && can_fail_falsely(tracee, call);
    if (!failed && !restart_may_be_needed(tracee, call, result))
        return result;
    if (result > 0)
        return repeat_short_read(tracee, result, signal);
    bool avoids_restart_syscall = !failed && would_die_of_restart(tracee, call, result);
    if (!avoids_restart_syscall && is_truly_interrupted(tracee, signal)) {
        stopped->deadline_ns = 0;
        return failed ? end_call(tracee, -EINTR) : result;
    }
    if (failed && (tracee->thread.stop_reasons & STOP_TO_RESTART) && fails_of_itself(tracee))
        return end_call(tracee, -EINTR);
    int64_t sent = sent_with_syn(tracee, call), timeout_result;
    if (sent)
        return end_call(tracee, sent == UNMEASURED ? -EINTR : sent);
    stopped->restarts += result == -EINTR;
    stopped->avoids_restart_syscall |= avoids_restart_syscall;
    if (keep_deadline(tracee, &timeout_result) && !signal)
        return end_call(tracee, timeout_result);
    /* Should a handler run after all, the kernel turns this back into EINTR. */
    return failed || avoids_restart_syscall ? restart_call(tracee, ERESTARTNOHAND) : result;
}

/* An ignored signal came about when CALL ended. If it CAME_IN_CALL for sure, that is evidence
 * enough against a call whose whole result is not known. */
static void check_for_harm(struct tracee *tracee, const struct call *call, bool came_in_call)
{
    if (!call->info || (call->result <= 0 && call->result != -EINTR) ||
        (!came_in_call && call->result >= transfer_size(call)))
        return;
    struct interruption interruption = interruption_of(&tracee->thread, call);
    bool is_short =
        interruption.effect == EFFECT_CUTS_SHORT &&
        (call->result < interruption.whole_result || (came_in_call && !interruption.whole_result));
    bool failed = interruption.effect == EFFECT_FAILS_REQUEST && call->result == -EINTR;
    if ((is_short || (failed && came_in_call)) && !has_handler_due(tid_of(tracee), NULL))
        note_harm(tracee, call);
}

void restart_check_returned(struct tracee *tracee, const struct call *call)
{
    tracee->last_call = *call;
    if (process_of(tracee)->last_ignored_ns > call->start_ns)
        check_for_harm(tracee, call, false);
}

void restart_check_last_calls(struct tracee *tracee, const siginfo_t *signal)
{
    const struct call *last = &tracee->last_call;
    struct proc_status status;
    struct call seen;
    struct thread *thread;
    if (!proc_status(tid_of(tracee), &status) ||
        !(SIGNAL_BIT(signal->si_signo) & ignored_signals(&status)))
        return;
    int64_t now = process_of(tracee)->last_ignored_ns = now_ns();
    if (last->info && !current_call(tracee) &&
        arch_read_interrupted_call(tid_of(tracee), last, &seen) &&
        call_is_continued_by(last, &seen) && seen.result == last->result)
        check_for_harm(tracee, last, true);
    /* It may have woken one thread, and been taken by another. */
    LIST_FOREACH (thread, &tracee->thread.process->threads, siblings) {
        if (thread != &tracee->thread && is_for_whole_process(signal) &&
            now - tracee_of(thread)->last_call.end_ns < DIVERSION_MEMORY_NS)
            check_for_harm(tracee_of(thread), &tracee_of(thread)->last_call, false);
    }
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
