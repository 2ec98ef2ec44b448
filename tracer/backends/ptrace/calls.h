/* Pairs entries with exits, across restarts and signal handlers, and makes a span of each call. */
#pragma once

#include "tracer/backends/ptrace/tasks.h"

/* What one stop brought to an end. It is delivered once the thread runs again. */
struct finished_calls {
    size_t count;
    struct finished_call {
        struct open_call open;
        struct span span;
    } calls[2]; /* a sigreturn ends itself and the call that the signal interrupted */
};

/* What observers see of the call in REGISTERS. */
struct call decode_call(pid_t tid, const struct call_registers *registers);

void enter_call(struct tracee *tracee, const struct call_registers *registers);
void charge_lap(struct tracee *tracee, const struct lap *lap);
void leave_call(struct tracee *tracee, const struct call_registers *registers,
                struct finished_calls *finished);

/* On the way to signal delivery, sees what has become of the thread's call. SIGNAL is the one that
 * will be passed on, or NULL. */
void review_call(struct tracee *tracee, const siginfo_t *signal, struct finished_calls *finished);

void deliver_calls(struct tracee *tracee, const struct finished_calls *finished);

/* Takes note of the call that /proc shows a free thread asleep in. */
void presume_call(struct tracee *tracee, const struct proc_syscall *seen);
/* Counts the execve that made the launcher the command. */
void count_launch(struct tracee *tracee);
/* A new image has no signal handler to return from. */
void abandon_suspended_calls(struct tracee *tracee);
