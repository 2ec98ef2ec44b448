#include "report/views/summary.h"

#include "report/views/rows.h"

/* The cost of tracing is noted if it is this share of a thread's time, and at least this long. */
static const double COSTLY_SHARE = 0.10;
enum { NOTICEABLE_NS = 20000000 };

/* The first process that is no other's child, which for a launch is the command. */
static const struct process_profile *root_process(const struct profile *profile)
{
    const struct process_profile *root = profile->processes.items[0];
    for (size_t steps = MIN(profile->processes.count, 100); steps > 0; steps--) {
        const struct process_profile *parent = NULL;
        ARRAY_FOREACH (process, &profile->processes) {
            if ((*process)->pid && (*process)->pid == root->ppid)
                parent = *process;
        }
        if (!parent)
            break;
        root = parent;
    }
    return root;
}

static char *name_of_run(const struct profile *profile)
{
    if (profile->runs > 1) {
        struct ranking hosts = {0};
        ARRAY_FOREACH (process, &profile->processes)
            ranking_add(&hosts, (*process)->host, 1);
        int64_t count = (int64_t)hosts.entries.count;
        ranking_clear(&hosts);
        if (*profile->host)
            return format_text("%s runs on %s", format_count(profile->runs).text, profile->host);
        return format_text("%s runs on %s host%s", format_count(profile->runs).text,
                           format_count(count).text, plural(count));
    }
    if (profile->processes.count == 0)
        return copy_text("lattrace");
    const struct process_profile *root = root_process(profile);
    const char *name = *root->name ? root->name : "process";
    return root->pid ? format_text("%s %d", name, root->pid) : copy_text(name);
}

bool has_only_calls_in_flight(const struct profile *profile)
{
    bool waiting = false;
    ARRAY_FOREACH (process, &profile->processes) {
        if ((*process)->rows.count)
            return false;
        ARRAY_FOREACH (call, &(*process)->in_flight) {
            if (call->elapsed_ns > 0)
                return false;
            waiting = true;
        }
    }
    return waiting;
}

char *summary_headline(const struct profile *profile)
{
    int64_t processes = 0, waiting = 0;
    ARRAY_FOREACH (process, &profile->processes) {
        add_to(&processes, (*process)->members);
        waiting += (int64_t)(*process)->in_flight.count;
    }
    char *headline = name_of_run(profile);
    append_item(&headline, ": ", "%s process%s", format_count(processes).text,
                processes == 1 ? "" : "es");
    if (has_only_calls_in_flight(profile)) {
        append_item(&headline, ", ", "%s thread%s", format_count(waiting).text, plural(waiting));
        return headline;
    }
    append_item(&headline, ", ", "%s%s", format_duration(profile->duration_ns).text,
                profile->runs > 1 ? " in all" : "");
    int64_t calls = sum_rows(profile, (struct row_filter){.kind = ROW_SYSCALL}).calls;
    if (profile_has(profile, ROW_SYSCALL))
        append_item(&headline, ", ", "%s%s call%s", profile_is_estimated(profile) ? "about " : "",
                    format_count(calls).text, plural(calls));
    return headline;
}

char *summary_errors(const struct stats *stats, bool retries)
{
    struct ranking errors = {0};
    for (size_t i = 0; i < stats->error_kinds; i++) {
        const struct error_count *error = &stats->errors[i];
        if (error_is_retry(error->error) == retries)
            ranking_add(&errors, error_label(error->error).text, error->count);
    }
    ranking_sort(&errors);
    char *text = NULL;
    ARRAY_FOREACH (error, &errors.entries)
        append_item(&text, ", ", "%s %s%s", (*error)->name, stats->estimated ? "~" : "",
                    format_count((*error)->weight).text);
    ranking_clear(&errors);
    return text;
}

char *summary_time(const struct profile *profile, const struct scope *scope)
{
    AUTO_TABLE struct table *table = table_of_time(profile, scope);
    char *text = NULL;
    ARRAY_FOREACH (column, &table->columns) {
        if (table_column_is_blank(table, column))
            continue;
        AUTO_FREE char *share = row_text(table->rows.items, column->id);
        append_item(&text, ", ", "%s %s", column->title, share);
    }
    return text;
}

text_list summary_idle(const struct profile *profile, const struct scope *scope, bool brief)
{
    struct query query = {.keys = KEY_OPERATION, .scope = *scope, .classes = CLASSES_IDLE};
    AUTO_TABLE struct table *table = table_of_stats(profile, &query);
    text_list items = {0};
    ARRAY_FOREACH (row, &table->rows) {
        const struct stats *stats = &row->stats;
        char *item = format_text("%s %s%s", row->scope.operation, stats->estimated ? "~" : "",
                                 format_duration(stats->total_ns).text);
        if (stats->calls && !brief)
            append_item(&item, " ", "in %s call%s", format_count(stats->calls).text,
                        plural(stats->calls));
        ARRAY_PUSH(&items, item);
    }
    return items;
}

const char *syscall_description(const char *operation)
{
    const struct syscall_info *call = operation ? syscall_by_name(operation) : NULL;
    return call ? call->description : NULL;
}

char *summary_samples(const struct profile *profile, const struct scope *scope)
{
    struct stats sum = sum_rows(profile, (struct row_filter){ROW_SAMPLE, *scope, CLASSES_ALL});
    return format_text("CPU time, estimated from %s sample%s: %.2f cores on average",
                       format_count(sum.calls).text, plural(sum.calls),
                       (double)sum.total_ns / (double)MAX(profile->duration_ns, 1));
}

static const char *advice_for(const struct profile *profile, const struct process_profile *process)
{
    if (!profile_has(profile, ROW_SYSCALL))
        return "";
    if (profile_has(profile, ROW_STACK))
        return ": try --slow 1ms to unwind fewer calls, or --budget 5";
    if (process->fallback_reason)
        return ": try --budget 5 in place of --inline";
    return ": try --inline, or --budget 5";
}

static void note_cost(text_list *notes, const struct profile *profile)
{
    const struct process_profile *worst = NULL;
    double share = 0;
    ARRAY_FOREACH (process, &profile->processes) {
        /* Under --inline the cost is that of starting and patching, which no option reduces. */
        if ((*process)->usage.busiest_tracing_share > share &&
            compare_text((*process)->engine, "inline") != 0) {
            worst = *process;
            share = worst->usage.busiest_tracing_share;
        }
    }
    if (worst && share >= COSTLY_SHARE && profile_usage(profile).tracing_ns >= NOTICEABLE_NS)
        ARRAY_PUSH(notes, format_text("tracing took %s of the busiest thread's time%s",
                                      format_share(share).text, advice_for(profile, worst)));
}

static void note_fallbacks(text_list *notes, const struct profile *profile)
{
    struct ranking reasons = {0};
    ARRAY_FOREACH (process, &profile->processes) {
        if (!(*process)->fallback_reason)
            continue;
        struct ranked_name *reason =
            ranking_add(&reasons, (*process)->fallback_reason, (*process)->members);
        reason->source = reason->source ?: *process;
    }
    ranking_sort(&reasons);
    ARRAY_FOREACH (reason, &reasons.entries) {
        const struct process_profile *first = (*reason)->source;
        char *note = format_text("%s %d", first->name, first->pid);
        if ((*reason)->weight > 1)
            append_item(&note, " ", "and %s more", format_count((*reason)->weight - 1).text);
        append_item(&note, " ", "traced with stops, not inline: %s", (*reason)->name);
        ARRAY_PUSH(notes, note);
    }
    ranking_clear(&reasons);
}

char *summary_clock(const struct profile *profile)
{
    const struct process_profile *typical = profile_typical_method(profile);
    if (!typical)
        return NULL;
    char *text = copy_text(typical->engine);
    if (typical->clock)
        append_item(&text, "; ", "clock: %s", typical->clock);
    if (typical->resolution_ns)
        append_item(&text, ", ", "resolution %s", format_duration(typical->resolution_ns).text);
    return text;
}

text_list summary_warnings(const struct profile *profile)
{
    text_list notes = {0};
    if (profile->lost)
        ARRAY_PUSH(&notes, format_text("lost %s event%s to full buffers: counts and totals are low",
                                       format_count(profile->lost).text, plural(profile->lost)));
    if (profile->dropped_lines)
        ARRAY_PUSH(&notes, format_text("dropped %s call line%s, as the output was too slow; the "
                                       "summary has every call",
                                       format_count(profile->dropped_lines).text,
                                       plural(profile->dropped_lines)));
    if (profile_is_estimated(profile))
        ARRAY_PUSH(&notes, copy_text("busy threads were sampled: their counts and totals are "
                                     "estimated (~), and a maximum may be missed"));
    else
        note_cost(&notes, profile);
    note_fallbacks(&notes, profile);
    ARRAY_FOREACH (caveat, &profile->caveats)
        ARRAY_PUSH(&notes, copy_text(*caveat));
    return notes;
}
