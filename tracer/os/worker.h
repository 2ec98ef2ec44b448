/* The one place for work that may block or take long: a target's memory, files and sockets, most
 * /proc files, disassembly and symbols. A hung file system, or a FUSE server that is itself stopped
 * for lattrace, then stalls only a worker, and never the thread that serves stops. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* What work waits for. While some is stuck, more for the same process and resource fails at once.
 */
enum resource {
    RESOURCE_MEMORY, /* the address space's lock, or a page */
    RESOURCE_PROC,   /* the locks that /proc takes, such as the one held during an exec */
    RESOURCE_DESCRIPTORS,
    RESOURCE_FILES,
    RESOURCE_PATHS,  /* the file systems on the way to a file */
    RESOURCE_SERVER, /* one that a whole file is copied from */
    /* For work that is started only once, and so is never refused. It is given longer to sleep and,
     * with PATIENCE_LONG, as long as it goes on computing. */
    RESOURCE_ONCE,
    RESOURCE_SEARCH, /* a walk over the host's locks, files or sockets, given longer to sleep */
};

/* RUN may touch only DATA and what that owns, as it may outlive its caller. */
struct work {
    void (*run)(void *data);
    /* Frees DATA in place of the caller, whether RUN has run or not. On any thread. */
    void (*discard)(void *data);
    void *data;
};

/* How long the calling thread waits for work. */
enum patience {
    PATIENCE_LONG,    /* the default: until it has slept for 200 ms, or computed for 2 s */
    PATIENCE_SHORT,   /* a twentieth of that, for the tracer thread */
    PATIENCE_ENDLESS, /* it does the work itself, as no tracee and no exit ever waits for it */
};
void set_patience(enum patience patience);

/* Returns true once WORK is done. If it is not done in time, returns false with errno set, and DATA
 * is no longer the caller's. TID is the thread concerned, or 0. */
bool run_with_deadline(pid_t tid, enum resource resource, struct work work);
/* Likewise for DATA of SIZE bytes that own nothing. They change only if the work is done. */
bool run_on_copy(pid_t tid, enum resource resource, void (*run)(void *data), void *data,
                 size_t size);

/* For work that nothing waits for. NULL, with WORK discarded, if there is no thread to be had. */
struct job *job_start(struct work work);
/* Returns true if the work is done within TIMEOUT_MS, which ends JOB. */
bool job_finish(struct job *job, int timeout_ms);
/* Ends JOB. Its data is discarded when the work is done. */
void job_abandon(struct job *job);

/* pthread_create, with every signal blocked in the new thread. */
int start_thread(pthread_t *thread, void *(*body)(void *), void *argument);

/* Within work. A thread that waits for a FUSE server cannot be killed, and its process cannot exit.
 * So this runs RUN in a child process that shares our memory, and has no descriptor but a copy of
 * KEPT. RUN must hold no lock while it waits. False if it did not run, or crashed. */
enum { KEPT_DESCRIPTOR = 0 };
bool run_in_child(void (*run)(void *data), void *data, int kept);
