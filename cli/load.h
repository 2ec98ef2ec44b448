/* Saved runs and logs of strace, told apart by their content. */
#pragma once

#include "cli/outputs.h"

/* Each prints an error and returns NULL if a file cannot be used. "-" is stdin. */

/* The files of --load, merged. */
struct profile *load_runs(const struct options *options, struct outputs *outputs);
struct profile *load_baseline(const struct options *options, struct outputs *outputs);
