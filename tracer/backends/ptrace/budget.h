/* --budget. A thread earns credit as time passes and spends it on stops. When it has none it runs
 * free, and the calls of that time are estimated from the ones that were seen. */
#pragma once

#include "tracer/backends/ptrace/tasks.h"

bool budget_runs_free(const struct tracee *tracee);

void budget_charge_lap(struct tracee *tracee, const struct lap *lap);
/* Takes note of a finished call. Returns whether its span should be delivered. */
bool budget_sample_call(struct tracee *tracee, const struct open_call *open,
                        const struct span *span);
void budget_attend(struct tracee *tracee, int64_t now);

/* Delivers the estimate for the time that the thread has run free so far. */
void budget_settle(struct tracee *tracee);
void budget_end(struct tracee *tracee);
