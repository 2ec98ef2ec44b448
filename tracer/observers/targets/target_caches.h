/* The caches that all the processes of a run share. */
#pragma once

#include "tracer/observers/targets/call_state.h"
#include "tracer/observers/targets/holders.h"
#include "tracer/os/last_run.h"

#include <hash.h>

struct target_caches {
    struct links *links;
    struct channel_cache *channels;
    struct holders *holders;
    Hash_table *processes; /* by pid: those that the report covers */
    bool follow;           /* and it covers their children */
    uint64_t epoll_edits;
};

/* TIMEOUT_NS bounds a search for who holds a lock or pipe. */
struct target_caches target_caches_new(bool follow, int64_t timeout_ns);
void target_caches_free(struct target_caches *caches);

void target_caches_add_process(struct target_caches *caches, pid_t pid);
void target_caches_remove_process(struct target_caches *caches, pid_t pid);

/* A context that allows neither cached links nor pidfd_getfd. */
struct fd_context fd_context_new(const struct target_caches *caches, pid_t pid, pid_t tid,
                                 int64_t now);

/* Fills in the target, arguments, holder and class of a call that STATE has captured. The times
 * must be set already. The text lasts until STATE changes. */
void describe_in_flight(struct target_caches *caches, struct call_state *state,
                        const struct fd_context *ctx, const struct call *call,
                        const char *thread_name, struct in_flight *in_flight);
