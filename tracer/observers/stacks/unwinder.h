/* From a thread's registers to an interned stack. For the tracer thread. */
#pragma once

#include "base/event.h"
#include "tracer/observers/stacks/address_space.h"
#include "tracer/observers/stacks/registers.h"

struct unwinder;

struct unwinder *unwinder_new(void);
/* Ends the life of its stacks. */
void unwinder_free(struct unwinder *unwinder);

struct unwind_input {
    pid_t tid;
    struct registers registers;
    /* From the stack pointer up. Without it the thread must be stopped, or still in the call that
     * it was in when the registers were read. */
    const unsigned char *stack_copy;
    size_t stack_copy_size;
    const char *kernel_function; /* becomes the innermost frame, unless NULL */
};

/* SPACE is that of the thread's process. NULL if the thread is gone, or nothing is had in time. */
const struct stack *unwind(struct unwinder *unwinder, struct address_space *space,
                           const struct unwind_input *input);

/* "sys_read", for the caller to free. */
char *kernel_function_of(const struct registers *in_call);

/* A stack of one frame, which says why there is no real one. */
const struct stack *stack_of_label(struct unwinder *unwinder, const char *library,
                                   const char *label);
