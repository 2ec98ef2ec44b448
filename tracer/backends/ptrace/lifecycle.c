#include "tracer/backends/ptrace/lifecycle.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/calls.h"
#include "tracer/backends/ptrace/filter.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/os/memory.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ORPHANED_AFTER_NS (500 * NS_PER_MS)

static uint64_t flags_of(pid_t tid, const struct call *call)
{
    uint64_t flags = 0;
    if (call->info->id == SYSCALL_clone3)
        read_memory(tid, call->arguments[0], &flags, sizeof flags);
    else if (call->info->id == SYSCALL_clone)
        flags = call->arguments[0];
    else if (call->info->id == SYSCALL_vfork)
        flags = CLONE_VM | CLONE_VFORK;
    return flags;
}

static uint64_t clone_flags(const struct tracee *creator)
{
    struct call_registers registers;
    struct call call = creator->open.call;
    if (creator->open.state != CALL_RUNNING) {
        if (!arch_read_call(tid_of(creator), &registers))
            return 0;
        call = decode_call(tid_of(creator), &registers);
    }
    return flags_of(tid_of(creator), &call);
}

void remark_on_children(struct engine *engine)
{
    if (!engine->context.options->follow && !engine->remarked_on_children)
        emit_caveat(&engine->context, NULL,
                    "child processes are not counted; add -f to follow them");
    engine->remarked_on_children = true;
}

void notice_fork(struct tracee *tracee, const struct call *call)
{
    enum syscall_id id = call->info->id;
    bool clones =
        id == SYSCALL_fork || id == SYSCALL_vfork || id == SYSCALL_clone || id == SYSCALL_clone3;
    if (!clones || !process_of(tracee)->counted)
        return;
    uint64_t flags = flags_of(tid_of(tracee), call);
    if (!(flags & CLONE_THREAD))
        remark_on_children(engine_of(tracee));
    if ((flags & CLONE_UNTRACED) && !engine_of(tracee)->filtered)
        emit_caveat(&engine_of(tracee)->context, tracee->thread.process,
                    "a child was made with CLONE_UNTRACED, and its calls are missing");
}

static struct tracee *add_newborn(struct traced_process *process, pid_t tid)
{
    struct tracee *tracee = tracee_add(process, tid);
    /* The kernel has a trap ready for it. */
    tracee->interrupted = true;
    return tracee;
}

static void add_thread(struct traced_process *process, pid_t tid, const struct origin *origin)
{
    struct tracee *tracee = add_newborn(process, tid);
    if (process->counted)
        tracee_start_counting(tracee, origin);
}

/* PARENT is NULL if it is not known. */
static void add_process(struct engine *engine, const struct traced_process *parent, pid_t pid,
                        pid_t ppid, const struct origin *origin)
{
    struct traced_process *process = traced_process_add(engine, pid, ppid);
    struct process_identity *identity = &process->process.identity;
    if (parent) {
        memcpy(identity->name, parent->process.identity.name, sizeof identity->name);
        memcpy(identity->title, parent->process.identity.title, sizeof identity->title);
        process->timed = parent->timed;
        process->met_ignored_signal = parent->met_ignored_signal;
    } else {
        proc_name_process(identity);
    }
    process->has_own_filter = parent ? parent->has_own_filter : engine->filtered;
    add_newborn(process, pid);
    remark_on_children(engine);
    if (engine->context.options->follow && !engine->releasing && (!parent || parent->counted))
        process_start_counting(process, origin);
    else if (engine->context.options->in_process && !engine->releasing)
        process_start_tending(process, origin);
    if (!process->counted && !engine->filtered && !engine->releasing)
        engine_hold(&process->process); /* which lets go of a process that is not counted */
}

void add_clone(struct tracee *creator, pid_t child)
{
    struct traced_process *parent = process_of(creator);
    struct engine *engine = parent->engine;
    /* Attaching may have found it first. Or it was killed at birth, and has been reaped. */
    if (lookup_id(engine->tracees, child) || !is_our_tracee(&engine->waiter, child))
        return;
    uint64_t flags = clone_flags(creator);
    struct origin origin = {.kind = ORIGIN_CLONED,
                            .creator = &creator->thread,
                            .shares_memory = flags & CLONE_VM,
                            .shares_descriptors = flags & CLONE_FILES,
                            .suspends_creator = flags & CLONE_VFORK};
    const struct process_identity *identity = &parent->process.identity;
    /* Not from the flags, which may be in memory that we are not allowed to read. */
    if (syscall(SYS_tgkill, identity->pid, child, 0) == 0 || errno == EPERM)
        add_thread(parent, child, &origin);
    else
        add_process(engine, parent, child, flags & CLONE_PARENT ? identity->ppid : identity->pid,
                    &origin);
    inherit_clone_edit(creator, lookup_id(engine->tracees, child), flags & CLONE_VM);
}

void keep_unclaimed(struct engine *engine, struct stop *stop)
{
    consume_stop(stop);
    ARRAY_PUSH(&engine->unclaimed, (struct unclaimed){*stop, stop->seen_ns + ORPHANED_AFTER_NS});
}

static bool take_unclaimed(struct engine *engine, pid_t tid, struct stop *stop)
{
    ARRAY_FOREACH (unclaimed, &engine->unclaimed) {
        if (unclaimed->stop.tid == tid) {
            *stop = unclaimed->stop;
            *unclaimed = engine->unclaimed.items[--engine->unclaimed.count];
            return true;
        }
    }
    return false;
}

void forget_unclaimed(struct engine *engine, pid_t tid)
{
    struct stop stop;
    take_unclaimed(engine, tid, &stop);
}

void serve_if_unclaimed(struct engine *engine, pid_t tid)
{
    struct stop stop;
    if (take_unclaimed(engine, tid, &stop) && lookup_id(engine->tracees, tid))
        serve_stop(engine, &stop);
}

static void adopt(struct engine *engine, pid_t tid)
{
    struct proc_status status;
    if (lookup_id(engine->tracees, tid) || !proc_status(tid, &status))
        return;
    struct traced_process *process = lookup_id(engine->processes, status.pid);
    struct origin origin = {
        .kind = ORIGIN_CLONED, .shares_memory = process, .shares_descriptors = process};
    if (process)
        add_thread(process, tid, &origin);
    else if (status.pid == tid)
        add_process(engine, NULL, tid, status.ppid, &origin);
    else
        ptrace(PTRACE_CONT, tid, 0, 0);
}

int64_t adopt_orphans(struct engine *engine, int64_t now)
{
    int64_t next_ns = NEVER;
    ARRAY_FOREACH (unclaimed, &engine->unclaimed) {
        if (unclaimed->deadline_ns <= now) {
            pid_t tid = unclaimed->stop.tid;
            adopt(engine, tid);
            serve_if_unclaimed(engine, tid);
            return now;
        }
        next_ns = MIN(next_ns, unclaimed->deadline_ns);
    }
    return next_ns;
}

struct tracee *find_execer(struct engine *engine, struct stop *stop)
{
    /* Until a wait has told of the new id, the kernel refuses requests under it. */
    consume_stop(stop);
    unsigned long former_tid = stop->tid;
    ptrace(PTRACE_GETEVENTMSG, stop->tid, 0, &former_tid);
    struct tracee *tracee = lookup_id(engine->tracees, former_tid);
    if (!tracee)
        return NULL;
    /* The others are dead, and the old main thread will never be reported so. */
    for (struct thread *thread = LIST_FIRST(&tracee->thread.process->threads), *next; thread;
         thread = next) {
        next = LIST_NEXT(thread, siblings);
        if (thread != &tracee->thread)
            tracee_remove(tracee_of(thread));
    }
    if (tid_of(tracee) != stop->tid)
        tracee_renumber(tracee, stop->tid);
    return tracee;
}

static void become_command(struct tracee *tracee)
{
    struct engine *engine = engine_of(tracee);
    engine->launching = false;
    if (!engine->filtered)
        ptrace(PTRACE_SETOPTIONS, tid_of(tracee), 0, engine_ptrace_options(engine, false));
    tracee->tracing_ns = 0;
    count_launch(tracee);
    process_start_counting(process_of(tracee), &(struct origin){.kind = ORIGIN_LAUNCHED});
}

void replace_image(struct tracee *tracee)
{
    struct traced_process *process = process_of(tracee);
    abandon_suspended_calls(tracee);
    process_refresh_name(process);
    memcpy(tracee->thread.identity.name, process->process.identity.name, TASK_NAME_SIZE);
    if (process->engine->launching)
        become_command(tracee);
    else if (process->counted)
        NOTIFY(process->engine, image_replaced, &tracee->thread);
}
