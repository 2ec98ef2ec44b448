/* A flame graph, as an <svg> element that fills the width it is given. It needs flame_css, and
 * flame_js to zoom and search. */
#pragma once

#include "report/views/stack_tree.h"

#include <stdio.h>

/* In pixels. */
int flame_height(const struct stack_set *set);
void flame_write(FILE *out, const struct stack_set *set);
