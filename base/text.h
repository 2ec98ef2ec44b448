/* Numbers and untrusted bytes, as text for people. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

/* Returned by value, so that format_duration(ns).text can be an argument of printf. */
struct short_text {
    char text[32];
};

struct short_text short_text(const char *format, ...) PRINTF_LIKE(1);

/* Each gives "-" for UNMEASURED. */
struct short_text format_duration(int64_t ns); /* 5.1us, 209ms, 3.00 s */
struct short_text format_count(int64_t count); /* 66,678 */
struct short_text format_bytes(int64_t bytes); /* 512 B, 1.5 MiB */

struct short_text format_share(double share);          /* 41%, 0.3%, <0.1% */
struct short_text format_time_of_day(int64_t unix_us); /* 14:02:11.204816, local time */

/* "s" unless COUNT is 1. */
const char *plural(int64_t count);

/* Valid UTF-8 with no control characters: other bytes become \xNN, and a backslash two.
 * The caller frees it. NULL stays NULL. */
char *escape_text(const char *bytes);
/* For text that should be escaped already: the same, but backslashes stay as they are. */
char *sanitize_text(const char *bytes);

/* The terminal columns that escaped TEXT fills, whatever the locale. */
size_t text_width(const char *text);
/* A copy that fits WIDTH columns, with "..." in place of its end, or of its start. */
char *cut_end(const char *text, size_t width);
char *cut_start(const char *text, size_t width);

/* strcmp that takes NULL as "". */
int compare_text(const char *left, const char *right);
/* Frees *FIELD and gives it TEXT, which it then owns. */
void replace_text(char **field, char *text);
/* Appends to the string *LIST, after SEPARATOR unless *LIST is NULL. */
void append_item(char **list, const char *separator, const char *format, ...) PRINTF_LIKE(3);

typedef ARRAY_OF(char *) text_list;
/* Frees the strings and the array. */
void text_list_clear(text_list *list);
