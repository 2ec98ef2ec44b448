#include "report/load/saved_run.h"

#include "report/load/json_reader.h"

#include <string.h>

static void read_in_flight(struct reader *reader, json_t *object, void *process)
{
    struct waiting_call call = {
        .tid = read_id(reader, object, "tid"),
        .thread = read_text_or(reader, object, "thread", ""),
        .operation = read_text(reader, object, "name"),
        .target = read_text_or(reader, object, "target", NULL),
        .arguments = read_text_or(reader, object, "arguments", NULL),
        .holder = read_text_or(reader, object, "holder", NULL),
        .stack = json_object_get(object, "frames") ? read_frames(reader, object) : NULL,
        .wait_class = read_class(reader, object),
        .elapsed_ns = read_figure(reader, object, "elapsed_ns"),
        .slept_before_ns = read_figure(reader, object, "slept_before_ns"),
    };
    ARRAY_PUSH(&((struct process_profile *)process)->in_flight, call);
}

static void read_usage(struct reader *reader, json_t *object, struct usage *usage)
{
    for (size_t i = 0; i < USAGE_FIELD_COUNT; i++)
        *(int64_t *)((char *)usage + USAGE_FIELDS[i].offset) =
            read_figure(reader, object, USAGE_FIELDS[i].key);
    json_t *share = json_object_get(object, "busiest_tracing_share");
    if (json_is_number(share) && json_number_value(share) >= 0 && json_number_value(share) <= 1)
        usage->busiest_tracing_share = json_number_value(share);
    else if (share && !json_is_null(share))
        reader_fail(reader, "\"busiest_tracing_share\" is not between 0 and 1");
}

/* The same process in another run gets the same id, and one that reused its pid does not. */
static struct process_profile *add_process(struct reader *reader, json_t *object,
                                           struct profile *profile)
{
    AUTO_FREE char *host = read_text_or(reader, object, "host", profile->host);
    char *name = read_text(reader, object, "name");
    const pid_t pids[] = {read_id(reader, object, "pid"), read_id(reader, object, "ppid")};
    uint64_t id = hash_bytes(name, strlen(name), hash_bytes(pids, sizeof pids, 0));
    if (profile_find_process(profile, host, id))
        id += profile->processes.count;
    while (profile_find_process(profile, host, id))
        id = id * UINT64_C(6364136223846793005) + 1;
    struct process_profile *process = profile_process(profile, host, id);
    process->pid = pids[0];
    process->ppid = pids[1];
    replace_text(&process->name, name);
    return process;
}

static void read_process(struct reader *reader, json_t *object, void *profile)
{
    struct process_profile *process = add_process(reader, object, profile);
    replace_text(&process->title, read_text_or(reader, object, "title", process->name));
    process->members = read_count_or(reader, object, "members", 1);
    process->ended = read_flag(reader, object, "ended");
    process->engine = read_text_or(reader, object, "engine", NULL);
    process->clock = read_text_or(reader, object, "clock", NULL);
    process->fallback_reason = read_text_or(reader, object, "fallback_reason", NULL);
    process->resolution_ns = read_count_or(reader, object, "resolution_ns", 0);
    read_usage(reader, object, &process->usage);
    read_rows(reader, object, process);
    read_each(reader, object, "in_flight", read_in_flight, process);
}

static void read_suspect(struct reader *reader, json_t *object, void *outlier)
{
    struct suspect suspect = {read_text(reader, object, "description"),
                              read_flag(reader, object, "seen")};
    ARRAY_PUSH(&((struct outlier *)outlier)->suspects, suspect);
}

struct outlier_context {
    struct profile *profile;
    enum span_kind kind;
};

static void read_outlier(struct reader *reader, json_t *object, void *context)
{
    const struct outlier_context *where = context;
    AUTO_FREE char *error = read_text_or(reader, object, "errno", NULL);
    struct outlier outlier = {
        .unix_us = read_figure(reader, object, "unix_us"),
        .duration_ns = read_required(reader, object, "duration_ns"),
        .pid = read_id(reader, object, "pid"),
        .tid = read_id(reader, object, "tid"),
        .host = read_text_or(reader, object, "host", where->profile->host),
        .thread = read_text_or(reader, object, "thread", ""),
        .operation = read_text(reader, object, "name"),
        .target = read_text_or(reader, object, "target", NULL),
        .arguments = read_text_or(reader, object, "arguments", NULL),
        .error = error ? error_by_label(reader, error) : 0,
        .unclear = read_flag(reader, object, "unclear"),
        .policy = read_text_or(reader, object, "policy", NULL),
        .cpu = read_figure(reader, object, "cpu"),
        .timer_slack_ns = read_figure(reader, object, "timer_slack_ns"),
        .timer_wait_ns = read_figure(reader, object, "timer_wait_ns"),
        .cpu_wait_ns = read_figure(reader, object, "cpu_wait_ns"),
    };
    read_each(reader, object, "suspects", read_suspect, &outlier);
    profile_add_outlier(where->profile, where->kind, &outlier);
}

static void read_series(struct reader *reader, json_t *object, struct series **series)
{
    const int64_t widest = INT64_MAX / SERIES_COLUMNS;
    int64_t width = read_required(reader, object, "column_ns");
    json_t *columns = read_member(reader, object, "columns", JSON_ARRAY), *column;
    if (width < 1 << SERIES_FINEST_SHIFT || width > widest || (width & (width - 1)) ||
        json_array_size(columns) > SERIES_COLUMNS) {
        reader_fail(reader, "a series has columns of an impossible width, or too many");
        return;
    }
    *series = NEW(struct series);
    (*series)->shift = __builtin_ctzll(width);
    size_t at;
    json_array_foreach (columns, at, column) {
        size_t size = json_array_size(column);
        size_t first = size ? as_count(reader, json_array_get(column, 0), "an octave") : 0;
        if (!json_is_array(column) || first + size > OCTAVE_COUNT + 1) {
            reader_fail(reader, "a column of a series is not a list of counts by octave");
            return;
        }
        for (size_t i = 1; i < size; i++)
            series_add(series, (int64_t)at * width, first + i - 1,
                       as_count(reader, json_array_get(column, i), "a count"));
    }
}

static void check_version(struct reader *reader, json_t *root)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    if (!format || strcmp(format, "lattrace") != 0) {
        reader_fail(reader,
                    "not a saved run: it is JSON, but not an object with \"format\": \"lattrace\"");
        return;
    }
    int64_t version = read_required(reader, root, "version");
    if (version > SAVED_RUN_VERSION)
        reader_fail(reader,
                    "saved in version %lld of the format, and this lattrace reads version %d: "
                    "use a newer lattrace",
                    (long long)version, SAVED_RUN_VERSION);
    else if (version < 1)
        reader_fail(reader, "\"version\" is 0, and the first was 1");
}

static void read_run(struct reader *reader, json_t *root, struct profile *profile)
{
    replace_text(&profile->host, read_text_or(reader, root, "host", ""));
    profile->runs = read_count_or(reader, root, "runs", 1) ?: 1;
    profile->start_unix_us = read_figure(reader, root, "start_unix_us");
    profile->duration_ns = read_required(reader, root, "duration_ns");
    profile->lost = read_count_or(reader, root, "lost", 0);
    profile->dropped_lines = read_count_or(reader, root, "dropped_lines", 0);
    json_t *caveats = read_member(reader, root, "caveats", JSON_ARRAY), *caveat;
    size_t at;
    json_array_foreach (caveats, at, caveat) {
        AUTO_FREE char *text = as_text(reader, caveat, "a caveat");
        profile_add_caveat(profile, text);
    }
    if (!json_is_array(json_object_get(root, "processes")))
        reader_fail(reader, "it has no list of \"processes\"");
    read_each(reader, root, "processes", read_process, profile);
    json_t *slowest = read_member(reader, root, "slowest", JSON_OBJECT);
    json_t *all_series = read_member(reader, root, "series", JSON_OBJECT);
    for (enum span_kind kind = 0; kind < (int)SPAN_KIND_COUNT; kind++) {
        read_each(reader, slowest, SPAN_LIST_KEYS[kind], read_outlier,
                  &(struct outlier_context){profile, kind});
        json_t *series = read_member(reader, all_series, SPAN_LIST_KEYS[kind], JSON_OBJECT);
        if (series)
            read_series(reader, series, &profile->series[kind]);
    }
}

static size_t byte_order_mark(const char *bytes, size_t size)
{
    return size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static bool is_utf16(const char *bytes, size_t size)
{
    return size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0 ||
                         memcmp(bytes, "{", 2) == 0 || memcmp(bytes, "\0{", 2) == 0);
}

static size_t skip_space(const char *bytes, size_t size, size_t at)
{
    while (at < size && bytes[at] && strchr(" \t\r\n", bytes[at]))
        at++;
    return at;
}

bool saved_run_recognize(const char *bytes, size_t size)
{
    size_t at = skip_space(bytes, size, byte_order_mark(bytes, size));
    /* A log of strace may begin "[pid 12]" or "[00007f...]". */
    if (at < size && bytes[at] == '[') {
        at = skip_space(bytes, size, at + 1);
        return at < size && strchr("{[]\"", bytes[at]);
    }
    return is_utf16(bytes, size) || (at < size && bytes[at] == '{');
}

static char *syntax_error(const json_error_t *error, const char *bytes, size_t size)
{
    enum { LONGEST_CHARACTER = 4 };
    bool in_last_token = (size_t)error->position + LONGEST_CHARACTER > size &&
                         !memchr(bytes + size - MIN(size, 2), '}', MIN(size, 2));
    enum json_error_code code = json_error_code(error);
    if (code == json_error_stack_overflow)
        return format_text("nested deeper than the limit of %d levels", JSON_PARSER_MAX_DEPTH);
    if (code == json_error_null_character)
        return format_text("a text at line %d holds a NUL character", error->line);
    if (code == json_error_end_of_input_expected)
        return format_text("more follows the saved run, at line %d: give each run its own file",
                           error->line);
    if (code == json_error_premature_end_of_input || in_last_token)
        return format_text("truncated: the JSON stops short at line %d; copy the file again",
                           error->line);
    return format_text("not valid JSON at line %d, column %d: %s", error->line, error->column,
                       error->text);
}

static json_t *parse(const char *bytes, size_t size, char **error)
{
    if (size > (size_t)SAVED_RUN_MAX_MIB << 20) {
        *error = format_text("larger than the limit of %d MiB for a saved run", SAVED_RUN_MAX_MIB);
        return NULL;
    }
    if (is_utf16(bytes, size)) {
        *error = copy_text("it is in UTF-16: convert it with iconv -f UTF-16 -t UTF-8");
        return NULL;
    }
    size_t start = byte_order_mark(bytes, size);
    json_error_t syntax;
    json_t *root = json_loadb(bytes + start, size - start, JSON_REJECT_DUPLICATES, &syntax);
    if (!root)
        *error = syntax_error(&syntax, bytes + start, size - start);
    return root;
}

struct profile *saved_run_parse(const char *bytes, size_t size, char **error)
{
    json_t *root = parse(bytes, size, error);
    if (!root)
        return NULL;
    struct reader reader = {0};
    struct profile *profile = profile_new();
    check_version(&reader, root);
    if (!reader.error)
        read_run(&reader, root, profile);
    json_decref(root);
    if (!reader.error)
        return profile;
    *error = reader.error;
    profile_free(profile);
    return NULL;
}
