/* Adds and removes the records of tracees. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* New records are not started: see process_start and thread_start. */
struct process *traced_process_add(struct ptracer *ptracer, pid_t pid, pid_t ppid);
struct tracee *tracee_add(struct process *process, pid_t tid, bool newborn);

/* Ends it first. Its process goes with the last thread. */
void tracee_remove(struct tracee *tracee);
void traced_process_remove(struct process *process);

/* The options for PTRACE_SEIZE. */
unsigned long ptrace_options(const struct trace_options *options, bool filtered);
