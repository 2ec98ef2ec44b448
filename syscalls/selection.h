/* Sets of calls, in the syntax of -e. */
#pragma once

#include "syscalls/syscalls.h"

#include <stddef.h>

struct selection;

/* An empty set. */
struct selection *selection_new(void);
void selection_free(struct selection *selection);

/* Adds what EXPRESSION names. Returns NULL, or one line on what is wrong for the caller to free. */
char *selection_add(struct selection *selection, const char *expression);

/* A few nanoseconds for a named call. */
bool selection_has(const struct selection *selection, const struct syscall_info *call);
/* Whether it takes calls with no name unless told otherwise, as "all" and "!read" do. */
bool selection_has_unnamed(const struct selection *selection);
/* Whether it singles out a call with no name, as "999" and "!syscall_999" do. */
bool selection_names_numbers(const struct selection *selection);
bool selection_is_everything(const struct selection *selection);

/* The INDEXth word that an expression may use, sets before calls; NULL past the last. */
const char *selection_word(size_t index);
