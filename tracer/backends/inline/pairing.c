#include "tracer/backends/inline/pairing.h"

#include "base/clock.h"
#include "tracer/observers/targets/replay.h"

#include <errno.h>

enum { DEEPEST_NESTING = 8 };

struct call pending_call(const struct reader *reader, const struct pending *pending)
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

void end_pending(struct reader *reader, struct timeline *timeline, uint64_t ticks,
                 const int64_t *result)
{
    const struct pending *pending = &timeline->pending.items[--timeline->pending.count];
    struct call call = pending_call(reader, pending);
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
static void abandon_pending(struct reader *reader, struct timeline *timeline, size_t kept,
                            uint64_t ticks)
{
    while (timeline->pending.count > kept)
        end_pending(reader, timeline, ticks,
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

static void begin_pending(struct reader *reader, struct timeline *timeline,
                          const struct record *entry)
{
    size_t kept = MIN(find_pending(timeline, entry->stack), DEEPEST_NESTING - 1);
    if (kept > 0 && !timeline->pending.items[kept - 1].signal_ticks)
        kept--;
    abandon_pending(reader, timeline, kept, entry->ticks);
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
static void match_exit(struct reader *reader, struct timeline *timeline, uint32_t stack,
                       uint64_t ticks, int64_t result)
{
    size_t index = find_pending(timeline, stack);
    if (index == timeline->pending.count)
        return;
    abandon_pending(reader, timeline, index + 1, ticks);
    end_pending(reader, timeline, ticks, &result);
}

void note_drops(struct reader *reader, uint16_t drops)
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

void pair_record(void *context, const struct record *record, uint64_t position)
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
        begin_pending(reader, timeline, record);
    else
        match_exit(reader, timeline, record->stack, record->ticks, (int64_t)record->values[0]);
}

void report_pending(struct reader *reader, struct thread *thread, const struct pending *pending)
{
    struct call call = pending_call(reader, pending);
    if (!call.selected)
        return;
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
