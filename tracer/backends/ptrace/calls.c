#include "tracer/backends/ptrace/calls.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/engine.h"
#include "tracer/backends/ptrace/filter.h"
#include "tracer/backends/ptrace/lifecycle.h"
#include "tracer/backends/ptrace/repair.h"
#include "tracer/backends/ptrace/spans.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/backends/ptrace/transfer.h"
#include "tracer/os/memory.h"

#include <errno.h>
#include <string.h>

enum { MAX_SUSPENDED = 8, CALLS_IN_A_LONG_HANDLER = 256 };

/* i386 has most socket and System V calls behind two multiplexers. */
static void unpack_subcall(pid_t tid, struct call *call, const struct syscall_info *subcall)
{
    uint64_t *arguments = call->arguments;
    uint32_t words[SYSCALL_MAX_ARGUMENTS] = {0};
    if (call->info->id == SYSCALL_socketcall) {
        read_memory(tid, arguments[1], words, sizeof words);
    } else {
        bool operates = subcall->id == SYSCALL_semop || subcall->id == SYSCALL_semtimedop ||
                        subcall->id == SYSCALL_msgsnd || subcall->id == SYSCALL_msgrcv;
        words[0] = arguments[1];
        words[1] = arguments[operates ? 4 : 2];
        words[2] = arguments[operates ? 2 : 3];
        words[3] = arguments[subcall->id == SYSCALL_semtimedop ? 5 : 3];
    }
    call->info = subcall;
    for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++)
        arguments[i] = words[i];
}

struct call decode_call(pid_t tid, const struct call_registers *registers)
{
    struct call call = {.info = syscall_by_number(registers->abi, registers->number),
                        .abi = registers->abi,
                        .number = registers->number};
    bool narrow = call.abi == ABI_I386 || call.abi == ABI_ARM;
    for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++)
        call.arguments[i] = narrow ? (uint32_t)registers->arguments[i] : registers->arguments[i];
    const struct syscall_info *subcall = syscall_subcall(call.info, call.arguments[0]);
    if (subcall)
        unpack_subcall(tid, &call, subcall);
    return call;
}

static void select_call(struct tracee *tracee)
{
    const struct traced_process *process = process_of(tracee);
    const struct selection *selection = process->engine->context.options->calls;
    struct call *call = &tracee->open.call;
    call->selected = tracee->open.observed && process->timed && selection &&
                     selection_has(selection, call->info) &&
                     !(call->info->traits & TRAIT_NEVER_RETURNS);
}

static void open_call(struct tracee *tracee, const struct call_registers *registers, int state)
{
    struct open_call *open = &tracee->open;
    *open = (struct open_call){.state = state,
                               .call = decode_call(tid_of(tracee), registers),
                               .registers = *registers,
                               .observed = process_of(tracee)->counted};
    open->call.began_untraced = state != CALL_RUNNING;
    open->call.start_ns = open->call.end_ns = now_ns();
    open->cpu_ns = open->call.began_untraced ? UNMEASURED : 0;
    select_call(tracee);
}

static void announce_entry(struct tracee *tracee)
{
    if (tracee->open.observed)
        NOTIFY(engine_of(tracee), call_entered, &tracee->thread, &tracee->open.call);
}

static bool same_place(const struct call_registers *left, const struct call_registers *right)
{
    return left->instruction_pointer == right->instruction_pointer &&
           left->stack_pointer == right->stack_pointer;
}

static bool continues(const struct open_call *open, const struct call_registers *registers)
{
    return same_place(&open->registers, registers) &&
           (registers->number == open->registers.number ||
            syscall_by_number(registers->abi, registers->number)->id == SYSCALL_restart_syscall);
}

static void finish(struct tracee *tracee, int64_t result, struct finished_calls *finished)
{
    struct finished_call *done = &finished->calls[finished->count++];
    tracee->open.call.result = result;
    done->open = tracee->open;
    done->span = span_of_call(&done->open, true);
    tracee->open = (struct open_call){0};
    if (done->open.observed)
        NOTIFY(engine_of(tracee), call_returned, &tracee->thread, &done->open.call, &done->span);
}

void deliver_calls(struct tracee *tracee, const struct finished_calls *finished)
{
    for (size_t i = 0; i < finished->count; i++)
        deliver_span(tracee, &finished->calls[i].open, finished->calls[i].span);
}

/* Calls from index FIRST on will never be returned to: their handler has jumped elsewhere. */
static void abandon_from(struct tracee *tracee, size_t first)
{
    while (tracee->suspended.count > first) {
        struct open_call *open = &tracee->suspended.items[--tracee->suspended.count];
        open->call.result = -EINTR;
        deliver_span(tracee, open, span_of_call(open, true));
    }
}

void abandon_suspended_calls(struct tracee *tracee)
{
    abandon_from(tracee, 0);
}

static void unsuspend(struct tracee *tracee, size_t index)
{
    abandon_from(tracee, index + 1);
    tracee->open = tracee->suspended.items[--tracee->suspended.count];
    /* The handler's time is not the call's. */
    tracee->open.call.end_ns = now_ns();
}

static void review_suspended(struct tracee *tracee, const struct call_registers *entry)
{
    for (size_t i = 0; i < tracee->suspended.count; i++) {
        struct open_call *open = &tracee->suspended.items[i];
        bool unwound = ++open->calls_inside > CALLS_IN_A_LONG_HANDLER &&
                       entry->stack_pointer >= open->registers.stack_pointer;
        if (continues(open, entry) && !open->signalled)
            unsuspend(tracee, i);
        else if (unwound || same_place(&open->registers, entry))
            abandon_from(tracee, i);
    }
}

static void drop_presumed(struct tracee *tracee)
{
    tracee->open.duration_ns = tracee->open.call.end_ns - tracee->open.call.start_ns;
    deliver_span(tracee, &tracee->open, span_of_call(&tracee->open, false));
    tracee->open = (struct open_call){0};
}

static void improve_clock(struct tracee *tracee)
{
    struct traced_process *process = process_of(tracee);
    stopwatch_improve(&process->engine->clocks, &tracee->watch, tid_of(tracee));
    if (tracee->watch.kind > process->clock && process->counted && process->timed) {
        process->clock = tracee->watch.kind;
        process_announce_clock(process);
    }
}

void enter_call(struct tracee *tracee, const struct call_registers *registers)
{
    struct open_call *open = &tracee->open;
    if (open->state == CALL_PRESUMED)
        drop_presumed(tracee);
    if (open->state == CALL_INTERRUPTED && !continues(open, registers)) {
        if (tracee->suspended.count == MAX_SUSPENDED)
            abandon_from(tracee, MAX_SUSPENDED - 1);
        ARRAY_PUSH(&tracee->suspended, *open);
        open->state = CALL_NONE;
    }
    if (open->state != CALL_INTERRUPTED)
        review_suspended(tracee, registers);
    if (open->state == CALL_INTERRUPTED) {
        int64_t now = now_ns();
        open->state = CALL_RUNNING;
        open->signalled = false;
        open->duration_ns += now - open->call.end_ns;
        repair_reentry(tracee, registers);
        return;
    }
    open_call(tracee, registers, CALL_RUNNING);
    if (open->call.selected || engine_of(tracee)->needed_calls[open->call.info->id] ||
        engine_of(tracee)->launching)
        improve_clock(tracee);
    announce_entry(tracee);
    notice_fork(tracee, &open->call);
    notice_socket_timeout(&engine_of(tracee)->socket_timeouts, tid_of(tracee), &open->call);
    if (engine_of(tracee)->filtered)
        guard_filter(tracee);
}

void charge_lap(struct tracee *tracee, const struct lap *lap)
{
    struct open_call *open = &tracee->open;
    if (open->state != CALL_RUNNING)
        return;
    if (open->duration_ns == 0)
        open->call.start_ns = lap->start_ns;
    open->call.end_ns = lap->end_ns;
    open->duration_ns += lap->end_ns - lap->start_ns;
    open->slept |= lap->slept;
    bool measured = open->cpu_ns != UNMEASURED && lap->cpu_ns != UNMEASURED;
    open->cpu_ns = measured ? open->cpu_ns + lap->cpu_ns : UNMEASURED;
}

/* A sigreturn puts the thread back either just past the interrupted call, or on it. */
static void return_from_handler(struct tracee *tracee, const struct call_registers *restored,
                                struct finished_calls *finished)
{
    for (size_t i = tracee->suspended.count; i-- > 0;) {
        const struct call_registers *site = &tracee->suspended.items[i].registers;
        uint64_t distance = site->instruction_pointer - restored->instruction_pointer;
        if (site->stack_pointer != restored->stack_pointer || distance > 4)
            continue;
        unsuspend(tracee, i);
        if (distance == 0)
            finish(tracee, -EINTR, finished);
        return;
    }
}

static void confirm_presumed(struct tracee *tracee)
{
    struct open_call *open = &tracee->open;
    open->state = CALL_INTERRUPTED;
    open->call.end_ns = now_ns();
    open->duration_ns = open->call.end_ns - open->call.start_ns;
    announce_entry(tracee);
}

void leave_call(struct tracee *tracee, const struct call_registers *registers,
                struct finished_calls *finished)
{
    struct open_call *open = &tracee->open;
    restore_clone_arguments(tracee);
    if (open->state == CALL_PRESUMED)
        confirm_presumed(tracee);
    else if (open->state != CALL_RUNNING)
        return;
    if (open->call.info->traits & TRAIT_RESTORES_REGISTERS) {
        finish(tracee, 0, finished);
        return_from_handler(tracee, registers, finished);
        return;
    }
    bool narrow = open->call.abi == ABI_I386 || open->call.abi == ABI_ARM;
    int64_t result = repair_exit(tracee, narrow ? (int32_t)registers->result : registers->result);
    if (asks_for_restart(result) || open->awaits_verdict)
        open->state = CALL_INTERRUPTED;
    else
        finish(tracee, result, finished);
}

/* Opens a call that the thread was in unseen, if there is a reason to follow it. */
static void adopt(struct tracee *tracee, const struct call_registers *registers)
{
    struct call call = decode_call(tid_of(tracee), registers);
    bool cut = is_cut_for_nothing(tid_of(tracee), &call, registers->result);
    if (!asks_for_restart(registers->result) && registers->result != -EINTR && !cut)
        return;
    bool wanted = should_step(tracee);
    open_call(tracee, registers, CALL_INTERRUPTED);
    if (!wanted && !cut && !repair_may_be_needed(tracee, registers->result)) {
        tracee->open = (struct open_call){0};
        return;
    }
    tracee->open.call.selected &= wanted;
    announce_entry(tracee);
}

void review_call(struct tracee *tracee, const siginfo_t *signal, struct finished_calls *finished)
{
    struct open_call *open = &tracee->open;
    struct call_registers registers;
    if (signal)
        repair_note_signal(tracee, signal);
    bool in_call = arch_read_interrupted_call(tid_of(tracee), open->state ? &open->registers : NULL,
                                              &registers);
    bool same = in_call && open->state && continues(open, &registers);
    if (open->state == CALL_PRESUMED && same)
        confirm_presumed(tracee);
    else if (open->state == CALL_PRESUMED)
        drop_presumed(tracee);
    /* If the engine has been told to let go, it does not see exits and restarts any more. */
    if (open->state && tracee->mode == RUN_FREE && !same)
        *open = (struct open_call){0};
    if (in_call && !open->state) {
        adopt(tracee, &registers);
        same = open->state != CALL_NONE;
    }
    open->signalled |= signal != NULL;
    if (same) {
        open->state = CALL_INTERRUPTED;
        int64_t result = repair_result(tracee, registers.result, signal);
        if (!asks_for_restart(result))
            finish(tracee, result, finished);
    }
    open->awaits_verdict = false;
}

void presume_call(struct tracee *tracee, const struct proc_syscall *seen)
{
    struct open_call *open = &tracee->open;
    struct call_registers registers = {.abi = proc_abi(tid_of(tracee)),
                                       .number = seen->number,
                                       .instruction_pointer = seen->instruction_pointer,
                                       .stack_pointer = seen->stack_pointer};
    memcpy(registers.arguments, seen->arguments, sizeof registers.arguments);
    if (open->state == CALL_PRESUMED && !continues(open, &registers))
        drop_presumed(tracee);
    if (open->state != CALL_PRESUMED) {
        open_call(tracee, &registers, CALL_PRESUMED);
        if (open->call.info->id == SYSCALL_restart_syscall) {
            open->call.info = proc_identify_call(tid_of(tracee), registers.abi, seen);
            select_call(tracee);
        }
    }
    open->call.end_ns = now_ns();
}

bool engine_is_timing_call(const struct thread *thread)
{
    const struct open_call *open = &tracee_of(thread)->open;
    return open->state != CALL_NONE && open->call.selected;
}

bool engine_adopt_call(struct thread *thread, int64_t start_ns)
{
    struct open_call *open = &tracee_of(thread)->open;
    const struct selection *selection = engine_of(tracee_of(thread))->context.options->calls;
    if (open->state != CALL_INTERRUPTED || !selection_has(selection, open->call.info))
        return false;
    open->call.selected = true;
    open->call.began_untraced = false;
    open->call.start_ns = start_ns;
    open->duration_ns = open->call.end_ns - start_ns;
    return true;
}

void count_launch(struct tracee *tracee)
{
    struct open_call *open = &tracee->open;
    const struct selection *selection = engine_of(tracee)->context.options->calls;
    open->is_launch = true;
    open->call.selected = open->state && selection && selection_has(selection, open->call.info);
}
