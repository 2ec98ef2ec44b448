/* Ends a blocking system call of the tracer thread, at a deadline or when another thread asks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* On the thread that will block. Returns whether deadlines work. */
bool interruptible_init(void);
void interruptible_end(void);

void interruptible_wake(pid_t tid);

/* Runs BLOCK, which must be safe to abandon at any point. Returns false if it was abandoned, or was
 * not begun because a wake-up was pending. That may happen before the deadline. */
bool interruptible_run(int64_t deadline_ns, void (*block)(void *context), void *context);
