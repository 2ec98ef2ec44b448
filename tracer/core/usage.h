/* Accounts for each process's time and memory. */
#pragma once

#include "tracer/core/task.h"

void usage_start_process(struct process *process, const struct origin *origin);
void usage_start_thread(struct thread *thread, const struct origin *origin);

/* Adds what the thread has used since last time to its process's next report. */
void usage_account_thread(struct thread *thread);
void usage_report(struct process *process);
