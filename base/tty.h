/* Questions about terminals. */
#pragma once

#include <stdbool.h>

/* Whether DESCRIPTOR is a terminal that understands escape sequences. */
bool is_capable_terminal(int descriptor);
/* 0 unless DESCRIPTOR is a terminal that knows. */
int terminal_columns(int descriptor);
/* Whether lattrace is in the foreground job of the terminal DESCRIPTOR. */
bool is_in_foreground(int descriptor);
/* False if NO_COLOR is set and not empty. */
bool colour_is_allowed(void);
