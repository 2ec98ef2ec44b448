#include "tracer/core/task.h"

#include "base/clock.h"

void process_link(struct process *process, struct trace *trace, pid_t pid, pid_t ppid)
{
    process->id = pid;
    process->identity =
        (struct process_identity){.serial = ++trace->last_serial, .pid = pid, .ppid = ppid};
    process->trace = trace;
    LIST_INSERT_HEAD(&trace->processes, process, link);
    lookup_add(trace->processes_by_id, process);
}

void process_unlink(struct process *process)
{
    LIST_REMOVE(process, link);
    hash_remove(process->trace->processes_by_id, process);
}

void thread_link(struct thread *thread, struct process *process, pid_t tid)
{
    thread->id = thread->identity.tid = tid;
    thread->process = process;
    thread->timer_ns = NEVER;
    LIST_INSERT_HEAD(&process->threads, thread, siblings);
    process->thread_count++;
    lookup_add(process->trace->threads_by_id, thread);
}

static void clear_timer(struct thread *thread)
{
    if (thread->timer_ns != NEVER)
        LIST_REMOVE(thread, timers);
    thread->timer_ns = NEVER;
}

void thread_unlink(struct thread *thread)
{
    clear_timer(thread);
    LIST_REMOVE(thread, siblings);
    thread->process->thread_count--;
    hash_remove(thread->process->trace->threads_by_id, thread);
}

void thread_renumber(struct thread *thread, pid_t tid)
{
    hash_remove(thread->process->trace->threads_by_id, thread);
    thread->id = thread->identity.tid = tid;
    lookup_add(thread->process->trace->threads_by_id, thread);
}

void thread_set_timer(struct thread *thread, int64_t at_ns)
{
    struct trace *trace = thread->process->trace;
    if (at_ns >= thread->timer_ns)
        return;
    if (thread->timer_ns == NEVER)
        LIST_INSERT_HEAD(&trace->timers, thread, timers);
    thread->timer_ns = at_ns;
    trace->next_timer_ns = MIN(trace->next_timer_ns, at_ns);
}

void run_thread_timers(struct trace *trace, int64_t now,
                       void (*expired)(struct thread *thread, int64_t now))
{
    if (now < trace->next_timer_ns)
        return;
    trace->next_timer_ns = NEVER;
    for (struct thread *thread = LIST_FIRST(&trace->timers), *next; thread; thread = next) {
        next = LIST_NEXT(thread, timers);
        if (thread->timer_ns > now) {
            trace->next_timer_ns = MIN(trace->next_timer_ns, thread->timer_ns);
            continue;
        }
        clear_timer(thread);
        expired(thread, now);
    }
}
