#include "tracer/backends/inline/recorded_calls.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/policy/policy.h"

#include <errno.h>
#include <sys/mman.h>

enum { DONTNEED_LOCKED = 24 };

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

static void note_defect(struct reader *reader, const char *defect, const char *effect)
{
    if (!reader->defect)
        emit_caveat(reader->process->trace, reader->process, "%s, so %s", defect, effect);
    reader->defect = defect;
}

/* Notices the calls after which the records no longer tell the truth. */
static void check_for_defect(struct thread_calls *calls, int64_t result)
{
    struct reader *reader = innermost(calls)->reader;
    const struct call *call = &calls->stack.top->call;
    uint32_t advice = call->arguments[2];
    if (call->info->id == SYSCALL_madvise &&
        (advice == MADV_DONTNEED || advice == DONTNEED_LOCKED) &&
        patch_set_overlaps(reader->patch_set, call->arguments[0], call->arguments[1]))
        note_defect(reader, "it discarded patched code with MADV_DONTNEED",
                    "calls just after that may be missing");
    if (!(call->info->traits & TRAIT_CLONES) || result < 0)
        return;
    /* Such a child writes to this ring, and may be the first to return. */
    if (result == 0 || calls->traced_clones == 0)
        note_defect(reader, "it made a child with CLONE_UNTRACED",
                    "that child's first calls may be counted as its own");
    else
        calls->traced_clones--;
}

void end_innermost(struct thread_calls *calls, int64_t result)
{
    check_for_defect(calls, result);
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

struct thread_calls *find_thread_calls(struct reader *reader, uint64_t key)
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

static void note_latest(struct thread_calls *calls, const struct record *record, uint64_t position)
{
    calls->written_to = MAX(calls->written_to, position + 1);
    if (record->kind > RECORD_EXIT || position < calls->latest_position)
        return;
    calls->latest = *record;
    calls->latest_position = position;
}

void preview_record(void *context, const struct record *record, uint64_t position)
{
    struct thread_calls *calls = find_thread_calls(context, record->thread);
    if (calls && record->kind != RECORD_VOID)
        note_latest(calls, record, position);
}

static void set_signalled(struct recorded_call *recorded, bool signalled)
{
    recorded->open.state = signalled ? CALL_SUSPENDED : CALL_RUNNING;
    recorded->open.signalled = signalled;
    recorded->signal_ticks = recorded->reader->ticks;
}

/* RECORD tells where a stop found the thread: see append_stop. */
static void apply_stop(struct thread_calls *calls, const struct record *record)
{
    struct recorded_call *recorded = innermost(calls);
    if (!recorded)
        return;
    int64_t result = (int64_t)record->values[STOP_RESULT];
    bool at_call = recorded->open.call.stack_pointer == record->stack;
    bool returned = at_call && record->values[STOP_PHASE] == PHASE_AFTER_CALL;
    if (record->kind == RECORD_VFORK) {
        calls->in_vfork = true;
    } else if (record->kind == RECORD_SIGNAL) {
        /* ptrace may yet turn an EINTR into a restart. */
        if (returned && result != -EINTR)
            end_innermost(calls, result);
        else if (at_call || !recorded->open.signalled)
            set_signalled(recorded, true);
    } else if (returned) {
        end_innermost(calls, result);
    } else if (at_call && record->values[STOP_IN_CALL]) {
        set_signalled(recorded, false);
    } else if (at_call) {
        free(CONTAINER_OF(call_stack_pop(&calls->stack), struct recorded_call,
                          open)); /* not begun */
    }
}

void apply_record(void *context, const struct record *record, uint64_t position)
{
    struct reader *reader = context;
    if (record->kind == RECORD_VOID || record->kind > RECORD_VFORK)
        return;
    reader->position = position;
    reader->ticks = record->ticks;
    note_drops(reader, record->drops);
    struct thread_calls *calls = find_thread_calls(reader, record->thread);
    if (!calls) {
        reader->lost += record->kind == RECORD_ENTRY;
        return;
    }
    note_latest(calls, record, position);
    calls->read_to = MAX(calls->read_to, position + 1);
    calls->in_vfork = calls->in_vfork && is_from_vfork_child(calls, record);
    if (calls->in_vfork)
        return;
    /* An exit with no entry is of a call that was not selected, or that ptrace is timing. */
    if (record->kind == RECORD_ENTRY)
        begin_call(reader, calls, record);
    else if (record->kind != RECORD_EXIT)
        apply_stop(calls, record);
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
