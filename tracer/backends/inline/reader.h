/* Pairs the records of one process into calls, and reports those. */
#pragma once

#include "tracer/backends/inline/machine.h"
#include "tracer/backends/inline/ticks.h"
#include "tracer/observer.h"

/* What all readers share. */
struct reading {
    const struct trace_context *context;
    struct tick_scale scale;
    struct rings rings;
    struct wanted_calls wanted;
};

struct reader;

/* Takes over RING. */
struct reader *reader_new(struct reading *reading, struct process *process, struct ring *ring);
/* Has the probes write and ring no more. */
void reader_silence(struct reader *reader);
/* Reports what is under way as cut off. */
void reader_free(struct reader *reader);

/* As many records as take a few milliseconds to read. */
enum { READER_BATCH = 16384 };

/* Reads a batch at most, and returns how many records that was. */
size_t reader_advance(struct reader *reader);
bool reader_is_behind(const struct reader *reader);
/* Reads all that there is. Every function below starts with this. */
void reader_drain(struct reader *reader);

/* Records with KEY are THREAD's from now on. False if they are another thread's too. */
bool reader_bind(struct reader *reader, struct thread *thread, uint64_t key);
void reader_unbind(struct reader *reader, struct thread *thread);

/* Ignores THREAD's key, which its new child has too, until THREAD returns from the vfork. False if
 * that was not recorded. */
bool reader_lend_key(struct reader *reader, struct thread *thread);

/* Makes up for a probe that THREAD was taken out of, or had passed before it was there. */
void reader_make_up(struct reader *reader, struct thread *thread,
                    const struct evacuation *evacuation);

/* THREAD, which is stopped, may be about to run a signal handler. */
void reader_note_signal(struct reader *reader, struct thread *thread,
                        const struct whereabouts *where, struct stage stage);

/* THREAD is stopped and will meet no more probes. Counts a call that has returned. One that has
 * not is left in flight, or if TO_ENGINE given to the engine. */
void reader_settle(struct reader *reader, struct thread *thread, const struct whereabouts *where,
                   struct stage stage, bool to_engine);

/* The number of the call at STACK_POINTER, if it has failed with an EINTR that no stop explains and
 * that has not been asked about before. Else -1. */
long reader_question_eintr(struct reader *reader, struct thread *thread, uint64_t stack_pointer);
/* The engine has seen THREAD's call fail with EINTR, and let that stand. */
void reader_accept_eintr(struct reader *reader, struct thread *thread);
/* Moves *START_NS back to when THREAD's call NUMBER began, if that was recorded. */
void reader_recall_start(struct reader *reader, struct thread *thread, long number,
                         int64_t *start_ns);

void reader_note_exec(struct reader *reader, struct thread *thread);
void reader_report_in_flight(struct reader *reader);
