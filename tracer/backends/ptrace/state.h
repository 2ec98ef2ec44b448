/* A tracee's run state. Only state.c can change it, and only it resumes, interrupts or detaches.
 * docs/architecture.md has the table of transitions, which state.c checks. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

enum run_state {
    /* It may have stopped since, but that stop has not been served. */
    RUN_FREE,      /* PTRACE_CONT: it stops only for signals, events and the filter */
    RUN_TO_ENTRY,  /* PTRACE_SYSCALL, outside a call */
    RUN_TO_EXIT,   /* PTRACE_SYSCALL, inside a call */
    RUN_LISTENING, /* PTRACE_LISTEN: job control has it stopped */
    /* Its stop is being served. */
    STOPPED_IN_CALL,      /* syscall-enter-stop, or a seccomp, clone or exec event */
    STOPPED_OUTSIDE_CALL, /* syscall-exit-stop, or a seccomp event before Linux 4.8 */
    STOPPED_BY_SIGNAL,    /* signal-delivery-stop */
    STOPPED_BY_TRAP,      /* PTRACE_EVENT_STOP, after an interrupt, a clone or a SIGCONT */
    STOPPED_WITH_GROUP,   /* group-stop */
    /* It stays in one of the last two until its process's hold ends. */
    HELD,
    HELD_WITH_GROUP,
    DETACHED,
};

/* A seized thread starts as RUN_FREE. The kernel has an interrupt ready for a NEWBORN. */
struct tracee *tracee_new(struct process *process, pid_t tid, bool newborn);
void tracee_free(struct tracee *tracee);

enum run_state run_state(const struct tracee *tracee);
/* PTRACE_INTERRUPT was sent, and no stop has come since. */
bool interrupt_is_pending(const struct tracee *tracee);

static inline bool is_running(const struct tracee *tracee)
{
    return run_state(tracee) <= RUN_LISTENING;
}

static inline bool is_held(const struct tracee *tracee)
{
    return run_state(tracee) == HELD || run_state(tracee) == HELD_WITH_GROUP;
}

/* STATE is one of STOPPED_*. Any stop uses up an interrupt. */
void tracee_stopped(struct tracee *tracee, enum run_state state);
void tracee_hold(struct tracee *tracee);
/* A backend has run the held thread, and its next stop is to be waited for. */
void tracee_left_hold(struct tracee *tracee);
void tracee_resume(struct tracee *tracee, bool syscall_stops, int signal);
void tracee_detach(struct tracee *tracee);

/* These take no care of transfers: see interrupt.h. */
void tracee_interrupt(struct tracee *tracee);
void tracee_interrupt_unless_stopped(struct tracee *tracee);
/* Whether it is in a ptrace-stop, served or not. */
bool is_in_ptrace_stop(const struct tracee *tracee);
