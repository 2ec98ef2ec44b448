/* Stops all threads of a process at once, briefly, where their registers may be changed: as on
 * signal delivery, with a blocked call showing -ERESTART* for the kernel to restart. A hold is
 * first prepared: every call is made to stop, which shows what each thread is doing. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* The process_held hook answers, and all threads run on when that returns. Asked for at an exec,
 * the hold comes before the first instruction. A process that is not counted is then detached. */
void hold_process(struct process *process);
/* Likewise, after the process has run on for a while. */
void hold_process_later(struct process *process, int64_t delay_ns);
/* Likewise, and THREAD, which is stopped, runs no instruction until the hold is over. */
void hold_process_and_thread(struct thread *thread);

/* THREAD, which is stopped, runs no instruction until it is released, while its siblings run on. No
 * hold begins meanwhile, as its end would release the thread. */
void keep_thread(struct thread *thread);
/* At once, or AFTER_HOLD when a hold that has been asked for ends. */
void release_kept_threads(struct process *process, bool after_hold);

/* Whether THREAD sleeps in a call that an interrupt would harm, and is sure to stop before it runs
 * another instruction. A complete hold leaves such threads asleep: they are in no ptrace-stop. */
bool is_parked(const struct thread *thread);

/* Stops counting the process of THREAD, which is stopped, and detaches it: see harmed_call. */
void leave_harmed_process(struct thread *thread);

/* Moves a hold on from preparing to stopping, if the time is right. */
void hold_stop_if_prepared(struct traced_process *owner);
/* Completes the holds that are ready or overdue. Returns when it should next be called. */
int64_t advance_holds(struct ptracer *ptracer, int64_t now);
