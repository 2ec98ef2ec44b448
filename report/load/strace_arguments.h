/* The arguments of a call, as strace prints them. */
#pragma once

#include "report/load/slice.h"
#include "syscalls/syscalls.h"

/* Takes the next argument, or element of an array, and its comma. */
struct slice take_argument(struct slice *text);

/* What -y says of a descriptor: "/etc/passwd" for "3</etc/passwd>". Empty if it says nothing. */
struct slice descriptor_link(struct slice argument);
/* What is between the quotes at the start of ARGUMENT. Empty if there are none. */
struct slice quoted_text(struct slice argument);

/* Undoes strace's escapes, and adds as much to the string in BUFFER as fits. */
void append_unescaped(char *buffer, size_t size, struct slice text);

/* The numbers that classify_wait looks at. Names that do not matter to it count as 0.
 * Returns how many arguments TEXT has: strace prints some only when the call returns. */
int read_argument_values(struct slice text, uint64_t values[SYSCALL_MAX_ARGUMENTS]);

/* The arguments without the data that was read or written, for the caller to free. */
char *arguments_without_data(const struct syscall_info *call, struct slice text);
