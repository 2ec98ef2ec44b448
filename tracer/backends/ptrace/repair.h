/* Undoes what tracing does to blocked calls. An interrupt of ours, or a signal that only a traced
 * process is woken for, makes some calls fail with EINTR. Those are restarted. A restart renews a
 * relative timeout, and an argument once changed would stay so if lattrace died; so the engine
 * keeps the deadline itself, and ends the call there with the result of a timeout. */
#pragma once

#include "tracer/backends/ptrace/tasks.h"

/* All of these concern the tracee's open call. */

bool repair_may_be_needed(struct tracee *tracee, int64_t result);

/* At the exit stop. Returns the result that the program will get, unless it sets awaits_verdict. */
int64_t repair_exit(struct tracee *tracee, int64_t result);

/* On the way to signal delivery, with SIGNAL about to be passed on, or NULL. Returns the result as
 * it now stands. */
int64_t repair_result(struct tracee *tracee, int64_t result, const siginfo_t *signal);

/* Whether a signal now would make the call fail falsely, and if so whether to restart it would
 * lengthen its timeout by much. */
enum exposure { NOT_EXPOSED, EXPOSED, EXPOSED_DEEP_IN_TIMEOUT };
enum exposure repair_exposure(const struct tracee *tracee);

/* Before resuming a thread from the way to signal delivery. */
void repair_let_sibling_take_signal(struct tracee *tracee);

void repair_reentry(struct tracee *tracee, const struct call_registers *registers);
void repair_note_signal(struct tracee *tracee, const siginfo_t *signal);
void repair_attend(struct tracee *tracee, int64_t now);
