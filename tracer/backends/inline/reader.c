#include "tracer/backends/inline/reader.h"

#include "tracer/backends/inline/pairing.h"
#include "tracer/os/proc.h"

#include <errno.h>

static void report_lost(struct reader *reader)
{
    if (reader->lost)
        emit(&reader->shared->context->sink, &(struct event){.kind = EVENT_LOST,
                                                             .process = &reader->process->identity,
                                                             .lost = reader->lost});
    reader->lost = 0;
}

static size_t read_records(struct reader *reader, size_t most)
{
    if (ring_backlog(reader->ring) > 0)
        tick_scale_refresh(&reader->shared->scale);
    size_t count = ring_drain(reader->ring, most, pair_record, reader);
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

/* Drains the ring and returns the current ticks, for a call that ends without an exit record. */
static uint64_t drain_until_now(struct reader *reader)
{
    reader_drain(reader);
    tick_scale_refresh(&reader->shared->scale);
    return reader->shared->scale.latest.ticks;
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
        thread->observed[OBSERVER_INLINE] = calls = NEW(struct thread_calls);
    drop_key(reader, calls);
    calls->thread = thread;
    calls->key = key;
    lookup_add(reader->calls_by_key, calls);
    if (reader->process->thread_count > 1)
        ring_note_threads(reader->ring, &reader->shared->wanted);
    return true;
}

static bool is_still_in(const struct thread *thread, const struct pending *pending)
{
    struct proc_syscall seen;
    return !pending->signal_ticks ||
           (proc_syscall(thread->identity.tid, &seen) &&
            pending->entry.stack - (uint32_t)seen.stack_pointer <= sizeof(uint64_t));
}

void reader_unbind(struct reader *reader, struct thread *thread)
{
    struct thread_calls *calls = calls_of(thread);
    if (!calls)
        return;
    uint64_t now = drain_until_now(reader);
    for (const struct pending *pending; (pending = innermost(calls));)
        end_pending(reader, calls, now, is_still_in(thread, pending) ? NULL : &(int64_t){-EINTR});
    report_lost(reader);
    drop_key(reader, calls);
    free(calls->pending.items);
    free(calls);
    thread->observed[OBSERVER_INLINE] = NULL;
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
    missed.ticks = drain_until_now(reader);
    missed.drops = reader->drops;
    missed.thread = calls_of(thread) ? calls_of(thread)->key : 0;
    if (missed.kind == RECORD_EXIT || ring_records(reader->ring, missed.number))
        pair_record(reader, &missed, reader->position);
}

/* The call that a stopped thread is in or has just returned from, or NULL. */
static struct pending *call_at(struct thread *thread, const struct thread_regs *regs,
                               struct call_position position)
{
    struct pending *pending = innermost(calls_of(thread));
    uint32_t stack = regs->stack_pointer + position.depth;
    return pending && pending->entry.stack == stack ? pending : NULL;
}

void reader_note_signal(struct reader *reader, struct thread *thread,
                        const struct thread_regs *regs, struct call_position position)
{
    uint64_t now = drain_until_now(reader);
    /* The engine may yet turn an EINTR into a restart. */
    if (position.phase == PHASE_AFTER_CALL && regs->result != -EINTR &&
        call_at(thread, regs, position)) {
        end_pending(reader, calls_of(thread), now, &regs->result);
        return;
    }
    struct pending *pending = innermost(calls_of(thread));
    if (pending && (!pending->signal_ticks || call_at(thread, regs, position)))
        pending->signal_ticks = now;
}

void reader_finish_thread(struct reader *reader, struct thread *thread,
                          const struct thread_regs *regs, struct call_position position,
                          bool to_engine)
{
    uint64_t now = drain_until_now(reader);
    struct thread_calls *calls = calls_of(thread);
    struct pending *pending = call_at(thread, regs, position);
    if (!pending)
        return;
    if (regs->restarts)
        pending->signal_ticks = 0;
    if (position.phase == PHASE_AFTER_CALL)
        end_pending(reader, calls, now, &regs->result);
    else if (!regs->restarts || /* it has yet to begin */
             (to_engine && engine_adopt_call(thread, pending_call(reader, pending).start_ns)))
        calls->pending.count--;
}

static struct pending *current_call(struct reader *reader, struct thread *thread)
{
    reader_drain(reader);
    struct pending *pending = innermost(calls_of(thread));
    return pending && !may_have_lost_exit(reader, pending) ? pending : NULL;
}

long reader_claim_eintr(struct reader *reader, struct thread *thread, uint64_t stack_pointer)
{
    struct pending *pending = current_call(reader, thread);
    if (!pending || pending->entry.stack != (uint32_t)stack_pointer || pending->signal_ticks ||
        pending->eintr_is_checked)
        return -1;
    pending->eintr_is_checked = true;
    return pending->entry.number;
}

void reader_accept_eintr(struct reader *reader, struct thread *thread)
{
    struct pending *pending = current_call(reader, thread);
    if (pending)
        pending->eintr_is_checked = true;
}

void reader_recall_start(struct reader *reader, struct thread *thread, long number,
                         int64_t *start_ns)
{
    const struct pending *pending = current_call(reader, thread);
    if (pending && pending->entry.number == number)
        *start_ns = MIN(*start_ns, pending_call(reader, pending).start_ns);
}

void reader_note_exec(struct reader *reader, struct thread *thread)
{
    uint64_t now = drain_until_now(reader);
    const struct pending *pending = innermost(calls_of(thread));
    enum syscall_id id = pending ? pending_call(reader, pending).info->id : SYSCALL_UNKNOWN;
    if (id == SYSCALL_execve || id == SYSCALL_execveat)
        end_pending(reader, calls_of(thread), now, &(int64_t){0});
}

void reader_report_in_flight(struct reader *reader)
{
    reader_drain(reader);
    struct thread *thread;
    LIST_FOREACH (thread, &reader->process->threads, siblings) {
        const struct pending *pending = innermost(calls_of(thread));
        if (pending && !may_have_lost_exit(reader, pending) && is_still_in(thread, pending))
            report_pending(reader, thread, pending);
    }
}
