/* Signals to a process that has stubs: the probes' bell, and the program's own. */
#include "tracer/backends/inline/subject.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

static void heed_bell(struct subject *subject, struct thread *thread, const struct bell *bell)
{
    if (bell->reason == BELL_MAPPED_CODE) {
        if (subject->aim != AIM_PROBES || !subject_has_new_code(subject))
            return;
        subject_use_probes(subject);
    } else if (bell->reason == BELL_THREAD_POINTER) {
        uint64_t key = thread_key(thread->identity.tid, bell->thread_pointer);
        if (key && subject->process->thread_count == 1 && reader_bind(subject->reader, thread, key))
            return;
        subject_use_stops(subject, NO_THREAD_POINTER);
    } else {
        subject_use_stops(subject, bell->reason == BELL_SECCOMP ? HAS_FILTER : FORBIDS_PROBES);
    }
    engine_keep_for_hold(thread);
}

/* The engine looks at every stopped thread that is leaving a call, and repairs a false EINTR. */
static void question_eintr(struct subject *subject, struct thread *thread,
                           const struct patched_object *patched, const struct bell *bell)
{
    long number = reader_question_eintr(subject->reader, thread, bell->stack_pointer);
    if (number >= 0 && bell->signal_is_ours && patched->object.plan)
        return_to_call(thread->identity.tid, patched->stubs, patched->object.plan,
                       patched->object.bias, number);
}

static void mention_sigreturn(struct subject *subject, pid_t tid, int signal)
{
    const struct trace_context *context = subject->inliner->reading.context;
    uint64_t bit = UINT64_C(1) << ((signal - 1) % 64);
    struct proc_status status;
    if (subject->inliner->mentioned_sigreturn || subject->signals_seen & bit)
        return;
    subject->signals_seen |= bit;
    if (proc_status(tid, &status) && status.caught & bit &&
        selection_has(context->options->calls, syscall_by_id(SYSCALL_rt_sigreturn))) {
        subject->inliner->mentioned_sigreturn = true;
        emit_caveat(context, NULL, "--inline does not count rt_sigreturn, the end of a handler");
    }
}

/* A handler may unwind the stack, which it cannot do from a stub, or outlast the stubs. */
static void leave_stubs(struct subject *subject, struct thread *thread, struct whereabouts *where)
{
    pid_t tid = thread->identity.tid;
    const struct patched_object *inside = patching_find_stubs(&subject->patching, where->address);
    if (inside) {
        struct evacuation evacuation = evacuate_thread(tid, inside->stubs, true);
        subject->patching.may_have_strays |= !evacuation.done;
        if (evacuation.done && subject->probing)
            reader_make_up(subject->reader, thread, &evacuation);
    } else {
        uint64_t origin = patching_hop_origin(&subject->patching, tid, where->address);
        if (!origin)
            return;
        move_thread(tid, origin);
    }
    locate_thread(tid, where);
}

bool subject_meet_signal(struct subject *subject, struct thread *thread, int signal)
{
    pid_t tid = thread->identity.tid;
    struct whereabouts where;
    if (signal == SIGCONT && subject->aim == AIM_PROBES && !subject->probing)
        engine_hold_later(subject->process, NS_PER_MS);
    if (patching_is_empty(&subject->patching) || !locate_thread(tid, &where))
        return false;
    const struct patched_object *inside = patching_find_stubs(&subject->patching, where.address);
    if (inside && signal == BELL_SIGNAL) {
        struct bell bell = answer_bell(tid, inside->stubs);
        if (bell.reason == BELL_EINTR && subject->probing)
            question_eintr(subject, thread, inside, &bell);
        else if (bell.reason != BELL_SILENT && subject->probing)
            heed_bell(subject, thread, &bell);
        /* Taken back for the sake of a signal that is blocked again, it would ring for ever. */
        if (bell.reason != BELL_SILENT) {
            subject->patching.may_have_strays |= !bell.signal_is_ours;
            return bell.signal_is_ours;
        }
    }
    leave_stubs(subject, thread, &where);
    if (subject->probing) {
        reader_note_signal(subject->reader, thread, &where,
                           patching_stage(&subject->patching, where.address));
        mention_sigreturn(subject, tid, signal);
    }
    return false;
}
