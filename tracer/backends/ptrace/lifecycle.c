#include "tracer/backends/ptrace/lifecycle.h"

#include "tracer/backends/ptrace/arch.h"
#include "tracer/backends/ptrace/calls.h"
#include "tracer/backends/ptrace/filter.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/os/memory.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t clone_flags(const struct tracee *creator)
{
    struct call call;
    if (call_stack_state(&creator->thread.calls) == CALL_RUNNING)
        return call_clone_flags(tid_of(creator), &creator->thread.calls.top->call);
    if (!arch_read_call(tid_of(creator), &call))
        return 0;
    call_decode(tid_of(creator), &call);
    return call_clone_flags(tid_of(creator), &call);
}

static void add_thread(struct process *process, pid_t tid, const struct origin *origin)
{
    thread_start(&tracee_add(process, tid, true)->thread, origin);
}

/* PARENT is NULL if it is not known. */
static void add_process(struct ptracer *ptracer, const struct process *parent, pid_t pid,
                        pid_t ppid, const struct origin *origin)
{
    const struct trace *trace = &ptracer->trace;
    struct process *process = traced_process_add(ptracer, pid, ppid);
    struct process_identity *identity = &process->identity;
    if (parent) {
        memcpy(identity->name, parent->identity.name, sizeof identity->name);
        memcpy(identity->title, parent->identity.title, sizeof identity->title);
        traced(process)->last_ignored_ns = traced(parent)->last_ignored_ns;
    } else {
        proc_name_process(identity);
    }
    process->has_own_filter = parent ? parent->has_own_filter : trace->filtered;
    traced(process)->shares_memory = origin->shares_memory;
    tracee_add(process, pid, true);
    mention_children(ptracer);
    if (trace->detaching)
        return;
    process_start(process, origin, trace->options->follow && (!parent || parent->counted));
    if (!process->counted && !trace->filtered)
        hold_process(process); /* to detach it */
}

void add_clone(struct tracee *creator, pid_t child)
{
    struct process *parent = creator->thread.process;
    struct ptracer *ptracer = ptracer_of(parent);
    /* Attaching may have found it first. Or it was killed at birth, and has been reaped. */
    if (find_tracee(ptracer, child) || !is_our_tracee(&ptracer->waiter, child))
        return;
    uint64_t flags = clone_flags(creator);
    struct origin origin = {.kind = ORIGIN_CLONED,
                            .creator = &creator->thread,
                            .shares_memory = flags & CLONE_VM,
                            .shares_descriptors = flags & CLONE_FILES,
                            .suspends_creator = flags & CLONE_VFORK};
    const struct process_identity *identity = &parent->identity;
    /* Not from the flags, which may be in memory that we are not allowed to read. */
    if (syscall(SYS_tgkill, identity->pid, child, 0) == 0 || errno == EPERM)
        add_thread(parent, child, &origin);
    else
        add_process(ptracer, parent, child, flags & CLONE_PARENT ? identity->ppid : identity->pid,
                    &origin);
    inherit_clone_edit(creator, find_tracee(ptracer, child), flags & CLONE_VM);
}

void add_orphan(struct ptracer *ptracer, pid_t tid)
{
    struct proc_status status;
    if (find_tracee(ptracer, tid) || !proc_status(tid, &status))
        return;
    struct process *process = lookup_id(ptracer->trace.processes_by_id, status.pid);
    struct origin origin = {
        .kind = ORIGIN_CLONED, .shares_memory = process, .shares_descriptors = process};
    if (process)
        add_thread(process, tid, &origin);
    else if (status.pid == tid)
        add_process(ptracer, NULL, tid, status.ppid, &origin);
    else
        ptrace(PTRACE_CONT, tid, 0, 0);
}

struct tracee *find_execer(struct ptracer *ptracer, struct stop *stop)
{
    /* Until a wait has reported the new id, the kernel refuses requests under it. */
    consume_stop(stop);
    unsigned long former_tid = stop->tid;
    ptrace(PTRACE_GETEVENTMSG, stop->tid, 0, &former_tid);
    struct tracee *tracee = find_tracee(ptracer, (pid_t)former_tid);
    if (!tracee)
        return NULL;
    /* The others are dead, and the old main thread will never be reported so. */
    for (struct thread *thread = LIST_FIRST(&tracee->thread.process->threads), *next; thread;
         thread = next) {
        next = LIST_NEXT(thread, siblings);
        if (thread != &tracee->thread)
            tracee_remove(tracee_of(thread));
    }
    /* An open schedstat file goes with the number, not with the thread. */
    if (tid_of(tracee) != stop->tid && tracee->watch.kind == CLOCK_KIND_SCHEDSTAT)
        stopwatch_release(&ptracer->clocks, &tracee->watch);
    thread_renumber(&tracee->thread, stop->tid);
    return tracee;
}

static void become_command(struct ptracer *ptracer, struct tracee *tracee)
{
    ptracer->launching = false;
    set_stop_reason(&tracee->thread.stop_reasons, STOP_TO_LAUNCH, false);
    if (!ptracer->trace.filtered)
        ptrace(PTRACE_SETOPTIONS, tid_of(tracee), 0, ptrace_options(ptracer->trace.options, false));
    tracee->thread.tracing_ns = 0;
    count_launch(tracee);
    process_start(tracee->thread.process, &(struct origin){.kind = ORIGIN_LAUNCHED}, true);
}

void replace_image(struct tracee *tracee)
{
    struct process *process = tracee->thread.process;
    forget_address_spaces();
    traced(process)->abi_is_known = traced(process)->shares_memory = false;
    abandon_suspended_calls(tracee);
    process_refresh_name(process);
    memcpy(tracee->thread.identity.name, process->identity.name, TASK_NAME_SIZE);
    if (ptracer_of(process)->launching)
        become_command(ptracer_of(process), tracee);
    else
        thread_replace_image(&tracee->thread);
}
