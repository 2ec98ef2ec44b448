/* -k: gives each call the stack that made it. */
#include "syscalls/classes.h"
#include "tracer/core/hooks.h"
#include "tracer/observers/stacks/unwinder.h"
#include "tracer/observers/stacks/waits.h"
#include "tracer/os/proc.h"

#include <sys/mman.h>

struct stacks {
    int64_t slow_ns;
    struct unwinder *unwinder;
    struct wait_judge *judge;
};

static struct address_space *space_of(const struct thread *thread)
{
    return thread->process->observed[OBSERVER_STACKS];
}

/* As they were when the thread last entered a call. The architecture is NULL until it has. */
static struct registers *entry_registers(const struct thread *thread)
{
    return thread->observed[OBSERVER_STACKS];
}

static const struct stack *stack_of(const struct call *call)
{
    return (const struct stack *)call->observed[OBSERVER_STACKS];
}

static bool is_futex_wait(const struct call *call)
{
    return call->info->wait_rule == RULE_FUTEX && futex_operation_waits(call->arguments[1]);
}

static void unwind_call(struct stacks *stacks, const struct thread *thread, const struct call *call,
                        const struct registers *registers)
{
    struct unwind_input input = {.tid = thread->identity.tid, .registers = *registers};
    const struct stack *stack = unwind(stacks->unwinder, space_of(thread), &input);
    ((struct call *)call)->observed[OBSERVER_STACKS] = (uintptr_t)stack;
    if (stack && is_futex_wait(call))
        wait_judge_ask(stacks->judge, stack);
}

static bool replaces_stack(const struct syscall_info *call)
{
    return call->id == SYSCALL_execve || call->id == SYSCALL_execveat ||
           (call->traits & TRAIT_RESTORES_REGISTERS);
}

static void call_entered(void *self, struct thread *thread, const struct call *call)
{
    struct stacks *stacks = self;
    struct registers *registers = entry_registers(thread);
    if (call->selected && registers_read(thread->identity.tid, registers) &&
        (stacks->slow_ns == 0 || replaces_stack(call->info)))
        unwind_call(stacks, thread, call, registers);
}

/* Two libraries without a build id can have the same fingerprint, so watch for new code too. */
static bool maps_code_from_file(const struct call *call)
{
    return (call->info->id == SYSCALL_mmap || call->info->id == SYSCALL_mmap2) &&
           (call->arguments[2] & PROT_EXEC) && !(call->arguments[3] & MAP_ANONYMOUS);
}

static void call_returned(void *self, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct stacks *stacks = self;
    struct registers registers;
    if (maps_code_from_file(call))
        address_space_forget_mappings(space_of(thread));
    if (call->selected && !stack_of(call) && !replaces_stack(call->info) &&
        span->duration_ns >= stacks->slow_ns && registers_read(thread->identity.tid, &registers))
        unwind_call(stacks, thread, call, &registers);
}

/* The thread is not stopped, but its stack cannot change while it is in the kernel. /proc gives
 * two registers, which is enough for code without frame pointers. */
static void unwind_unfinished_call(struct stacks *stacks, const struct thread *thread,
                                   const struct call *call)
{
    struct registers registers = *entry_registers(thread);
    struct proc_syscall asleep;
    if (proc_syscall(thread->identity.tid, &asleep) &&
        asleep.stack_pointer != registers.values[SLOT_SP])
        registers = (struct registers){
            architecture_of(call->abi),
            {[SLOT_IP] = asleep.instruction_pointer, [SLOT_SP] = asleep.stack_pointer},
            asleep.number};
    if (registers.architecture)
        unwind_call(stacks, thread, call, &registers);
}

/* By its arguments, a wait that timed out or never ended is idle. Its stack may show a deadlock. */
static enum wait_class refine_wait_class(struct stacks *stacks, const struct call *call,
                                         enum wait_class by_arguments)
{
    if (!stack_of(call) || !is_futex_wait(call) || by_arguments == WAIT_BLOCKED ||
        by_arguments == WAIT_WORK)
        return by_arguments;
    enum wait_class by_stack = wait_judge_ask(stacks->judge, stack_of(call));
    return by_stack == WAIT_UNCLEAR ? by_arguments : by_stack;
}

static void call_finished(void *self, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct stacks *stacks = self;
    if (!call->selected || span->duration_ns < stacks->slow_ns)
        return;
    if (span->unfinished && !stack_of(call))
        unwind_unfinished_call(stacks, thread, call);
    span->stack = stack_of(call);
    span->wait_class = refine_wait_class(stacks, call, span->wait_class);
}

static void call_in_flight(void *self, struct thread *thread, const struct call *call,
                           struct in_flight *in_flight)
{
    struct stacks *stacks = self;
    if (in_flight->elapsed_ns < stacks->slow_ns)
        return;
    if (!stack_of(call))
        unwind_unfinished_call(stacks, thread, call);
    in_flight->stack = stack_of(call);
    in_flight->wait_class = refine_wait_class(stacks, call, in_flight->wait_class);
}

static void process_started(UNUSED void *self, struct process *process,
                            UNUSED const struct origin *origin)
{
    process->observed[OBSERVER_STACKS] = NEW(struct address_space);
}

static void image_replaced(UNUSED void *self, struct thread *thread)
{
    address_space_clear(space_of(thread));
}

static void process_ended(UNUSED void *self, struct process *process)
{
    address_space_clear(process->observed[OBSERVER_STACKS]);
    free(process->observed[OBSERVER_STACKS]);
}

static void thread_started(UNUSED void *self, struct thread *thread,
                           UNUSED const struct origin *origin)
{
    thread->observed[OBSERVER_STACKS] = NEW(struct registers);
}

static void thread_ended(UNUSED void *self, struct thread *thread)
{
    free(entry_registers(thread));
}

static void *open_stacks(struct trace *trace, UNUSED char **error)
{
    if (!trace->options->stacks)
        return NULL;
    struct stacks *stacks = NEW(struct stacks);
    stacks->slow_ns = trace->options->slow_ns;
    stacks->unwinder = unwinder_new();
    stacks->judge = wait_judge_new();
    return stacks;
}

static void close_stacks(void *self)
{
    struct stacks *stacks = self;
    wait_judge_end(stacks->judge, stacks->unwinder);
    free(stacks);
}

const struct observer stacks_observer = {
    .tasks = {.open = open_stacks,
              .close = close_stacks,
              .process_started = process_started,
              .thread_started = thread_started,
              .image_replaced = image_replaced,
              .thread_ended = thread_ended,
              .process_ended = process_ended},
    .call_entered = call_entered,
    .call_returned = call_returned,
    .call_finished = call_finished,
    .call_in_flight = call_in_flight,
};
