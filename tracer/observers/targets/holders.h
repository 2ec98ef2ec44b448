/* Who keeps a call waiting: the holder of a file lock or a mutex, or a pipe's other end. */
#pragma once

#include "tracer/observers/targets/places.h"

struct holders;

/* A search of other processes' descriptors gives up after PATIENCE_NS. */
struct holders *holders_new(int64_t patience_ns);
void holders_free(struct holders *holders);

/* The process, or for a mutex the thread, that CALL is waiting for; else 0. PLACE is its first. */
pid_t holders_find(struct holders *holders, const struct look *look, const struct call *call,
                   const struct place *place);
