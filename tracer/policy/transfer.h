/* Calls that move data. Interrupted part way, some return a short count, which cannot be undone. */
#pragma once

#include "tracer/core/call.h"

bool call_could_be_cut_short(pid_t tid, const struct call *call);
/* By its flags, or those of its first descriptor. */
bool call_never_blocks(pid_t tid, const struct call *call);
/* The bytes or messages that it asks for, or 0 if those are in a vector. */
int64_t transfer_size(const struct call *call);
uint64_t message_flags(const struct call *call);

/* Whether RESULT is a short count from an endless source, so that the call can just run again. */
bool is_repeatable_short_read(pid_t tid, const struct call *call, int64_t result);
