#include "report/profile/trim.h"

#include <string.h>

static struct outlier copy_outlier(const struct outlier *from)
{
    struct outlier copy = *from;
    copy.host = copy_text(from->host);
    copy.thread = copy_text(from->thread);
    copy.operation = copy_text(from->operation);
    copy.target = copy_text(from->target);
    copy.arguments = copy_text(from->arguments);
    copy.policy = copy_text(from->policy);
    memset(&copy.suspects, 0, sizeof copy.suspects);
    ARRAY_FOREACH (suspect, &from->suspects)
        ARRAY_PUSH(&copy.suspects,
                   (struct suspect){copy_text(suspect->description), suspect->seen});
    return copy;
}

static void add_in_flight(struct process_profile *into, const struct process_profile *from)
{
    ARRAY_FOREACH (call, &from->in_flight) {
        struct waiting_call copy = *call;
        copy.thread = copy_text(call->thread);
        copy.operation = copy_text(call->operation);
        copy.target = copy_text(call->target);
        copy.arguments = copy_text(call->arguments);
        copy.holder = copy_text(call->holder);
        copy.stack = copy_text(call->stack);
        ARRAY_PUSH(&into->in_flight, copy);
    }
}

/* FROM is the later one, so its names and method win. */
static void merge_process(struct process_profile *into, const struct process_profile *from)
{
    /* A span may be delivered after its process has ended, under an older name. */
    if (!into->ended) {
        into->pid = from->pid;
        into->ppid = from->ppid;
        replace_text(&into->name, copy_text(from->name));
        replace_text(&into->title, copy_text(from->title));
    }
    into->ended |= from->ended;
    if (from->engine) {
        replace_text(&into->engine, copy_text(from->engine));
        replace_text(&into->clock, copy_text(from->clock));
        into->resolution_ns = from->resolution_ns;
        replace_text(&into->fallback_reason, copy_text(from->fallback_reason));
    }
    process_add(into, from);
    add_in_flight(into, from);
}

static void merge_all_but_processes(struct profile *total, const struct profile *from)
{
    if (total->runs == 0)
        replace_text(&total->host, copy_text(from->host));
    else if (from->runs > 0 && strcmp(total->host, from->host) != 0)
        total->host[0] = '\0';
    if (from->start_unix_us >= 0 &&
        (total->start_unix_us < 0 || from->start_unix_us < total->start_unix_us))
        total->start_unix_us = from->start_unix_us;
    add_to(&total->duration_ns, from->duration_ns);
    add_to(&total->lost, from->lost);
    add_to(&total->dropped_lines, from->dropped_lines);
    ARRAY_FOREACH (caveat, &from->caveats)
        profile_add_caveat(total, *caveat);
    for (int kind = 0; kind < SPAN_KIND_COUNT; kind++) {
        series_merge(&total->series[kind], from->series[kind]);
        ARRAY_FOREACH (outlier, &from->slowest[kind]) {
            if (!profile_wants_outlier(total, kind, outlier->duration_ns))
                break;
            struct outlier copy = copy_outlier(outlier);
            profile_add_outlier(total, kind, &copy);
        }
    }
}

void profile_replace_in_flight(struct profile *profile)
{
    profile->replaces_in_flight = true;
    ARRAY_FOREACH (process, &profile->processes)
        process_clear_in_flight(*process);
}

static void begin_interval(struct profile *total, const struct profile *interval)
{
    merge_all_but_processes(total, interval);
    total->runs = MAX(total->runs, interval->runs);
    if (interval->replaces_in_flight)
        profile_replace_in_flight(total);
}

static void merge_next_interval(struct process_profile *into, const struct process_profile *from)
{
    merge_process(into, from);
    into->members = from->members;
    /* The share covers the whole trace so far, so it can fall. */
    if (from->usage.busiest_tracing_share >= 0)
        into->usage.busiest_tracing_share = from->usage.busiest_tracing_share;
}

void profile_append(struct profile *total, const struct profile *interval)
{
    begin_interval(total, interval);
    ARRAY_FOREACH (from, &interval->processes)
        merge_next_interval(profile_process(total, (*from)->host, (*from)->id), *from);
    profile_trim(total);
}

void profile_absorb(struct profile *total, struct profile *interval)
{
    begin_interval(total, interval);
    ARRAY_FOREACH (from, &interval->processes) {
        struct process_profile *into = lookup_add(total->process_index, *from);
        if (into == *from) {
            ARRAY_PUSH(&total->processes, into);
        } else {
            merge_next_interval(into, *from);
            process_free(*from);
        }
    }
    interval->processes.count = 0;
    profile_free(interval);
    profile_trim(total);
}

/* The rows of a loaded run lie scattered among the freed nodes of its JSON. Copying them, and not
 * moving them, keeps the heap from fragmenting, which would slow a merge of many runs by half. */
void profile_merge(struct profile *total, struct profile *run)
{
    merge_all_but_processes(total, run);
    add_to(&total->runs, run->runs);
    ARRAY_FOREACH (from, &run->processes) {
        bool is_new = !profile_find_process(total, (*from)->host, (*from)->id);
        struct process_profile *into = profile_process(total, (*from)->host, (*from)->id);
        merge_process(into, *from);
        if (is_new)
            into->members = (*from)->members;
        else if ((*from)->pid == 0)
            add_to(&into->members, (*from)->members);
    }
    profile_free(run);
}
