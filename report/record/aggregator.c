#include "report/record/aggregator.h"

#include "base/clock.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    AGGREGATES_HIGH_WATER = 8192,
    MAX_AGGREGATES = 32768,
    PROCESSES_HIGH_WATER = 256,
    MAX_PROCESSES = 16384,
    RECENT_BITS = 10,
};

static const struct process_identity OVERFLOW_PROCESS = {.serial = UINT64_MAX,
                                                         .name = OTHER_PROCESSES};
static const struct thread_identity OVERFLOW_THREAD = {0};
static const struct stack OVERFLOW_STACK = {0};

struct aggregate_key {
    uint64_t serial;
    const char *operation;
    const struct stack *stack;
    const char *target; /* raw, or NULL */
    enum row_kind kind; /* ROW_SYSCALL also feeds ROW_TARGET, ROW_THREAD and ROW_STACK */
    enum wait_class wait_class;
    struct thread_identity thread;
};

struct aggregate {
    struct aggregate_key key;
    struct process_profile *process;
    struct stats stats;
    char target[];
};

/* The stack of a call in flight, whose symbols are not resolved yet. */
struct unresolved_stack {
    struct process_profile *process;
    size_t call;
    const struct stack *stack;
};

struct aggregator {
    struct profile *profile;
    ARRAY_OF(struct unresolved_stack) unresolved_stacks;
    ARRAY_OF(struct aggregate *) aggregates;
    Hash_table *index;
    struct aggregate *recent[1 << RECENT_BITS]; /* a cache that avoids hashing the target */
};

int64_t epoch_unix_us(struct epoch epoch, int64_t ns)
{
    if (epoch.unix_ns < 0)
        return UNMEASURED;
    return MAX(epoch.unix_ns / NS_PER_US + (ns - epoch.start_ns) / NS_PER_US, 0);
}

static uint64_t hash_without_target(const struct aggregate_key *key)
{
    uint64_t mixed = (uintptr_t)key->operation + (uintptr_t)key->stack * 31 + key->wait_class;
    return (mixed + ((key->serial + key->thread.tid) << 24)) * UINT64_C(0x9e3779b97f4a7c15);
}

static size_t hash_aggregate(const void *entry, size_t bucket_count)
{
    const struct aggregate_key *key = entry;
    size_t length = key->target ? strlen(key->target) : 0;
    return hash_bytes(key->target, length, hash_without_target(key)) % bucket_count;
}

static bool same_aggregate(const void *left_entry, const void *right_entry)
{
    const struct aggregate_key *left = left_entry, *right = right_entry;
    return left->operation == right->operation && left->serial == right->serial &&
           left->stack == right->stack && left->kind == right->kind &&
           left->wait_class == right->wait_class && left->thread.tid == right->thread.tid &&
           memcmp(left->thread.name, right->thread.name, TASK_NAME_SIZE) == 0 &&
           (left->target && right->target ? strcmp(left->target, right->target) == 0
                                          : left->target == right->target);
}

struct aggregator *aggregator_new(const char *host)
{
    struct aggregator *aggregator = NEW(struct aggregator);
    aggregator->profile = profile_new();
    aggregator->profile->runs = 1;
    replace_text(&aggregator->profile->host, copy_text(host));
    aggregator->index = allocated(hash_initialize(0, NULL, hash_aggregate, same_aggregate, NULL));
    return aggregator;
}

bool aggregator_is_filling(const struct aggregator *aggregator)
{
    return aggregator->aggregates.count >= AGGREGATES_HIGH_WATER ||
           aggregator->profile->processes.count >= PROCESSES_HIGH_WATER;
}

static void name_process(struct process_profile *process, const struct process_identity *identity)
{
    process->pid = identity->pid;
    process->ppid = identity->ppid;
    replace_text(&process->name, escape_text(identity->name));
    replace_text(&process->title, escape_text(*identity->title ? identity->title : identity->name));
}

static struct process_profile *process_for(struct aggregator *aggregator,
                                           const struct process_identity *identity)
{
    struct profile *profile = aggregator->profile;
    struct process_profile *process =
        profile_find_process(profile, profile->host, identity->serial);
    if (process)
        return process;
    if (profile->processes.count >= MAX_PROCESSES)
        identity = &OVERFLOW_PROCESS;
    process = profile_process(profile, profile->host, identity->serial);
    name_process(process, identity);
    return process;
}

static struct aggregate *find_or_add_aggregate(struct aggregator *aggregator,
                                               struct aggregate_key key,
                                               const struct process_identity *identity)
{
    struct aggregate *aggregate = hash_lookup(aggregator->index, &key);
    if (aggregate)
        return aggregate;
    struct process_profile *process = process_for(aggregator, identity);
    if (aggregator->aggregates.count >= MAX_AGGREGATES) {
        key.serial = process->id;
        key.thread = OVERFLOW_THREAD;
        key.target = key.target ? OTHER_TARGETS : NULL;
        key.stack = key.stack ? &OVERFLOW_STACK : NULL;
        if ((aggregate = hash_lookup(aggregator->index, &key)))
            return aggregate;
    }
    size_t target_size = key.target ? strlen(key.target) + 1 : 0;
    aggregate = allocated(malloc(sizeof *aggregate + target_size));
    *aggregate = (struct aggregate){.key = key, .process = process};
    if (key.target)
        aggregate->key.target = memcpy(aggregate->target, key.target, target_size);
    lookup_add(aggregator->index, aggregate);
    ARRAY_PUSH(&aggregator->aggregates, aggregate);
    return aggregate;
}

static struct stats *stats_for(struct aggregator *aggregator, const struct aggregate_key *key,
                               const struct process_identity *identity)
{
    struct aggregate **recent = &aggregator->recent[hash_without_target(key) >> (64 - RECENT_BITS)];
    if (!*recent || !same_aggregate(*recent, key))
        *recent = find_or_add_aggregate(aggregator, *key, identity);
    return &(*recent)->stats;
}

static void add_outlier(struct aggregator *aggregator, const struct event *event,
                        struct epoch epoch)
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
        .host = copy_text(aggregator->profile->host),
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
        ARRAY_PUSH(&outlier.suspects, (struct suspect){escape_text(detail->suspects[i].description),
                                                       detail->suspects[i].seen});
    profile_add_outlier(aggregator->profile, span->kind, &outlier);
}

static void add_span(struct aggregator *aggregator, const struct event *event, struct epoch epoch)
{
    const struct span *span = event->span;
    struct aggregate_key key = {
        .serial = event->process->serial,
        .operation = span->operation,
        .stack = span->stack,
        .target = span->target,
        .kind = SPAN_ROW_KINDS[span->kind],
        .wait_class = span->kind == SPAN_SYSCALL ? span->wait_class : WAIT_BLOCKED,
        .thread = *event->thread,
    };
    stats_add(stats_for(aggregator, &key, event->process), span);
    if (key.wait_class == WAIT_IDLE || span->partial || span->unfinished || span->duration_ns < 0)
        return;
    int64_t ended_ns = capped_sum(MAX(span->start_ns - epoch.start_ns, 0), span->duration_ns);
    series_add(&aggregator->profile->series[span->kind], ended_ns, octave_of(span->duration_ns),
               MAX(span->weight, 1));
    /* An unclear futex wait is as often a pool's idle thread as a contended lock. */
    bool may_be_listed = !span->weight && (span->kind != SPAN_WAKEUP || span->wakeup) &&
                         !(span->wait_class == WAIT_UNCLEAR && is_futex(span->operation));
    if (may_be_listed && profile_wants_outlier(aggregator->profile, span->kind, span->duration_ns))
        add_outlier(aggregator, event, epoch);
}

static void add_sample(struct aggregator *aggregator, const struct event *event)
{
    struct aggregate_key key = {
        .serial = event->process->serial,
        .operation = "",
        .stack = event->sample->stack ? event->sample->stack : &OVERFLOW_STACK,
        .kind = ROW_SAMPLE,
    };
    struct stats *stats = stats_for(aggregator, &key, event->process);
    stats->calls++;
    add_to(&stats->total_ns, MAX(event->sample->cpu_ns, 0));
}

static void add_in_flight(struct aggregator *aggregator, struct process_profile *process,
                          const struct event *event)
{
    const struct in_flight *call = event->in_flight;
    if (call->stack)
        ARRAY_PUSH(&aggregator->unresolved_stacks,
                   (struct unresolved_stack){process, process->in_flight.count, call->stack});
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

static void add_process_event(struct aggregator *aggregator, const struct event *event)
{
    struct process_profile *process = process_for(aggregator, event->process);
    if (process->id == event->process->serial)
        name_process(process, event->process);
    if (event->kind == EVENT_IN_FLIGHT)
        add_in_flight(aggregator, process, event);
    else if (event->kind == EVENT_USAGE)
        add_usage(process, event->usage);
    else if (event->kind == EVENT_METHOD)
        set_method(process, event->method);
    else if (event->kind == EVENT_PROCESS_ENDED)
        process->ended = true;
}

void aggregator_add(struct aggregator *aggregator, const struct event *event, struct epoch epoch)
{
    if (event->kind == EVENT_SPAN) {
        add_span(aggregator, event, epoch);
    } else if (event->kind == EVENT_SAMPLE) {
        add_sample(aggregator, event);
    } else if (event->kind == EVENT_FLUSH) {
        profile_replace_in_flight(aggregator->profile);
        aggregator->unresolved_stacks.count = 0;
    } else if (event->kind == EVENT_LOST) {
        add_to(&aggregator->profile->lost, (int64_t)MIN(event->lost, (uint64_t)MAX_COUNT));
    } else if (event->kind == EVENT_CAVEAT || event->kind == EVENT_WARNING) {
        AUTO_FREE char *text = escape_text(event->text);
        profile_add_caveat(aggregator->profile, text);
    } else {
        add_process_event(aggregator, event);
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

static struct stats *row_for(const struct aggregate *aggregate, enum row_kind kind,
                             const char *operation, const char *label)
{
    struct row_key key = {kind, aggregate->key.wait_class, 0, operation, label};
    if (kind == ROW_THREAD || kind == ROW_WAKEUP) {
        AUTO_FREE char *name = escape_text(aggregate->key.thread.name);
        key.tid = aggregate->key.thread.tid;
        key.label = key.tid ? "" : OTHER_THREADS;
        if (key.tid)
            process_name_thread(aggregate->process, key.tid, name);
    }
    return process_stats(aggregate->process, &key);
}

static void divide_into_rows(const struct aggregate *aggregate)
{
    const struct stats *stats = &aggregate->stats;
    const struct aggregate_key *key = &aggregate->key;
    AUTO_FREE char *operation = escape_text(key->operation);
    AUTO_FREE char *target = escape_text(key->target);
    if (key->kind == ROW_SYSCALL) {
        stats_merge(row_for(aggregate, ROW_SYSCALL, operation, ""), stats);
        stats_merge(row_for(aggregate, ROW_THREAD, operation, ""), stats);
        if (target)
            stats_merge(row_for(aggregate, ROW_TARGET, operation, target), stats);
    } else if (key->kind != ROW_SAMPLE) {
        stats_merge(row_for(aggregate, key->kind, "", target ? target : "(unknown)"), stats);
    }
    if (key->stack && (key->kind == ROW_SYSCALL || key->kind == ROW_SAMPLE)) {
        AUTO_FREE char *stack = stack_as_text(key->stack);
        enum row_kind kind = key->kind == ROW_SAMPLE ? ROW_SAMPLE : ROW_STACK;
        stats_merge(row_for(aggregate, kind, operation, stack),
                    &(struct stats){.calls = stats->calls,
                                    .partial = stats->partial,
                                    .estimated = stats->estimated,
                                    .total_ns = stats->total_ns});
    }
}

struct profile *aggregator_finish(struct aggregator *aggregator)
{
    struct profile *profile = aggregator->profile;
    ARRAY_FOREACH (aggregate, &aggregator->aggregates)
        divide_into_rows(*aggregate);
    ARRAY_FOREACH (unresolved, &aggregator->unresolved_stacks)
        unresolved->process->in_flight.items[unresolved->call].stack =
            stack_as_text(unresolved->stack);
    if (aggregator->aggregates.count > MAX_AGGREGATES)
        profile_add_caveat(profile, "the report fell behind: some calls lack their target, thread "
                                    "and stack, but all are counted");
    aggregator->profile = NULL;
    aggregator_free(aggregator);
    return profile;
}

void aggregator_free(struct aggregator *aggregator)
{
    ARRAY_FOREACH (aggregate, &aggregator->aggregates) {
        stats_clear(&(*aggregate)->stats);
        free(*aggregate);
    }
    free(aggregator->aggregates.items);
    free(aggregator->unresolved_stacks.items);
    hash_free(aggregator->index);
    profile_free(aggregator->profile);
    free(aggregator);
}
