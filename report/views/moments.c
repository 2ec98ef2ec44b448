/* Single calls: the slowest, and those that have not returned. */

#include "report/views/rows.h"

#include <string.h>

static const struct column SLOWEST_COLUMNS[] = {
    {"duration_ns", "SLOWEST", .type = COLUMN_DURATION},
    {"unix_us", "AT", .type = COLUMN_TIME_OF_DAY},
    {"host", "HOST", .type = COLUMN_TEXT},
    {"pid", "PID", .type = COLUMN_ID},
    {"tid", "TID", .type = COLUMN_ID},
    {"thread", "THREAD", COLUMN_TEXT, .detail = true},
    {"name", "CALL", .type = COLUMN_TEXT},
    {"errno", "ERROR", .type = COLUMN_TEXT},
    {"target", "ON", .type = COLUMN_PATH},
};

static const struct column WAKEUP_COLUMNS[] = {
    {"duration_ns", "LATE BY", .type = COLUMN_DURATION},
    {"unix_us", "DUE AT", .type = COLUMN_TIME_OF_DAY},
    {"host", "HOST", .type = COLUMN_TEXT},
    {"pid", "PID", COLUMN_ID, .detail = true},
    {"tid", "TID", .type = COLUMN_ID},
    {"thread", "THREAD", .type = COLUMN_TEXT},
    {"cpu", "CPU", .type = COLUMN_ID},
    {"policy", "POLICY", .type = COLUMN_TEXT},
    {"timer_slack_ns", "SLACK", .type = COLUMN_DURATION},
    {"timer_wait_ns", "FOR TIMER", .type = COLUMN_DURATION},
    {"cpu_wait_ns", "FOR CPU", .type = COLUMN_DURATION},
    {"suspects", "SUSPECTS", .type = COLUMN_TEXT},
};

static void fill_wakeup(struct cell *cell, const struct outlier *outlier)
{
    (cell++)->number = outlier->cpu;
    (cell++)->text = copy_text(outlier->policy);
    (cell++)->number = outlier->timer_slack_ns;
    (cell++)->number = outlier->timer_wait_ns;
    (cell++)->number = outlier->cpu_wait_ns;
    ARRAY_FOREACH (suspect, &outlier->suspects)
        append_item(&cell->text, "; ", "%s: %s", suspect->seen ? "seen" : "inferred",
                    suspect->description);
}

struct table *table_of_slowest(const struct profile *profile, enum span_kind kind, size_t top)
{
    struct table *table = kind == SPAN_WAKEUP
                              ? table_new(WAKEUP_COLUMNS, COUNT_OF(WAKEUP_COLUMNS))
                              : table_new(SLOWEST_COLUMNS, COUNT_OF(SLOWEST_COLUMNS));
    ARRAY_FOREACH (outlier, &profile->slowest[kind]) {
        if (top && table->rows.count == top)
            break;
        struct cell *cell = table_add_row(table)->cells;
        *cell++ = (struct cell){.number = outlier->duration_ns, .unclear = outlier->unclear};
        (cell++)->number = outlier->unix_us;
        (cell++)->text = *profile->host ? NULL : copy_text(outlier->host);
        (cell++)->number = outlier->pid ?: UNMEASURED;
        bool tid_tells_more = kind == SPAN_WAKEUP || outlier->tid != outlier->pid;
        (cell++)->number = tid_tells_more ? outlier->tid : UNMEASURED;
        (cell++)->text = copy_text(outlier->thread);
        if (kind == SPAN_WAKEUP) {
            fill_wakeup(cell, outlier);
            continue;
        }
        (cell++)->text = kind == SPAN_SYSCALL ? copy_text(outlier->operation) : NULL;
        (cell++)->text = outlier->error && !error_is_retry(outlier->error)
                             ? copy_text(error_label(outlier->error).text)
                             : NULL;
        cell->text = copy_text(outlier->target);
    }
    return table;
}

static const struct column IN_FLIGHT_COLUMNS[] = {
    {"tid", "TID", .type = COLUMN_ID},
    {"threads", "THREADS", .type = COLUMN_COUNT},
    {"thread", "THREAD", .type = COLUMN_TEXT},
    {"call", "STILL IN", .type = COLUMN_TEXT},
    {"class", "CLASS", .type = COLUMN_TEXT},
    {"elapsed_ns", "FOR", .type = COLUMN_DURATION},
    {"slept_before_ns", "AND BEFORE", COLUMN_DURATION, .hides_zero = true},
    {"holder", "WAITING ON", .type = COLUMN_TEXT},
    {"stack", "CALLED FROM", .type = COLUMN_TEXT},
};

/* Threads that wait alike. */
struct crowd {
    char *likeness;
    const struct waiting_call *longest;
    int64_t count;
    bool names_differ, arguments_differ;
};

static int64_t waited_ns(const struct waiting_call *call)
{
    return capped_sum(MAX(call->elapsed_ns, 0), MAX(call->slept_before_ns, 0));
}

static int urgency(const struct waiting_call *call)
{
    if (waited_ns(call) < PASSING_NS && !call->holder)
        return 0;
    if (call->wait_class == WAIT_IDLE)
        return 1;
    return call->wait_class == WAIT_UNCLEAR ? 2 : 3;
}

static int most_urgent_first(const void *left_entry, const void *right_entry)
{
    const struct waiting_call *left = (*(struct crowd *const *)left_entry)->longest;
    const struct waiting_call *right = (*(struct crowd *const *)right_entry)->longest;
    return urgency(right) - urgency(left)
               ?: largest_first(waited_ns(left), waited_ns(right)) ?: left->tid - right->tid;
}

/* At the end of a trace, which idle thread waits where is of little interest. */
static bool is_brief(const struct waiting_call *call)
{
    return call->wait_class == WAIT_IDLE && call->elapsed_ns > 0;
}

/* A futex's target is only the name of the threads that wait on it. */
static const char *target_of(const struct waiting_call *call)
{
    return is_futex(call->operation) ? NULL : call->target;
}

static struct crowd *join_crowd(Hash_table *crowds, const struct waiting_call *call)
{
    AUTO_FREE char *thread = name_less_digits(is_brief(call) ? "" : call->thread);
    struct crowd *fresh = NEW(struct crowd);
    fresh->longest = call;
    fresh->likeness =
        format_text("%s\n%s\n%s\n%s\n%d\n%s", thread, call->operation, target_of(call) ?: "",
                    call->holder ?: "", call->wait_class, call->stack ?: "");
    struct crowd *crowd = lookup_add(crowds, fresh);
    if (crowd != fresh) {
        free(fresh->likeness);
        free(fresh);
    }
    crowd->count++;
    crowd->names_differ |= strcmp(call->thread, crowd->longest->thread) != 0;
    crowd->arguments_differ |= compare_text(call->arguments, crowd->longest->arguments) != 0;
    if (waited_ns(call) > waited_ns(crowd->longest))
        crowd->longest = call;
    return crowd;
}

static void add_crowd(struct table *table, const struct crowd *crowd)
{
    enum { FRAMES_SHOWN = 5 };
    const struct waiting_call *call = crowd->longest;
    const char *inside = call->arguments && !crowd->arguments_differ && !is_brief(call)
                             ? call->arguments
                             : target_of(call);
    /* Addresses say less than the target. */
    if (inside && target_of(call) && strstr(inside, "0x"))
        inside = target_of(call);
    struct table_row *row = table_add_row(table);
    struct cell *cell = row->cells;
    row->scope.operation = call->operation;
    (cell++)->number = call->tid;
    (cell++)->number = crowd->count;
    (cell++)->text = crowd->names_differ && !is_brief(call) ? name_less_digits(call->thread)
                                                            : copy_text(call->thread);
    (cell++)->text =
        inside ? format_text("%s(%s)", call->operation, inside) : copy_text(call->operation);
    (cell++)->text = copy_text(WAIT_CLASS_NAMES[call->wait_class]);
    (cell++)->number = call->elapsed_ns;
    (cell++)->number = call->slept_before_ns;
    (cell++)->text = copy_text(call->holder);
    cell->text = stack_as_chain(call->stack, call->operation, FRAMES_SHOWN);
}

struct table *table_of_in_flight(const struct profile *profile, enum class_filter classes)
{
    Hash_table *index = lookup_by_name_new(NULL);
    ARRAY_OF(struct crowd *) crowds = {0};
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (call, &(*process)->in_flight) {
            if (!filter_has_class(classes, call->wait_class))
                continue;
            struct crowd *crowd = join_crowd(index, call);
            if (crowd->count == 1)
                ARRAY_PUSH(&crowds, crowd);
        }
    }
    hash_free(index);
    ARRAY_SORT(&crowds, most_urgent_first);
    struct table *table = table_new(IN_FLIGHT_COLUMNS, COUNT_OF(IN_FLIGHT_COLUMNS));
    ARRAY_FOREACH (crowd, &crowds) {
        add_crowd(table, *crowd);
        free((*crowd)->likeness);
        free(*crowd);
    }
    free(crowds.items);
    return table;
}
