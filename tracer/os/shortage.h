/* Finds a limit that would leave lattrace short, before the failures that it causes can be taken
 * for something else. An explanation is NULL, or a cause and cure for the caller to free. */
#pragma once

#include <stdbool.h>

/* To the hard limit, at the start. A launched command is given back the one that it would have had.
 */
void raise_descriptor_limit(void);
void restore_descriptor_limit(void);
/* Whether a cache may keep DESCRIPTOR open. Half of the limit is left for all else. */
bool may_keep_descriptor(int descriptor);

/* Whether COUNT more descriptors can be opened. */
char *explain_descriptor_shortage(int count);
/* Whether the threads and processes of a trace can be started, and their stacks mapped. */
char *explain_thread_shortage(void);
