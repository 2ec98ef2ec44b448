/* Installs and removes stubs while each thread of a process is held or parked. Each step leaves a
 * process that runs correctly, so lattrace may die between any two. */
#pragma once

#include "tracer/backends/inline/eligibility.h"
#include "tracer/backends/inline/patch_set.h"
#include "tracer/core/hooks.h"

struct patch_result {
    enum {
        PATCH_DONE,
        PATCH_RETRY,
        PATCH_LATER, /* after an event that is sure to bring another attempt */
        PATCH_FAILED
    } outcome;
    const char *reason; /* unless done */
};

struct held_thread {
    struct thread *thread;
    struct thread_regs regs;
    bool parked; /* so it cannot be moved or borrowed, and REGS has only its place */
};

/* Lasts for as long as all threads of one process stay stopped. */
struct patch_session {
    struct process *process;
    struct patch_set *patch_set;
    struct code_scan scan;
    ARRAY_OF(struct held_thread) threads;
    address_list fixed_addresses;
    enum { STACKS_UNREAD, STACKS_READ, STACKS_UNREADABLE } stacks;
    pid_t tid;
    int memory;
    struct injection *injection;
    struct thread *injected;
    bool all_parked;
    bool code_is_restored;
    bool left_its_stop; /* the injected thread has left its original ptrace-stop */
};

struct patch_session patch_session_open(struct process *process, struct patch_set *patch_set,
                                        struct code_scan scan);
void patch_session_close(struct patch_session *session);

/* Maps a new ring, over the old one if there is one, and sets *RING to lattrace's side of it. */
struct patch_result install_ring(struct patch_session *session, struct rings *rings,
                                 const struct wanted_calls *wanted, struct ring **ring);
/* Maps stubs for the scanned objects that have none, and unmaps those of unloaded objects. */
struct patch_result install_stubs(struct patch_session *session);
/* Ends any injection, and writes the jumps that are missing. */
struct patch_result install_patches(struct patch_session *session);

/* Restores the code and moves threads out of the stubs. */
struct patch_result remove_patches(struct patch_session *session);
/* After that, unmaps the stubs and the ring. */
struct patch_result remove_mappings(struct patch_session *session);

/* Helpers for install.c and remove.c. */

#define PATCH_OK ((struct patch_result){PATCH_DONE, NULL})
#define RETRY_BECAUSE(reason) ((struct patch_result){PATCH_RETRY, reason})
#define LATER_BECAUSE(reason) ((struct patch_result){PATCH_LATER, reason})
#define FAIL_BECAUSE(reason) ((struct patch_result){PATCH_FAILED, reason})

#define NOT_READABLE "its memory could not be read in time"
#define ASLEEP "it sleeps in a call that must not be interrupted"
#define NOT_ANALYSED "its code was still being analysed"

/* Starts an injection, unless the session has one. */
struct patch_result begin_injection(struct patch_session *session);
struct patch_result end_injection(struct patch_session *session);
/* For an injected call that returned ERROR. */
struct patch_result injection_failure(long error, const char *reason);

void move_held_thread(struct held_thread *held, uint64_t address);
/* Where parked threads and signal handlers will return, which cannot be changed. NULL if that is
 * not known. */
const address_list *fixed_addresses(struct patch_session *session);
