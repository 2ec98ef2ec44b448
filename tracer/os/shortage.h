/* Finds a limit that would leave lattrace short, before the failures that it causes can be taken
 * for something else. Each function returns NULL, or a cause and cure for the caller to free. */
#pragma once

/* Whether COUNT more descriptors can be opened. */
char *explain_descriptor_shortage(int count);
/* Whether the threads and processes of a trace can be started, and their stacks mapped. */
char *explain_thread_shortage(void);
