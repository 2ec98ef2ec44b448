#include "report/formats/json.h"

const struct row_list ROW_LISTS[] = {
    [ROW_SYSCALL] = {"syscalls", "name"},
    [ROW_TARGET] = {"targets", "name", "target"},
    [ROW_THREAD] = {"threads", "name", .by_thread = true},
    [ROW_REPLY] = {"replies", .target_key = "target"},
    [ROW_FAULT] = {"faults", .target_key = "target"},
    [ROW_WAKEUP] = {"wakeups", .by_thread = true},
    [ROW_STACK] = {"stacks", "name", .by_stack = true},
    [ROW_SAMPLE] = {"samples", .by_stack = true},
};

const struct usage_field USAGE_FIELDS[] = {
    {"peak_rss_bytes", offsetof(struct usage, peak_rss_bytes)},
    {"thread_time_ns", offsetof(struct usage, thread_time_ns)},
    {"user_ns", offsetof(struct usage, user_ns)},
    {"kernel_ns", offsetof(struct usage, kernel_ns)},
    {"cpu_wait_ns", offsetof(struct usage, cpu_wait_ns)},
    {"major_faults", offsetof(struct usage, major_faults)},
    {"tracing_ns", offsetof(struct usage, tracing_ns)},
};

const char *const SPAN_KIND_NAMES[] = {"syscall", "reply", "fault", "wakeup"};
const char *const SPAN_LIST_KEYS[] = {"syscalls", "replies", "faults", "wakeups"};

static void break_if_asked(struct json_writer *json)
{
    if (json->needs_break)
        fprintf(json->out, "\n%*s", json->depth, "");
    json->needs_break = false;
}

static void begin_value(struct json_writer *json, const char *key)
{
    if (json->needs_comma)
        putc_unlocked(',', json->out);
    break_if_asked(json);
    json->needs_comma = true;
    if (key) {
        putc_unlocked('"', json->out);
        fputs_unlocked(key, json->out);
        fputs_unlocked("\":", json->out);
    }
}

static void put_literal(struct json_writer *json, const char *key, const char *text)
{
    begin_value(json, key);
    fputs_unlocked(text, json->out);
}

void json_open(struct json_writer *json, const char *key, char bracket)
{
    begin_value(json, key);
    putc_unlocked(bracket, json->out);
    json->needs_comma = false;
    json->depth++;
}

void json_close(struct json_writer *json, char bracket)
{
    json->depth--;
    break_if_asked(json);
    putc_unlocked(bracket, json->out);
    json->needs_comma = true;
}

void json_break(struct json_writer *json)
{
    json->needs_break = json->indents;
}

void json_put_text(struct json_writer *json, const char *key, const char *text)
{
    put_literal(json, key, text ? "\"" : "null");
    if (!text)
        return;
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            putc_unlocked('\\', json->out);
        putc_unlocked(*text, json->out);
    }
    putc_unlocked('"', json->out);
}

/* Most of a saved run is numbers, and printf would take most of its time. */
void json_put_integer(struct json_writer *json, const char *key, int64_t value)
{
    char digits[24] = "", *start = digits + sizeof digits - 1;
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        *--start = (char)('0' + size % 10);
    } while (size /= 10);
    if (value < 0)
        *--start = '-';
    put_literal(json, key, start);
}

void json_put_figure(struct json_writer *json, const char *key, int64_t value)
{
    if (value < 0)
        json_put_text(json, key, NULL);
    else
        json_put_integer(json, key, value);
}

void json_put_share(struct json_writer *json, const char *key, double share)
{
    put_literal(json, key, share < 0 ? "null" : short_text("%.6f", share).text);
}

void json_put_flag(struct json_writer *json, const char *key, bool value)
{
    put_literal(json, key, value ? "true" : "false");
}
