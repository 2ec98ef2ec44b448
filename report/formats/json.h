/* JSON written as a stream, since a tree of a large profile would take many times its memory, and
 * the names that the writer and the reader of saved runs share. */
#pragma once

#include "report/profile/profile.h"

#include <stdio.h>

struct json_writer {
    FILE *out;
    bool indents; /* whether json_break does anything */
    bool needs_comma, needs_break;
    int depth;
};

/* KEY is NULL inside an array. */
void json_open(struct json_writer *json, const char *key, char bracket);
void json_close(struct json_writer *json, char bracket);
/* Starts a new line before whatever comes next. */
void json_break(struct json_writer *json);
/* TEXT has been through escape_text. NULL gives null. */
void json_put_text(struct json_writer *json, const char *key, const char *text);
void json_put_integer(struct json_writer *json, const char *key, int64_t value);
/* These two give null for UNMEASURED. */
void json_put_figure(struct json_writer *json, const char *key, int64_t value);
void json_put_share(struct json_writer *json, const char *key, double share);
void json_put_flag(struct json_writer *json, const char *key, bool value);

/* How a process's rows of one kind are saved. A key is NULL if its rows lack it. */
struct row_list {
    const char *key;
    const char *operation_key;
    const char *target_key;
    bool by_thread, by_stack;
};

/* A figure of struct usage. */
struct usage_field {
    const char *key;
    size_t offset;
};

enum { SAVED_RUN_VERSION = 1, USAGE_FIELD_COUNT = 7 };

extern const struct row_list ROW_LISTS[ROW_KIND_COUNT];
extern const struct usage_field USAGE_FIELDS[USAGE_FIELD_COUNT];
extern const char *const SPAN_KIND_NAMES[SPAN_KIND_COUNT];
extern const char *const SPAN_LIST_KEYS[SPAN_KIND_COUNT];
