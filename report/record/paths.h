/* The paths of -P, in each form in which a target may name them. */
#pragma once

#include "base/text.h"

#include <stdbool.h>

/* Adds PATH as typed, made absolute, and with links resolved. It need not exist. If it ends with a
 * slash, it matches everything under it too. */
void paths_add(text_list *paths, const char *path);
/* TARGET may be NULL. A file that has been deleted still matches. */
bool paths_match(const text_list *paths, const char *target);
