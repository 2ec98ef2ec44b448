/* Reads a saved run, and checks it. */
#pragma once

#include "report/profile/profile.h"

enum { SAVED_RUN_MAX_MIB = 256 };

/* Whether a file that begins with these bytes is JSON rather than a log. */
bool saved_run_recognize(const char *bytes, size_t size);
/* On failure, returns NULL and sets *ERROR, a line without the file's name, for the caller to free.
 */
struct profile *saved_run_parse(const char *bytes, size_t size, char **error);
