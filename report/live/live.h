/* The full-screen view. It draws on the controlling terminal, whatever stdout is, and never waits
 * for a key. The caller handles the signals of job control, SIGINT, SIGTERM and SIGWINCH. Any other
 * fatal signal restores the terminal first. At most one view may be open. */
#pragma once

#include <stdbool.h>

struct live_view;
struct profile;
struct report_options;

/* Opens the terminal, but does not draw until live_resume. So call this before tracing starts, and
 * live_resume after the notices. If there is no usable terminal or no ncurses, it returns NULL and
 * sets *ERROR, for the caller to free. OPTIONS give the first grouping and order. */
struct live_view *live_open(const struct report_options *options, char **error);
/* Restores the terminal. LIVE may be NULL. */
void live_close(struct live_view *live);

/* Enter and leave the full screen. Either may be repeated. Resume at SIGCONT too. In the
 * background, resuming is put off until lattrace is in the foreground again. */
void live_resume(struct live_view *live);
void live_suspend(struct live_view *live);

/* Readable when there are keys for live_handle_input. -1 while suspended: ask before each poll. */
int live_descriptor(const struct live_view *live);
/* Also redraws, so call it after SIGWINCH. Returns false when the user has quit or the terminal is
 * gone. */
bool live_handle_input(struct live_view *live);

/* Shows what happened in one interval. Takes over INTERVAL, since keys regroup it later. */
void live_show(struct live_view *live, struct profile *interval);
