/* What is remembered across all the processes of a run. */
#pragma once

#include "tracer/observers/targets/holders.h"
#include "tracer/observers/targets/notes.h"
#include "tracer/observers/targets/sleep.h"

#include <hash.h>

struct inspector {
    struct links *links;
    struct channels *channels;
    struct holders *holders;
    struct scheduler_clocks *clocks;
    Hash_table *processes; /* by pid: those that the report covers */
    bool follow;           /* and it covers their children */
    uint64_t epoll_edits;
};

/* PATIENCE_NS bounds a search for who holds a lock or pipe. */
struct inspector inspector_new(bool follow, int64_t patience_ns);
void inspector_free(struct inspector *inspector);

void inspector_add_process(struct inspector *inspector, pid_t pid);
void inspector_remove_process(struct inspector *inspector, pid_t pid);

/* One that trusts nothing and borrows nothing. */
struct look inspector_look(const struct inspector *inspector, pid_t pid, pid_t tid, int64_t now);

/* Fills in the target, arguments, holder and class of a call that NOTES have captured. The times
 * must be there already. The text lasts until NOTES change. */
void inspect_in_flight(struct inspector *inspector, struct notes *notes, const struct look *look,
                       const struct call *call, const char *thread_name,
                       struct in_flight *in_flight);
