/* Puts stubs into a process and takes them out, while all of its threads are held. Each step leaves
 * a process that runs correctly, so lattrace may die between any two. */
#pragma once

#include "tracer/backends/inline/obstacles.h"
#include "tracer/backends/inline/patching.h"
#include "tracer/observer.h"

struct verdict {
    enum { VERDICT_DONE, VERDICT_NOT_NOW, VERDICT_WHEN_CONTINUED, VERDICT_NEVER } outcome;
    const char *reason; /* unless done */
};

/* One held process, for the length of one hold. */
struct worksite {
    struct process *process;
    struct patching *patching;
    struct survey survey;
    pid_t tid;
    int memory;
    struct injection *injection;
    struct thread *injected;
    bool code_is_restored;
    bool disturbed; /* the injected thread is no longer held */
};

struct worksite worksite_open(struct process *process, struct patching *patching,
                              struct survey survey);
void worksite_close(struct worksite *site);

/* Maps a new ring, over the old one if there is one, and sets *RING to lattrace's side of it. */
struct verdict install_ring(struct worksite *site, struct rings *rings,
                            const struct wanted_calls *wanted, struct ring **ring);
/* Maps stubs for the surveyed objects that have none, and drops those of unloaded objects. */
struct verdict install_stubs(struct worksite *site);
/* Ends any injection, and writes the jumps that are missing. */
struct verdict install_patches(struct worksite *site);

/* Restores the code and moves threads out of the stubs. */
struct verdict remove_patches(struct worksite *site);
/* After that, unmaps the stubs and the ring. */
struct verdict remove_mappings(struct worksite *site);

/* For those steps: */

static inline struct verdict done(void)
{
    return (struct verdict){VERDICT_DONE, NULL};
}

static inline struct verdict not_now(const char *reason)
{
    return (struct verdict){VERDICT_NOT_NOW, reason};
}

static inline struct verdict never(const char *reason)
{
    return (struct verdict){VERDICT_NEVER, reason};
}

/* Sets the site's injection, unless it has one. */
struct verdict begin_injection(struct worksite *site);
struct verdict end_injection(struct worksite *site);
/* For an injected call that returned ERROR. */
struct verdict failure(long error, const char *reason);

/* Where threads are, and where their signal handlers will return to. The caller frees them. */
address_list thread_addresses(const struct worksite *site);
address_list signal_returns(const struct worksite *site);
