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
        .start_ns = ticks_to_time(&reader->shared->scale, entry->ticks),
    };
    call.selected = selection_has(reader->shared->context->options->calls, call.info);
    return call;
}

struct close_query {
    struct reader *reader;
    const struct pending *pending;
};

static bool was_closed_since(void *context, int descriptor)
{
    const struct close_query *query = context;
    struct reader *reader = query->reader;
    return closed_since(&reader->closes, reader->ring, descriptor, query->pending->position) ||
           ring_drops(reader->ring) != query->pending->entry.drops;
}

void end_pending(struct reader *reader, struct thread_calls *calls, uint64_t ticks,
                 const int64_t *result)
{
    const struct pending *pending = &calls->pending.items[--calls->pending.count];
    struct call call = pending_call(reader, pending);
    if (call.selected && may_have_lost_exit(reader, pending)) {
        reader->lost++;
    } else if (call.selected) {
        /* The signal handler ran before the exit probe, and its time is not the call's. */
        if (result && *result == -EINTR && pending->signal_ticks)
            ticks = pending->signal_ticks;
        call.result = result ? *result : 0;
        call.end_ns = MAX(ticks_to_time(&reader->shared->scale, ticks), call.start_ns);
        struct span span = span_of_unstopped_call(&call, result);
        targets_replay_call(
            calls->thread, &call, &span,
            &(struct close_check){was_closed_since, &(struct close_query){reader, pending}});
        engine_deliver_span(calls->thread, &call, &span);
    }
    struct descriptor_range closed;
    if (closes_descriptors(&pending->entry, &closed))
        targets_forget_descriptors(calls->thread, closed.first, closed.last);
}

/* Ends all calls but the outermost KEPT. A handler has jumped out of those that were signalled. */
static void abandon_pending(struct reader *reader, struct thread_calls *calls, size_t kept,
                            uint64_t ticks)
{
    while (calls->pending.count > kept)
        end_pending(reader, calls, ticks,
                    innermost(calls)->signal_ticks ? &(int64_t){-EINTR} : NULL);
}

/* The index of the call made with that stack pointer, or the number of calls. */
static size_t find_pending(const struct thread_calls *calls, uint32_t stack)
{
    size_t index = 0;
    while (index < calls->pending.count && calls->pending.items[index].entry.stack != stack)
        index++;
    return index;
}

static void begin_pending(struct reader *reader, struct thread_calls *calls,
                          const struct record *entry)
{
    size_t kept = MIN(find_pending(calls, entry->stack), DEEPEST_NESTING - 1);
    if (kept > 0 && !calls->pending.items[kept - 1].signal_ticks)
        kept--;
    abandon_pending(reader, calls, kept, entry->ticks);
    ARRAY_PUSH(&calls->pending, (struct pending){.entry = *entry, .position = reader->position});

    struct descriptor_range closed;
    if (!closes_descriptors(entry, &closed))
        return;
    closes_note(&reader->closes, closed, reader->position);
    /* Another thread may be given the number before this one's exit is recorded. */
    if (reader->process->thread_count > 1)
        targets_forget_descriptors(calls->thread, closed.first, closed.last);
}

/* An exit with no entry is of a call that was not selected, or that the engine is timing. */
static void match_exit(struct reader *reader, struct thread_calls *calls, uint32_t stack,
                       uint64_t ticks, int64_t result)
{
    size_t index = find_pending(calls, stack);
    if (index == calls->pending.count)
        return;
    abandon_pending(reader, calls, index + 1, ticks);
    end_pending(reader, calls, ticks, &result);
}

void note_drops(struct reader *reader, uint16_t drops)
{
    if (drops == reader->drops)
        return;
    reader->drops = drops;
    reader->process->unbroken_since_ns = now_ns();
    struct thread_calls *any = hash_get_first(reader->calls_by_key);
    if (any)
        targets_forget_descriptors(any->thread, 0, ~0U);
}

static struct thread_calls *find_thread_calls(struct reader *reader, uint64_t key)
{
    if (reader->process->thread_count == 1) /* which may change its key */
        return calls_of(LIST_FIRST(&reader->process->threads));
    if (!reader->latest || reader->latest->key != key)
        reader->latest = lookup_id(reader->calls_by_key, key);
    return reader->latest;
}

static bool is_from_vfork_child(const struct reader *reader, const struct thread_calls *calls,
                                const struct record *record)
{
    const struct pending *vfork = innermost(calls);
    return vfork && !may_have_lost_exit(reader, vfork) &&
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
    struct thread_calls *calls = find_thread_calls(reader, record->thread);
    if (!calls) {
        reader->lost += record->kind == RECORD_ENTRY;
        return;
    }
    calls->in_vfork = calls->in_vfork && is_from_vfork_child(reader, calls, record);
    if (calls->in_vfork)
        return;
    if (record->kind == RECORD_ENTRY)
        begin_pending(reader, calls, record);
    else
        match_exit(reader, calls, record->stack, record->ticks, (int64_t)record->values[0]);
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
        &(struct close_check){was_closed_since, &(struct close_query){reader, pending}});
    emit(&reader->shared->context->sink, &(struct event){.kind = EVENT_IN_FLIGHT,
                                                         .process = &reader->process->identity,
                                                         .thread = &thread->identity,
                                                         .in_flight = &in_flight});
}
