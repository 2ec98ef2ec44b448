/* Reads the records of one process, and reports its calls. A stop does not wait for that: what it
 * shows is appended to the ring, and what it needs to know is looked up in the unread records. */
#pragma once

#include "tracer/backends/inline/patch_set.h"
#include "tracer/backends/inline/ticks.h"
#include "tracer/core/hooks.h"

/* What all readers share. */
struct reader_shared {
    struct tick_scale scale;
    struct rings rings;
    struct wanted_calls wanted;
};

struct reader;

/* Takes over RING. PATCH_SET must outlive it. */
struct reader *reader_new(struct reader_shared *shared, struct process *process, struct ring *ring,
                          const struct patch_set *patch_set);
/* Makes the probes stop recording and notifying. */
void reader_disable_probes(struct reader *reader);
/* Reports the calls in progress as unfinished. */
void reader_free(struct reader *reader);

/* As many records as take a fraction of a millisecond to read. */
enum { READER_BATCH = 512 };

/* Reads up to MOST records, and returns how many. */
size_t reader_advance(struct reader *reader, size_t most);
/* Why the probes can no longer be trusted, or NULL. */
const char *reader_defect(const struct reader *reader);

/* Attributes records with KEY to THREAD from now on. False if another thread has that key. */
bool reader_bind(struct reader *reader, struct thread *thread, uint64_t key);
/* Reads what is left of its records. */
void reader_unbind(struct reader *reader, struct thread *thread);

/* CREATOR has made a thread or, if IS_PROCESS, a process that inherits its labels. */
void reader_note_clone(struct reader *reader, struct thread *creator, bool is_process);
/* A vfork child has its parent's key, so this ignores that key until THREAD returns from vfork.
 * False if the entry of the vfork was not recorded. */
bool reader_begin_vfork(struct reader *reader, struct thread *thread);

/* Supplies the record of a probe that THREAD was moved out of, or passed before patching. */
void reader_add_missed_record(struct reader *reader, struct thread *thread,
                              const struct stub_exit *stub_exit);

/* THREAD, which is stopped, may be about to run a signal handler. */
void reader_note_signal(struct reader *reader, struct thread *thread,
                        const struct thread_regs *regs, struct call_position position);

/* THREAD is stopped and will run no more probes. If its call has returned, this counts it.
 * Otherwise the call stays in flight, or with TO_PTRACE is handed to ptrace. */
void reader_finish_thread(struct reader *reader, struct thread *thread,
                          const struct thread_regs *regs, struct call_position position,
                          bool to_ptrace);

/* Returns the number of the call at STACK_POINTER if it failed with EINTR although no signal was
 * delivered to the thread. Returns -1 otherwise, and when asked again about the same call. */
long reader_claim_eintr(struct reader *reader, struct thread *thread, uint64_t stack_pointer);
/* ptrace has seen THREAD's call fail with EINTR, and decided not to restart it. */
void reader_accept_eintr(struct reader *reader, struct thread *thread);
/* Moves the start of CALL, which a stop found under way, back to when that was recorded. */
void reader_recall_start(struct reader *reader, struct thread *thread, struct call *call);

void reader_note_exec(struct reader *reader, struct thread *thread);
void reader_report_in_flight(struct reader *reader);
