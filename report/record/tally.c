#include "report/record/tally.h"

#include "base/clock.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    CELLS_FILLING = 8192,
    CELLS_FULL = 32768,
    PROCESSES_FILLING = 256,
    PROCESSES_FULL = 16384,
    RECENT_BITS = 10,
};

static const struct process_identity OVERFLOW_PROCESS = {.serial = UINT64_MAX,
                                                         .name = OTHER_PROCESSES};
static const struct thread_identity OVERFLOW_THREAD = {0};
static const struct stack OVERFLOW_STACK = {0};

struct cell_key {
    uint64_t serial;
    const char *operation;
    const struct stack *stack;
    const char *target; /* raw, or NULL */
    enum row_kind kind; /* ROW_SYSCALL stands for all three, and any kind for ROW_STACK too */
    enum wait_class wait_class;
    struct thread_identity thread;
};

struct tally_cell {
    struct cell_key key;
    struct process_profile *process;
    struct stats stats;
    char target[];
};

/* The stack of a call in flight, whose frames have yet to be named. */
struct unnamed_stack {
    struct process_profile *process;
    size_t call;
    const struct stack *stack;
};

struct tally {
    struct profile *profile;
    ARRAY_OF(struct unnamed_stack) unnamed_stacks;
    ARRAY_OF(struct tally_cell *) cells;
    Hash_table *index;
    struct tally_cell *recent[1 << RECENT_BITS]; /* saves hashing the target */
};

int64_t epoch_unix_us(struct epoch epoch, int64_t ns)
{
    if (epoch.unix_ns < 0)
        return UNMEASURED;
    return MAX(epoch.unix_ns / NS_PER_US + (ns - epoch.start_ns) / NS_PER_US, 0);
}

static uint64_t hash_less_target(const struct cell_key *key)
{
    uint64_t mixed = (uintptr_t)key->operation + (uintptr_t)key->stack * 31 + key->wait_class;
    return (mixed + ((key->serial + key->thread.tid) << 24)) * UINT64_C(0x9e3779b97f4a7c15);
}

static size_t hash_cell(const void *entry, size_t bucket_count)
{
    const struct cell_key *key = entry;
    size_t length = key->target ? strlen(key->target) : 0;
    return hash_bytes(key->target, length, hash_less_target(key)) % bucket_count;
}

static bool same_cell(const void *left_entry, const void *right_entry)
{
    const struct cell_key *left = left_entry, *right = right_entry;
    return left->operation == right->operation && left->serial == right->serial &&
           left->stack == right->stack && left->kind == right->kind &&
           left->wait_class == right->wait_class && left->thread.tid == right->thread.tid &&
           memcmp(left->thread.name, right->thread.name, TASK_NAME_SIZE) == 0 &&
           (left->target && right->target ? strcmp(left->target, right->target) == 0
                                          : left->target == right->target);
}

struct tally *tally_new(const char *host)
{
    struct tally *tally = NEW(struct tally);
    tally->profile = profile_new();
    tally->profile->runs = 1;
    replace_text(&tally->profile->host, copy_text(host));
    tally->index = allocated(hash_initialize(0, NULL, hash_cell, same_cell, NULL));
    return tally;
}

bool tally_is_filling(const struct tally *tally)
{
    return tally->cells.count >= CELLS_FILLING ||
           tally->profile->processes.count >= PROCESSES_FILLING;
}

static void name_process(struct process_profile *process, const struct process_identity *identity)
{
    process->pid = identity->pid;
    process->ppid = identity->ppid;
    replace_text(&process->name, escape_text(identity->name));
    replace_text(&process->title, escape_text(*identity->title ? identity->title : identity->name));
}

static struct process_profile *process_for(struct tally *tally,
                                           const struct process_identity *identity)
{
    struct profile *profile = tally->profile;
    struct process_profile *process =
        profile_find_process(profile, profile->host, identity->serial);
    if (process)
        return process;
    if (profile->processes.count >= PROCESSES_FULL)
        identity = &OVERFLOW_PROCESS;
    process = profile_process(profile, profile->host, identity->serial);
    name_process(process, identity);
    return process;
}

static struct tally_cell *find_or_add_cell(struct tally *tally, struct cell_key key,
                                           const struct process_identity *identity)
{
    struct tally_cell *cell = hash_lookup(tally->index, &key);
    if (cell)
        return cell;
    struct process_profile *process = process_for(tally, identity);
    if (tally->cells.count >= CELLS_FULL) {
        key.serial = process->id;
        key.thread = OVERFLOW_THREAD;
        key.target = key.target ? OTHER_TARGETS : NULL;
        key.stack = key.stack ? &OVERFLOW_STACK : NULL;
        if ((cell = hash_lookup(tally->index, &key)))
            return cell;
    }
    size_t target_size = key.target ? strlen(key.target) + 1 : 0;
    cell = allocated(malloc(sizeof *cell + target_size));
    *cell = (struct tally_cell){.key = key, .process = process};
    if (key.target)
        cell->key.target = memcpy(cell->target, key.target, target_size);
    lookup_add(tally->index, cell);
    ARRAY_PUSH(&tally->cells, cell);
    return cell;
}

static struct stats *stats_for(struct tally *tally, const struct cell_key *key,
                               const struct process_identity *identity)
{
    struct tally_cell **recent = &tally->recent[hash_less_target(key) >> (64 - RECENT_BITS)];
    if (!*recent || !same_cell(*recent, key))
        *recent = find_or_add_cell(tally, *key, identity);
    return &(*recent)->stats;
}

static void add_outlier(struct tally *tally, const struct event *event, struct epoch epoch)
{
    static const struct wakeup_detail no_detail = {.cpu = -1,
                                                   .timer_slack_ns = UNMEASURED,
                                                   .timer_wait_ns = UNMEASURED,
                                                   .cpu_wait_ns = UNMEASURED};
    const struct span *span = event->span;
    const struct wakeup_detail *detail = span->wakeup ? span->wakeup : &no_detail;
    struct outlier outlier = {
        .unix_us = epoch_unix_us(epoch, span->start_ns),
        .duration_ns = span->duration_ns,
        .pid = event->process->pid,
        .tid = event->thread->tid,
        .host = copy_text(tally->profile->host),
        .thread = escape_text(event->thread->name),
        .operation = escape_text(span->operation),
        .target = escape_text(span->target),
        .arguments = escape_text(span->arguments),
        .error = MAX(span->error, 0),
        .unclear = span->wait_class == WAIT_UNCLEAR,
        .policy = escape_text(detail->policy),
        .cpu = detail->cpu,
        .timer_slack_ns = detail->timer_slack_ns,
        .timer_wait_ns = detail->timer_wait_ns,
        .cpu_wait_ns = detail->cpu_wait_ns,
    };
    for (size_t i = 0; i < detail->suspect_count; i++)
        ARRAY_PUSH(&outlier.suspects,
                   (struct named_suspect){escape_text(detail->suspects[i].description),
                                          detail->suspects[i].seen});
    profile_add_outlier(tally->profile, span->kind, &outlier);
}

static void add_span(struct tally *tally, const struct event *event, struct epoch epoch)
{
    const struct span *span = event->span;
    struct cell_key key = {
        .serial = event->process->serial,
        .operation = span->operation,
        .stack = span->stack,
        .target = span->target,
        .kind = SPAN_ROW_KINDS[span->kind],
        .wait_class = span->kind == SPAN_SYSCALL ? span->wait_class : WAIT_BLOCKED,
        .thread = *event->thread,
    };
    stats_add(stats_for(tally, &key, event->process), span);
    if (key.wait_class == WAIT_IDLE || span->partial || span->unfinished || span->duration_ns < 0)
        return;
    int64_t ended_ns = capped_sum(MAX(span->start_ns - epoch.start_ns, 0), span->duration_ns);
    series_add(&tally->profile->series[span->kind], ended_ns, octave_of(span->duration_ns),
               MAX(span->weight, 1));
    /* An unclear futex wait is as often a pool's idle thread as a contended lock. */
    bool is_notable = !span->weight && (span->kind != SPAN_WAKEUP || span->wakeup) &&
                      !(span->wait_class == WAIT_UNCLEAR && is_futex(span->operation));
    if (is_notable && profile_wants_outlier(tally->profile, span->kind, span->duration_ns))
        add_outlier(tally, event, epoch);
}

static void add_sample(struct tally *tally, const struct event *event)
{
    struct cell_key key = {
        .serial = event->process->serial,
        .operation = "",
        .stack = event->sample->stack ? event->sample->stack : &OVERFLOW_STACK,
        .kind = ROW_SAMPLE,
    };
    struct stats *stats = stats_for(tally, &key, event->process);
    stats->calls++;
    add_to(&stats->total_ns, MAX(event->sample->cpu_ns, 0));
}

static void add_in_flight(struct tally *tally, struct process_profile *process,
                          const struct event *event)
{
    const struct in_flight *call = event->in_flight;
    if (call->stack)
        ARRAY_PUSH(&tally->unnamed_stacks,
                   (struct unnamed_stack){process, process->in_flight.count, call->stack});
    ARRAY_PUSH(&process->in_flight, (struct waiting_call){
                                        .tid = event->thread->tid,
                                        .thread = escape_text(event->thread->name),
                                        .operation = escape_text(call->operation),
                                        .target = escape_text(call->target),
                                        .arguments = escape_text(call->arguments),
                                        .holder = escape_text(call->holder),
                                        .elapsed_ns = MAX(call->elapsed_ns, UNMEASURED),
                                        .slept_before_ns = MAX(call->slept_before_ns, UNMEASURED),
                                        .wait_class = call->wait_class,
                                    });
}

static void add_usage(struct process_profile *process, const struct usage *usage)
{
    usage_add(&process->usage, usage);
    /* Rounded as in a saved run, so that both give the same report. */
    if (usage->busiest_tracing_share >= 0)
        process->usage.busiest_tracing_share =
            round(MIN(usage->busiest_tracing_share, 1) * 1e6) / 1e6;
}

static void set_method(struct process_profile *process, const struct method *method)
{
    replace_text(&process->engine, escape_text(method->engine));
    replace_text(&process->clock, escape_text(method->clock));
    replace_text(&process->fallback_reason, escape_text(method->fallback_reason));
    process->resolution_ns = MAX(method->resolution_ns, 0);
}

static void add_process_event(struct tally *tally, const struct event *event)
{
    struct process_profile *process = process_for(tally, event->process);
    if (process->id == event->process->serial)
        name_process(process, event->process);
    if (event->kind == EVENT_IN_FLIGHT)
        add_in_flight(tally, process, event);
    else if (event->kind == EVENT_USAGE)
        add_usage(process, event->usage);
    else if (event->kind == EVENT_METHOD)
        set_method(process, event->method);
    else if (event->kind == EVENT_PROCESS_ENDED)
        process->ended = true;
}

void tally_add(struct tally *tally, const struct event *event, struct epoch epoch)
{
    if (event->kind == EVENT_SPAN) {
        add_span(tally, event, epoch);
    } else if (event->kind == EVENT_SAMPLE) {
        add_sample(tally, event);
    } else if (event->kind == EVENT_LOST) {
        add_to(&tally->profile->lost, (int64_t)MIN(event->lost, (uint64_t)MAX_COUNT));
    } else if (event->kind == EVENT_CAVEAT || event->kind == EVENT_WARNING) {
        AUTO_FREE char *text = escape_text(event->text);
        profile_add_caveat(tally->profile, text);
    } else {
        add_process_event(tally, event);
    }
}

static char *stack_as_text(const struct stack *stack)
{
    if (stack == &OVERFLOW_STACK)
        return copy_text(OTHER_STACKS);
    char *text = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    for (size_t i = stack->depth; i-- > 0;) {
        const struct frame *frame = stack->frames[i];
        AUTO_FREE char *function = escape_text(frame->function(frame));
        AUTO_FREE char *library = escape_text(frame->library);
        fprintf(out, "%s\t%s\n", function ? function : "(unknown)", library ? library : "");
    }
    if (stack->depth == 0)
        fputs("(unknown)\t(unknown)\n", out);
    fclose(out);
    return allocated(text);
}

static struct stats *row_for(const struct tally_cell *cell, enum row_kind kind,
                             const char *operation, const char *label)
{
    struct row_key key = {kind, cell->key.wait_class, 0, operation, label};
    if (kind == ROW_THREAD || kind == ROW_WAKEUP) {
        AUTO_FREE char *name = escape_text(cell->key.thread.name);
        key.tid = cell->key.thread.tid;
        key.label = key.tid ? "" : OTHER_THREADS;
        if (key.tid)
            process_name_thread(cell->process, key.tid, name);
    }
    return process_stats(cell->process, &key);
}

static void divide_into_rows(const struct tally_cell *cell)
{
    const struct stats *stats = &cell->stats;
    AUTO_FREE char *operation = escape_text(cell->key.operation);
    AUTO_FREE char *target = escape_text(cell->key.target);
    if (cell->key.kind == ROW_SYSCALL) {
        stats_merge(row_for(cell, ROW_SYSCALL, operation, ""), stats);
        stats_merge(row_for(cell, ROW_THREAD, operation, ""), stats);
        if (target)
            stats_merge(row_for(cell, ROW_TARGET, operation, target), stats);
    } else if (cell->key.kind != ROW_SAMPLE) {
        stats_merge(row_for(cell, cell->key.kind, "", target ? target : "(unknown)"), stats);
    }
    if (cell->key.stack && (cell->key.kind == ROW_SYSCALL || cell->key.kind == ROW_SAMPLE)) {
        AUTO_FREE char *stack = stack_as_text(cell->key.stack);
        enum row_kind kind = cell->key.kind == ROW_SAMPLE ? ROW_SAMPLE : ROW_STACK;
        stats_merge(row_for(cell, kind, operation, stack),
                    &(struct stats){.calls = stats->calls,
                                    .partial = stats->partial,
                                    .estimated = stats->estimated,
                                    .total_ns = stats->total_ns});
    }
}

struct profile *tally_finish(struct tally *tally)
{
    struct profile *profile = tally->profile;
    ARRAY_FOREACH (cell, &tally->cells)
        divide_into_rows(*cell);
    ARRAY_FOREACH (unnamed, &tally->unnamed_stacks)
        unnamed->process->in_flight.items[unnamed->call].stack = stack_as_text(unnamed->stack);
    if (tally->cells.count > CELLS_FULL)
        profile_add_caveat(profile, "the report fell behind: some calls lack their target, thread "
                                    "and stack, but all are counted");
    tally->profile = NULL;
    tally_free(tally);
    return profile;
}

void tally_free(struct tally *tally)
{
    ARRAY_FOREACH (cell, &tally->cells) {
        stats_clear(&(*cell)->stats);
        free(*cell);
    }
    free(tally->cells.items);
    free(tally->unnamed_stacks.items);
    hash_free(tally->index);
    profile_free(tally->profile);
    free(tally);
}
