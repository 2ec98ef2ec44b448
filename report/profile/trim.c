#include "report/profile/trim.h"

#include <string.h>

#define OTHER_CALLERS "(other callers)\t(other stacks)\n"
#define FOLDED_ID_BIT (UINT64_C(1) << 63)

enum { DEEPEST_DIRECTORY = 8 };

struct candidate {
    struct process_profile *process;
    struct row *row; /* NULL if it is the process that may be folded */
    int64_t weight;
};

typedef ARRAY_OF(struct candidate) candidate_list;

static int lightest_first(const void *left_entry, const void *right_entry)
{
    const struct candidate *left = left_entry, *right = right_entry;
    if (left->weight != right->weight)
        return left->weight < right->weight ? -1 : 1;
    return left->row ? left->row->key.tid - right->row->key.tid : 0;
}

static bool is_by_thread(enum row_kind kind)
{
    return kind == ROW_THREAD || kind == ROW_WAKEUP;
}

static bool is_by_stack(enum row_kind kind)
{
    return kind == ROW_STACK || kind == ROW_SAMPLE;
}

static size_t limit_for(enum row_kind kind)
{
    if (is_by_stack(kind))
        return MAX_STACK_BYTES;
    return is_by_thread(kind) ? MAX_THREAD_ROWS : MAX_TARGET_ROWS;
}

/* What ROW counts toward its limit: 0 if folding it would save nothing. */
static size_t cost_of(const struct process_profile *process, const struct row *row)
{
    const struct row_key *key = &row->key;
    if (key->kind == ROW_SYSCALL)
        return 0;
    if (is_by_stack(key->kind))
        return strcmp(key->label, OTHER_STACKS) == 0 ? 0 : sizeof *row + strlen(key->label);
    if (!is_by_thread(key->kind))
        return strcmp(key->label, OTHER_TARGETS) != 0;
    if (key->tid)
        return hash_get_n_entries(process->thread_names) > 1;
    return strcmp(key->label, OTHER_THREADS) != 0;
}

/* "/a/b/file" becomes "/a/b/" and a star, which in turn becomes "/a/" and a star. */
static char *coarser_target(const char *target)
{
    size_t length = strlen(target), kept = 0;
    if (length >= 2 && target[length - 1] == '*' && target[length - 2] == '/')
        length -= 2;
    for (size_t i = 1, depth = 0; *target == '/' && i < length && depth < DEEPEST_DIRECTORY; i++) {
        if (target[i] == '/') {
            kept = i + 1;
            depth++;
        }
    }
    return kept ? format_text("%.*s*", (int)kept, target) : copy_text(OTHER_TARGETS);
}

static char *coarser_label(const struct process_profile *process, const struct row *row)
{
    const char *label = row->key.label;
    if (is_by_thread(row->key.kind))
        return row->key.tid ? mask_digits(row_thread_name(process, row)) : copy_text(OTHER_THREADS);
    if (!is_by_stack(row->key.kind))
        return coarser_target(label);
    const char *end_of_callers = *label ? memrchr(label, '\n', strlen(label) - 1) : NULL;
    if (!end_of_callers || strncmp(label, OTHER_CALLERS, strlen(OTHER_CALLERS)) == 0)
        return copy_text(OTHER_STACKS);
    return format_text(OTHER_CALLERS "%s", end_of_callers + 1);
}

static void add_coarser(struct process_profile *into, const struct process_profile *from,
                        const struct row *row)
{
    AUTO_FREE char *label = coarser_label(from, row);
    struct row_key key = row->key;
    key.tid = 0;
    key.label = label;
    stats_merge(process_stats(into, &key), &row->stats);
}

/* A thread's weight is that of all its rows, so that they are folded together. */
static void weigh_threads(struct process_profile *process)
{
    if (!process->thread_names)
        return;
    for (struct thread_name *thread = hash_get_first(process->thread_names); thread;
         thread = hash_get_next(process->thread_names, thread))
        thread->weight = 0;
    ARRAY_FOREACH (row, &process->rows) {
        if ((*row)->key.tid) {
            struct thread_name *thread = lookup_id(process->thread_names, (*row)->key.tid);
            add_to(&thread->weight, capped_sum((*row)->stats.total_ns, 1));
        }
    }
}

/* Removes the rows that were emptied, and the names of threads left with none. */
static void remove_empty_rows(struct process_profile *process)
{
    size_t kept = 0;
    ARRAY_OF(pid_t) tids = {0};
    ARRAY_FOREACH (entry, &process->rows) {
        struct row *row = *entry;
        if (row->stats.calls || row->stats.partial) {
            process->rows.items[kept++] = row;
            continue;
        }
        if (row->key.tid)
            ARRAY_PUSH(&tids, row->key.tid);
        hash_remove(process->row_index, row);
        row_free(row);
    }
    process->rows.count = kept;
    if (tids.count)
        weigh_threads(process);
    ARRAY_FOREACH (tid, &tids) {
        struct thread_name *thread = lookup_id(process->thread_names, *tid);
        if (thread && thread->weight == 0)
            thread_name_free(hash_remove(process->thread_names, thread));
    }
    free(tids.items);
}

static void add_candidates(candidate_list *list, struct process_profile *process,
                           enum row_kind kind)
{
    if (is_by_thread(kind))
        weigh_threads(process);
    ARRAY_FOREACH (entry, &process->rows) {
        struct row *row = *entry;
        if (row->key.kind != kind || cost_of(process, row) == 0)
            continue;
        const struct thread_name *thread =
            row->key.tid ? lookup_id(process->thread_names, row->key.tid) : NULL;
        ARRAY_PUSH(list,
                   (struct candidate){process, row, thread ? thread->weight : row->stats.total_ns});
    }
}

static const char *caveat_for(enum row_kind kind)
{
    if (is_by_stack(kind))
        return "too many stacks: the rarest keep only their innermost frame";
    if (is_by_thread(kind))
        return "too many threads: those with least time are summed by name";
    return "too many targets: the rarest are summed by directory, or as " OTHER_TARGETS;
}

static void fold_rows(struct profile *profile, enum row_kind kind, size_t cost)
{
    candidate_list list = {0};
    ARRAY_FOREACH (process, &profile->processes)
        add_candidates(&list, *process, kind);
    ARRAY_SORT(&list, lightest_first);
    pid_t last_tid = 0;
    ARRAY_FOREACH (candidate, &list) {
        struct row *row = candidate->row;
        if (cost <= limit_for(kind) / 4 * 3 && (!last_tid || row->key.tid != last_tid))
            break;
        last_tid = row->key.tid;
        cost -= cost_of(candidate->process, row);
        add_coarser(candidate->process, candidate->process, row);
        stats_clear(&row->stats);
    }
    free(list.items);
    ARRAY_FOREACH (process, &profile->processes)
        remove_empty_rows(*process);
    profile_add_caveat(profile, caveat_for(kind));
}

static struct process_profile *folded_process(struct profile *profile,
                                              const struct process_profile *exited, size_t *names)
{
    const char *name = exited->name;
    uint64_t id = hash_bytes(name, strlen(name), 0) | FOLDED_ID_BIT;
    if (*names >= MAX_FOLDED_NAMES && !profile_find_process(profile, exited->host, id)) {
        name = OTHER_PROCESSES;
        id = FOLDED_ID_BIT;
    }
    struct process_profile *folded = profile_process(profile, exited->host, id);
    if (!folded->ended) {
        ++*names;
        folded->ended = true;
        folded->members = 0;
        replace_text(&folded->name, copy_text(name));
        replace_text(&folded->title, format_text("%s (exited)", name));
        folded->engine = copy_text(exited->engine);
        folded->clock = copy_text(exited->clock);
        folded->fallback_reason = copy_text(exited->fallback_reason);
    }
    return folded;
}

static void fold_process(struct process_profile *into, struct process_profile *from)
{
    add_to(&into->members, from->members);
    into->resolution_ns = MAX(into->resolution_ns, from->resolution_ns);
    usage_add(&into->usage, &from->usage);
    ARRAY_FOREACH (row, &from->rows) {
        if ((*row)->key.tid)
            add_coarser(into, from, *row);
        else
            stats_merge(process_stats(into, &(*row)->key), &(*row)->stats);
    }
    from->members = 0;
}

static int64_t weight_of_process(const struct process_profile *process)
{
    int64_t weight = MAX(process->usage.user_ns, 0);
    ARRAY_FOREACH (row, &process->rows) {
        if ((*row)->key.kind == ROW_SYSCALL && (*row)->key.wait_class != WAIT_IDLE)
            add_to(&weight, (*row)->stats.total_ns);
    }
    return weight;
}

static void fold_exited(struct profile *profile)
{
    candidate_list list = {0};
    size_t names = 0, kept = 0;
    ARRAY_FOREACH (process, &profile->processes) {
        if ((*process)->pid == 0)
            names++;
        else if ((*process)->ended)
            ARRAY_PUSH(&list, (struct candidate){*process, NULL, weight_of_process(*process)});
    }
    ARRAY_SORT(&list, lightest_first);
    for (size_t i = 0; i + (size_t)MAX_EXITED_PROCESSES / 4 * 3 < list.count; i++)
        fold_process(folded_process(profile, list.items[i].process, &names), list.items[i].process);
    free(list.items);
    ARRAY_FOREACH (process, &profile->processes) {
        if ((*process)->members > 0) {
            profile->processes.items[kept++] = *process;
        } else {
            hash_remove(profile->process_index, *process);
            process_free(*process);
        }
    }
    profile->processes.count = kept;
}

bool selection_has_name(const struct selection *calls, const char *name)
{
    const struct syscall_info *call = syscall_by_name(name);
    return call ? selection_has(calls, call) : selection_has_unnamed(calls);
}

static void keep_calls(struct process_profile *process, const struct selection *calls)
{
    ARRAY_FOREACH (row, &process->rows) {
        if (*(*row)->key.operation && !selection_has_name(calls, (*row)->key.operation))
            stats_clear(&(*row)->stats);
    }
    remove_empty_rows(process);
    size_t kept = 0;
    ARRAY_FOREACH (call, &process->in_flight) {
        if (selection_has_name(calls, call->operation))
            process->in_flight.items[kept++] = *call;
        else
            waiting_call_clear(call);
    }
    process->in_flight.count = kept;
}

void profile_keep_calls(struct profile *profile, const struct selection *calls)
{
    if (selection_is_everything(calls))
        return;
    ARRAY_FOREACH (process, &profile->processes)
        keep_calls(*process, calls);
    outlier_list *slowest = &profile->slowest[SPAN_SYSCALL];
    size_t kept = 0;
    ARRAY_FOREACH (outlier, slowest) {
        if (selection_has_name(calls, outlier->operation))
            slowest->items[kept++] = *outlier;
        else
            outlier_clear(outlier);
    }
    slowest->count = kept;
    /* The series is not kept by syscall, so it cannot be filtered. */
    free(profile->series[SPAN_SYSCALL]);
    profile->series[SPAN_SYSCALL] = NULL;
}

/* Folding makes rows too, so it may take several rounds. False if none was needed. */
static bool fold_excess_rows(struct profile *profile)
{
    size_t costs[ROW_KIND_COUNT] = {0};
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (row, &(*process)->rows)
            costs[(*row)->key.kind] += cost_of(*process, *row);
    }
    bool folded = false;
    for (int kind = 0; kind < ROW_KIND_COUNT; kind++) {
        if (costs[kind] > limit_for(kind)) {
            fold_rows(profile, kind, costs[kind]);
            folded = true;
        }
    }
    return folded;
}

void profile_trim(struct profile *profile)
{
    size_t exited = 0;
    ARRAY_FOREACH (process, &profile->processes)
        exited += (*process)->ended && (*process)->pid != 0;
    if (exited > MAX_EXITED_PROCESSES)
        fold_exited(profile);
    while (fold_excess_rows(profile))
        continue;
}
