#include "report/load/json_reader.h"

#include <limits.h>
#include <math.h>
#include <string.h>

void reader_fail(struct reader *reader, const char *format, ...)
{
    if (reader->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *cause = vformat_text(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < reader->depth; i++)
        append_item(&reader->error, "", ".%s[%zu]", reader->path[i].key, reader->path[i].index);
    append_item(&reader->error, ": ", "%s", cause);
}

static json_t *present(json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

json_t *read_member(struct reader *reader, json_t *object, const char *key, json_type type)
{
    json_t *value = present(object, key);
    if (!value || json_typeof(value) == type)
        return value;
    reader_fail(reader, "\"%s\" is not %s", key, type == JSON_ARRAY ? "a list" : "an object");
    return NULL;
}

void read_each(struct reader *reader, json_t *object, const char *key,
               void (*read)(struct reader *reader, json_t *item, void *context), void *context)
{
    json_t *list = read_member(reader, object, key, JSON_ARRAY);
    size_t level = reader->depth++;
    reader->path[level].key = key;
    for (size_t i = 0; i < json_array_size(list) && !reader->error; i++) {
        reader->path[level].index = i;
        if (json_is_object(json_array_get(list, i)))
            read(reader, json_array_get(list, i), context);
        else
            reader_fail(reader, "it is not an object");
    }
    reader->depth--;
}

int64_t as_number(struct reader *reader, json_t *value, const char *what)
{
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        return json_integer_value(value);
    double real = json_is_real(value) ? json_real_value(value) : -1;
    if (real >= 0 && real <= 0x1p63 && real == floor(real))
        return capped_integer(real);
    reader_fail(reader, value ? "%s is not a whole number of 0 or more" : "%s is missing", what);
    return 0;
}

int64_t as_count(struct reader *reader, json_t *value, const char *what)
{
    int64_t count = as_number(reader, value, what);
    if (count < MAX_COUNT)
        return count;
    reader_fail(reader, "%s is past the limit of 2^52", what);
    return 0;
}

int64_t read_required(struct reader *reader, json_t *object, const char *key)
{
    return as_number(reader, json_object_get(object, key), key);
}

int64_t read_figure(struct reader *reader, json_t *object, const char *key)
{
    json_t *value = present(object, key);
    return value ? as_number(reader, value, key) : UNMEASURED;
}

int64_t read_count_or(struct reader *reader, json_t *object, const char *key, int64_t otherwise)
{
    json_t *value = present(object, key);
    return value ? as_count(reader, value, key) : otherwise;
}

pid_t read_id(struct reader *reader, json_t *object, const char *key)
{
    int64_t id = read_count_or(reader, object, key, 0);
    if (id <= INT_MAX)
        return (pid_t)id;
    reader_fail(reader, "%s is too large for a process id", key);
    return 0;
}

bool read_flag(struct reader *reader, json_t *object, const char *key)
{
    json_t *value = present(object, key);
    if (value && !json_is_boolean(value))
        reader_fail(reader, "%s is not true or false", key);
    return json_is_true(value);
}

enum wait_class read_class(struct reader *reader, json_t *object)
{
    const char *name = json_string_value(json_object_get(object, "class"));
    for (int i = 0; name && i < WAIT_CLASS_COUNT; i++) {
        if (strcmp(name, WAIT_CLASS_NAMES[i]) == 0)
            return i;
    }
    reader_fail(reader, "class is not work, blocked, idle or unclear");
    return WAIT_WORK;
}

int error_by_label(struct reader *reader, const char *label)
{
    const char prefix[] = "errno_";
    char *end = NULL;
    long error = strncmp(label, prefix, strlen(prefix)) == 0
                     ? strtol(label + strlen(prefix), &end, 10)
                     : errno_by_name(label);
    if (error > 0 && error <= INT_MAX && (!end || !*end))
        return (int)error;
    reader_fail(reader, "\"%.40s\" is not the name of an errno", label);
    return 1;
}

char *as_text(struct reader *reader, json_t *value, const char *what)
{
    if (!json_is_string(value))
        reader_fail(reader, value ? "%s is not text" : "%s is missing", what);
    return sanitize_text(json_string_value(value) ?: "");
}

char *read_text(struct reader *reader, json_t *object, const char *key)
{
    return as_text(reader, json_object_get(object, key), key);
}

char *read_text_or(struct reader *reader, json_t *object, const char *key, const char *otherwise)
{
    json_t *value = present(object, key);
    return value ? as_text(reader, value, key) : copy_text(otherwise);
}
