#include "tracer/backends/ptrace/repair.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/engine.h"
#include "tracer/backends/ptrace/own_filter.h"
#include "tracer/backends/ptrace/pause.h"
#include "tracer/backends/ptrace/signals.h"
#include "tracer/backends/ptrace/transfer.h"
#include "tracer/timeout.h"

#include <errno.h>
#include <unistd.h>

enum { MAX_UNEXPLAINED_RESTARTS = 8 };
#define NOTICEABLE_DELAY_NS (20 * NS_PER_MS)
#define SIBLING_PATIENCE_NS (5 * NS_PER_MS)
#define DIVERSION_MEMORY_NS (100 * NS_PER_MS)

static bool can_fail_falsely(const struct tracee *tracee)
{
    const struct call *call = &tracee->open.call;
    return (call->info->traits & TRAIT_FALSE_EINTR) || timed_socket_of(tid_of(tracee), call) >= 0;
}

static bool restarts_with_restart_syscall(const struct call *call)
{
    switch (call->info->id) {
    case SYSCALL_poll:
    case SYSCALL_nanosleep:
    case SYSCALL_clock_nanosleep:
    case SYSCALL_clock_nanosleep_time64:
    case SYSCALL_futex:
    case SYSCALL_futex_time64:
        return true;
    default:
        return false;
    }
}

static bool would_die_of_restart(struct tracee *tracee, int64_t result)
{
    const struct open_call *open = &tracee->open;
    const struct traced_process *process = process_of(tracee);
    long number = syscall_number(open->call.abi, SYSCALL_restart_syscall);
    if (result != -ERESTART_RESTARTBLOCK || !restarts_with_restart_syscall(&open->call) ||
        open->registers.number == number)
        return false;
    return (!process->engine->filtered || process->has_own_filter) &&
           own_filter_may_forbid(tid_of(tracee), open->call.abi, number);
}

bool repair_may_be_needed(struct tracee *tracee, int64_t result)
{
    return result == -EINTR ? can_fail_falsely(tracee) : would_die_of_restart(tracee, result);
}

int64_t repair_exit(struct tracee *tracee, int64_t result)
{
    struct open_call *open = &tracee->open;
    if (result == -EALREADY && open->restart_is_ours && open->call.info->id == SYSCALL_connect) {
        /* It found its own first attempt under way, and timed out. */
        result = -EINPROGRESS;
        arch_set_exit_result(tid_of(tracee), result);
    }
    /* A sibling may take the signal that woke this thread, so a trap makes sure of another stop. */
    if (result == -EINTR || result == -ERESTART_RESTARTBLOCK)
        open->awaits_verdict = repair_may_be_needed(tracee, result);
    else
        open->awaits_verdict = is_cut_for_nothing(tid_of(tracee), &open->call, result);
    return result;
}

void repair_note_signal(struct tracee *tracee, const siginfo_t *signal)
{
    struct traced_process *process = process_of(tracee);
    struct proc_status status;
    uint64_t bit = SIGNAL_BIT(signal->si_signo);
    process->disturbances++;
    if (is_for_whole_process(signal))
        process->last_signal_ns = now_ns();
    if (!process->met_ignored_signal && proc_status(tid_of(tracee), &status))
        process->met_ignored_signal = bit & inert_signals(&status);
    if (tid_of(tracee) != process->process.identity.pid && is_for_whole_process(signal)) {
        int64_t now = now_ns();
        if (now - process->diverted_at_ns > DIVERSION_MEMORY_NS)
            process->diverted_signals = 0;
        process->diverted_signals |= bit;
        process->diverted_at_ns = now;
    }
}

/* Untraced, the kernel gives the main thread any signal for the process that it does not block, and
 * programs count on the EINTR. Traced, a sibling that is passing by may take that signal first. */
static uint64_t signals_meant_for_main(struct tracee *tracee, const struct proc_status *status)
{
    struct traced_process *process = process_of(tracee);
    uint64_t signals = status->shared_pending;
    if (process->diverted_at_ns > MAX(tracee->open.call.start_ns, now_ns() - DIVERSION_MEMORY_NS) ||
        (tracee->open.call.began_untraced && process->diverted_at_ns > now_ns() - NS_PER_MS))
        signals |= process->diverted_signals;
    struct thread *thread;
    LIST_FOREACH (thread, &process->process.threads, siblings) {
        struct stop stop;
        if (thread != &tracee->thread &&
            peek_stop(&process->engine->waiter, thread->identity.tid, &stop) &&
            stop.kind == STOP_SIGNAL && is_stopped_for_process_signal(stop.tid))
            signals |= SIGNAL_BIT(stop.signal);
    }
    return signals;
}

/* Whether the call would have failed with EINTR untraced too. */
static bool is_truly_interrupted(struct tracee *tracee, const siginfo_t *signal)
{
    struct proc_status status;
    bool main_of_many = tid_of(tracee) == tracee->thread.process->identity.pid &&
                        tracee->thread.process->thread_count > 1;
    if (tracee->group_stopped)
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
    struct open_call *open = &tracee->open;
    uint64_t disturbances = process_of(tracee)->disturbances;
    open->unexplained_restarts =
        disturbances == open->disturbances ? open->unexplained_restarts + 1 : 0;
    open->disturbances = disturbances;
    return open->unexplained_restarts > MAX_UNEXPLAINED_RESTARTS;
}

static int64_t timeout_result(const struct call *call, pid_t tid)
{
    switch (call->info->id) {
    case SYSCALL_epoll_wait:
    case SYSCALL_epoll_pwait:
    case SYSCALL_epoll_pwait2:
    case SYSCALL_io_getevents:
    case SYSCALL_poll:
    case SYSCALL_nanosleep:
    case SYSCALL_clock_nanosleep:
    case SYSCALL_clock_nanosleep_time64:
        return 0;
    case SYSCALL_futex:
    case SYSCALL_futex_time64:
        return -ETIMEDOUT;
    case SYSCALL_io_uring_enter:
        return -ETIME;
    case SYSCALL_connect:
        return connects_locally(tid, call) ? -EAGAIN : -EINPROGRESS;
    default:
        return -EAGAIN;
    }
}

/* The kernel has then left the remainder where the restart will read its request. */
static bool keeps_own_deadline(const struct call *call)
{
    int request = syscall_argument(call->info, ARG_TIMESPEC);
    return call->info->wait_rule == RULE_SLEEP && request >= 0 &&
           call->arguments[request] == call->arguments[request + 1];
}

static bool has_relative_timeout(const struct tracee *tracee, int64_t *ns)
{
    const struct call *call = &tracee->open.call;
    struct timeout timeout;
    if (call->info->traits & (TRAIT_RECEIVE_TIMEOUT | TRAIT_SEND_TIMEOUT))
        return socket_timeout(&engine_of(tracee)->socket_timeouts, &tracee->thread, call, ns);
    if (!call_timeout(tid_of(tracee), call, &timeout))
        return false;
    *ns = timeout.ns;
    return !timeout.absolute;
}

static void keep_deadline(struct tracee *tracee)
{
    struct open_call *open = &tracee->open;
    const struct call *call = &open->call;
    int64_t timeout_ns;
    if (!open->deadline_ns && !keeps_own_deadline(call) &&
        has_relative_timeout(tracee, &timeout_ns))
        open->deadline_ns = call->start_ns + timeout_ns;
}

enum exposure repair_exposure(const struct tracee *tracee)
{
    const struct open_call *open = &tracee->open;
    int64_t timeout_ns;
    if (open->state == CALL_NONE || !can_fail_falsely(tracee))
        return NOT_EXPOSED;
    if (!has_relative_timeout(tracee, &timeout_ns))
        return open->call.info->traits & TRAIT_FALSE_EINTR ? EXPOSED : NOT_EXPOSED;
    return now_ns() - open->call.start_ns > NOTICEABLE_DELAY_NS ? EXPOSED_DEEP_IN_TIMEOUT : EXPOSED;
}

static bool has_free_sibling(const struct tracee *tracee)
{
    const struct thread *thread;
    LIST_FOREACH (thread, &tracee->thread.process->threads, siblings) {
        if (tracee_of(thread)->mode == RUN_FREE && !tracee_of(thread)->stopped)
            return true;
    }
    return false;
}

/* An ignored signal that came while this thread was stopped has woken another. If this one took it
 * first, a sibling that does not stop at calls would go back to the program with its EINTR. */
void repair_let_sibling_take_signal(struct tracee *tracee)
{
    struct proc_status status;
    if (now_ns() - process_of(tracee)->last_signal_ns > NS_PER_S || !has_free_sibling(tracee))
        return;
    int64_t deadline_ns = now_ns() + SIBLING_PATIENCE_NS;
    while (proc_status(tid_of(tracee), &status) &&
           (status.shared_pending & inert_signals(&status) & ~status.blocked) &&
           now_ns() < deadline_ns)
        usleep(1);
}

static int64_t end_call(struct tracee *tracee, int64_t result)
{
    arch_end_call(tid_of(tracee), &tracee->open.registers, result);
    return result;
}

static int64_t restart_call(struct tracee *tracee, int restart_code)
{
    arch_restart_call(tid_of(tracee), &tracee->open.registers, restart_code);
    tracee->open.restart_is_ours = true;
    return -restart_code;
}

static bool has_handler_due(pid_t tid)
{
    struct proc_status status;
    return proc_status(tid, &status) &&
           ((status.pending | status.shared_pending) & status.caught & ~status.blocked);
}

int64_t repair_result(struct tracee *tracee, int64_t result, const siginfo_t *signal)
{
    struct open_call *open = &tracee->open;
    bool restart_pending =
        open->restart_is_ours && asks_for_restart(result) && can_fail_falsely(tracee);
    if (!signal && is_cut_for_nothing(tid_of(tracee), &open->call, result) &&
        !has_handler_due(tid_of(tracee)))
        return restart_call(tracee, ERESTARTNOINTR);
    if (!restart_pending && !repair_may_be_needed(tracee, result))
        return result;
    if (result == -EINTR || restart_pending) {
        if (is_truly_interrupted(tracee, signal))
            return end_call(tracee, -EINTR);
        if (open->awaits_verdict && fails_of_itself(tracee))
            return end_call(tracee, -EINTR);
    } else {
        open->avoids_restart_syscall = true;
    }
    keep_deadline(tracee);
    if (open->deadline_ns && now_ns() >= open->deadline_ns && !signal)
        return end_call(tracee, timeout_result(&open->call, tid_of(tracee)));
    /* Should a handler run after all, the kernel turns this back into EINTR. */
    return restart_call(tracee, ERESTARTNOHAND);
}

void repair_reentry(struct tracee *tracee, const struct call_registers *registers)
{
    struct open_call *open = &tracee->open;
    if (open->avoids_restart_syscall && registers->number != open->registers.number)
        arch_replace_call(tid_of(tracee), open->registers.number);
    if (open->deadline_ns)
        tracee_set_alarm(tracee, open->deadline_ns);
}

void repair_attend(struct tracee *tracee, int64_t now)
{
    const struct open_call *open = &tracee->open;
    if (open->state != CALL_RUNNING || !open->deadline_ns || tracee->mode != RUN_STEPPING)
        return;
    if (now < open->deadline_ns)
        tracee_set_alarm(tracee, open->deadline_ns);
    else
        interrupt_unless_stopped(tracee);
}
