/* The two kinds of stacks that a profile may hold. */
#pragma once

#include "report/views/stack_tree.h"

struct stack_set {
    const char *key;   /* one word */
    const char *title; /* what the time is */
    const char *unit;  /* what is counted, in the singular */
    struct stack_query query;
    struct stack_node *root;
};

typedef ARRAY_OF(struct stack_set) stack_set_list;

/* Those that have any time to show. */
stack_set_list stack_sets_new(const struct profile *profile, const struct report_options *options);
void stack_sets_free(stack_set_list *sets);
