/* Decides whether a thread is stopped on its calls, sampled or left alone, and which backend times
 * them. The ptrace backend tells it what happens, and does what it says. */
#pragma once

#include "tracer/policy/state.h"

/* The set of enum stop_reason that is in force. */
unsigned stop_reasons(const struct thread *thread);

/* For a thread whose calls stop, so that it is known what it is doing: whether it is due an
 * interrupt and can take one now. safe_interrupt.h judges a thread that runs without stops. */
bool should_interrupt(const struct thread *thread);

/* Gives the timing of the process's calls to BACKEND. ptrace takes over each thread at its next
 * stop, which this brings about. Every process starts with ptrace. */
void policy_use_backend(struct process *process, enum backend_id backend);
/* The backend has missed some of the process's calls. */
void policy_calls_lost(struct process *process);
/* The process has started, or has loaded a seccomp filter. */
void policy_review_process(struct process *process);

/* For counted threads. After an exec, a thread is started again. */
void policy_start_thread(struct thread *thread, bool running);
void policy_end_thread(struct thread *thread);

/* The rest are for any thread. */

/* A run from one stop to the next ended at END_NS. CPU_NS is 0 if its calls did not stop. */
void policy_thread_stopped(struct thread *thread, int64_t end_ns, int64_t cpu_ns);
/* The thread is still stopped in these two. */
void policy_call_entered(struct thread *thread, const struct call *call);
void policy_call_returned(struct thread *thread, const struct call *call);
void policy_timer_expired(struct thread *thread, int64_t now);
