/* All that --inline needs of an architecture. Threads named here must be in a ptrace stop. */
#pragma once

#include "tracer/backends/inline/object.h"
#include "tracer/backends/inline/ring.h"
#include "tracer/backends/inline/stubs.h"
#include "tracer/core/call.h"

#include <signal.h>

extern const enum abi machine_abi;
/* How far from an object's code its stubs may lie. */
#define STUBS_REACH (UINT64_C(2000) << 20)

/* The probes' clock. */
extern const char machine_clock_name[];
uint64_t machine_ticks(void);
bool machine_ticks_are_invariant(void);

/* How to patch an object. */
struct plan;

/* NULL if there is nothing to patch, or after setting *FALLBACK_REASON for the caller to free. */
struct plan *plan_make(const struct object *object, const struct wanted_calls *wanted,
                       char **fallback_reason);
void plan_free(struct plan *plan);

/* Whether an address is on a probed syscall instruction, just after one, or neither. */
struct call_position {
    enum { PHASE_ELSEWHERE, PHASE_BEFORE_CALL, PHASE_AFTER_CALL } phase;
    unsigned depth; /* how many bytes deeper the stack is here than at the probes */
};

struct call_position plan_position(const struct plan *plan, uint64_t address);

struct placement {
    uint64_t bias; /* of the object */
    uint64_t stubs, ring;
};

/* What to map at PLACEMENT's stubs, for the caller to free. NULL if that is out of reach. */
uint8_t *plan_generate(const struct plan *plan, struct placement placement, size_t *size);
size_t plan_stubs_size(const struct plan *plan);

/* A stopped thread's registers, in a form that does not depend on the architecture. */
struct thread_regs {
    uint64_t address; /* of its next instruction: the syscall itself, if that will restart */
    uint64_t stack_pointer;
    uint64_t thread_pointer;
    bool restarts;       /* it is in a system call that the kernel will restart */
    struct record entry; /* what an entry probe would record here, without the time */
    int64_t result;      /* what an exit probe would record */
};

bool read_thread_regs(pid_t tid, struct thread_regs *regs);
/* Of a thread that is asleep in CALL, and in no ptrace-stop: only where it is. */
struct thread_regs regs_in_call(const struct call *call);
/* What probes record as the thread's identity, or 0 if reading that would fault. */
uint64_t thread_key(pid_t tid, uint64_t thread_pointer);
bool sets_thread_pointer(const struct syscall_info *call, const uint64_t *arguments);
void move_thread(pid_t tid, uint64_t address);

/* Whether the instruction at ADDRESS in STUBS belongs to a probe, and not to the program. */
bool is_in_probe(const struct stubs *stubs, uint64_t address);

struct stub_exit {
    bool moved;
    struct record missed;   /* the record of a probe that was skipped; its kind is 0 if none was */
    bool has_unfilled_cell; /* the probe had reserved CELL but not filled it */
    uint64_t cell;
};

/* Moves a thread from STUBS to the equivalent address in the original code. That can fail while the
 * code is PATCHED, and while the thread is sending NOTIFY_SIGNAL. */
struct stub_exit move_out_of_stubs(pid_t tid, const struct stubs *stubs, bool patched);

/* A probe notifies lattrace by sending this signal to its own thread. A traced thread enters a
 * signal-delivery-stop, and an untraced one ignores the signal. */
enum { NOTIFY_SIGNAL = SIGURG };

struct notification {
    enum {
        NOTIFY_NONE,
        NOTIFY_MAPPED_CODE,
        NOTIFY_SECCOMP,
        NOTIFY_FORBIDS_PROBES, /* such as PR_SET_TSC */
        NOTIFY_THREAD_POINTER,
        NOTIFY_EINTR,
    } reason;
    bool signal_is_ours; /* false if the program's own pending SIGURG arrived first */
    uint64_t thread_pointer;
    uint64_t stack_pointer;
    uint64_t mapped_address;
};

/* For a thread in the signal-delivery-stop of NOTIFY_SIGNAL. If it is in a notifying probe, this
 * restores its signal mask and moves it past the probe. */
struct notification take_notification(pid_t tid, const struct stubs *stubs);

/* After NOTIFY_EINTR, puts the thread back as if it were just leaving the call NUMBER. PLAN is of
 * the object that was loaded with BIAS. */
void return_to_call(pid_t tid, const struct stubs *stubs, const struct plan *plan, uint64_t bias,
                    long number);

/* Adds the return address of each signal frame on the thread's stack. Some may be stale. MEMORY is
 * the process's mem file. False if a stack could not be read in time. */
bool find_signal_returns(pid_t tid, int memory, const struct maps *maps, uint64_t stack_pointer,
                         address_list *returns);
