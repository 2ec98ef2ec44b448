/* Calls that have not returned. */
#include "report/views/rows.h"

#include <string.h>

/* Threads with similar names that wait in the same call, on the same target and stack. */
struct wait_group {
    char *key;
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
    if (waited_ns(call) < STUCK_AFTER_NS && !call->holder)
        return 0;
    if (call->wait_class == WAIT_IDLE)
        return 1;
    return call->wait_class == WAIT_UNCLEAR ? 2 : 3;
}

static int most_urgent_first(const void *left_entry, const void *right_entry)
{
    const struct waiting_call *left = (*(struct wait_group *const *)left_entry)->longest;
    const struct waiting_call *right = (*(struct wait_group *const *)right_entry)->longest;
    return urgency(right) - urgency(left)
               ?: largest_first(waited_ns(left), waited_ns(right)) ?: left->tid - right->tid;
}

/* Idle threads' names and arguments are shown only by --now, where no time has elapsed. */
static bool omits_details(const struct waiting_call *call)
{
    return call->wait_class == WAIT_IDLE && call->elapsed_ns > 0;
}

/* A futex's target only repeats the name of the threads that wait on it. */
static const char *target_of(const struct waiting_call *call)
{
    return is_futex(call->operation) ? NULL : call->target;
}

static struct wait_group *add_to_group(Hash_table *groups, const struct waiting_call *call)
{
    AUTO_FREE char *thread = mask_digits(omits_details(call) ? "" : call->thread);
    AUTO_FREE char *key =
        format_text("%s\n%s\n%s\n%s\n%d\n%s", thread, call->operation, target_of(call) ?: "",
                    call->holder ?: "", call->wait_class, call->stack ?: "");
    struct wait_group *group = lookup_name(groups, key);
    if (!group) {
        group = NEW(struct wait_group);
        *group = (struct wait_group){copy_text(key), .longest = call};
        lookup_add(groups, group);
    }
    group->count++;
    group->names_differ |= strcmp(call->thread, group->longest->thread) != 0;
    group->arguments_differ |= compare_text(call->arguments, group->longest->arguments) != 0;
    if (waited_ns(call) > waited_ns(group->longest))
        group->longest = call;
    return group;
}

static void add_group_row(struct table *table, const struct wait_group *group)
{
    enum { FRAMES_SHOWN = 5 };
    const struct waiting_call *call = group->longest;
    const char *arguments = call->arguments && !group->arguments_differ && !omits_details(call)
                                ? call->arguments
                                : target_of(call);
    /* The target tells more than arguments that are raw pointers. */
    if (arguments && target_of(call) && strstr(arguments, "0x"))
        arguments = target_of(call);
    struct table_row *row = table_add_row(table, NULL);
    row->scope.operation = call->operation;
    row_cell(row, COL_TID)->number = call->tid;
    row_cell(row, COL_THREADS)->number = group->count;
    row_cell(row, COL_THREAD)->text = group->names_differ && !omits_details(call)
                                          ? mask_digits(call->thread)
                                          : copy_text(call->thread);
    row_cell(row, COL_CALL)->text =
        arguments ? format_text("%s(%s)", call->operation, arguments) : copy_text(call->operation);
    row_cell(row, COL_CLASS)->text = copy_text(WAIT_CLASS_NAMES[call->wait_class]);
    row_cell(row, COL_ELAPSED)->number = call->elapsed_ns;
    row_cell(row, COL_SLEPT_BEFORE)->number = call->slept_before_ns;
    row_cell(row, COL_HOLDER)->text = copy_text(call->holder);
    row_cell(row, COL_STACK)->text = stack_as_chain(call->stack, call->operation, FRAMES_SHOWN);
}

struct table *table_of_in_flight(const struct profile *profile, enum class_filter classes)
{
    Hash_table *index = lookup_by_name_new(NULL);
    ARRAY_OF(struct wait_group *) groups = {0};
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (call, &(*process)->in_flight) {
            if (!filter_has_class(classes, call->wait_class))
                continue;
            struct wait_group *group = add_to_group(index, call);
            if (group->count == 1)
                ARRAY_PUSH(&groups, group);
        }
    }
    hash_free(index);
    ARRAY_SORT(&groups, most_urgent_first);
    struct table *table =
        table_new(COLUMN_LIST(COL_TID, COL_THREADS, COL_THREAD, COL_CALL, COL_CLASS, COL_ELAPSED,
                              COL_SLEPT_BEFORE, COL_HOLDER, COL_STACK));
    ARRAY_FOREACH (group, &groups) {
        add_group_row(table, *group);
        free((*group)->key);
        free(*group);
    }
    free(groups.items);
    return table;
}

bool has_stuck_call(const struct profile *profile)
{
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (call, &(*process)->in_flight) {
            if (call->wait_class != WAIT_IDLE && call->elapsed_ns >= profile->duration_ns / 4)
                return true;
        }
    }
    return false;
}
