/* Reads the output of strace -T into a recorder, in pieces of any size and in bounded memory. */
#pragma once

#include "report/record/recorder.h"
#include "syscalls/selection.h"

struct strace_log;

/* CALLS may be NULL for all. Calls of DECODE_FROM_NS or more get their arguments. */
struct strace_log *strace_log_new(struct recorder *recorder, const struct selection *calls,
                                  int64_t decode_from_ns);
/* The recorder points to the names of calls, so call recorder_take for the last time before this.
 */
void strace_log_free(struct strace_log *log);

/* strace -ff writes a file for each thread, with no tids inside. Give those to one log, parents
 * before children, each with the TID from its name. For any other file TID is 0. */
void strace_log_begin_file(struct strace_log *log, pid_t tid);
/* Returns false once so many bytes have had no call that the file cannot be a log. */
bool strace_log_feed(struct strace_log *log, const char *bytes, size_t size);
/* Returns NULL, or a constant that says why the file cannot be used. */
const char *strace_log_end_file(struct strace_log *log);
/* Whether the lines of the last file began with tids. */
bool strace_log_had_tids(const struct strace_log *log);

/* Delivers calls in flight and caveats. False if there was no call at all. */
bool strace_log_finish(struct strace_log *log);

/* The latest time in the log so far, on the spans' clock. */
int64_t strace_log_time(const struct strace_log *log);
