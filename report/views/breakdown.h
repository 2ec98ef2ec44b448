/* What the page and the live view show when a row is opened. */
#pragma once

#include "report/views/views.h"

typedef ARRAY_OF(struct table *) table_list;

/* Divides what ROW selects, by its kind, scope and classes, in each way that tells something new:
 * by syscall, by target, by process, by thread. Each table keeps ROW's order and top. */
table_list breakdown_new(const struct profile *profile, const struct query *row);
void breakdown_free(table_list *tables);

/* A few plain words on the syscall that SCOPE names, or NULL. */
const char *breakdown_description(const struct scope *scope);
