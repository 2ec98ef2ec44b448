/* Stacks merged from the outermost frame in, as a flame graph draws them. */
#pragma once

#include "report/views/views.h"

enum node_kind { NODE_ROOT, NODE_PROCESS, NODE_FRAME, NODE_OPERATION };

/* Under the root come processes by name, then frames, and last the syscall if there is one. */
struct stack_node {
    enum node_kind kind;
    char *name;
    char *library; /* of a frame; else "" */
    int64_t total_ns;
    int64_t self_ns; /* what its children do not have */
    int64_t count;   /* calls or samples, its children's too */
    bool estimated;
    ARRAY_OF(struct stack_node *) children; /* by name */
};

/* The stacks of syscalls, or those of CPU samples. */
struct stack_set {
    const char *key;   /* one word */
    const char *title; /* what the time is */
    const char *unit;  /* what is counted, in the singular */
    struct row_filter filter;
    struct stack_node *root;
};

/* KIND is ROW_STACK or ROW_SAMPLE. Idle waits are included if they are all there is. */
struct stack_set stack_set_new(const struct profile *profile, const struct report_options *options,
                               enum row_kind kind);
void stack_tree_free(struct stack_node *node);

/* Fills SETS with those that have any time to show, and returns how many. */
enum { STACK_SET_COUNT = 2 };
size_t stack_sets_new(struct stack_set *sets, const struct profile *profile,
                      const struct report_options *options);
