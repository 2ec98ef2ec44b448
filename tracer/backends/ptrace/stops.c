#include "tracer/backends/ptrace/stops.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/budget.h"
#include "tracer/backends/ptrace/calls.h"
#include "tracer/backends/ptrace/filter.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/lifecycle.h"
#include "tracer/backends/ptrace/pause.h"
#include "tracer/backends/ptrace/repair.h"
#include "tracer/backends/ptrace/transfer.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

bool should_step(const struct tracee *tracee)
{
    const struct traced_process *process = process_of(tracee);
    const struct engine *engine = process->engine;
    if (process->hold >= HOLD_GATHERING || engine->launching)
        return true;
    if (engine->releasing && !engine->filtered)
        return false;
    if (tracee->open.state > CALL_PRESUMED || tracee->suspended.count || tracee->clone_edit.pending)
        return true;
    if (!process->counted)
        return false;
    return tracee->watched ||
           (process->timed && engine->wants_calls && !tracee->spared && !budget_runs_free(tracee) &&
            (!engine->filtered || process->has_own_filter));
}

bool should_trap(const struct tracee *tracee)
{
    return tracee->trap_wanted || tracee->kept || tracee->sample_wanted ||
           tracee->open.awaits_verdict || process_of(tracee)->hold == HOLD_STOPPING;
}

static void resume_as(struct tracee *tracee, enum run_mode mode, int signal)
{
    static const int requests[] = {
        [RUN_FREE] = PTRACE_CONT, [RUN_STEPPING] = PTRACE_SYSCALL, [RUN_LISTENING] = PTRACE_LISTEN};
    tracee->mode = mode;
    tracee->in_kernel &= mode == RUN_STEPPING;
    /* Its exit will not be seen. This happens only once the engine is letting go. */
    if (mode == RUN_FREE && tracee->open.state == CALL_RUNNING)
        tracee->open = (struct open_call){0};
    tracee->stopped = tracee->held = false;
    stopwatch_start(&tracee->watch, now_ns());
    /* This fails only if the thread has been killed, and then its end is the next news. */
    ptrace(requests[mode], tid_of(tracee), 0, signal);
}

void resume(struct tracee *tracee, int signal)
{
    if (process_of(tracee)->hold == HOLD_GATHERING)
        try_to_close_in(process_of(tracee));
    if (should_trap(tracee) && !is_in_fragile_transfer(tracee))
        interrupt(tracee);
    resume_as(tracee,
              tracee->group_stopped ? RUN_LISTENING
              : should_step(tracee) ? RUN_STEPPING
                                    : RUN_FREE,
              signal);
}

/* Charges the run that has just ended to the open call, and the time before it to tracing. */
static void end_lap(struct tracee *tracee, const struct stop *stop)
{
    struct lap lap = {.start_ns = stop->seen_ns, .end_ns = stop->seen_ns, .cpu_ns = UNMEASURED};
    if (tracee->watch.resumed_ns && tracee->mode != RUN_LISTENING) {
        lap = stopwatch_stop(&engine_of(tracee)->clocks, &tracee->watch, stop->seen_ns);
        tracee->tracing_ns += MAX(lap.start_ns - tracee->last_lap_end_ns, 0);
    }
    tracee->last_lap_end_ns = lap.end_ns;
    charge_lap(tracee, &lap);
    budget_charge_lap(tracee, &lap);
    if (tracee->sample_wanted) {
        tracee->sample_wanted = false;
        if (process_of(tracee)->counted)
            NOTIFY(engine_of(tracee), thread_interrupted, &tracee->thread);
    }
}

/* Sets in_kernel to what it was before this stop, where the kernel can tell. */
static bool read_syscall_stop(struct tracee *tracee, struct call_registers *registers)
{
    struct engine *engine = engine_of(tracee);
    struct __ptrace_syscall_info info;
    if (!engine->lacks_syscall_info) {
        if (ptrace(PTRACE_GET_SYSCALL_INFO, tid_of(tracee), sizeof info, &info) > 0) {
            *registers = (struct call_registers){.abi = arch_abi_of_audit(info.arch),
                                                 .instruction_pointer = info.instruction_pointer,
                                                 .stack_pointer = info.stack_pointer};
            if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
                registers->result = info.exit.rval;
            } else {
                registers->number = (int32_t)info.entry.nr;
                memcpy(registers->arguments, info.entry.args, sizeof registers->arguments);
            }
            if (info.op != PTRACE_SYSCALL_INFO_SECCOMP)
                tracee->in_kernel = info.op == PTRACE_SYSCALL_INFO_EXIT;
            return info.op != PTRACE_SYSCALL_INFO_NONE;
        }
        engine->lacks_syscall_info = errno != ESRCH;
    }
    return arch_read_call(tid_of(tracee), registers);
}

static void on_syscall(struct tracee *tracee, const struct stop *stop, bool was_interrupted)
{
    struct call_registers registers;
    struct finished_calls finished;
    finished.count = 0;
    if (read_syscall_stop(tracee, &registers)) {
        end_lap(tracee, stop);
        /* Before Linux 4.8, a call that the target's own filter refuses has no entry stop. */
        if (!tracee->in_kernel && registers.has_returned) {
            tracee->in_kernel = true;
            enter_call(tracee, &registers);
        }
        tracee->in_kernel = !tracee->in_kernel;
        if (!tracee->in_kernel)
            leave_call(tracee, &registers, &finished);
        else if (!was_interrupted || !bounce_transfer(tracee, &registers))
            enter_call(tracee, &registers);
    }
    resume(tracee, 0);
    deliver_calls(tracee, &finished);
}

static void on_seccomp(struct tracee *tracee, const struct stop *stop)
{
    struct engine *engine = engine_of(tracee);
    struct call_registers registers;
    /* The launcher steps, so its first filtered call shows which of the two stops comes first. */
    if (engine->launching && !engine->filtered) {
        engine->filtered = true;
        engine->seccomp_precedes_entry = !tracee->in_kernel;
    }
    if (read_syscall_stop(tracee, &registers)) {
        end_lap(tracee, stop);
        bool refused = process_of(tracee)->has_own_filter && refuse_foreign_trace(tid_of(tracee));
        if (engine->seccomp_precedes_entry && !refused) {
            resume_as(tracee, RUN_STEPPING, 0);
            return;
        }
        if (!tracee->in_kernel) {
            tracee->in_kernel = true;
            enter_call(tracee, &registers);
        }
    }
    resume(tracee, 0);
}

static bool is_withheld(struct tracee *tracee, const siginfo_t *signal)
{
    struct engine *engine = engine_of(tracee);
    bool withheld = is_nudge(tracee, signal);
    for (int id = 0; id < OBSERVER_COUNT && !withheld && process_of(tracee)->counted; id++) {
        if (engine->observers[id] && all_observers[id]->signal_arrived)
            withheld =
                all_observers[id]->signal_arrived(engine->observers[id], &tracee->thread, signal);
    }
    return withheld;
}

static void note_group_stop(struct tracee *tracee, const struct stop *stop)
{
    struct engine *engine = engine_of(tracee);
    bool stopped = stop->kind == STOP_GROUP;
    if (stopped != tracee->group_stopped && tracee->thread.process->identity.pid == engine->command)
        engine->command_changed(engine, stopped ? W_STOPCODE(stop->signal) : __W_CONTINUED);
    tracee->group_stopped = stopped;
}

/* Traps, group-stops and signals all come on the way out of the kernel, after any call. */
static void on_signal_path(struct tracee *tracee, struct stop *stop)
{
    siginfo_t signal = {0};
    struct finished_calls finished;
    finished.count = 0;
    ptrace(PTRACE_GETSIGINFO, tid_of(tracee), 0, &signal);
    end_lap(tracee, stop);
    tracee->in_kernel = false;
    note_group_stop(tracee, stop);
    restore_clone_arguments(tracee);
    bool passes_signal = stop->kind == STOP_SIGNAL && !is_withheld(tracee, &signal);
    review_call(tracee, passes_signal ? &signal : NULL, &finished);
    end_pursuit(tracee);
    if (stop->kind != STOP_SIGNAL)
        tracee->trap_wanted = false;

    if (stop->kind != STOP_SIGNAL && (process_of(tracee)->hold == HOLD_STOPPING || tracee->kept)) {
        consume_stop(stop);
        tracee->held = true;
    } else {
        repair_let_sibling_take_signal(tracee);
        resume(tracee, passes_signal ? stop->signal : 0);
    }
    deliver_calls(tracee, &finished);
}

static void on_clone(struct tracee *tracee, const struct stop *stop)
{
    unsigned long child = 0;
    bool known = ptrace(PTRACE_GETEVENTMSG, tid_of(tracee), 0, &child) == 0;
    end_lap(tracee, stop);
    tracee->in_kernel = true;
    if (known)
        add_clone(tracee, (pid_t)child);
    resume(tracee, 0);
    if (known)
        serve_if_unclaimed(engine_of(tracee), (pid_t)child);
}

static void on_exec(struct engine *engine, struct stop *stop)
{
    struct tracee *tracee = find_execer(engine, stop);
    if (!tracee) {
        ptrace(PTRACE_CONT, stop->tid, 0, 0);
        return;
    }
    tracee->stopped = tracee->in_kernel = true;
    tracee->interrupted = false;
    end_pursuit(tracee);
    end_lap(tracee, stop);
    replace_image(tracee);
    resume(tracee, 0);
}

static void on_end(struct engine *engine, struct tracee *tracee, struct stop *stop)
{
    /* Before the thread goes on, while /proc still has its figures. */
    if (tracee)
        tracee_remove(tracee);
    else
        forget_unclaimed(engine, stop->tid);
    if (stop->kind == STOP_EXITING) {
        ptrace(PTRACE_CONT, stop->tid, 0, 0);
        return;
    }
    consume_stop(stop);
    if (stop->tid == engine->command) {
        engine->command = 0;
        engine->command_changed(engine, stop->wait_status);
    }
}

void serve_stop(struct engine *engine, struct stop *stop)
{
    struct tracee *tracee = lookup_id(engine->tracees, stop->tid);
    if (stop->kind == STOP_EXEC) {
        on_exec(engine, stop);
        return;
    }
    if (stop->kind == STOP_EXITING || stop->kind == STOP_GONE) {
        on_end(engine, tracee, stop);
        return;
    }
    if (!tracee) {
        keep_unclaimed(engine, stop);
        return;
    }
    /* Any stop uses up an interrupt. */
    bool was_interrupted = tracee->interrupted;
    tracee->interrupted = false;
    tracee->stopped = true;
    if (stop->kind == STOP_TRAP || stop->kind == STOP_GROUP || stop->kind == STOP_SIGNAL) {
        on_signal_path(tracee, stop);
        return;
    }
    end_pursuit(tracee);
    if (stop->kind == STOP_SYSCALL)
        on_syscall(tracee, stop, was_interrupted);
    else if (stop->kind == STOP_SECCOMP)
        on_seccomp(tracee, stop);
    else
        on_clone(tracee, stop);
}

bool engine_is_group_stopped(const struct thread *thread)
{
    return tracee_of(thread)->group_stopped;
}

void engine_watch_calls(struct thread *thread, bool watch)
{
    tracee_of(thread)->watched = watch;
}

void engine_spare_thread(struct thread *thread, bool spare)
{
    struct tracee *tracee = tracee_of(thread);
    tracee->spared = spare && !engine_of(tracee)->context.options->calls;
    pursue_stop(tracee);
}

void engine_stop_on_calls(struct process *process, bool stop)
{
    traced(process)->timed = stop;
    process_refresh_flags(traced(process));
    pursue_stops(traced(process));
}
