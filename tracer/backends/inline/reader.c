#include "tracer/backends/inline/reader.h"

#include "tracer/backends/inline/pairing.h"
#include "tracer/os/proc.h"

#include <errno.h>

static void report_lost(struct reader *reader)
{
    if (reader->lost)
        emit(&reader->reading->context->sink, &(struct event){.kind = EVENT_LOST,
                                                              .process = &reader->process->identity,
                                                              .lost = reader->lost});
    reader->lost = 0;
}

static size_t read_records(struct reader *reader, size_t most)
{
    if (ring_backlog(reader->ring) > 0)
        tick_scale_refresh(&reader->reading->scale);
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

/* For what ends now, and not at a record's time. */
static uint64_t catch_up(struct reader *reader)
{
    reader_drain(reader);
    tick_scale_refresh(&reader->reading->scale);
    return reader->reading->scale.latest.ticks;
}

struct reader *reader_new(struct reading *reading, struct process *process, struct ring *ring)
{
    struct reader *reader = NEW(struct reader);
    reader->reading = reading;
    reader->process = process;
    reader->ring = ring;
    reader->timelines = lookup_by_id_new(NULL);
    return reader;
}

void reader_silence(struct reader *reader)
{
    ring_silence(reader->ring);
}

void reader_free(struct reader *reader)
{
    struct thread *thread;
    LIST_FOREACH (thread, &reader->process->threads, siblings)
        reader_unbind(reader, thread);
    ring_close(&reader->reading->rings, reader->ring);
    hash_free(reader->timelines);
    free(reader);
}

static void drop_key(struct reader *reader, struct timeline *timeline)
{
    if (timeline->key)
        hash_remove(reader->timelines, timeline);
    timeline->key = 0;
    reader->latest = NULL;
}

bool reader_bind(struct reader *reader, struct thread *thread, uint64_t key)
{
    reader_drain(reader);
    struct timeline *timeline = timeline_of(thread), *holder = lookup_id(reader->timelines, key);
    if (holder)
        return holder == timeline;
    if (!timeline)
        thread->observed[OBSERVER_INLINE] = timeline = NEW(struct timeline);
    drop_key(reader, timeline);
    timeline->thread = thread;
    timeline->key = key;
    lookup_add(reader->timelines, timeline);
    if (reader->process->thread_count > 1)
        ring_note_threads(reader->ring, &reader->reading->wanted);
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
    struct timeline *timeline = timeline_of(thread);
    if (!timeline)
        return;
    uint64_t now = catch_up(reader);
    for (const struct pending *pending; (pending = innermost(timeline));)
        end_pending(reader, timeline, now,
                    is_still_in(thread, pending) ? NULL : &(int64_t){-EINTR});
    report_lost(reader);
    drop_key(reader, timeline);
    free(timeline->pending.items);
    free(timeline);
    thread->observed[OBSERVER_INLINE] = NULL;
}

bool reader_lend_key(struct reader *reader, struct thread *thread)
{
    reader_drain(reader);
    struct timeline *timeline = timeline_of(thread);
    return innermost(timeline) && (timeline->lent = true);
}

void reader_make_up(struct reader *reader, struct thread *thread,
                    const struct evacuation *evacuation)
{
    if (evacuation->left_cell)
        ring_void_cell(reader->ring, evacuation->cell);
    struct record owed = evacuation->owed;
    owed.ticks = catch_up(reader);
    owed.drops = reader->drops;
    owed.thread = timeline_of(thread) ? timeline_of(thread)->key : 0;
    if (owed.kind == RECORD_EXIT || ring_records(reader->ring, owed.number))
        pair_record(reader, &owed, reader->position);
}

/* The call that a stopped thread is in or has just returned from, or NULL. */
static struct pending *call_at(struct thread *thread, const struct whereabouts *where,
                               struct stage stage)
{
    struct pending *pending = innermost(timeline_of(thread));
    uint32_t stack = where->stack_pointer + stage.depth;
    return pending && pending->entry.stack == stack ? pending : NULL;
}

void reader_note_signal(struct reader *reader, struct thread *thread,
                        const struct whereabouts *where, struct stage stage)
{
    uint64_t now = catch_up(reader);
    /* The engine may yet turn an EINTR into a restart. */
    if (stage.step == STAGE_AFTER_CALL && where->result != -EINTR &&
        call_at(thread, where, stage)) {
        end_pending(reader, timeline_of(thread), now, &where->result);
        return;
    }
    struct pending *pending = innermost(timeline_of(thread));
    if (pending && (!pending->signal_ticks || call_at(thread, where, stage)))
        pending->signal_ticks = now;
}

void reader_settle(struct reader *reader, struct thread *thread, const struct whereabouts *where,
                   struct stage stage, bool to_engine)
{
    uint64_t now = catch_up(reader);
    struct timeline *timeline = timeline_of(thread);
    struct pending *pending = call_at(thread, where, stage);
    if (!pending)
        return;
    if (where->restarts)
        pending->signal_ticks = 0;
    if (stage.step == STAGE_AFTER_CALL)
        end_pending(reader, timeline, now, &where->result);
    else if (!where->restarts || /* it has yet to begin */
             (to_engine && engine_adopt_call(thread, pending_call(reader, pending).start_ns)))
        timeline->pending.count--;
}

static struct pending *current_call(struct reader *reader, struct thread *thread)
{
    reader_drain(reader);
    struct pending *pending = innermost(timeline_of(thread));
    return pending && !is_doubtful(reader, pending) ? pending : NULL;
}

long reader_question_eintr(struct reader *reader, struct thread *thread, uint64_t stack_pointer)
{
    struct pending *pending = current_call(reader, thread);
    if (!pending || pending->entry.stack != (uint32_t)stack_pointer || pending->signal_ticks ||
        pending->eintr_is_judged)
        return -1;
    pending->eintr_is_judged = true;
    return pending->entry.number;
}

void reader_accept_eintr(struct reader *reader, struct thread *thread)
{
    struct pending *pending = current_call(reader, thread);
    if (pending)
        pending->eintr_is_judged = true;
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
    uint64_t now = catch_up(reader);
    const struct pending *pending = innermost(timeline_of(thread));
    enum syscall_id id = pending ? pending_call(reader, pending).info->id : SYSCALL_UNKNOWN;
    if (id == SYSCALL_execve || id == SYSCALL_execveat)
        end_pending(reader, timeline_of(thread), now, &(int64_t){0});
}

void reader_report_in_flight(struct reader *reader)
{
    reader_drain(reader);
    struct thread *thread;
    LIST_FOREACH (thread, &reader->process->threads, siblings) {
        const struct pending *pending = innermost(timeline_of(thread));
        if (pending && !is_doubtful(reader, pending) && is_still_in(thread, pending))
            report_pending(reader, thread, pending);
    }
}
