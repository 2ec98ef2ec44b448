#include "tracer/policy/safe_interrupt.h"

#include "base/clock.h"
#include "tracer/os/perf_ring.h"
#include "tracer/os/signals.h"
#include "tracer/policy/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SHORTEST_INTERVAL_NS (200 * NS_PER_US)
#define LONGEST_INTERVAL_NS (50 * NS_PER_MS)
#define TIMER_PERIOD_NS (20 * NS_PER_US)
/* A transfer that can be cut short is one that sleeps. A thread that has used this much CPU time
 * without sleeping is taken to be in none. */
#define SLEEPLESS_NS (2 * NS_PER_MS)
#define SLEEPLESS_WITH_TIMER_NS (10 * NS_PER_MS)
#define SLEEPLESS_IN_TICKS_NS (20 * NS_PER_MS)
#define FACTOR_FOR_BULK_WRITERS 20
/* So is one that sleeps often, if this much goes by and it is never found in one. */
#define MOST_CPU_NS (50 * NS_PER_MS)
/* For a thread that sleeps where /proc shows no call, as in a page fault. */
#define ASLEEP_IN_NO_CALL_NS (150 * NS_PER_MS)

static void arm_timer(struct safe_interrupt *attempt, pid_t tid, const struct proc_status *status)
{
    uint64_t usable = ignored_signals(status) & ~status->blocked;
    int signal = usable & SIGNAL_BIT(SIGURG)     ? SIGURG
                 : usable & SIGNAL_BIT(SIGWINCH) ? SIGWINCH
                                                 : 0;
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_TASK_CLOCK, .sample_period = TIMER_PERIOD_NS, .disabled = 1};
    int timer = attempt->timer = signal ? perf_open_software(&attributes, tid, -1) : -1;
    attempt->has_timer =
        timer >= 0 && fcntl(timer, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0 &&
        fcntl(timer, F_SETSIG, signal) == 0 && fcntl(timer, F_SETFL, O_ASYNC) == 0 &&
        ioctl(timer, PERF_EVENT_IOC_REFRESH, 1) == 0;
    if (timer >= 0 && !attempt->has_timer)
        close(timer);
}

bool safe_interrupt_sent(const struct safe_interrupt *attempt, const siginfo_t *signal)
{
    return attempt->has_timer && signal->si_code == POLL_HUP && signal->si_fd == attempt->timer;
}

void safe_interrupt_end(struct safe_interrupt *attempt)
{
    if (attempt->has_timer)
        close(attempt->timer);
    *attempt = (struct safe_interrupt){0};
}

static bool writes_in_bulk(pid_t tid)
{
    AUTO_FREE char *io = proc_read(tid, "io");
    return io && proc_number(io, "wchar", 10) > PIPE_BUF * proc_number(io, "syscw", 10);
}

/* /proc does not say whether a running thread is in a call, so watch how it behaves. Only its own
 * CPU time counts: one that waits for a CPU may be waiting in the middle of a transfer. */
static bool seems_clear_of_transfers(struct safe_interrupt *attempt, pid_t tid,
                                     const struct proc_status *status, bool first)
{
    bool precise;
    int64_t cpu_ns = MAX(proc_cpu_time(tid, &precise), 0);
    if (first)
        attempt->first_cpu_ns = cpu_ns;
    if (first || status->voluntary_switches != attempt->voluntary_switches ||
        status->state != 'R') {
        attempt->voluntary_switches = status->voluntary_switches;
        attempt->cpu_ns = cpu_ns;
    }
    int64_t enough_ns = !precise             ? SLEEPLESS_IN_TICKS_NS
                        : attempt->has_timer ? SLEEPLESS_WITH_TIMER_NS
                                             : SLEEPLESS_NS;
    if (attempt->saw_transfer || writes_in_bulk(tid))
        return cpu_ns - attempt->cpu_ns >= FACTOR_FOR_BULK_WRITERS * enough_ns;
    return cpu_ns - attempt->cpu_ns >= enough_ns || cpu_ns - attempt->first_cpu_ns >= MOST_CPU_NS;
}

bool safe_interrupt_check(struct safe_interrupt *attempt, const struct thread *thread, bool asleep,
                          bool may_use_perf)
{
    pid_t tid = thread->identity.tid;
    int64_t now = now_ns();
    struct proc_status status;
    bool first = !attempt->since_ns;
    if (first)
        attempt->since_ns = now;
    if (asleep && !is_in_transfer(thread))
        return true;
    attempt->saw_transfer |= asleep;
    if (!proc_status(tid, &status))
        return true;
    if (first && may_use_perf)
        arm_timer(attempt, tid, &status);
    int64_t waited_ns = now - attempt->since_ns;
    attempt->next_check_ns = now + MIN(SHORTEST_INTERVAL_NS + waited_ns / 8, LONGEST_INTERVAL_NS);
    bool clear =
        seems_clear_of_transfers(attempt, tid, &status, first) ||
        (status.state != 'R' && !attempt->saw_transfer && waited_ns >= ASLEEP_IN_NO_CALL_NS);
    return clear && !asleep;
}
