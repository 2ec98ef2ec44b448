#include "tracer/backends/ptrace/stops.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/arch.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/backends/ptrace/calls.h"
#include "tracer/backends/ptrace/filter.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/interrupt.h"
#include "tracer/backends/ptrace/lifecycle.h"
#include "tracer/backends/ptrace/restart.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/core/hooks.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define ORPHANED_AFTER_NS (500 * NS_PER_MS)

/* At any stop. Only a breakpoint makes sure that no call came between attach and the first. */
static void end_late_start(struct tracee *tracee)
{
    const struct safe_interrupt *attempt = &tracee->interrupt;
    if (tracee->starts_late && (attempt->ran || !safe_interrupt_awaits_return(attempt)))
        ptrace_mention_late_start(&tracee->thread);
    tracee->starts_late = false;
}

/* Enters STATE. Charges the run that has just ended to the open call, and the time before that run
 * to tracing. Make a ptrace request of the thread first, as stopwatch_stop needs. */
static void begin_stop(struct tracee *tracee, const struct stop *stop, enum run_state state)
{
    struct thread *thread = &tracee->thread;
    enum run_state ran = run_state(tracee);
    struct lap lap = {.start_ns = stop->seen_ns, .end_ns = stop->seen_ns, .cpu_ns = UNMEASURED};
    tracee_stopped(tracee, state);
    end_late_start(tracee);
    if (tracee->interrupt.since_ns)
        safe_interrupt_end(&tracee->interrupt, thread->process->trace->policy);
    if (tracee->watch.resumed_ns && ran != RUN_LISTENING) {
        lap = stopwatch_stop(&ptracer_of(thread->process)->clocks, &tracee->watch, stop->seen_ns);
        thread->tracing_ns += MAX(lap.start_ns - tracee->last_lap_end_ns, 0);
    }
    tracee->last_lap_end_ns = lap.end_ns;
    charge_lap(tracee, &lap);
    int64_t cpu_ns = lap.cpu_ns == UNMEASURED ? lap.end_ns - lap.start_ns : lap.cpu_ns;
    policy_thread_stopped(thread, lap.end_ns, ran == RUN_FREE ? 0 : cpu_ns);
}

static void end_stop(struct tracee *tracee, int signal)
{
    if (process_of(tracee)->harmed_call)
        leave_harmed_process(&tracee->thread);
    hold_stop_if_prepared(process_of(tracee));
    resume(tracee, signal);
}

enum call_stop { CALL_STOP_UNREADABLE, CALL_STOP_ENTRY, CALL_STOP_EXIT, CALL_STOP_EXIT_ALONE };

/* At a syscall-stop or a seccomp stop. Fills in what arch_read_call does. */
static enum call_stop read_call_stop(struct tracee *tracee, struct call *call)
{
    struct ptracer *ptracer = ptracer_of(tracee->thread.process);
    struct __ptrace_syscall_info info;
    if (!ptracer->lacks_syscall_info) {
        if (ptrace(PTRACE_GET_SYSCALL_INFO, tid_of(tracee), sizeof info, &info) > 0) {
            *call = (struct call){.abi = arch_abi_of_audit(info.arch),
                                  .instruction_pointer = info.instruction_pointer,
                                  .stack_pointer = info.stack_pointer};
            if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
                call->result = info.exit.rval;
                return CALL_STOP_EXIT;
            }
            call->number = (int32_t)info.entry.nr;
            memcpy(call->arguments, info.entry.args, sizeof call->arguments);
            return info.op == PTRACE_SYSCALL_INFO_NONE ? CALL_STOP_UNREADABLE : CALL_STOP_ENTRY;
        }
        ptracer->lacks_syscall_info = errno != ESRCH;
    }
    if (!arch_read_call(tid_of(tracee), call))
        return CALL_STOP_UNREADABLE;
    if (run_state(tracee) == RUN_TO_EXIT)
        return CALL_STOP_EXIT;
    /* Before Linux 4.8, a call that the target's own filter refuses has no entry stop. */
    return arch_call_has_returned(call) ? CALL_STOP_EXIT_ALONE : CALL_STOP_ENTRY;
}

static void on_entry(struct tracee *tracee, struct call *entry, bool was_interrupted)
{
    call_decode(tid_of(tracee), entry);
    if (was_interrupted && restart_before_entry(tracee, entry))
        return;
    const struct call *call = enter_call(tracee, entry);
    if (call && tracee->thread.process->trace->filtered)
        guard_filter(tracee, call);
}

static void on_syscall(struct tracee *tracee, const struct stop *stop)
{
    struct call call;
    struct finished_calls finished;
    finished.count = 0;
    bool was_interrupted = interrupt_is_pending(tracee);
    enum call_stop kind = read_call_stop(tracee, &call);
    begin_stop(tracee, stop, kind == CALL_STOP_ENTRY ? STOPPED_IN_CALL : STOPPED_OUTSIDE_CALL);
    if (kind == CALL_STOP_ENTRY || kind == CALL_STOP_EXIT_ALONE)
        on_entry(tracee, &call, was_interrupted && kind == CALL_STOP_ENTRY);
    if (kind == CALL_STOP_EXIT || kind == CALL_STOP_EXIT_ALONE) {
        restore_clone_arguments(tracee);
        leave_call(tracee, &call, &finished);
    }
    end_stop(tracee, 0);
    deliver_calls(tracee, &finished);
}

static void on_seccomp(struct tracee *tracee, const struct stop *stop)
{
    struct process *process = tracee->thread.process;
    struct ptracer *ptracer = ptracer_of(process);
    struct call call;
    bool entered = run_state(tracee) == RUN_TO_EXIT;
    /* The launcher stops on every call, so its first filtered one shows which stop comes first. */
    if (ptracer->launching && !ptracer->trace.filtered) {
        ptracer->trace.filtered = true;
        ptracer->seccomp_precedes_entry = !entered;
    }
    bool readable = read_call_stop(tracee, &call) != CALL_STOP_UNREADABLE;
    bool refused = process->has_own_filter && refuse_foreign_trace(tid_of(tracee));
    if (ptracer->seccomp_precedes_entry && !refused) {
        begin_stop(tracee, stop, STOPPED_OUTSIDE_CALL);
        tracee_resume(tracee, true, 0);
        return;
    }
    begin_stop(tracee, stop, STOPPED_IN_CALL);
    if (readable && !entered)
        on_entry(tracee, &call, false);
    end_stop(tracee, 0);
}

/* SIGNAL is NULL at a trap or a group-stop. */
static bool backends_suppress(struct thread *thread, const siginfo_t *signal)
{
    bool suppressed = false;
    HOOK_FOREACH(each, thread->process->trace->backends, thread_stopped)
    suppressed |= each->hooks->thread_stopped(each->self, thread, signal);
    return suppressed;
}

/* Traps, group-stops and signals all come on the way out of the kernel, after any call. */
static void on_signal_path(struct tracee *tracee, struct stop *stop, enum run_state state)
{
    struct thread *thread = &tracee->thread;
    struct ptracer *ptracer = ptracer_of(thread->process);
    enum run_state ran = run_state(tracee);
    siginfo_t signal = {0};
    struct finished_calls finished;
    finished.count = 0;
    ptrace(PTRACE_GETSIGINFO, tid_of(tracee), 0, &signal);
    bool is_signal = state == STOPPED_BY_SIGNAL, job_stopped = state == STOPPED_WITH_GROUP;
    bool suppressed = is_signal && safe_interrupt_sent(&tracee->interrupt, &signal);
    begin_stop(tracee, stop, state);
    if (job_stopped != (ran == RUN_LISTENING) && thread->process->identity.pid == ptracer->command)
        ptracer->command_changed(ptracer, job_stopped ? W_STOPCODE(stop->signal) : __W_CONTINUED);
    restore_clone_arguments(tracee);
    if (!suppressed && thread->process->counted)
        suppressed = backends_suppress(thread, is_signal ? &signal : NULL);
    bool passes_signal = is_signal && !suppressed;
    review_call(tracee, passes_signal ? &signal : NULL, ran == RUN_FREE, &finished);
    if (!is_signal)
        set_stop_reason(&thread->stop_reasons, STOP_TO_DETACH, false);

    if (!is_signal && (stop_reasons(thread) & STOP_TO_HOLD)) {
        consume_stop(stop);
        tracee_hold(tracee);
        if (!thread->process->counted)
            hold_process(thread->process); /* to detach it */
    } else {
        restart_let_sibling_take_signal(tracee);
        end_stop(tracee, passes_signal ? stop->signal : 0);
    }
    deliver_calls(tracee, &finished);
}

static bool take_early_stop(struct ptracer *ptracer, pid_t tid, struct stop *stop)
{
    ARRAY_FOREACH (early, &ptracer->early_stops) {
        if (early->tid == tid) {
            *stop = *early;
            *early = ptracer->early_stops.items[--ptracer->early_stops.count];
            return true;
        }
    }
    return false;
}

static void serve_early_stop(struct ptracer *ptracer, pid_t tid)
{
    struct stop stop;
    if (take_early_stop(ptracer, tid, &stop) && find_tracee(ptracer, tid))
        serve_stop(ptracer, &stop);
}

int64_t serve_orphans(struct ptracer *ptracer, int64_t now)
{
    int64_t next_ns = NEVER;
    ARRAY_FOREACH (early, &ptracer->early_stops) {
        next_ns = MIN(next_ns, early->seen_ns + ORPHANED_AFTER_NS);
        if (next_ns <= now) {
            add_orphan(ptracer, early->tid);
            serve_early_stop(ptracer, early->tid);
            break;
        }
    }
    return next_ns;
}

static void on_clone(struct ptracer *ptracer, struct tracee *tracee, const struct stop *stop)
{
    unsigned long child = 0;
    bool known = ptrace(PTRACE_GETEVENTMSG, tid_of(tracee), 0, &child) == 0;
    begin_stop(tracee, stop, STOPPED_IN_CALL);
    if (known)
        add_clone(tracee, (pid_t)child);
    end_stop(tracee, 0);
    if (known)
        serve_early_stop(ptracer, (pid_t)child);
}

static void on_exec(struct ptracer *ptracer, struct stop *stop)
{
    struct tracee *tracee = find_execer(ptracer, stop);
    if (!tracee) {
        ptrace(PTRACE_CONT, stop->tid, 0, 0);
        return;
    }
    begin_stop(tracee, stop, STOPPED_IN_CALL);
    replace_image(tracee);
    end_stop(tracee, 0);
}

static void on_end(struct ptracer *ptracer, struct tracee *tracee, struct stop *stop)
{
    /* Before the thread goes on, while /proc still has its figures. */
    if (tracee) {
        end_late_start(tracee);
        tracee_remove(tracee);
    } else {
        take_early_stop(ptracer, stop->tid, &(struct stop){0});
    }
    if (stop->kind == STOP_EXITING) {
        ptrace(PTRACE_CONT, stop->tid, 0, 0);
        return;
    }
    consume_stop(stop);
    if (stop->tid == ptracer->command) {
        ptracer->command = 0;
        ptracer->command_changed(ptracer, stop->wait_status);
    }
}

void serve_stop(struct ptracer *ptracer, struct stop *stop)
{
    struct tracee *tracee = find_tracee(ptracer, stop->tid);
    if (stop->kind == STOP_EXEC) {
        on_exec(ptracer, stop);
    } else if (stop->kind == STOP_EXITING || stop->kind == STOP_GONE) {
        on_end(ptracer, tracee, stop);
    } else if (!tracee) {
        consume_stop(stop);
        ARRAY_PUSH(&ptracer->early_stops, *stop);
    } else if (stop->kind == STOP_SYSCALL) {
        on_syscall(tracee, stop);
    } else if (stop->kind == STOP_SECCOMP) {
        on_seccomp(tracee, stop);
    } else if (stop->kind == STOP_CLONE) {
        on_clone(ptracer, tracee, stop);
    } else {
        on_signal_path(tracee, stop,
                       stop->kind == STOP_SIGNAL ? STOPPED_BY_SIGNAL
                       : stop->kind == STOP_TRAP ? STOPPED_BY_TRAP
                                                 : STOPPED_WITH_GROUP);
    }
}
