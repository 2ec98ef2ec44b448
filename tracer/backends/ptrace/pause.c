#include "tracer/backends/ptrace/pause.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/calls.h"
#include "tracer/backends/ptrace/signals.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/backends/ptrace/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FIRST_LOOK_AGAIN_NS (200 * NS_PER_US)
#define LAST_LOOK_AGAIN_NS (50 * NS_PER_MS)
#define NUDGE_PERIOD_NS (20 * NS_PER_US)
/* A transfer that can be cut short is one that sleeps. So long on a CPU without, there is none. */
#define SLEEPLESS_NS (2 * NS_PER_MS)
#define SLEEPLESS_NUDGED_NS (10 * NS_PER_MS)
#define SLEEPLESS_TICKED_NS (20 * NS_PER_MS)
#define SUSPICION_FACTOR 20
#define PATIENCE_NS (50 * NS_PER_MS)
/* For a thread that sleeps where /proc shows no call, as in a page fault. */
#define UNREADABLE_NS (150 * NS_PER_MS)

void interrupt(struct tracee *tracee)
{
    tracee->interrupted = ptrace(PTRACE_INTERRUPT, tid_of(tracee), 0, 0) == 0;
    process_of(tracee)->disturbances += !tracee->open.awaits_verdict;
}

static bool is_waiting_for_us(const struct tracee *tracee)
{
    unsigned long message;
    return tracee->stopped || ptrace(PTRACE_GETEVENTMSG, tid_of(tracee), 0, &message) == 0;
}

void interrupt_unless_stopped(struct tracee *tracee)
{
    /* The interrupt would outlast that stop, and hit the call that follows. */
    if (!tracee->interrupted && !is_waiting_for_us(tracee))
        interrupt(tracee);
}

void engine_interrupt(struct thread *thread)
{
    tracee_of(thread)->sample_wanted = true;
    if (tracee_of(thread)->open.state != CALL_RUNNING)
        interrupt_unless_stopped(tracee_of(thread));
}

void engine_interrupt_gently(struct thread *thread)
{
    tracee_of(thread)->sample_wanted = true;
    if (tracee_of(thread)->open.state != CALL_RUNNING)
        pursue_stop(tracee_of(thread));
}

/* A timer that fires only while the thread runs its own code, and sends it a signal that it
 * ignores. That stops it outside any call, and does nothing if lattrace has gone. */
static int arm_nudge(pid_t tid, const struct proc_status *status)
{
    uint64_t usable = inert_signals(status) & ~status->blocked;
    int signal = usable & SIGNAL_BIT(SIGURG)     ? SIGURG
                 : usable & SIGNAL_BIT(SIGWINCH) ? SIGWINCH
                                                 : 0;
    struct perf_event_attr timer = {
        .config = PERF_COUNT_SW_TASK_CLOCK, .sample_period = NUDGE_PERIOD_NS, .disabled = 1};
    int nudge = signal ? perf_open_software(&timer, tid, -1) : -1;
    if (nudge >= 0 && (fcntl(nudge, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) != 0 ||
                       fcntl(nudge, F_SETSIG, signal) != 0 || fcntl(nudge, F_SETFL, O_ASYNC) != 0 ||
                       ioctl(nudge, PERF_EVENT_IOC_REFRESH, 1) != 0)) {
        close(nudge);
        return -1;
    }
    return nudge;
}

bool is_nudge(const struct tracee *tracee, const siginfo_t *signal)
{
    return tracee->pursuit.nudge >= 0 && signal->si_code == POLL_HUP &&
           signal->si_fd == tracee->pursuit.nudge;
}

void end_pursuit(struct tracee *tracee)
{
    if (!tracee->pursuit.since_ns)
        return;
    if (tracee->pursuit.nudge >= 0)
        close(tracee->pursuit.nudge);
    tracee->pursuit = (struct pursuit){.nudge = -1};
}

static bool writes_in_bulk(pid_t tid)
{
    AUTO_FREE char *io = proc_read(tid, "io");
    return io && proc_number(io, "wchar", 10) > PIPE_BUF * proc_number(io, "syscw", 10);
}

/* Sets *PRECISE to whether it is better than to a tick. */
static int64_t cpu_time_ns(pid_t tid, bool *precise)
{
    struct proc_schedstat schedstat;
    struct proc_stat stat = {0};
    if ((*precise = proc_schedstat(tid, &schedstat)))
        return schedstat.cpu_ns;
    proc_thread_stat(tid, &stat);
    return stat.user_ns + stat.kernel_ns;
}

/* /proc does not say whether a running thread is in a call, so watch how it behaves. Only its own
 * CPU time counts: one that waits for a CPU may be waiting in the middle of a transfer. */
static bool seems_clear_of_transfers(struct tracee *tracee, const struct proc_status *status,
                                     bool first_look)
{
    struct pursuit *pursuit = &tracee->pursuit;
    bool precise;
    int64_t cpu_ns = cpu_time_ns(tid_of(tracee), &precise);
    if (first_look)
        pursuit->first_cpu_ns = cpu_ns;
    if (first_look || status->voluntary_switches != pursuit->voluntary_switches ||
        status->state != 'R') {
        pursuit->voluntary_switches = status->voluntary_switches;
        pursuit->cpu_ns = cpu_ns;
    }
    int64_t enough_ns = !precise              ? SLEEPLESS_TICKED_NS
                        : pursuit->nudge >= 0 ? SLEEPLESS_NUDGED_NS
                                              : SLEEPLESS_NS;
    if (pursuit->saw_transfer || writes_in_bulk(tid_of(tracee)))
        return cpu_ns - pursuit->cpu_ns >= SUSPICION_FACTOR * enough_ns;
    return cpu_ns - pursuit->cpu_ns >= enough_ns || cpu_ns - pursuit->first_cpu_ns >= PATIENCE_NS;
}

/* Whether a free thread can be interrupted now. */
static bool look_at(struct tracee *tracee, int64_t now)
{
    struct pursuit *pursuit = &tracee->pursuit;
    struct proc_syscall seen;
    struct proc_status status;
    bool first_look = !pursuit->since_ns, asleep = proc_syscall(tid_of(tracee), &seen);
    if (first_look)
        pursuit->since_ns = now;
    if (asleep) {
        presume_call(tracee, &seen);
        if (!is_in_fragile_transfer(tracee))
            return true;
        pursuit->saw_transfer = true;
    }
    if (!proc_status(tid_of(tracee), &status))
        return true;
    if (first_look && engine_of(tracee)->clocks.available[CLOCK_KIND_SWITCHES])
        pursuit->nudge = arm_nudge(tid_of(tracee), &status);
    return (seems_clear_of_transfers(tracee, &status, first_look) && !asleep) ||
           (!asleep && status.state != 'R' && !pursuit->saw_transfer &&
            now - pursuit->since_ns >= UNREADABLE_NS);
}

static void pursue_free_thread(struct tracee *tracee)
{
    struct pursuit *pursuit = &tracee->pursuit;
    int64_t now = now_ns();
    if (now >= pursuit->next_look_ns) {
        if (is_waiting_for_us(tracee))
            return;
        if (look_at(tracee, now)) {
            interrupt(tracee);
            return;
        }
        pursuit->next_look_ns =
            now + MIN(FIRST_LOOK_AGAIN_NS + (now - pursuit->since_ns) / 8, LAST_LOOK_AGAIN_NS);
    }
    tracee_set_alarm(tracee, pursuit->next_look_ns);
}

void pursue_stop(struct tracee *tracee)
{
    /* A stopped thread gets its due when it is resumed. */
    if (tracee->stopped || tracee->interrupted)
        return;
    if (tracee->mode != RUN_FREE) {
        if (should_trap(tracee) && !is_in_fragile_transfer(tracee))
            interrupt_unless_stopped(tracee);
    } else if (should_trap(tracee) || should_step(tracee)) {
        pursue_free_thread(tracee);
    } else {
        end_pursuit(tracee);
    }
}

void pursue_stops(struct traced_process *process)
{
    struct thread *thread;
    LIST_FOREACH (thread, &process->process.threads, siblings)
        pursue_stop(tracee_of(thread));
}
