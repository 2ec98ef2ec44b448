/* From a thread's registers to an interned stack. For the engine's thread. */
#pragma once

#include "base/event.h"
#include "tracer/stacks/registers.h"
#include "tracer/stacks/space.h"

struct unwinder;

struct unwinder *unwinder_new(void);
/* Ends the life of its stacks. */
void unwinder_free(struct unwinder *unwinder);

/* The thread must be stopped, or still in the call that it was in when REGISTERS were read. SPACE
 * is its process's. KERNEL_FUNCTION, unless NULL, becomes the innermost frame. NULL if the thread
 * is gone. */
const struct stack *unwind(struct unwinder *unwinder, struct space *space, pid_t tid,
                           const struct registers *registers, const char *kernel_function);

/* A stack of one frame, which says why there is no real one. */
const struct stack *stack_of_excuse(struct unwinder *unwinder, const char *excuse);
