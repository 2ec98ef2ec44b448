/* Typed access to a parsed saved run. The first error is kept, and after it every function returns
 * a harmless value, so callers need to check only at the end. */
#pragma once

#include "report/formats/json.h"

#include <jansson.h>

struct reader {
    char *error;
    struct {
        const char *key;
        size_t index;
    } path[4]; /* of the lists being read, for the error */
    size_t depth;
};

void reader_fail(struct reader *reader, const char *format, ...) PRINTF_LIKE(2);

/* NULL if it is absent or null. */
json_t *read_member(struct reader *reader, json_t *object, const char *key, json_type type);
/* Calls READ for each object in a list, which may be absent. */
void read_each(struct reader *reader, json_t *object, const char *key,
               void (*read)(struct reader *reader, json_t *item, void *context), void *context);

/* Numbers are whole and not negative, however they are spelled. Counts stay below MAX_COUNT. */
int64_t as_number(struct reader *reader, json_t *value, const char *what);
int64_t as_count(struct reader *reader, json_t *value, const char *what);
int64_t read_required(struct reader *reader, json_t *object, const char *key);
int64_t read_figure(struct reader *reader, json_t *object, const char *key); /* or UNMEASURED */
int64_t read_count_or(struct reader *reader, json_t *object, const char *key, int64_t otherwise);
pid_t read_id(struct reader *reader, json_t *object, const char *key);
bool read_flag(struct reader *reader, json_t *object, const char *key);
enum wait_class read_class(struct reader *reader, json_t *object);
int error_by_label(struct reader *reader, const char *label);

/* Each gives a copy that is safe to show. */
char *as_text(struct reader *reader, json_t *value, const char *what);
char *read_text(struct reader *reader, json_t *object, const char *key);
char *read_text_or(struct reader *reader, json_t *object, const char *key, const char *otherwise);

/* The "frames" of OBJECT, as a stack's text. */
char *read_frames(struct reader *reader, json_t *object);
/* Every list of rows in a process's OBJECT. */
void read_rows(struct reader *reader, json_t *object, struct process_profile *process);
