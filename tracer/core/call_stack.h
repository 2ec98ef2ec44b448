/* Pairs a thread's call entries with their exits, for every backend. It is a stack because a signal
 * handler makes calls of its own before the call that it interrupted returns or is restarted. */
#pragma once

#include "tracer/core/call.h"

enum open_call_state {
    CALL_NONE,
    CALL_PRESUMED,    /* seen in /proc; the thread has not stopped yet */
    CALL_RUNNING,     /* in the kernel */
    CALL_INTERRUPTED, /* out of the kernel, perhaps to be restarted */
    CALL_SUSPENDED,   /* interrupted, and a signal handler runs on top of it */
};

/* A call that has begun and that the program has not yet had a result from. A backend embeds this
 * in a structure of its own, which it allocates and frees. */
struct open_call {
    struct call call;
    enum open_call_state state;
    int64_t duration_ns;   /* without the time in tracing stops and signal handlers */
    int64_t cpu_ns;        /* or UNMEASURED */
    bool slept;            /* as far as is known */
    bool signalled;        /* a signal has been delivered since it was interrupted */
    unsigned calls_inside; /* made while it was suspended */
    struct open_call *outer;

    /* For policy/. The kernel was last entered between these two times, each 0 if not known. For a
     * presumed call they hold only while the thread's count of voluntary switches is this. */
    int64_t entered_after_ns, entered_by_ns;
    int64_t voluntary_switches;
    int interrupt_effect;
};

struct call_stack {
    struct open_call *top;
    /* Reports and frees a call that was taken off the stack. If not RETURNED, it has no result. */
    void (*end_call)(struct call_stack *stack, struct open_call *open, bool returned);
};

/* The top call, or NULL if there is none or it is suspended. */
static inline struct open_call *call_stack_current(const struct call_stack *stack)
{
    return stack->top && stack->top->state != CALL_SUSPENDED ? stack->top : NULL;
}

static inline enum open_call_state call_stack_state(const struct call_stack *stack)
{
    return call_stack_current(stack) ? stack->top->state : CALL_NONE;
}

/* Whether ENTRY is CALL again: at the same place, with the same number or restart_syscall's. */
bool call_is_continued_by(const struct call *call, const struct call *entry);

/* The thread enters a call. Abandons the calls that this shows will never return. If ENTRY restarts
 * an interrupted call, returns that one, now on top. Otherwise returns NULL: push the new call. */
struct open_call *call_stack_enter(struct call_stack *stack, const struct call *entry);
void call_stack_push(struct call_stack *stack, struct open_call *open);

/* The thread is back at a call that it made: just past the instruction, or on it for a restart.
 * Returns that call, now on top, or NULL if there is none. */
struct open_call *call_stack_return(struct call_stack *stack, uint64_t instruction_pointer,
                                    uint64_t stack_pointer);
struct open_call *call_stack_pop(struct call_stack *stack);

/* Ends the calls above KEPT, or all if it is NULL. One that a signal handler has jumped out of ends
 * with EINTR, and any other without a result. */
void call_stack_abandon(struct call_stack *stack, const struct open_call *kept);
