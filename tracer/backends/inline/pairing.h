/* Pairs entry and exit records into calls. Private to the reader. */
#pragma once

#include "base/lookup.h"
#include "tracer/backends/inline/closes.h"
#include "tracer/backends/inline/reader.h"

struct pending {
    struct record entry;
    uint64_t position;
    uint64_t signal_ticks; /* when a signal first interrupted it, or 0 */
    bool eintr_is_checked;
};

struct thread_calls {
    uint64_t key;
    struct thread *thread;
    ARRAY_OF(struct pending) pending; /* all but the last were interrupted by handlers */
    bool in_vfork;
};

struct reader {
    struct reader_shared *shared;
    struct process *process;
    struct ring *ring;
    Hash_table *calls_by_key;
    struct thread_calls *latest;
    struct closes closes;
    uint64_t position;
    uint16_t drops; /* as of the latest record */
    uint64_t lost;
};

static inline struct thread_calls *calls_of(const struct thread *thread)
{
    return thread->observed[OBSERVER_INLINE];
}

static inline struct pending *innermost(const struct thread_calls *calls)
{
    size_t count = calls ? calls->pending.count : 0;
    return count ? &calls->pending.items[count - 1] : NULL;
}

/* Records were dropped after this entry, so a later exit may belong to another call. */
static inline bool may_have_lost_exit(const struct reader *reader, const struct pending *pending)
{
    return pending->entry.drops != reader->drops;
}

struct call pending_call(const struct reader *reader, const struct pending *pending);

/* Ends the innermost call. RESULT is NULL if it has none. */
void end_pending(struct reader *reader, struct thread_calls *calls, uint64_t ticks,
                 const int64_t *result);

void note_drops(struct reader *reader, uint16_t drops);
/* A record_reader, whose context is the reader. */
void pair_record(void *context, const struct record *record, uint64_t position);

void report_pending(struct reader *reader, struct thread *thread, const struct pending *pending);
