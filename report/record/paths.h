/* The paths of -P, in each spelling that a target may have. */
#pragma once

#include "base/text.h"

#include <stdbool.h>

/* Adds PATH as typed, made absolute, and with links resolved. It need not exist.
 * With a slash at its end, it also stands for all that is under it. */
void paths_add(text_list *paths, const char *path);
/* TARGET may be NULL. A file that has been deleted still matches. */
bool paths_match(const text_list *paths, const char *target);
