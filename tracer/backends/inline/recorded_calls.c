#include "tracer/backends/inline/recorded_calls.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/policy/policy.h"

#include <errno.h>

static bool was_closed_since(const struct later_closes *closes, int descriptor)
{
    const struct recorded_call *recorded = CONTAINER_OF(closes, struct recorded_call, closes);
    struct reader *reader = recorded->reader;
    return closed_since(&reader->closes, reader->ring, descriptor, recorded->position) ||
           ring_drops(reader->ring) != recorded->drops;
}

static void report_call(struct thread *thread, struct recorded_call *recorded, bool returned)
{
    const struct reader *reader = recorded->reader;
    struct call *call = &recorded->open.call;
    /* The signal handler ran before the exit probe, and its time is not the call's. */
    uint64_t ticks =
        call->result == -EINTR && recorded->open.signalled ? recorded->signal_ticks : reader->ticks;
    int64_t end_ns = ticks_to_time(&reader->shared->scale, ticks);
    call->start_ns = entry_time(recorded);
    call->end_ns = MAX(end_ns, call->start_ns);
    recorded->open.duration_ns = call->end_ns - call->start_ns;
    struct span span = span_of_call(&recorded->open, returned);
    NOTIFY(thread->process->trace->observers, call_replayed, thread, call, &span,
           &recorded->closes);
    if (returned)
        thread_refresh_name(thread, call);
    emit_span(thread, &span);
}

void end_recorded_call(struct call_stack *stack, struct open_call *open, bool returned)
{
    AUTO_FREE struct recorded_call *recorded = CONTAINER_OF(open, struct recorded_call, open);
    struct thread *thread = CONTAINER_OF(stack, struct thread_calls, stack)->thread;
    struct descriptor_range closed;
    if (open->call.selected && may_have_lost_exit(recorded))
        recorded->reader->lost++;
    else if (open->call.selected)
        report_call(thread, recorded, returned);
    if (syscall_closed_descriptors(open->call.info, open->call.arguments, &closed))
        NOTIFY(thread->process->trace->observers, descriptors_closed, thread, closed);
}

void end_innermost(struct thread_calls *calls, int64_t result)
{
    calls->stack.top->call.result = result;
    end_recorded_call(&calls->stack, call_stack_pop(&calls->stack), true);
}

static void begin_call(struct reader *reader, struct thread_calls *calls,
                       const struct record *entry)
{
    const struct trace *trace = reader->process->trace;
    const struct syscall_info *info = syscall_by_number(machine_abi, (int32_t)entry->number);
    struct recorded_call *recorded = allocated(malloc(sizeof *recorded));
    *recorded = (struct recorded_call){
        .open = {.call = {.info = info,
                          .abi = machine_abi,
                          .number = (int32_t)entry->number,
                          .arguments = {entry->values[0], entry->values[1], entry->values[2],
                                        entry->values[3], entry->fifth_argument},
                          .stack_pointer = entry->stack,
                          .selected = selection_has(trace->options->calls, info)},
                 .state = CALL_RUNNING,
                 .cpu_ns = UNMEASURED},
        .reader = reader,
        .closes = {was_closed_since},
        .position = reader->position,
        .entry_ticks = entry->ticks,
        .drops = entry->drops};
    /* A restart does not run the entry probe again, so this is always a new call. */
    call_stack_enter(&calls->stack, &recorded->open.call);
    call_stack_push(&calls->stack, &recorded->open);

    struct descriptor_range closed;
    if (!syscall_closed_descriptors(info, entry->values, &closed))
        return;
    closes_note(&reader->closes, closed, reader->position);
    /* Another thread may be given the number before this one's exit is recorded. */
    if (reader->process->thread_count > 1)
        NOTIFY(trace->observers, descriptors_closed, calls->thread, closed);
}

void note_drops(struct reader *reader, uint16_t drops)
{
    if (drops == reader->drops)
        return;
    reader->drops = drops;
    policy_calls_lost(reader->process);
    struct thread_calls *any = hash_get_first(reader->calls_by_key);
    if (any)
        NOTIFY(reader->process->trace->observers, descriptors_closed, any->thread,
               (struct descriptor_range){0, ~0U});
}

static struct thread_calls *find_thread_calls(struct reader *reader, uint64_t key)
{
    if (reader->process->thread_count == 1) /* which may change its key */
        return calls_of(LIST_FIRST(&reader->process->threads));
    if (!reader->latest || reader->latest->key != key)
        reader->latest = lookup_id(reader->calls_by_key, key);
    return reader->latest;
}

static bool is_from_vfork_child(const struct thread_calls *calls, const struct record *record)
{
    const struct recorded_call *vfork = innermost(calls);
    return vfork && !may_have_lost_exit(vfork) &&
           !(record->kind == RECORD_EXIT && record->stack == vfork->open.call.stack_pointer &&
             (int64_t)record->values[0] > 0);
}

void apply_record(void *context, const struct record *record, uint64_t position)
{
    struct reader *reader = context;
    if (record->kind != RECORD_ENTRY && record->kind != RECORD_EXIT)
        return;
    reader->position = position;
    reader->ticks = record->ticks;
    note_drops(reader, record->drops);
    struct thread_calls *calls = find_thread_calls(reader, record->thread);
    if (!calls) {
        reader->lost += record->kind == RECORD_ENTRY;
        return;
    }
    calls->in_vfork = calls->in_vfork && is_from_vfork_child(calls, record);
    if (calls->in_vfork)
        return;
    /* An exit with no entry is of a call that was not selected, or that ptrace is timing. */
    if (record->kind == RECORD_ENTRY)
        begin_call(reader, calls, record);
    else if (call_stack_return(&calls->stack, 0, record->stack))
        end_innermost(calls, (int64_t)record->values[0]);
}

void report_recorded_in_flight(struct thread *thread, struct recorded_call *recorded)
{
    struct call *call = &recorded->open.call;
    if (!call->selected)
        return;
    call->start_ns = entry_time(recorded);
    struct in_flight in_flight = {.operation = call->info->name,
                                  .elapsed_ns = MAX(now_ns() - call->start_ns, 0),
                                  .slept_before_ns = UNMEASURED};
    NOTIFY(thread->process->trace->observers, replayed_in_flight, thread, call, &in_flight,
           &recorded->closes);
    emit_thread_event(thread, (struct event){.kind = EVENT_IN_FLIGHT, .in_flight = &in_flight});
}
