/* The names of flags and other constants in arguments. */
#pragma once

#include "syscalls/syscalls.h"

#include <stdio.h>

/* False, with nothing printed, if arguments of that shape have no names. */
bool print_constant(FILE *out, enum argument_shape shape, unsigned value);
