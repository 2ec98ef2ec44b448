/* lattrace's side of the memory that it shares with one process. The process can write anything
 * there, so no value read from it is used as an address or an unbounded count. */
#pragma once

#include "base/memory.h"
#include "syscalls/selection.h"
#include "tracer/backends/inline/layout.h"

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>

struct record {
    uint16_t kind; /* written last; 0 until then */
    uint16_t drops;
    uint32_t number;
    uint64_t ticks;
    uint64_t thread;    /* its thread pointer */
    uint64_t values[4]; /* the first arguments, or the result */
    uint32_t fifth_argument;
    uint32_t stack; /* the stack pointer's low half */
};

enum interest {
    INTEREST_NONE,
    INTEREST_SELECTED,
    INTEREST_BOOKKEEPING,
    /* A tracee is sent even the signals that it ignores. If one wakes a thread and another dequeues
     * it, the first fails with EINTR without a ptrace-stop, so only a probe can notice. */
    INTEREST_IF_THREADED,
};

struct wanted_calls {
    uint8_t interest[CALL_NUMBERS + 1];
};

/* The selected calls, and the few without which those would be mislabelled or missed. */
struct wanted_calls wanted_calls_of(const struct selection *selection);

static inline enum interest interest_in(const struct wanted_calls *wanted, uint32_t number)
{
    return wanted->interest[MIN(number, CALL_NUMBERS)];
}

bool can_fail_with_false_eintr(const struct syscall_info *call);

/* All rings. One thread must open and close them all: they are on its robust futex list, so the
 * kernel disables their probes when it dies. */
struct rings {
    struct robust_list_head list;
    size_t count;
    void *former_list;
};

struct ring;

/* Sizes, seals and maps the memfd DESCRIPTOR. NULL with errno on failure. */
struct ring *ring_open(struct rings *rings, int descriptor, const struct wanted_calls *wanted);
void ring_note_threads(struct ring *ring, const struct wanted_calls *wanted);
bool ring_records(const struct ring *ring, uint32_t number);
void ring_disable_probes(struct ring *ring);
/* Also disables the probes and frees the shared pages. */
void ring_close(struct rings *rings, struct ring *ring);

typedef void record_reader(void *context, const struct record *record, uint64_t position);

size_t ring_backlog(const struct ring *ring);
/* Consumes up to MOST records, each thread's in order. Returns how many. */
size_t ring_drain(struct ring *ring, size_t most, record_reader *read, void *context);
/* Visits records from POSITION on without consuming them. Returns the position to resume at. */
uint64_t ring_look_ahead(const struct ring *ring, uint64_t position, record_reader *read,
                         void *context);

/* The position that the next record will have. */
uint64_t ring_head(const struct ring *ring);
/* Appends as a probe does, and sets the record's drops. */
void ring_append(struct ring *ring, struct record record);
/* Releases a cell that was read out of turn, or whose thread was moved out of the probe before it
 * had filled the cell. */
void ring_void_cell(struct ring *ring, uint64_t position);

uint16_t ring_drops(const struct ring *ring);
/* How many calls went unrecorded since this was last asked. */
uint64_t ring_take_lost(struct ring *ring);
