#include "tracer/backends/inline/reader.h"

#include "tracer/backends/inline/recorded_calls.h"
#include "tracer/core/emit.h"
#include "tracer/os/proc.h"

#include <errno.h>

static void report_lost(struct reader *reader)
{
    if (reader->lost)
        emit_process_event(reader->process,
                           (struct event){.kind = EVENT_LOST, .lost = reader->lost});
    reader->lost = 0;
}

size_t reader_advance(struct reader *reader, size_t most)
{
    if (ring_backlog(reader->ring) > 0)
        tick_scale_refresh(&reader->shared->scale);
    size_t count = ring_drain(reader->ring, most, apply_record, reader);
    if (count < most)
        note_drops(reader, ring_drops(reader->ring));
    reader->lost += ring_take_lost(reader->ring);
    report_lost(reader);
    return count;
}

const char *reader_defect(const struct reader *reader)
{
    return reader->defect;
}

/* Looks at each record once, which costs a small part of what reading it does. */
static void preview(struct reader *reader)
{
    reader->previewed_to =
        ring_look_ahead(reader->ring, reader->previewed_to, preview_record, reader);
}

static void forget_labels(struct thread *thread)
{
    NOTIFY(thread->process->trace->observers, descriptors_closed, thread,
           (struct descriptor_range){0, ~0U});
}

struct own_records {
    struct reader *reader;
    struct thread_calls *calls;
};

static void apply_if_own(void *context, const struct record *record, uint64_t position)
{
    const struct own_records *own = context;
    if (find_thread_calls(own->reader, record->thread) != own->calls)
        return;
    ring_void_cell(own->reader->ring, position);
    apply_record(own->reader, record, position);
}

/* Reads a thread's records, and leaves any long backlog of the others. */
static void catch_up_with(struct reader *reader, struct thread_calls *calls)
{
    if (ring_backlog(reader->ring) < READER_BATCH || reader->process->thread_count == 1) {
        reader_advance(reader, CELL_COUNT);
        return;
    }
    preview(reader);
    if (calls->read_to >= calls->written_to)
        return;
    /* These calls come out of turn with the closes of other threads. */
    forget_labels(calls->thread);
    ring_look_ahead(reader->ring, calls->read_to, apply_if_own,
                    &(struct own_records){reader, calls});
    forget_labels(calls->thread);
}

/* For a call that ends now, without an exit record. */
static void read_until_now(struct reader *reader, struct thread_calls *calls)
{
    catch_up_with(reader, calls);
    tick_scale_refresh(&reader->shared->scale);
    reader->ticks = reader->shared->scale.latest.ticks;
}

struct reader *reader_new(struct reader_shared *shared, struct process *process, struct ring *ring,
                          const struct patch_set *patch_set)
{
    struct reader *reader = NEW(struct reader);
    reader->shared = shared;
    reader->process = process;
    reader->ring = ring;
    reader->patch_set = patch_set;
    reader->calls_by_key = lookup_by_id_new(NULL);
    return reader;
}

void reader_disable_probes(struct reader *reader)
{
    ring_disable_probes(reader->ring);
}

void reader_free(struct reader *reader)
{
    struct thread *thread;
    reader_advance(reader, CELL_COUNT);
    LIST_FOREACH (thread, &reader->process->threads, siblings)
        reader_unbind(reader, thread);
    ring_close(&reader->shared->rings, reader->ring);
    hash_free(reader->calls_by_key);
    free(reader);
}

static void drop_key(struct reader *reader, struct thread_calls *calls)
{
    if (calls->key)
        hash_remove(reader->calls_by_key, calls);
    calls->key = 0;
    reader->latest = NULL;
}

bool reader_bind(struct reader *reader, struct thread *thread, uint64_t key)
{
    struct thread_calls *calls = calls_of(thread), *holder = lookup_id(reader->calls_by_key, key);
    if (holder)
        return holder == calls;
    if (calls)
        catch_up_with(reader, calls);
    else
        thread->backend_data[BACKEND_INLINE] = calls = NEW(struct thread_calls);
    calls->read_to = ring_head(reader->ring);
    drop_key(reader, calls);
    calls->thread = thread;
    calls->stack.end_call = end_recorded_call;
    calls->key = key;
    lookup_add(reader->calls_by_key, calls);
    if (reader->process->thread_count > 1)
        ring_note_threads(reader->ring, &reader->shared->wanted);
    return true;
}

/* A call that a signal came to may since have been restarted, or jumped out of. */
static bool is_still_in(const struct thread *thread, const struct open_call *open)
{
    struct proc_syscall seen;
    return open->state != CALL_SUSPENDED ||
           (proc_syscall(thread->identity.tid, &seen) &&
            (uint32_t)(open->call.stack_pointer - seen.stack_pointer) <= sizeof(uint64_t));
}

void reader_unbind(struct reader *reader, struct thread *thread)
{
    struct thread_calls *calls = calls_of(thread);
    if (!calls)
        return;
    read_until_now(reader, calls);
    for (struct open_call *open = calls->stack.top; open; open = open->outer) {
        if (is_still_in(thread, open))
            open->state = CALL_RUNNING;
    }
    call_stack_abandon(&calls->stack, NULL);
    report_lost(reader);
    drop_key(reader, calls);
    free(calls);
    thread->backend_data[BACKEND_INLINE] = NULL;
}

void reader_note_clone(struct reader *reader, struct thread *creator, bool is_process)
{
    if (calls_of(creator))
        calls_of(creator)->traced_clones++;
    /* Unread records may close the descriptors that have labels. */
    if (is_process && reader_advance(reader, READER_BATCH) == READER_BATCH)
        forget_labels(creator);
}

static void append(struct reader *reader, const struct thread *thread, struct record record)
{
    if (!calls_of(thread))
        return;
    record.ticks = machine_ticks();
    record.thread = calls_of(thread)->key;
    ring_append(reader->ring, record);
}

static void append_stop(struct reader *reader, const struct thread *thread, uint16_t kind,
                        const struct thread_regs *regs, struct call_position position)
{
    append(reader, thread,
           (struct record){.kind = kind,
                           .values = {[STOP_RESULT] = regs->result,
                                      [STOP_PHASE] = position.phase,
                                      [STOP_IN_CALL] = regs->restarts},
                           .stack = regs->stack_pointer + position.depth});
}

/* The thread's last record if that is an entry, and no later one can have been dropped. */
static const struct record *current_entry(struct reader *reader, const struct thread *thread)
{
    preview(reader);
    const struct thread_calls *calls = calls_of(thread);
    return calls && calls->latest.kind == RECORD_ENTRY &&
                   calls->latest.drops == ring_drops(reader->ring)
               ? &calls->latest
               : NULL;
}

bool reader_begin_vfork(struct reader *reader, struct thread *thread)
{
    if (!current_entry(reader, thread))
        return false;
    append(reader, thread, (struct record){.kind = RECORD_VFORK});
    return true;
}

void reader_add_missed_record(struct reader *reader, struct thread *thread,
                              const struct stub_exit *stub_exit)
{
    const struct record *missed = &stub_exit->missed;
    if (stub_exit->has_unfilled_cell)
        ring_void_cell(reader->ring, stub_exit->cell);
    if (missed->kind == RECORD_EXIT || (missed->kind && ring_records(reader->ring, missed->number)))
        append(reader, thread, *missed);
}

void reader_note_signal(struct reader *reader, struct thread *thread,
                        const struct thread_regs *regs, struct call_position position)
{
    append_stop(reader, thread, RECORD_SIGNAL, regs, position);
    if (calls_of(thread))
        calls_of(thread)->signalled_at = ring_head(reader->ring);
}

/* Has ptrace time the call that the thread is in, or will restart. False if it knows of none. */
static bool hand_to_ptrace(struct thread *thread, const struct recorded_call *recorded)
{
    struct open_call *open = call_stack_current(&thread->calls);
    if (!open || !recorded->open.call.selected)
        return false;
    open->call.selected = true;
    open->call.began_untraced = false;
    open->call.start_ns = entry_time(recorded);
    open->duration_ns = open->call.end_ns - open->call.start_ns;
    return true;
}

void reader_finish_thread(struct reader *reader, struct thread *thread,
                          const struct thread_regs *regs, struct call_position position,
                          bool to_ptrace)
{
    append_stop(reader, thread, RECORD_UNPATCHED, regs, position);
    if (!to_ptrace || !regs->restarts)
        return;
    reader_advance(reader, CELL_COUNT);
    struct recorded_call *recorded = innermost(calls_of(thread));
    if (recorded &&
        recorded->open.call.stack_pointer == (uint32_t)(regs->stack_pointer + position.depth) &&
        hand_to_ptrace(thread, recorded)) {
        call_stack_pop(&calls_of(thread)->stack);
        free(recorded);
    }
}

long reader_claim_eintr(struct reader *reader, struct thread *thread, uint64_t stack_pointer)
{
    const struct record *entry = current_entry(reader, thread);
    const struct thread_calls *calls = calls_of(thread);
    if (!entry || entry->stack != (uint32_t)stack_pointer ||
        MAX(calls->signalled_at, calls->eintr_checked_at) > calls->latest_position)
        return -1;
    reader_accept_eintr(reader, thread);
    return (int32_t)entry->number;
}

void reader_accept_eintr(struct reader *reader, struct thread *thread)
{
    if (calls_of(thread))
        calls_of(thread)->eintr_checked_at = ring_head(reader->ring);
}

void reader_recall_start(struct reader *reader, struct thread *thread, struct call *call)
{
    const struct record *entry = current_entry(reader, thread);
    if (!entry || (int32_t)entry->number != call->number)
        return;
    tick_scale_refresh(&reader->shared->scale);
    call->start_ns = MIN(call->end_ns, ticks_to_time(&reader->shared->scale, entry->ticks));
    CONTAINER_OF(call, struct open_call, call)->entered_by_ns = call->start_ns;
}

void reader_note_exec(struct reader *reader, struct thread *thread)
{
    if (!calls_of(thread))
        return;
    read_until_now(reader, calls_of(thread));
    const struct recorded_call *recorded = innermost(calls_of(thread));
    enum syscall_id id = recorded ? recorded->open.call.info->id : SYSCALL_UNKNOWN;
    if (id == SYSCALL_execve || id == SYSCALL_execveat)
        end_innermost(calls_of(thread), 0);
}

void reader_report_in_flight(struct reader *reader)
{
    preview(reader);
    struct thread *thread;
    LIST_FOREACH (thread, &reader->process->threads, siblings) {
        const struct thread_calls *calls = calls_of(thread);
        struct recorded_call *recorded = innermost(calls);
        if (recorded && calls->read_to >= calls->written_to && !may_have_lost_exit(recorded) &&
            is_still_in(thread, &recorded->open))
            report_recorded_in_flight(thread, recorded);
    }
}
