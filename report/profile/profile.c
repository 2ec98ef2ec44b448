#include "report/profile/profile.h"

#include <string.h>

enum { MAX_CAVEATS = 100, SLOWEST_KEPT = 10, WAKEUPS_KEPT = 64 };

const enum row_kind SPAN_ROW_KINDS[] = {ROW_SYSCALL, ROW_REPLY, ROW_FAULT, ROW_WAKEUP};

static const struct usage NO_USAGE = {UNMEASURED, UNMEASURED, UNMEASURED, UNMEASURED,
                                      UNMEASURED, UNMEASURED, UNMEASURED, UNMEASURED};

static size_t hash_process(const void *entry, size_t bucket_count)
{
    const struct process_profile *process = entry;
    return (hash_bytes(process->host, strlen(process->host), 0) + process->id) % bucket_count;
}

static bool same_process(const void *left_entry, const void *right_entry)
{
    const struct process_profile *left = left_entry, *right = right_entry;
    return left->id == right->id && strcmp(left->host, right->host) == 0;
}

struct profile *profile_new(void)
{
    struct profile *profile = NEW(struct profile);
    profile->host = copy_text("");
    profile->start_unix_us = UNMEASURED;
    profile->process_index = allocated(hash_initialize(0, NULL, hash_process, same_process, NULL));
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    ARRAY_FOREACH (process, &profile->processes)
        process_free(*process);
    free(profile->processes.items);
    hash_free(profile->process_index);
    for (int kind = 0; kind < SPAN_KIND_COUNT; kind++) {
        ARRAY_FOREACH (outlier, &profile->slowest[kind])
            outlier_clear(outlier);
        free(profile->slowest[kind].items);
        free(profile->series[kind]);
    }
    text_list_clear(&profile->caveats);
    free(profile->host);
    free(profile);
}

struct process_profile *profile_find_process(const struct profile *profile, const char *host,
                                             uint64_t id)
{
    return hash_lookup(profile->process_index, &(struct process_profile){id, .host = (char *)host});
}

struct process_profile *profile_process(struct profile *profile, const char *host, uint64_t id)
{
    struct process_profile *process = profile_find_process(profile, host, id);
    if (process)
        return process;
    process = NEW(struct process_profile);
    *process = (struct process_profile){
        .id = id,
        .host = copy_text(host),
        .members = 1,
        .name = copy_text(""),
        .title = copy_text(""),
        .usage = NO_USAGE,
    };
    lookup_add(profile->process_index, process);
    ARRAY_PUSH(&profile->processes, process);
    return process;
}

void profile_add_caveat(struct profile *profile, const char *text)
{
    if (profile->caveats.count > MAX_CAVEATS)
        return;
    ARRAY_FOREACH (caveat, &profile->caveats) {
        if (strcmp(*caveat, text) == 0)
            return;
    }
    if (profile->caveats.count == MAX_CAVEATS)
        text = "further notes were left out";
    ARRAY_PUSH(&profile->caveats, copy_text(text));
}

void outlier_clear(struct outlier *outlier)
{
    free(outlier->host);
    free(outlier->thread);
    free(outlier->operation);
    free(outlier->target);
    free(outlier->arguments);
    free(outlier->policy);
    ARRAY_FOREACH (suspect, &outlier->suspects)
        free((char *)suspect->description);
    free(outlier->suspects.items);
}

static size_t outliers_kept(enum span_kind kind)
{
    return kind == SPAN_WAKEUP ? WAKEUPS_KEPT : SLOWEST_KEPT;
}

bool profile_wants_outlier(const struct profile *profile, enum span_kind kind, int64_t duration_ns)
{
    const outlier_list *list = &profile->slowest[kind];
    return list->count < outliers_kept(kind) ||
           duration_ns > list->items[list->count - 1].duration_ns;
}

void profile_add_outlier(struct profile *profile, enum span_kind kind, struct outlier *outlier)
{
    outlier_list *list = &profile->slowest[kind];
    ARRAY_PUSH(list, *outlier);
    size_t at = list->count - 1;
    for (; at > 0 && list->items[at - 1].duration_ns < outlier->duration_ns; at--)
        list->items[at] = list->items[at - 1];
    list->items[at] = *outlier;
    if (list->count > outliers_kept(kind))
        outlier_clear(&list->items[--list->count]);
}

bool profile_has(const struct profile *profile, enum row_kind kind)
{
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (row, &(*process)->rows) {
            if ((*row)->key.kind == kind)
                return true;
        }
    }
    return false;
}

bool profile_is_estimated(const struct profile *profile)
{
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (row, &(*process)->rows) {
            if ((*row)->stats.estimated)
                return true;
        }
    }
    return false;
}

static bool is_inline(const struct process_profile *process)
{
    return strcmp(process->engine, "inline") == 0;
}

const struct process_profile *profile_typical_method(const struct profile *profile)
{
    const struct process_profile *typical = NULL;
    ARRAY_FOREACH (entry, &profile->processes) {
        const struct process_profile *process = *entry;
        if (!process->engine)
            continue;
        if (!typical || is_inline(process) > is_inline(typical) ||
            (is_inline(process) == is_inline(typical) &&
             process->resolution_ns > typical->resolution_ns))
            typical = process;
    }
    return typical;
}

struct usage profile_usage(const struct profile *profile)
{
    struct usage sum = NO_USAGE;
    ARRAY_FOREACH (process, &profile->processes)
        usage_add(&sum, &(*process)->usage);
    return sum;
}
