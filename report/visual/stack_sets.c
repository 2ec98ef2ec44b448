#include "report/visual/stack_sets.h"

static void add_unless_empty(stack_set_list *sets, const struct profile *profile,
                             struct stack_set set)
{
    set.root = stack_tree_new(profile, &set.query);
    if (set.root->total_ns > 0)
        ARRAY_PUSH(sets, set);
    else
        stack_tree_free(set.root);
}

stack_set_list stack_sets_new(const struct profile *profile, const struct report_options *options)
{
    struct stack_set calls = {.key = "syscalls", .unit = "call", .query.kind = ROW_STACK};
    stack_set_list sets = {0};
    if (!options->rank_idle) {
        calls.title = "Time in syscalls, less idle waiting";
        calls.query.classes = CLASSES_RANKED;
        add_unless_empty(&sets, profile, calls);
    }
    /* Where all of it is idle, that is what there is to see. */
    if (sets.count == 0) {
        calls.title = "Time in syscalls, idle waiting included";
        calls.query.classes = CLASSES_ALL;
        add_unless_empty(&sets, profile, calls);
    }
    add_unless_empty(&sets, profile,
                     (struct stack_set){.key = "cpu",
                                        .title = "Time on a CPU, estimated from samples",
                                        .unit = "sample",
                                        .query.kind = ROW_SAMPLE});
    return sets;
}

void stack_sets_free(stack_set_list *sets)
{
    ARRAY_FOREACH (set, sets)
        stack_tree_free(set->root);
    free(sets->items);
}
