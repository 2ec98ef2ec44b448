/* --faults: times major page faults, and names what backs the page. It stops no thread. */
#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/observers/faults/fault_feed.h"
#include "tracer/observers/faults/regions.h"
#include "tracer/os/proc.h"
#include "tracer/os/refusal.h"

#include <errno.h>
#include <string.h>

#define DELIVERY_PERIOD_NS (100 * NS_PER_MS)
enum { MAPS_INTERVAL_FACTOR = 50 }; /* reading a process's maps takes at most 2% of the time */
enum { STALE_REGIONS_ALLOWED = 4096 };

struct fault {
    pid_t tid;
    uint64_t address;
    int64_t end_ns;
    int64_t duration_ns;
    uint64_t inode;
    char *backing; /* NULL if unknown */
};

struct faulting_process {
    uint64_t pid;
    struct process *process;
    range_map regions;
    size_t live_region_count; /* when last read */
    ARRAY_OF(struct fault) undelivered;
    int64_t accounted; /* the kernel's count at the start, and all faults delivered since */
    bool has_new_events;
    bool partly_unwatched;
    struct maps maps; /* empty except during a delivery */
    int64_t maps_read_ns;
    int64_t maps_due_ns;
};

struct faults {
    struct trace *trace;
    struct fault_feed *feed; /* NULL if refused, or while no process is traced */
    Hash_table *processes;
    ARRAY_OF(struct faulting_process *) with_new_events;
    bool explained_untimed;
};

static struct faulting_process *state_of(const struct process *process)
{
    return process->observed[OBSERVER_FAULTS];
}

static void note_event(struct faulting_process *state, const struct memory_event *event)
{
    if (event->kind == NEW_MAPPING) {
        struct mapping mapping = {.start = event->address,
                                  .end = event->address + event->size,
                                  .inode = event->inode,
                                  .path = event->path};
        regions_add(&state->regions, mapping, event->time_ns);
        return;
    }
    const struct mapping *region = range_map_find(&state->regions, event->address);
    ARRAY_PUSH(&state->undelivered,
               (struct fault){.tid = event->tid,
                              .address = event->address,
                              .end_ns = event->time_ns,
                              .duration_ns = event->duration_ns,
                              .inode = region ? region->inode : 0,
                              .backing = region ? copy_text(region->path) : NULL});
}

static void emit_lost(const struct faults *self, const struct process *process, uint64_t count)
{
    emit(&self->trace->sink, &(struct event){.kind = EVENT_LOST,
                                             .process = process ? &process->identity : NULL,
                                             .lost = count});
}

static void take_events(struct faults *self)
{
    struct memory_events events = fault_feed_take(self->feed);
    ARRAY_FOREACH (event, &events.list) {
        struct faulting_process *state = lookup_id(self->processes, event->pid);
        if (!state || event->kind == THREAD_EXIT)
            continue;
        note_event(state, event);
        if (!state->has_new_events)
            ARRAY_PUSH(&self->with_new_events, state);
        state->has_new_events = true;
    }
    if (events.lost)
        emit_lost(self, NULL, events.lost);
    memory_events_free(&events);
}

static void read_maps(struct faulting_process *state)
{
    struct thread *thread = LIST_FIRST(&state->process->threads);
    state->maps_read_ns = now_ns();
    state->maps = maps_read(thread ? thread->identity.tid : (pid_t)state->pid);
    int64_t now = now_ns();
    state->maps_due_ns = now + MAPS_INTERVAL_FACTOR * (now - state->maps_read_ns);
}

static void update_regions(struct faulting_process *state)
{
    if (state->maps.mappings.count) {
        regions_replace(&state->regions, &state->maps, state->maps_read_ns);
        state->live_region_count = state->regions.count;
    }
    maps_free(&state->maps);
}

static bool wants_maps(const struct faulting_process *state)
{
    ARRAY_FOREACH (fault, &state->undelivered) {
        if (!fault->backing && now_ns() - state->maps_read_ns > DELIVERY_PERIOD_NS)
            return true;
    }
    bool many_stale = state->regions.count > 2 * state->live_region_count + STALE_REGIONS_ALLOWED;
    return (state->undelivered.count || many_stale) && now_ns() >= state->maps_due_ns;
}

/* The kernel writes no record of mremap or munmap, so the records may name nothing at an address,
 * or what was mapped there before. /proc/PID/maps is right, unless the address was mapped again
 * since the fault. */
static void correct_from_maps(const struct faulting_process *state, struct fault *fault)
{
    const struct mapping *mapping = maps_find(&state->maps, fault->address);
    const struct mapped_region *region = range_map_find(&state->regions, fault->address);
    if (!mapping || (region && region->mapped_ns > fault->end_ns))
        return;
    bool mapped_since_read = region && region->mapped_ns >= state->maps_read_ns;
    if (fault->backing && (mapped_since_read || !mapping->inode || mapping->inode == fault->inode))
        return;
    free(fault->backing);
    fault->backing = name_backing(mapping->path);
}

static struct thread_identity identify_thread(const struct process *process, pid_t tid)
{
    struct thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        if (thread->identity.tid == tid)
            return thread->identity;
    }
    struct thread_identity gone = {.tid = tid};
    memcpy(gone.name, process->identity.name, sizeof gone.name);
    return gone;
}

static void emit_fault(const struct faults *self, const struct process *process,
                       const struct thread_identity *thread, struct span span)
{
    span.kind = SPAN_FAULT;
    span.operation = "major fault";
    span.cpu_ns = UNMEASURED;
    span.wait_class = WAIT_BLOCKED;
    emit(&self->trace->sink,
         &(struct event){
             .kind = EVENT_SPAN, .process = &process->identity, .thread = thread, .span = &span});
}

static void deliver_process(const struct faults *self, struct faulting_process *state)
{
    struct thread_identity thread = {0};
    uint64_t lost_starts = 0;
    ARRAY_FOREACH (fault, &state->undelivered) {
        correct_from_maps(state, fault);
        if (thread.tid != fault->tid)
            thread = identify_thread(state->process, fault->tid);
        bool timed = fault->duration_ns != UNMEASURED;
        emit_fault(self, state->process, &thread,
                   (struct span){.start_ns = fault->end_ns - (timed ? fault->duration_ns : 0),
                                 .duration_ns = fault->duration_ns,
                                 .weight = timed ? 0 : 1,
                                 .target = fault->backing ?: "[unknown]"});
        lost_starts += !timed;
        free(fault->backing);
    }
    if (lost_starts)
        emit_lost(self, state->process, lost_starts);
    state->accounted += state->undelivered.count;
    state->undelivered.count = 0;
    state->has_new_events = false;
    update_regions(state);
}

static void deliver(struct faults *self)
{
    if (!self->feed)
        return;
    take_events(self);
    bool read_any = false;
    ARRAY_FOREACH (state, &self->with_new_events) {
        if (wants_maps(*state)) {
            read_maps(*state);
            read_any = true;
        }
    }
    /* Take the mmap records up to now, to learn which addresses changed after their faults. */
    if (read_any)
        take_events(self);
    ARRAY_FOREACH (state, &self->with_new_events)
        deliver_process(self, *state);
    self->with_new_events.count = 0;
}

static int64_t kernel_count(const struct faulting_process *state)
{
    struct proc_stat stat;
    return proc_process_stat((pid_t)state->pid, &stat) ? stat.major_faults : UNMEASURED;
}

/* Delivers what the kernel counted and perf did not show, so that the total is the kernel's. */
static void deliver_and_reconcile(struct faults *self, struct faulting_process *state)
{
    int64_t count = kernel_count(state);
    deliver(self);
    if (count <= state->accounted)
        return;
    struct thread_identity leader = identify_thread(state->process, (pid_t)state->pid);
    emit_fault(self, state->process, &leader,
               (struct span){.start_ns = now_ns(),
                             .duration_ns = UNMEASURED,
                             .weight = count - state->accounted,
                             .target = "[not timed]"});
    state->accounted = count;
    if (self->feed && !state->partly_unwatched && !self->explained_untimed) {
        emit_caveat(self->trace, NULL,
                    "major faults under [not timed] are counted from /proc: the kernel took them "
                    "inside system calls, or their records were lost");
        self->explained_untimed = true;
    }
}

static void ask_for_tick(void *argument)
{
    const struct faults *self = argument;
    trace_request_tick(self->trace);
}

static void open_feed(struct faults *self)
{
    self->feed = fault_feed_new(ask_for_tick, self);
    if (self->feed) {
        ask_for_tick(self);
        return;
    }
    AUTO_FREE char *cause = explain_perf_refusal(errno);
    emit_caveat(self->trace, NULL,
                "major faults are counted from /proc, without times or files: %s", cause);
}

static void process_started(void *observer, struct process *process, const struct origin *origin)
{
    struct faults *self = observer;
    if (hash_get_n_entries(self->processes) == 0)
        open_feed(self);
    struct faulting_process *state = NEW(struct faulting_process);
    state->pid = process->identity.pid;
    state->process = process;
    state->accounted = origin->kind == ORIGIN_CLONED ? 0 : MAX(0, kernel_count(state));
    process->observed[OBSERVER_FAULTS] = lookup_add(self->processes, state);
    if (self->feed) {
        read_maps(state);
        update_regions(state);
    }
}

static void thread_started(void *observer, struct thread *thread, const struct origin *origin)
{
    struct faults *self = observer;
    struct faulting_process *state = state_of(thread->process);
    bool inherits_watch = origin->kind == ORIGIN_CLONED;
    if (!self->feed || inherits_watch || fault_feed_watch(self->feed, thread->identity.tid))
        return;
    if (errno == ESRCH || state->partly_unwatched)
        return;
    AUTO_FREE char *cause = explain_perf_refusal(errno);
    emit_caveat(self->trace, thread->process,
                "some major faults are counted from /proc, without times or files: %s", cause);
    state->partly_unwatched = true;
}

/* Faults are delivered while their thread still has its name. */
static void deliver_for_thread(void *observer, struct thread *thread UNUSED)
{
    deliver(observer);
}

static void process_ended(void *observer, struct process *process)
{
    struct faults *self = observer;
    struct faulting_process *state = state_of(process);
    deliver_and_reconcile(self, state);
    hash_remove(self->processes, state);
    range_map_clear(&state->regions);
    free(state->undelivered.items);
    free(state);
    if (hash_get_n_entries(self->processes) == 0) {
        fault_feed_free(self->feed);
        self->feed = NULL;
    }
}

static int64_t tick(void *observer, int64_t now)
{
    struct faults *self = observer;
    deliver(self);
    return self->feed ? now + DELIVERY_PERIOD_NS : NEVER;
}

static void flush(void *observer)
{
    struct faults *self = observer;
    for (struct faulting_process *state = hash_get_first(self->processes); state;
         state = hash_get_next(self->processes, state))
        deliver_and_reconcile(self, state);
}

static void *open_faults(struct trace *trace, char **error UNUSED)
{
    if (!trace->options->faults)
        return NULL;
    struct faults *self = NEW(struct faults);
    self->trace = trace;
    self->processes = lookup_by_id_new(NULL);
    return self;
}

static void close_faults(void *observer)
{
    struct faults *self = observer;
    hash_free(self->processes);
    free(self->with_new_events.items);
    free(self);
}

const struct observer faults_observer = {
    .tasks = {.open = open_faults,
              .close = close_faults,
              .process_started = process_started,
              .thread_started = thread_started,
              .image_replaced = deliver_for_thread,
              .thread_ended = deliver_for_thread,
              .process_ended = process_ended,
              .tick = tick,
              .flush = flush},
};
