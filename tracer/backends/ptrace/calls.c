#include "tracer/backends/ptrace/calls.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/arch.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/backends/ptrace/restart.h"
#include "tracer/backends/ptrace/spans.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

static bool is_selected(const struct process *process, const struct syscall_info *call)
{
    const struct selection *selection = process->trace->options->calls;
    return process->backend == BACKEND_PTRACE && selection && selection_has(selection, call) &&
           !(call->traits & TRAIT_NEVER_RETURNS);
}

static struct stopped_call *push_call(struct thread *thread, const struct call *seen,
                                      enum open_call_state state)
{
    struct stopped_call *stopped = allocated(malloc(sizeof *stopped));
    bool midway = state != CALL_RUNNING;
    *stopped = (struct stopped_call){
        .open = {.call = *seen, .state = state, .cpu_ns = midway ? UNMEASURED : 0},
        .observed = thread->process->counted};
    struct call *call = &stopped->open.call;
    call->result = 0;
    call->began_untraced = midway;
    call->start_ns = call->end_ns = now_ns();
    stopped->open.entered_after_ns = midway ? 0 : call->start_ns;
    call->selected = stopped->observed && is_selected(thread->process, call->info);
    call_stack_push(&thread->calls, &stopped->open);
    return stopped;
}

static void announce_entry(struct thread *thread, struct stopped_call *stopped)
{
    struct trace *trace = thread->process->trace;
    if (!stopped->observed)
        return;
    NOTIFY(trace->backends, stop_showed_call, thread, &stopped->open.call, false);
    NOTIFY(trace->observers, call_entered, thread, &stopped->open.call);
    policy_call_entered(thread, &stopped->open.call);
}

static void finish_call(struct thread *thread, int64_t result, struct finished_calls *finished)
{
    struct trace *trace = thread->process->trace;
    struct open_call *open = call_stack_pop(&thread->calls);
    struct finished_call *done = &finished->calls[finished->count++];
    open->call.result = result;
    restart_check_returned(tracee_of(thread), &open->call);
    *done = (struct finished_call){stopped_call_of(open), span_of_call(open, true)};
    if (!done->stopped->observed)
        return;
    NOTIFY(trace->backends, stop_showed_call, thread, &open->call, true);
    NOTIFY(trace->observers, call_returned, thread, &open->call, &done->span);
    policy_call_returned(thread, &open->call);
}

void deliver_calls(struct tracee *tracee, const struct finished_calls *finished)
{
    for (size_t i = 0; i < finished->count; i++) {
        deliver_span(&tracee->thread, finished->calls[i].stopped, finished->calls[i].span);
        free(finished->calls[i].stopped);
    }
}

static void abandon_current_call(struct thread *thread)
{
    call_stack_abandon(&thread->calls, thread->calls.top->outer);
}

void abandon_suspended_calls(struct tracee *tracee)
{
    struct call_stack *calls = &tracee->thread.calls;
    struct open_call *exec = call_stack_current(calls) ? call_stack_pop(calls) : NULL;
    call_stack_abandon(calls, NULL);
    if (exec)
        call_stack_push(calls, exec);
}

void mention_children(struct ptracer *ptracer)
{
    if (!ptracer->trace.options->follow && !ptracer->mentioned_children)
        emit_caveat(&ptracer->trace, NULL,
                    "child processes are not counted; add -f to follow them");
    ptracer->mentioned_children = true;
}

/* No clone event tells of these. */
static void mention_untraced_child(struct thread *thread, const struct call *clone)
{
    struct process *process = thread->process;
    uint64_t flags = call_clone_flags(thread->identity.tid, clone);
    if (!(flags & CLONE_THREAD))
        mention_children(ptracer_of(process));
    if ((flags & CLONE_UNTRACED) && !process->trace->filtered)
        emit_caveat(process->trace, process,
                    "a child was made with CLONE_UNTRACED, and its calls are missing");
}

static void improve_clock(struct tracee *tracee)
{
    struct traced_process *owner = process_of(tracee);
    struct process *process = &owner->process;
    stopwatch_improve(&ptracer_of(process)->clocks, &tracee->watch, tid_of(tracee));
    if (tracee->watch.kind > owner->clock && process->counted &&
        process->backend == BACKEND_PTRACE) {
        owner->clock = tracee->watch.kind;
        ptrace_announce_method(process);
    }
}

const struct call *enter_call(struct tracee *tracee, const struct call *entry)
{
    struct thread *thread = &tracee->thread;
    struct ptracer *ptracer = ptracer_of(thread->process);
    struct open_call *restarted = call_stack_enter(&thread->calls, entry);
    if (restarted) {
        restarted->state = CALL_RUNNING;
        restarted->signalled = false;
        restarted->entered_after_ns = now_ns();
        restarted->duration_ns += restarted->entered_after_ns - restarted->call.end_ns;
        restart_entered(tracee, entry);
        return NULL;
    }
    struct stopped_call *stopped = push_call(thread, entry, CALL_RUNNING);
    const struct call *call = &stopped->open.call;
    if (call->selected || ptracer->trace.needed_calls[call->info->id] || ptracer->launching)
        improve_clock(tracee);
    announce_entry(thread, stopped);
    if ((call->info->traits & TRAIT_CLONES) && thread->process->counted)
        mention_untraced_child(thread, call);
    return call;
}

void charge_lap(struct tracee *tracee, const struct lap *lap)
{
    if (call_stack_state(&tracee->thread.calls) != CALL_RUNNING)
        return;
    struct open_call *open = tracee->thread.calls.top;
    if (open->duration_ns == 0)
        open->call.start_ns = lap->start_ns;
    open->call.end_ns = lap->end_ns;
    open->duration_ns += lap->end_ns - lap->start_ns;
    open->slept |= lap->slept;
    bool measured = open->cpu_ns != UNMEASURED && lap->cpu_ns != UNMEASURED;
    open->cpu_ns = measured ? open->cpu_ns + lap->cpu_ns : UNMEASURED;
}

static void extend_to_now(struct open_call *presumed)
{
    presumed->call.end_ns = now_ns();
    presumed->duration_ns = presumed->call.end_ns - presumed->call.start_ns;
}

static void confirm_presumed(struct thread *thread)
{
    struct open_call *open = thread->calls.top;
    struct proc_status status;
    open->state = CALL_INTERRUPTED;
    extend_to_now(open);
    /* This stop is one switch. Any other may have been the start of another call like it. */
    if (open->entered_by_ns && (!proc_status(thread->identity.tid, &status) ||
                                status.voluntary_switches != open->voluntary_switches + 1))
        open->entered_by_ns = open->call.end_ns;
    announce_entry(thread, stopped_call_of(open));
}

void leave_call(struct tracee *tracee, const struct call *exit, struct finished_calls *finished)
{
    struct thread *thread = &tracee->thread;
    if (call_stack_state(&thread->calls) == CALL_PRESUMED)
        confirm_presumed(thread);
    else if (call_stack_state(&thread->calls) != CALL_RUNNING)
        return;
    struct open_call *open = thread->calls.top;
    if (open->call.info->traits & TRAIT_RESTORES_REGISTERS) {
        finish_call(thread, 0, finished);
        /* A sigreturn puts the thread either just past the interrupted call, or back on it. */
        open = call_stack_return(&thread->calls, exit->instruction_pointer, exit->stack_pointer);
        if (open && open->call.instruction_pointer == exit->instruction_pointer)
            finish_call(thread, -EINTR, finished);
        return;
    }
    bool narrow = open->call.abi == ABI_I386 || open->call.abi == ABI_ARM;
    int64_t result = restart_check_exit(tracee, narrow ? (int32_t)exit->result : exit->result);
    if (asks_for_restart(result) || (thread->stop_reasons & STOP_TO_RESTART))
        open->state = CALL_INTERRUPTED;
    else
        finish_call(thread, result, finished);
}

/* Opens a call that the thread was in unseen, if there is a reason to follow it. */
static bool adopt_call(struct tracee *tracee, struct call *seen, bool ran_free)
{
    struct thread *thread = &tracee->thread;
    call_decode(tid_of(tracee), seen);
    bool wanted = stop_reasons(thread) & SYSCALL_STOP_REASONS;
    bool interrupted = asks_for_restart(seen->result) || seen->result == -EINTR;
    /* A short read that stops have followed to its end has been judged already. */
    if (!(wanted && interrupted) &&
        ((!interrupted && !ran_free) || !restart_may_be_needed(tracee, seen, seen->result)))
        return false;
    struct stopped_call *stopped = push_call(thread, seen, CALL_INTERRUPTED);
    stopped->open.call.selected &= wanted;
    announce_entry(thread, stopped);
    return true;
}

/* The thread has stopped in user mode, just where its presumed call returns to. */
static bool has_just_returned(pid_t tid, const struct call *presumed, struct call *seen)
{
    return arch_read_call(tid, seen) && seen->stack_pointer == presumed->stack_pointer &&
           seen->instruction_pointer == presumed->instruction_pointer && seen->number < 0;
}

/* A thread that is woken for an ignored signal which a sibling then takes leaves the kernel with
 * EINTR, and first stops at its breakpoint. Once it is back in its call, that can be restarted. */
static void return_into_failed_call(struct tracee *tracee, const struct call *presumed)
{
    struct call seen;
    if (arch_remembers_interrupted_call && has_just_returned(tid_of(tracee), presumed, &seen) &&
        seen.result == -EINTR &&
        !memcmp(seen.arguments, presumed->arguments, sizeof seen.arguments))
        arch_replace_call(tid_of(tracee), presumed->number);
}

/* SEEN is the call that the stop is on the way out of, or NULL. Returns whether it is that one. */
static bool review_presumed(struct thread *thread, struct call *seen,
                            struct finished_calls *finished)
{
    struct call *presumed = &thread->calls.top->call, returned;
    pid_t tid = thread->identity.tid;
    bool same = seen && call_is_continued_by(presumed, seen);
    /* Some kernels' /proc shows a wrong first argument for a 32-bit thread. */
    if (same && seen->abi == ABI_I386) {
        call_decode(tid, seen);
        presumed->info = seen->info->id == SYSCALL_restart_syscall ? presumed->info : seen->info;
        memcpy(presumed->arguments, seen->arguments, sizeof presumed->arguments);
    }
    if (same) {
        confirm_presumed(thread);
    } else if (!seen && has_just_returned(tid, presumed, &returned)) {
        confirm_presumed(thread);
        finish_call(thread, returned.result, finished);
    } else {
        abandon_current_call(thread); /* it ended without a stop */
    }
    return same;
}

void review_call(struct tracee *tracee, const siginfo_t *signal, bool ran_free,
                 struct finished_calls *finished)
{
    struct thread *thread = &tracee->thread;
    struct open_call *open = call_stack_current(&thread->calls);
    struct call seen;
    if (signal)
        restart_note_signal(tracee, signal);
    if (open && open->state == CALL_PRESUMED)
        return_into_failed_call(tracee, &open->call);
    bool in_call = arch_read_interrupted_call(tid_of(tracee), open ? &open->call : NULL, &seen);
    bool same = in_call && open && call_is_continued_by(&open->call, &seen);
    if (open && open->state == CALL_PRESUMED)
        same = review_presumed(thread, in_call ? &seen : NULL, finished);
    else if (open && ran_free && !same)
        abandon_current_call(thread);
    if (in_call && !call_stack_current(&thread->calls))
        same = adopt_call(tracee, &seen, ran_free);
    if ((open = call_stack_current(&thread->calls))) {
        open->signalled |= signal != NULL;
        open->state = same ? CALL_INTERRUPTED : open->state;
        int64_t result = same ? restart_or_end_call(tracee, seen.result, signal) : 0;
        if (same && !asks_for_restart(result))
            finish_call(thread, result, finished);
    }
    if (signal)
        restart_check_last_calls(tracee, signal);
    set_stop_reason(&thread->stop_reasons, STOP_TO_RESTART, false);
}

bool presume_call(struct tracee *tracee)
{
    struct thread *thread = &tracee->thread;
    const struct open_call *open = call_stack_current(&thread->calls);
    struct call seen;
    struct traced_process *owner = process_of(tracee);
    if (!owner->abi_is_known)
        owner->abi = proc_abi(tid_of(tracee));
    owner->abi_is_known = true;
    if (!call_from_proc(tid_of(tracee), owner->abi, &seen))
        return false;
    if (open && (open->state != CALL_PRESUMED || !call_is_continued_by(&open->call, &seen)))
        abandon_current_call(thread);
    if (!call_stack_current(&thread->calls))
        push_call(thread, &seen, CALL_PRESUMED);
    extend_to_now(thread->calls.top);
    return true;
}

void count_launch(struct tracee *tracee)
{
    struct stopped_call *exec = current_call(tracee);
    if (!exec)
        return;
    exec->is_launch = true;
    exec->open.call.selected = is_selected(tracee->thread.process, exec->open.call.info);
}
