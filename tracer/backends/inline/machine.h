/* All that --inline needs of an architecture. Threads named here must be in a ptrace stop. */
#pragma once

#include "tracer/backends/inline/object.h"
#include "tracer/backends/inline/ring.h"
#include "tracer/backends/inline/stubs.h"
#include "tracer/os/maps.h"

#include <signal.h>

extern const enum abi machine_abi;
/* How far from an object's code its stubs may lie. */
#define STUBS_REACH (UINT64_C(2000) << 20)

/* The probes' clock. */
extern const char machine_clock_name[];
uint64_t machine_ticks(void);
bool machine_ticks_are_steady(void);

/* How to patch an object. */
struct plan;

/* NULL if there is nothing to patch, or after setting *OBSTACLE for the caller to free. OBJECT must
 * outlive the plan. */
struct plan *plan_make(const struct object *object, const struct wanted_calls *wanted,
                       char **obstacle);
void plan_free(struct plan *plan);

/* Where an address is with respect to the calls that probes surround. */
struct stage {
    enum { STAGE_ELSEWHERE, STAGE_BEFORE_CALL, STAGE_AFTER_CALL } step;
    unsigned depth; /* how many bytes deeper the stack is here than at the probes */
};

struct stage plan_stage(const struct plan *plan, uint64_t address);

struct placement {
    uint64_t bias; /* of the object */
    uint64_t stubs, ring;
};

/* What to map at PLACEMENT's stubs, for the caller to free. NULL if that is out of reach. */
uint8_t *plan_generate(const struct plan *plan, struct placement placement, size_t *size);
size_t plan_stubs_size(const struct plan *plan);

/* Where a thread is, in terms that do not depend on the architecture. */
struct whereabouts {
    uint64_t address; /* of the instruction that it runs next, which a restarted call's is */
    uint64_t stack_pointer;
    uint64_t thread_pointer;
    bool restarts;       /* a system call */
    struct record entry; /* what an entry probe would record here, but for the time */
    int64_t result;      /* what an exit probe would */
};

bool locate_thread(pid_t tid, struct whereabouts *where);
/* What probes record as the thread's identity, or 0 if reading that would fault. */
uint64_t thread_key(pid_t tid, uint64_t thread_pointer);
bool sets_thread_pointer(const struct syscall_info *call, const uint64_t *arguments);
void move_thread(pid_t tid, uint64_t address);

struct evacuation {
    bool done;
    struct record owed; /* by a probe that the thread is now past; of no kind if there is none */
    bool left_cell;     /* reserved and not filled */
    uint64_t cell;
};

/* Takes a thread out of STUBS, to where it goes on as if nothing had happened. There may be no such
 * place while they are PATCHED in, nor while it rings the bell. */
struct evacuation evacuate_thread(pid_t tid, const struct stubs *stubs, bool patched);

/* Probes cannot wait for lattrace, so they get its attention by sending their thread this signal.
 * It stops a traced thread, and does nothing to any other. */
enum { BELL_SIGNAL = SIGURG };

struct bell {
    enum {
        BELL_SILENT,
        BELL_MAPPED_CODE,
        BELL_SECCOMP,
        BELL_FORBIDS_PROBES, /* such as their clock */
        BELL_THREAD_POINTER,
        BELL_EINTR,
    } reason;
    bool signal_is_ours; /* else one that was pending stopped the thread first */
    uint64_t thread_pointer;
    uint64_t stack_pointer;
};

/* For a thread stopped by BELL_SIGNAL. If it was ringing, it will go on from after the bell. */
struct bell answer_bell(pid_t tid, const struct stubs *stubs);

/* After BELL_EINTR, puts the thread back as if it were just leaving the call NUMBER. PLAN is of the
 * object that was loaded with BIAS. */
void return_to_call(pid_t tid, const struct stubs *stubs, const struct plan *plan, uint64_t bias,
                    long number);

/* Adds where each signal handler that is running will return to. It may add stale ones too. */
void find_signal_returns(pid_t tid, const struct maps *maps, uint64_t stack_pointer,
                         address_list *returns);
