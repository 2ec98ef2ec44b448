/* Major faults and new mappings of watched threads, and of all that they start.
 *
 * The kernel fires one event as any fault begins and another as a major one ends. Buffers belong to
 * CPUs, not to threads, so locked memory does not grow with the target. A thread of the feed's own
 * empties them of the minor faults, which can come by the million. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct memory_event {
    enum { MAJOR_FAULT, NEW_MAPPING, THREAD_EXIT } kind;
    pid_t pid;
    pid_t tid;
    int64_t time_ns;
    uint64_t address;
    int64_t duration_ns; /* of a fault that ended at time_ns; UNMEASURED if its start was lost */
    uint64_t size;       /* these three are of a mapping */
    uint64_t inode;
    char *path;
};

struct memory_events {
    ARRAY_OF(struct memory_event) list; /* by time */
    uint64_t lost;
};

struct fault_feed;

/* The feed's thread calls BACKLOGGED when much is waiting to be taken. NULL with errno on failure.
 */
struct fault_feed *fault_feed_new(void (*backlogged)(void *), void *argument);
void fault_feed_free(struct fault_feed *feed);

/* False with errno on failure. */
bool fault_feed_watch(struct fault_feed *feed, pid_t tid);

/* All that happened before this call, and was not taken yet. */
struct memory_events fault_feed_take(struct fault_feed *feed);
void memory_events_free(struct memory_events *events);
