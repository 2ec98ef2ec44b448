/* Options that cannot work together. */
#pragma once

#include "cli/options.h"

/* Each returns NULL, or one line for the caller to free. */
char *find_conflict(const struct options *options);
/* Those that work on a log of strace, but not on a saved run. */
char *find_saved_run_conflict(const struct options *options);
