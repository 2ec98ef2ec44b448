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

/* With no stacks, the root has no children. */
struct stack_node *stack_tree_new(const struct profile *profile, const struct stack_query *query);
void stack_tree_free(struct stack_node *root);
