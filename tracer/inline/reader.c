#include "tracer/inline/reader.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/inline/closes.h"
#include "tracer/proc/proc.h"
#include "tracer/targets/replay.h"

#include <errno.h>

enum { DEEPEST_NESTING = 8 };

struct pending {
    struct record entry;
    uint64_t position;
    uint64_t signal_ticks; /* when a signal first came to it, or 0 */
    bool eintr_is_judged;
};

struct timeline {
    uint64_t key;
    struct thread *thread;
    ARRAY_OF(struct pending) pending; /* all but the last are under signal handlers */
    bool lent;
};

struct reader {
    struct reading *reading;
    struct process *process;
    struct ring *ring;
    Hash_table *timelines;
    struct timeline *latest;
    struct closes closes;
    uint64_t position;
    uint16_t drops; /* as of the latest record */
    uint64_t lost;
};

static struct timeline *timeline_of(const struct thread *thread)
{
    return thread->observed[OBSERVER_INLINE];
}

static struct pending *innermost(const struct timeline *timeline)
{
    size_t count = timeline ? timeline->pending.count : 0;
    return count ? &timeline->pending.items[count - 1] : NULL;
}

/* Its own exit may have been dropped, so a later one may be another call's. */
static bool is_doubtful(const struct reader *reader, const struct pending *pending)
{
    return pending->entry.drops != reader->drops;
}

static struct call call_of(const struct reader *reader, const struct pending *pending)
{
    const struct record *entry = &pending->entry;
    struct call call = {
        .info = syscall_by_number(machine_abi, (int32_t)entry->number),
        .abi = machine_abi,
        .number = (int32_t)entry->number,
        .arguments = {entry->values[0], entry->values[1], entry->values[2], entry->values[3],
                      entry->fifth_argument},
        .start_ns = ticks_to_time(&reader->reading->scale, entry->ticks),
    };
    call.selected = selection_has(reader->reading->context->options->calls, call.info);
    return call;
}

struct look_back {
    struct reader *reader;
    const struct pending *pending;
};

static bool was_rebound(void *context, int descriptor)
{
    const struct look_back *look = context;
    struct reader *reader = look->reader;
    return closed_since(&reader->closes, reader->ring, descriptor, look->pending->position) ||
           ring_drops(reader->ring) != look->pending->entry.drops;
}

/* Ends the innermost call. RESULT is NULL if it has none. */
static void finish(struct reader *reader, struct timeline *timeline, uint64_t ticks,
                   const int64_t *result)
{
    const struct pending *pending = &timeline->pending.items[--timeline->pending.count];
    struct call call = call_of(reader, pending);
    if (call.selected && is_doubtful(reader, pending)) {
        reader->lost++;
    } else if (call.selected) {
        /* The handler that cut it short ran before the probe did. */
        if (result && *result == -EINTR && pending->signal_ticks)
            ticks = pending->signal_ticks;
        call.result = result ? *result : 0;
        call.end_ns = MAX(ticks_to_time(&reader->reading->scale, ticks), call.start_ns);
        struct span span = span_of_unstopped_call(&call, result);
        targets_replay_call(timeline->thread, &call, &span,
                            &(struct hindsight){was_rebound, &(struct look_back){reader, pending}});
        engine_deliver_span(timeline->thread, &call, &span);
    }
    struct descriptor_range closed;
    if (closes_descriptors(&pending->entry, &closed))
        targets_forget_descriptors(timeline->thread, closed.first, closed.last);
}

/* Ends all calls but the outermost KEPT. A handler has jumped out of those that were signalled. */
static void abandon(struct reader *reader, struct timeline *timeline, size_t kept, uint64_t ticks)
{
    while (timeline->pending.count > kept)
        finish(reader, timeline, ticks,
               innermost(timeline)->signal_ticks ? &(int64_t){-EINTR} : NULL);
}

/* The index of the call made with that stack pointer, or the number of calls. */
static size_t find_pending(const struct timeline *timeline, uint32_t stack)
{
    size_t index = 0;
    while (index < timeline->pending.count && timeline->pending.items[index].entry.stack != stack)
        index++;
    return index;
}

static void enter(struct reader *reader, struct timeline *timeline, const struct record *entry)
{
    size_t kept = MIN(find_pending(timeline, entry->stack), DEEPEST_NESTING - 1);
    if (kept > 0 && !timeline->pending.items[kept - 1].signal_ticks)
        kept--;
    abandon(reader, timeline, kept, entry->ticks);
    ARRAY_PUSH(&timeline->pending, (struct pending){.entry = *entry, .position = reader->position});

    struct descriptor_range closed;
    if (!closes_descriptors(entry, &closed))
        return;
    closes_note(&reader->closes, closed, reader->position);
    /* Another thread may be given the number before this one's exit is recorded. */
    if (reader->process->thread_count > 1)
        targets_forget_descriptors(timeline->thread, closed.first, closed.last);
}

/* An exit with no entry is of a call that was not selected, or that the engine is timing. */
static void leave(struct reader *reader, struct timeline *timeline, uint32_t stack, uint64_t ticks,
                  int64_t result)
{
    size_t index = find_pending(timeline, stack);
    if (index == timeline->pending.count)
        return;
    abandon(reader, timeline, index + 1, ticks);
    finish(reader, timeline, ticks, &result);
}

static void note_drops(struct reader *reader, uint16_t drops)
{
    if (drops == reader->drops)
        return;
    reader->drops = drops;
    reader->process->unbroken_since_ns = now_ns();
    struct timeline *any = hash_get_first(reader->timelines);
    if (any)
        targets_forget_descriptors(any->thread, 0, ~0U);
}

static struct timeline *find_timeline(struct reader *reader, uint64_t key)
{
    if (reader->process->thread_count == 1) /* which may change its key */
        return timeline_of(LIST_FIRST(&reader->process->threads));
    if (!reader->latest || reader->latest->key != key)
        reader->latest = lookup_id(reader->timelines, key);
    return reader->latest;
}

static bool is_borrowers(const struct reader *reader, const struct timeline *timeline,
                         const struct record *record)
{
    const struct pending *vfork = innermost(timeline);
    return vfork && !is_doubtful(reader, vfork) &&
           !(record->kind == RECORD_EXIT && record->stack == vfork->entry.stack &&
             (int64_t)record->values[0] > 0);
}

static void read_record(void *context, const struct record *record, uint64_t position)
{
    struct reader *reader = context;
    if (record->kind != RECORD_ENTRY && record->kind != RECORD_EXIT)
        return;
    reader->position = position;
    note_drops(reader, record->drops);
    struct timeline *timeline = find_timeline(reader, record->thread);
    if (!timeline) {
        reader->lost += record->kind == RECORD_ENTRY;
        return;
    }
    timeline->lent = timeline->lent && is_borrowers(reader, timeline, record);
    if (timeline->lent)
        return;
    if (record->kind == RECORD_ENTRY)
        enter(reader, timeline, record);
    else
        leave(reader, timeline, record->stack, record->ticks, (int64_t)record->values[0]);
}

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
    size_t count = ring_drain(reader->ring, most, read_record, reader);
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

void reader_unbind(struct reader *reader, struct thread *thread)
{
    struct timeline *timeline = timeline_of(thread);
    if (!timeline)
        return;
    abandon(reader, timeline, 0, catch_up(reader));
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
    struct record entry = evacuation->entry;
    entry.ticks = catch_up(reader);
    entry.drops = reader->drops;
    if (evacuation->owes_entry && timeline_of(thread) && ring_records(reader->ring, entry.number))
        enter(reader, timeline_of(thread), &entry);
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
        finish(reader, timeline_of(thread), now, &where->result);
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
    if (stage.step == STAGE_AFTER_CALL)
        finish(reader, timeline, now, &where->result);
    else if (!where->restarts || /* it has yet to begin */
             (to_engine && engine_adopt_call(thread, call_of(reader, pending).start_ns)))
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
        *start_ns = MIN(*start_ns, call_of(reader, pending).start_ns);
}

void reader_note_exec(struct reader *reader, struct thread *thread)
{
    uint64_t now = catch_up(reader);
    if (innermost(timeline_of(thread)))
        finish(reader, timeline_of(thread), now, &(int64_t){0});
}

static bool is_still_in(const struct thread *thread, const struct pending *pending)
{
    struct proc_syscall seen;
    return !pending->signal_ticks ||
           (proc_syscall(thread->identity.tid, &seen) &&
            pending->entry.stack - (uint32_t)seen.stack_pointer <= sizeof(uint64_t));
}

void reader_report_in_flight(struct reader *reader)
{
    reader_drain(reader);
    struct thread *thread;
    LIST_FOREACH (thread, &reader->process->threads, siblings) {
        const struct pending *pending = innermost(timeline_of(thread));
        if (!pending || is_doubtful(reader, pending) || !is_still_in(thread, pending))
            continue;
        struct call call = call_of(reader, pending);
        if (!call.selected)
            continue;
        struct in_flight in_flight = {.operation = call.info->name,
                                      .elapsed_ns = MAX(now_ns() - call.start_ns, 0),
                                      .slept_before_ns = UNMEASURED};
        targets_replay_in_flight(
            thread, &call, &in_flight,
            &(struct hindsight){was_rebound, &(struct look_back){reader, pending}});
        emit(&reader->reading->context->sink, &(struct event){.kind = EVENT_IN_FLIGHT,
                                                              .process = &reader->process->identity,
                                                              .thread = &thread->identity,
                                                              .in_flight = &in_flight});
    }
}
