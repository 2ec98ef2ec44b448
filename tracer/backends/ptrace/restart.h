/* Undoes what tracing does to blocked calls. PTRACE_INTERRUPT, or an ignored signal that only a
 * traced process is woken for, makes some calls fail with EINTR. Those are restarted. A restart
 * renews a relative timeout, and an argument once changed would stay so if lattrace died. So
 * lattrace keeps the deadline itself, and ends the call there with the result of a timeout. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

bool restart_may_be_needed(const struct tracee *tracee, const struct call *call, int64_t result);

/* At an entry stop that an interrupt raced with, and whose call it may yet harm. Returns whether
 * the thread was sent back to enter the call again. */
bool restart_before_entry(const struct tracee *tracee, const struct call *entry);

/* These set harmed_call if an ignored signal has changed a result beyond repair. The first is for
 * each call that returns, and the second for each SIGNAL that is about to be passed on. */
void restart_check_returned(struct tracee *tracee, const struct call *call);
void restart_check_last_calls(struct tracee *tracee, const siginfo_t *signal);

/* The rest concern the tracee's current call. */

/* At the exit stop. Returns the result that the program gets, unless it sets STOP_TO_RESTART. */
int64_t restart_check_exit(struct tracee *tracee, int64_t result);

/* On the way to signal delivery, with SIGNAL about to be passed on, or NULL. Returns the result as
 * it now stands. */
int64_t restart_or_end_call(struct tracee *tracee, int64_t result, const siginfo_t *signal);

/* Whether an ignored signal now would make the call fail but for us, and an interrupt is safe. */
bool restart_guards_call(const struct tracee *tracee);

/* Before resuming a thread from the way to signal delivery. */
void restart_let_sibling_take_signal(struct tracee *tracee);

void restart_entered(struct tracee *tracee, const struct call *entry);
void restart_note_signal(struct tracee *tracee, const siginfo_t *signal);
void restart_timer_expired(struct tracee *tracee, int64_t now);
