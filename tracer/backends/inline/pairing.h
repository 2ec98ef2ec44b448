/* The reader's inside: each thread's calls under way, and how records begin and end them. */
#pragma once

#include "base/lookup.h"
#include "tracer/backends/inline/closes.h"
#include "tracer/backends/inline/reader.h"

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

static inline struct timeline *timeline_of(const struct thread *thread)
{
    return thread->observed[OBSERVER_INLINE];
}

static inline struct pending *innermost(const struct timeline *timeline)
{
    size_t count = timeline ? timeline->pending.count : 0;
    return count ? &timeline->pending.items[count - 1] : NULL;
}

/* Its own exit may have been dropped, so a later one may be another call's. */
static inline bool is_doubtful(const struct reader *reader, const struct pending *pending)
{
    return pending->entry.drops != reader->drops;
}

struct call pending_call(const struct reader *reader, const struct pending *pending);

/* Ends the innermost call. RESULT is NULL if it has none. */
void end_pending(struct reader *reader, struct timeline *timeline, uint64_t ticks,
                 const int64_t *result);

void note_drops(struct reader *reader, uint16_t drops);
/* A record_reader, whose context is the reader. */
void pair_record(void *context, const struct record *record, uint64_t position);

void report_pending(struct reader *reader, struct thread *thread, const struct pending *pending);
