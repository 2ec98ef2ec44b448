/* The full-screen view. It draws on the controlling terminal, whatever stdout is, and never waits
 * for a key. The caller keeps the signals of job control, SIGINT, SIGTERM and SIGWINCH; any other
 * that would kill lattrace restores the terminal first. At most one view may be open. */
#pragma once

#include <stdbool.h>

struct live_view;
struct profile;
struct report_options;

/* Finds the terminal but leaves it as it is until live_resume, so call this before tracing and that
 * after the notices. Returns NULL and sets *ERROR, for the caller to free, if there is no usable
 * terminal or no ncurses. OPTIONS give the first grouping and order. */
struct live_view *live_open(const struct report_options *options, char **error);
/* Restores the terminal. LIVE may be NULL. */
void live_close(struct live_view *live);

/* Takes the screen, or gives it back as it was. Either may be repeated. Resume at SIGCONT too.
 * In the background, the screen is taken only once lattrace is in the foreground again. */
void live_resume(struct live_view *live);
void live_suspend(struct live_view *live);

/* Readable when there are keys for live_handle_input. -1 while suspended: ask before each poll. */
int live_descriptor(const struct live_view *live);
/* Also redraws, so call it after SIGWINCH. Returns false when the user has quit or the terminal is
 * gone. */
bool live_handle_input(struct live_view *live);

/* Shows what happened in one interval. Takes over INTERVAL, since keys regroup it later. */
void live_show(struct live_view *live, struct profile *interval);
