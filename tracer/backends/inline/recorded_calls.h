/* Puts entry and exit records on their threads' call stacks, and reports the calls that end.
 * Private to the reader. */
#pragma once

#include "tracer/backends/inline/closes.h"
#include "tracer/backends/inline/reader.h"

/* Its stack pointer is only the low half, and its instruction pointer 0. */
struct recorded_call {
    struct open_call open;
    struct reader *reader;
    struct later_closes closes;
    uint64_t position; /* these three are of its entry record */
    uint64_t entry_ticks;
    uint16_t drops;
    uint64_t signal_ticks; /* when a signal first interrupted it, if it is suspended */
};

/* The values of a record that lattrace adds at a stop. */
enum { STOP_RESULT, STOP_PHASE, STOP_IN_CALL };

struct thread_calls {
    uint64_t key;
    struct thread *thread;
    struct call_stack stack;
    bool in_vfork;

    /* What a stop needs to know, which cannot wait for the reader. */
    struct record latest; /* of its probes, whether read or not */
    /* Positions: one past its last record, read or not; and likewise for those that were read. */
    uint64_t written_to, read_to;
    uint64_t latest_position;
    uint64_t signalled_at, eintr_checked_at; /* the head at the time */
    unsigned traced_clones;                  /* that ptrace has told of, and the reader not yet */
};

struct reader {
    struct reader_shared *shared;
    struct process *process;
    struct ring *ring;
    const struct patch_set *patch_set;
    const char *defect;
    uint64_t previewed_to;
    Hash_table *calls_by_key;
    struct thread_calls *latest;
    struct closes closes;
    uint64_t position; /* these three are as of the latest record */
    uint64_t ticks;
    uint16_t drops;
    uint64_t lost;
};

static inline struct thread_calls *calls_of(const struct thread *thread)
{
    return thread->backend_data[BACKEND_INLINE];
}

static inline struct recorded_call *innermost(const struct thread_calls *calls)
{
    return calls && calls->stack.top ? CONTAINER_OF(calls->stack.top, struct recorded_call, open)
                                     : NULL;
}

/* Records were dropped after its entry, so a later exit may belong to another call. */
static inline bool may_have_lost_exit(const struct recorded_call *recorded)
{
    return recorded->drops != recorded->reader->drops;
}

static inline int64_t entry_time(const struct recorded_call *recorded)
{
    return ticks_to_time(&recorded->reader->shared->scale, recorded->entry_ticks);
}

/* The end_call of the stacks. A call ends at the reader's ticks. */
void end_recorded_call(struct call_stack *stack, struct open_call *open, bool returned);
void end_innermost(struct thread_calls *calls, int64_t result);

struct thread_calls *find_thread_calls(struct reader *reader, uint64_t key);
void note_drops(struct reader *reader, uint16_t drops);
/* Two record_readers, whose context is the reader. The first only notes each thread's latest. */
void preview_record(void *context, const struct record *record, uint64_t position);
void apply_record(void *context, const struct record *record, uint64_t position);

void report_recorded_in_flight(struct thread *thread, struct recorded_call *recorded);
