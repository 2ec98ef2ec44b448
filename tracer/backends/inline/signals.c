/* Signal-delivery-stops in a patched process: probes' notifications and the program's signals. */
#include "tracer/backends/inline/inline_process.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/core/emit.h"
#include "tracer/os/proc.h"

static void handle_notification(struct inline_process *inlined, struct thread *thread,
                                const struct notification *notification)
{
    if (notification->reason == NOTIFY_MAPPED_CODE) {
        mapped_files_forget(&inlined->files, notification->mapped_address);
        if (inlined->goal == GOAL_PROBES)
            inline_analyse(inlined, thread);
        return;
    }
    if (notification->reason == NOTIFY_THREAD_POINTER) {
        uint64_t key = thread_key(thread->identity.tid, notification->thread_pointer);
        if (key && inlined->process->thread_count == 1 && reader_bind(inlined->reader, thread, key))
            return;
        inline_use_stops(inlined, NO_THREAD_POINTER);
    } else {
        inline_use_stops(inlined,
                         notification->reason == NOTIFY_SECCOMP ? HAS_FILTER : FORBIDS_PROBES);
    }
    hold_process_and_thread(thread);
}

/* Moves the thread back to its syscall exit, where ptrace undoes a false EINTR. */
static void check_eintr(struct inline_process *inlined, struct thread *thread,
                        const struct patched_object *patched,
                        const struct notification *notification)
{
    long number = reader_claim_eintr(inlined->reader, thread, notification->stack_pointer);
    if (number >= 0 && notification->signal_is_ours && patched->object.plan)
        return_to_call(thread->identity.tid, patched->stubs, patched->object.plan,
                       patched->object.bias, number);
}

static void mention_sigreturn(struct inline_process *inlined, pid_t tid, int signal)
{
    const struct trace *trace = inlined->process->trace;
    uint64_t bit = UINT64_C(1) << ((signal - 1) % 64);
    struct proc_status status;
    if (inlined->backend->mentioned_sigreturn || inlined->signals_seen & bit)
        return;
    inlined->signals_seen |= bit;
    if (proc_status(tid, &status) && status.caught & bit &&
        selection_has(trace->options->calls, syscall_by_id(SYSCALL_rt_sigreturn))) {
        inlined->backend->mentioned_sigreturn = true;
        emit_caveat(trace, NULL, "--inline does not count rt_sigreturn, the end of a handler");
    }
}

/* A handler must not run on top of a stub: it could not unwind through the stub, and might return
 * after the stub is unmapped. */
static void leave_stubs(struct inline_process *inlined, struct thread *thread,
                        struct thread_regs *regs)
{
    pid_t tid = thread->identity.tid;
    const struct patched_object *inside = patch_set_find_stubs(&inlined->patch_set, regs->address);
    if (inside) {
        struct stub_exit stub_exit = move_out_of_stubs(tid, inside->stubs, true);
        inlined->patch_set.handler_may_be_in_stubs |= !stub_exit.moved;
        if (stub_exit.moved && is_probing(inlined))
            reader_add_missed_record(inlined->reader, thread, &stub_exit);
    } else {
        uint64_t origin = trampoline_origin(&inlined->patch_set, tid, regs->address);
        if (!origin)
            return;
        move_thread(tid, origin);
    }
    read_thread_regs(tid, regs);
}

/* A probe reads the thread pointer and writes below the stack, which the program need not allow.
 * The thread goes on from the original code, once that is restored. */
static bool survive_fault(struct inline_process *inlined, struct thread *thread,
                          const struct stubs *stubs, const struct thread_regs *regs)
{
    if (!is_in_probe(stubs, regs->address) || !is_probing(inlined) || inlined->shares_memory)
        return false;
    struct stub_exit stub_exit = move_out_of_stubs(thread->identity.tid, stubs, true);
    if (stub_exit.moved)
        reader_add_missed_record(inlined->reader, thread, &stub_exit);
    inline_use_stops(inlined, regs->thread_pointer ? "a probe faulted" : NO_THREAD_POINTER);
    hold_process_and_thread(thread);
    return true;
}

bool inline_handle_signal(struct inline_process *inlined, struct thread *thread,
                          const siginfo_t *info)
{
    int signal = info->si_signo;
    pid_t tid = thread->identity.tid;
    struct thread_regs regs;
    if (signal == SIGCONT && inlined->goal == GOAL_PROBES && !is_probing(inlined))
        hold_process_later(inlined->process, NS_PER_MS);
    if (patch_set_is_empty(&inlined->patch_set) || !read_thread_regs(tid, &regs))
        return false;
    const struct patched_object *inside = patch_set_find_stubs(&inlined->patch_set, regs.address);
    if (inside && (signal == SIGSEGV || signal == SIGBUS) && info->si_code > 0 &&
        survive_fault(inlined, thread, inside->stubs, &regs))
        return true;
    if (inside && signal == NOTIFY_SIGNAL) {
        struct notification notification = take_notification(tid, inside->stubs);
        if (notification.reason == NOTIFY_EINTR && is_probing(inlined))
            check_eintr(inlined, thread, inside, &notification);
        else if (notification.reason != NOTIFY_NONE && is_probing(inlined))
            handle_notification(inlined, thread, &notification);
        /* Do not rewind the thread. The signal is blocked again, so it would stay pending and the
         * probe would notify in an endless loop. */
        if (notification.reason != NOTIFY_NONE) {
            inlined->patch_set.handler_may_be_in_stubs |= !notification.signal_is_ours;
            return notification.signal_is_ours;
        }
    }
    leave_stubs(inlined, thread, &regs);
    if (is_probing(inlined)) {
        reader_note_signal(inlined->reader, thread, &regs,
                           patch_set_position(&inlined->patch_set, regs.address));
        mention_sigreturn(inlined, tid, signal);
    }
    return false;
}
