#include "tracer/policy/safe_interrupt.h"

#include "base/clock.h"
#include "tracer/os/last_run.h"
#include "tracer/os/memory.h"
#include "tracer/os/perf_ring.h"
#include "tracer/os/signals.h"
#include "tracer/policy/interruption.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_EVENTS = 256 };
/* The only length that the kernel takes for a breakpoint on an instruction. */
#ifdef __x86_64__
#define INSTRUCTION_BREAKPOINT_LENGTH HW_BREAKPOINT_LEN_8
#else
#define INSTRUCTION_BREAKPOINT_LENGTH HW_BREAKPOINT_LEN_4
#endif
#define SHORTEST_INTERVAL_NS (200 * NS_PER_US)
/* Short enough to find a timed wait that has just begun, unless many threads are checked on. */
#define LONGEST_INTERVAL_NS (10 * NS_PER_MS)
#define INTERVAL_PER_THREAD_NS NS_PER_MS
#define SCHEDULER_CLOCK_ERROR_NS (2 * NS_PER_MS)
#define TIMER_PERIOD_NS (20 * NS_PER_US)
/* A transfer that can be cut short is one that sleeps. A thread that has used this much CPU time
 * without sleeping is taken to be in none. */
#define SLEEPLESS_NS (2 * NS_PER_MS)
#define SLEEPLESS_WITH_TIMER_NS (10 * NS_PER_MS)
#define SLEEPLESS_IN_TICKS_NS (20 * NS_PER_MS)
#define FACTOR_FOR_BULK_WRITERS 20
/* So is one that sleeps often, if this much goes by and it is never found in one. */
#define MOST_CPU_NS (50 * NS_PER_MS)
/* For a thread whose call /proc does not show. */
#define ASLEEP_IN_NO_CALL_NS (150 * NS_PER_MS)

/* During these, /proc shows another signal mask than the one that the thread returns to. */
static bool hides_signal_mask(const struct call *call)
{
    switch (call->info->id) {
    case SYSCALL_epoll_pwait:
    case SYSCALL_epoll_pwait2:
    case SYSCALL_io_uring_enter:
        return call->arguments[4];
    case SYSCALL_io_pgetevents:
    case SYSCALL_io_pgetevents_time64:
        return call->arguments[5];
    default:
        return false;
    }
}

/* One that the thread neither catches, blocks nor waits for; or 0. CALL may be NULL. */
static int harmless_signal(pid_t tid, const struct proc_status *status, const struct call *call)
{
    uint64_t awaited = 0;
    if (call &&
        (call->info->id == SYSCALL_rt_sigtimedwait ||
         call->info->id == SYSCALL_rt_sigtimedwait_time64) &&
        read_memory(tid, call->arguments[0], &awaited, sizeof awaited) != sizeof awaited)
        return 0;
    uint64_t usable = ignored_signals(status) & ~status->blocked & ~awaited;
    return call && hides_signal_mask(call) ? 0
           : usable & SIGNAL_BIT(SIGURG)   ? SIGURG
           : usable & SIGNAL_BIT(SIGWINCH) ? SIGWINCH
                                           : 0;
}

static void disarm(struct perf_signal *event, struct policy *policy)
{
    if (event->armed)
        close(event->descriptor);
    policy->perf_signals -= event->armed;
    event->armed = false;
}

/* Has the first overflow of the event that ATTRIBUTES describe send SIGNAL, unless that is 0. */
static void arm(struct perf_signal *event, const struct thread *thread, int signal,
                struct perf_event_attr attributes)
{
    struct policy *policy = thread->process->trace->policy;
    pid_t tid = thread->identity.tid;
    disarm(event, policy);
    attributes.disabled = 1;
    int opened =
        signal && policy->perf_signals < MAX_EVENTS ? perf_open_software(&attributes, tid, -1) : -1;
    if (opened < 0)
        return;
    *event = (struct perf_signal){true, opened};
    policy->perf_signals++;
    if (fcntl(opened, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) != 0 ||
        fcntl(opened, F_SETSIG, signal) != 0 || fcntl(opened, F_SETFL, O_ASYNC) != 0 ||
        ioctl(opened, PERF_EVENT_IOC_REFRESH, 1) != 0)
        disarm(event, policy);
}

bool safe_interrupt_sent(const struct safe_interrupt *attempt, const siginfo_t *signal)
{
    return signal->si_code == POLL_HUP &&
           ((attempt->timer.armed && signal->si_fd == attempt->timer.descriptor) ||
            (attempt->breakpoint.armed && signal->si_fd == attempt->breakpoint.descriptor));
}

static void set_checked_on(struct safe_interrupt *attempt, struct policy *policy, bool checked_on)
{
    policy->checked_threads += checked_on - attempt->is_checked_on;
    attempt->is_checked_on = checked_on;
}

void safe_interrupt_end(struct safe_interrupt *attempt, struct policy *policy)
{
    disarm(&attempt->timer, policy);
    disarm(&attempt->breakpoint, policy);
    set_checked_on(attempt, policy, false);
    *attempt = (struct safe_interrupt){0};
}

static bool writes_in_bulk(pid_t tid)
{
    AUTO_FREE char *io = proc_read(tid, "io");
    return io && proc_number(io, "wchar", 10) > PIPE_BUF * proc_number(io, "syscw", 10);
}

/* /proc does not say whether a running thread is in a call, so watch how it behaves. Only its own
 * CPU time counts: one that waits for a CPU may be waiting in the middle of a transfer. */
static bool seems_clear_of_transfers(struct safe_interrupt *attempt, pid_t tid, bool slept)
{
    bool precise;
    int64_t cpu_ns = proc_cpu_time(tid, &precise);
    if (!attempt->checked_ns)
        attempt->first_cpu_ns = cpu_ns;
    if (slept)
        attempt->cpu_ns = cpu_ns;
    int64_t enough_ns = !precise               ? SLEEPLESS_IN_TICKS_NS
                        : attempt->timer.armed ? SLEEPLESS_WITH_TIMER_NS
                                               : SLEEPLESS_NS;
    if (attempt->saw_transfer || writes_in_bulk(tid))
        return cpu_ns - attempt->cpu_ns >= FACTOR_FOR_BULK_WRITERS * enough_ns;
    return cpu_ns - attempt->cpu_ns >= enough_ns || cpu_ns - attempt->first_cpu_ns >= MOST_CPU_NS;
}

/* The thread has slept anew since the last check, or this is the first. */
static void date_timed_wait(const struct safe_interrupt *attempt, struct thread *thread,
                            int64_t now)
{
    struct open_call *open = thread->calls.top;
    /* The scheduler's clock drifts from ours, so it is trusted only while attaching. */
    int64_t slept_ns = attempt->checked_ns || thread->tracing_ns
                           ? UNMEASURED
                           : slept_until(read_last_run(thread->identity.tid), now);
    open->entered_after_ns = slept_ns == UNMEASURED ? attempt->checked_ns : now - slept_ns;
    open->entered_by_ns = MIN(now - slept_ns + SCHEDULER_CLOCK_ERROR_NS, now);
    open->voluntary_switches = attempt->voluntary_switches;
}

/* For a thread in a call that an interrupt may harm. Returns whether to interrupt it all the same.
 */
static bool check_sleeper(struct safe_interrupt *attempt, struct thread *thread,
                          const struct proc_status *status, bool may_use_perf)
{
    const struct call *call = &thread->calls.top->call;
    enum interrupt_effect effect = current_interrupt_effect(thread);
    if (attempt->breakpoint_address == call->instruction_pointer && attempt->breakpoint.armed) {
        attempt->next_check_ns = NEVER; /* it was still in the call after that was set */
    } else if (attempt->breakpoint_address != call->instruction_pointer && may_use_perf) {
        attempt->breakpoint_address = call->instruction_pointer;
        arm(&attempt->breakpoint, thread, harmless_signal(thread->identity.tid, status, call),
            (struct perf_event_attr){.bp_type = HW_BREAKPOINT_X,
                                     .bp_addr = call->instruction_pointer,
                                     .bp_len = INSTRUCTION_BREAKPOINT_LENGTH,
                                     .sample_period = 1});
        attempt->next_check_ns = attempt->breakpoint.armed ? 0 : attempt->next_check_ns;
    }
    if (attempt->breakpoint.armed)
        return false;
    /* A disk's or NFS's wait heeds no signal. FUSE's does, and so shows as an ordinary sleep. */
    if (effect == EFFECT_FAILS_REQUEST && status->state == 'D')
        return true;
    attempt->saw_transfer |= effect != EFFECT_RENEWS_TIMEOUT;
    return !interrupt_would_harm(thread);
}

/* An interruptible sleep outside a call is a page fault that waits for a FUSE server. */
static bool may_interrupt_unknown_sleep(pid_t tid, const struct proc_status *status)
{
    AUTO_FREE char *syscall = status->state == 'S' ? proc_read(tid, "syscall") : NULL;
    return !syscall;
}

bool safe_interrupt_check(struct safe_interrupt *attempt, struct thread *thread, bool asleep,
                          bool may_use_perf)
{
    struct policy *policy = thread->process->trace->policy;
    pid_t tid = thread->identity.tid;
    int64_t now = now_ns();
    struct proc_status status;
    attempt->since_ns = attempt->since_ns ?: now;
    if ((asleep && current_interrupt_effect(thread) == EFFECT_NONE) || !proc_status(tid, &status))
        return true;
    bool switched =
        status.voluntary_switches != attempt->voluntary_switches || !attempt->checked_ns;
    attempt->voluntary_switches = status.voluntary_switches;
    attempt->ran |= attempt->checked_ns && (switched || !asleep);
    if (asleep && switched && current_interrupt_effect(thread) == EFFECT_RENEWS_TIMEOUT)
        date_timed_wait(attempt, thread, now);

    int64_t waited_ns = now - attempt->since_ns;
    int64_t longest_ns =
        MAX(LONGEST_INTERVAL_NS, INTERVAL_PER_THREAD_NS * (int64_t)policy->checked_threads);
    int64_t interval_ns = MIN(SHORTEST_INTERVAL_NS + waited_ns / 8, longest_ns);
    /* At a multiple of the interval, so that many threads share one turn of the loop. */
    attempt->next_check_ns =
        now + interval_ns - (interval_ns == longest_ns ? now % interval_ns : 0);
    bool clear = seems_clear_of_transfers(attempt, tid, switched || status.state != 'R');
    bool safe = asleep ? check_sleeper(attempt, thread, &status, may_use_perf)
                : status.state == 'R'
                    ? clear
                    : !attempt->saw_transfer && waited_ns >= ASLEEP_IN_NO_CALL_NS &&
                          may_interrupt_unknown_sleep(tid, &status);
    if (!safe && may_use_perf && !attempt->timer.armed && !(asleep && attempt->breakpoint.armed))
        arm(&attempt->timer, thread,
            harmless_signal(tid, &status, asleep ? &thread->calls.top->call : NULL),
            (struct perf_event_attr){.config = PERF_COUNT_SW_TASK_CLOCK,
                                     .sample_period = TIMER_PERIOD_NS});
    attempt->checked_ns = now;
    set_checked_on(attempt, policy, !safe && !safe_interrupt_awaits_return(attempt));
    return safe;
}
