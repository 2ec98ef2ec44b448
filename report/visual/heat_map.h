#pragma once

#include "report/profile/profile.h"

#include <stdio.h>

/* A <figure> of latency over time for the spans of one KIND, or nothing if there were none. */
void heat_map_write(FILE *out, const struct profile *profile, enum span_kind kind);
