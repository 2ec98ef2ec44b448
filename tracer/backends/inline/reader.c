#include "tracer/backends/inline/reader.h"

#include "tracer/backends/inline/recorded_calls.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/core/emit.h"
#include "tracer/os/proc.h"

#include <errno.h>

static void report_lost(struct reader *reader)
{
    if (reader->lost)
        emit_process_event(reader->process,
                           (struct event){.kind = EVENT_LOST, .lost = reader->lost});
    reader->lost = 0;
}

static size_t read_records(struct reader *reader, size_t most)
{
    if (ring_backlog(reader->ring) > 0)
        tick_scale_refresh(&reader->shared->scale);
    size_t count = ring_drain(reader->ring, most, apply_record, reader);
    note_drops(reader, ring_drops(reader->ring));
    reader->lost += ring_take_lost(reader->ring);
    report_lost(reader);
    return count;
}

size_t reader_advance(struct reader *reader)
{
    return read_records(reader, READER_BATCH);
}

bool reader_is_behind(const struct reader *reader)
{
    return ring_backlog(reader->ring) > READER_BATCH;
}

void reader_drain(struct reader *reader)
{
    read_records(reader, CELL_COUNT);
}

/* For a call that ends now, without an exit record. */
static void drain_until_now(struct reader *reader)
{
    reader_drain(reader);
    tick_scale_refresh(&reader->shared->scale);
    reader->ticks = reader->shared->scale.latest.ticks;
}

struct reader *reader_new(struct reader_shared *shared, struct process *process, struct ring *ring)
{
    struct reader *reader = NEW(struct reader);
    reader->shared = shared;
    reader->process = process;
    reader->ring = ring;
    reader->calls_by_key = lookup_by_id_new(NULL);
    return reader;
}

void reader_disable_probes(struct reader *reader)
{
    ring_disable_probes(reader->ring);
}

void reader_free(struct reader *reader)
{
    struct thread *thread;
    LIST_FOREACH (thread, &reader->process->threads, siblings)
        reader_unbind(reader, thread);
    ring_close(&reader->shared->rings, reader->ring);
    hash_free(reader->calls_by_key);
    free(reader);
}

static void drop_key(struct reader *reader, struct thread_calls *calls)
{
    if (calls->key)
        hash_remove(reader->calls_by_key, calls);
    calls->key = 0;
    reader->latest = NULL;
}

bool reader_bind(struct reader *reader, struct thread *thread, uint64_t key)
{
    reader_drain(reader);
    struct thread_calls *calls = calls_of(thread), *holder = lookup_id(reader->calls_by_key, key);
    if (holder)
        return holder == calls;
    if (!calls)
        thread->backend_data[BACKEND_INLINE] = calls = NEW(struct thread_calls);
    drop_key(reader, calls);
    calls->thread = thread;
    calls->stack.end_call = end_recorded_call;
    calls->key = key;
    lookup_add(reader->calls_by_key, calls);
    if (reader->process->thread_count > 1)
        ring_note_threads(reader->ring, &reader->shared->wanted);
    return true;
}

/* A call that a signal came to may since have been restarted, or jumped out of. */
static bool is_still_in(const struct thread *thread, const struct open_call *open)
{
    struct proc_syscall seen;
    return open->state != CALL_SUSPENDED ||
           (proc_syscall(thread->identity.tid, &seen) &&
            (uint32_t)(open->call.stack_pointer - seen.stack_pointer) <= sizeof(uint64_t));
}

void reader_unbind(struct reader *reader, struct thread *thread)
{
    struct thread_calls *calls = calls_of(thread);
    if (!calls)
        return;
    drain_until_now(reader);
    for (struct open_call *open = calls->stack.top; open; open = open->outer) {
        if (is_still_in(thread, open))
            open->state = CALL_RUNNING;
    }
    call_stack_abandon(&calls->stack, NULL);
    report_lost(reader);
    drop_key(reader, calls);
    free(calls);
    thread->backend_data[BACKEND_INLINE] = NULL;
}

bool reader_begin_vfork(struct reader *reader, struct thread *thread)
{
    reader_drain(reader);
    struct thread_calls *calls = calls_of(thread);
    return innermost(calls) && (calls->in_vfork = true);
}

void reader_add_missed_record(struct reader *reader, struct thread *thread,
                              const struct stub_exit *stub_exit)
{
    if (stub_exit->has_unfilled_cell)
        ring_void_cell(reader->ring, stub_exit->cell);
    struct record missed = stub_exit->missed;
    drain_until_now(reader);
    missed.ticks = reader->ticks;
    missed.drops = reader->drops;
    missed.thread = calls_of(thread) ? calls_of(thread)->key : 0;
    if (missed.kind == RECORD_EXIT || ring_records(reader->ring, missed.number))
        apply_record(reader, &missed, reader->position);
}

/* Whether a stopped thread is in its innermost call, or has just returned from it. */
static bool is_at_call(const struct thread *thread, const struct thread_regs *regs,
                       struct call_position position)
{
    const struct recorded_call *recorded = innermost(calls_of(thread));
    return recorded &&
           recorded->open.call.stack_pointer == (uint32_t)(regs->stack_pointer + position.depth);
}

static void set_signalled(struct recorded_call *recorded, bool signalled)
{
    recorded->open.state = signalled ? CALL_SUSPENDED : CALL_RUNNING;
    recorded->open.signalled = signalled;
    recorded->signal_ticks = recorded->reader->ticks;
}

void reader_note_signal(struct reader *reader, struct thread *thread,
                        const struct thread_regs *regs, struct call_position position)
{
    drain_until_now(reader);
    struct recorded_call *recorded = innermost(calls_of(thread));
    bool at_call = is_at_call(thread, regs, position);
    /* ptrace may yet turn an EINTR into a restart. */
    if (at_call && position.phase == PHASE_AFTER_CALL && regs->result != -EINTR)
        end_innermost(calls_of(thread), regs->result);
    else if (recorded && (at_call || !recorded->open.signalled))
        set_signalled(recorded, true);
}

void reader_finish_thread(struct reader *reader, struct thread *thread,
                          const struct thread_regs *regs, struct call_position position,
                          bool to_ptrace)
{
    drain_until_now(reader);
    struct thread_calls *calls = calls_of(thread);
    struct recorded_call *recorded = innermost(calls);
    if (!is_at_call(thread, regs, position))
        return;
    if (regs->restarts)
        set_signalled(recorded, false);
    if (position.phase == PHASE_AFTER_CALL) {
        end_innermost(calls, regs->result);
    } else if (!regs->restarts || /* it has yet to begin */
               (to_ptrace && ptrace_take_over_call(thread, entry_time(recorded)))) {
        call_stack_pop(&calls->stack);
        free(recorded);
    }
}

static struct recorded_call *current_call(struct reader *reader, struct thread *thread)
{
    reader_drain(reader);
    struct recorded_call *recorded = innermost(calls_of(thread));
    return recorded && !may_have_lost_exit(recorded) ? recorded : NULL;
}

long reader_claim_eintr(struct reader *reader, struct thread *thread, uint64_t stack_pointer)
{
    struct recorded_call *recorded = current_call(reader, thread);
    if (!recorded || recorded->open.call.stack_pointer != (uint32_t)stack_pointer ||
        recorded->open.signalled || recorded->eintr_is_checked)
        return -1;
    recorded->eintr_is_checked = true;
    return recorded->open.call.number;
}

void reader_accept_eintr(struct reader *reader, struct thread *thread)
{
    struct recorded_call *recorded = current_call(reader, thread);
    if (recorded)
        recorded->eintr_is_checked = true;
}

void reader_recall_start(struct reader *reader, struct thread *thread, struct call *call)
{
    const struct recorded_call *recorded = current_call(reader, thread);
    if (recorded && recorded->open.call.number == call->number)
        call->start_ns = MIN(call->start_ns, entry_time(recorded));
}

void reader_note_exec(struct reader *reader, struct thread *thread)
{
    drain_until_now(reader);
    const struct recorded_call *recorded = innermost(calls_of(thread));
    enum syscall_id id = recorded ? recorded->open.call.info->id : SYSCALL_UNKNOWN;
    if (id == SYSCALL_execve || id == SYSCALL_execveat)
        end_innermost(calls_of(thread), 0);
}

void reader_report_in_flight(struct reader *reader)
{
    reader_drain(reader);
    struct thread *thread;
    LIST_FOREACH (thread, &reader->process->threads, siblings) {
        struct recorded_call *recorded = innermost(calls_of(thread));
        if (recorded && !may_have_lost_exit(recorded) && is_still_in(thread, &recorded->open))
            report_recorded_in_flight(thread, recorded);
    }
}
