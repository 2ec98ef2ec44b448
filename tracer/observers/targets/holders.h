/* Finds who blocks a call: the holder of a file lock or a mutex, or a pipe's other end. */
#pragma once

#include "tracer/observers/targets/operands.h"

struct holders;

/* A search of other processes' descriptors gives up after TIMEOUT_NS. */
struct holders *holders_new(int64_t timeout_ns);
void holders_free(struct holders *holders);

/* The process, or for a mutex the thread, that CALL waits for; else 0. DESCRIPTOR is CALL's first.
 * If a search gets stuck, *HOLDERS is replaced. */
pid_t holders_find(struct holders **holders, const struct fd_context *ctx, const struct call *call,
                   int descriptor);
