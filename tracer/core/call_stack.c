#include "tracer/core/call_stack.h"

#include "base/clock.h"

#include <errno.h>

enum { MAX_SUSPENDED = 8, CALLS_IN_A_LONG_HANDLER = 256, LONGEST_INSTRUCTION = 4 };

static bool same_place(const struct call *left, const struct call *right)
{
    return left->instruction_pointer == right->instruction_pointer &&
           left->stack_pointer == right->stack_pointer;
}

bool call_is_continued_by(const struct call *call, const struct call *entry)
{
    return same_place(call, entry) &&
           (entry->number == call->number ||
            syscall_by_number(entry->abi, entry->number)->id == SYSCALL_restart_syscall);
}

void call_stack_push(struct call_stack *stack, struct open_call *open)
{
    open->outer = stack->top;
    stack->top = open;
}

struct open_call *call_stack_pop(struct call_stack *stack)
{
    struct open_call *open = stack->top;
    stack->top = open->outer;
    return open;
}

void call_stack_abandon(struct call_stack *stack, const struct open_call *kept)
{
    while (stack->top != kept) {
        struct open_call *open = call_stack_pop(stack);
        bool interrupted = open->state == CALL_SUSPENDED;
        open->call.result = interrupted ? -EINTR : 0;
        stack->end_call(stack, open, interrupted);
    }
}

static struct open_call *unwind_to(struct call_stack *stack, struct open_call *open)
{
    call_stack_abandon(stack, open);
    if (open->state == CALL_SUSPENDED) {
        open->state = CALL_INTERRUPTED;
        open->call.end_ns = now_ns(); /* the handler's time is not the call's */
    }
    return open;
}

/* siglongjmp leaves no sign, except that the thread goes on without the handler's stack frames. A
 * handler on an alternate stack looks the same, so it is given many calls first. */
static bool was_jumped_out_of(struct open_call *suspended, const struct call *entry)
{
    return same_place(&suspended->call, entry) ||
           (++suspended->calls_inside > CALLS_IN_A_LONG_HANDLER &&
            entry->stack_pointer >= suspended->call.stack_pointer);
}

struct open_call *call_stack_enter(struct call_stack *stack, const struct call *entry)
{
    struct open_call *current = call_stack_current(stack);
    if (current && current->state != CALL_INTERRUPTED)
        call_stack_abandon(stack, current->outer); /* its exit was not seen */
    else if (current && call_is_continued_by(&current->call, entry))
        return current;
    else if (current)
        current->state = CALL_SUSPENDED;

    struct open_call *kept = stack->top;
    size_t depth = 0;
    for (struct open_call *open = stack->top; open; open = open->outer, depth++) {
        if (!open->signalled && call_is_continued_by(&open->call, entry))
            return unwind_to(stack, open);
        if (was_jumped_out_of(open, entry))
            kept = open->outer;
    }
    call_stack_abandon(stack, kept == stack->top && depth > MAX_SUSPENDED ? kept->outer : kept);
    return NULL;
}

struct open_call *call_stack_return(struct call_stack *stack, uint64_t instruction_pointer,
                                    uint64_t stack_pointer)
{
    for (struct open_call *open = stack->top; open; open = open->outer) {
        if (open->call.stack_pointer == stack_pointer &&
            open->call.instruction_pointer - instruction_pointer <= LONGEST_INSTRUCTION)
            return unwind_to(stack, open);
    }
    return NULL;
}
