#include "tracer/backends/ptrace/interrupt.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/calls.h"
#include "tracer/backends/ptrace/state.h"

#define PAGE_WAIT_CHECK_NS (10 * NS_PER_MS)

void resume(struct tracee *tracee, int signal)
{
    struct thread *thread = &tracee->thread;
    bool syscall_stops = stop_reasons(thread) & SYSCALL_STOP_REASONS;
    if (should_interrupt(thread))
        tracee_interrupt(tracee);
    /* Its exit will not be seen. This happens only while detaching. */
    if (!syscall_stops && call_stack_state(&thread->calls) == CALL_RUNNING)
        call_stack_abandon(&thread->calls, thread->calls.top->outer);
    tracee_resume(tracee, syscall_stops, signal);
}

static void seek_stop_of_free_thread(struct tracee *tracee)
{
    struct safe_interrupt *attempt = &tracee->interrupt;
    bool has_perf = ptracer_of(tracee->thread.process)->clocks.available[CLOCK_KIND_SWITCHES];
    /* A breakpoint that has just been set is checked again at once. */
    for (int checks = 0; checks < 2 && now_ns() >= attempt->next_check_ns; checks++) {
        if (is_in_ptrace_stop(tracee))
            return;
        if (safe_interrupt_check(attempt, &tracee->thread, presume_call(tracee), has_perf)) {
            tracee_interrupt(tracee);
            return;
        }
    }
    thread_set_timer(&tracee->thread, attempt->next_check_ns);
}

/* Outside a call, only a page fault that waits for a FUSE server sleeps interruptibly. */
static bool waits_for_page(const struct tracee *tracee)
{
    struct proc_status status;
    return proc_status(tid_of(tracee), &status) && status.state == 'S';
}

void seek_stop(struct tracee *tracee)
{
    /* A stopped thread is seen to when it is resumed. */
    if (!is_running(tracee) || interrupt_is_pending(tracee))
        return;
    unsigned reasons = stop_reasons(&tracee->thread);
    if (run_state(tracee) == RUN_TO_ENTRY && (reasons & TRAP_REASONS) && waits_for_page(tracee)) {
        thread_set_timer(&tracee->thread, now_ns() + PAGE_WAIT_CHECK_NS);
    } else if (run_state(tracee) != RUN_FREE || (reasons & STOP_TO_SAMPLE)) {
        if (should_interrupt(&tracee->thread))
            tracee_interrupt_unless_stopped(tracee);
    } else if (reasons) {
        seek_stop_of_free_thread(tracee);
    } else {
        safe_interrupt_end(&tracee->interrupt, tracee->thread.process->trace->policy);
    }
}

void seek_stops(struct process *process)
{
    struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        seek_stop(tracee_of(thread));
}
