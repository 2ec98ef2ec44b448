/* Finds the processes that -p, -n and -f mean. lattrace is never among those found by search. */
#pragma once

#include "tracer/options.h"
#include "tracer/os/proc.h"

bool pid_list_has(const pid_list *list, pid_t pid);

/* Adds each process of OPTIONS once. A thread's id stands for its process; a pid that /proc does
 * not show is kept. Returns an error if a name matches nothing, for the caller to free. */
char *find_named_processes(const struct trace_options *options, pid_list *found);

/* Adds all descendants of those in PIDS, parents before their children. */
void find_descendants(pid_list *pids);
