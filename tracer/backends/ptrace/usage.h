/* Accounts for each process's time and memory. */
#pragma once

#include "tracer/backends/ptrace/tasks.h"

void usage_start_process(struct traced_process *process, const struct origin *origin);
void usage_start_thread(struct tracee *tracee, const struct origin *origin);

/* Adds what the thread has used since last time to its process's next report. */
void usage_account_thread(struct tracee *tracee);
void usage_report(struct traced_process *process);
