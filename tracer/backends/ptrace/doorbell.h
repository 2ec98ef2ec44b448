/* Ends a blocking call of the engine's thread, at a deadline or when another thread rings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* On the engine's thread. Returns whether deadlines work. */
bool doorbell_install(void);
void doorbell_remove(void);

void doorbell_ring(pid_t engine_tid);

/* Runs BLOCK, which must be safe to abandon at any point. Returns false if it was abandoned, or was
 * not begun because the bell had rung. That may come early. */
bool doorbell_guard(int64_t deadline_ns, void (*block)(void *context), void *context);
