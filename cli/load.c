#include "cli/load.h"

#include "base/clock.h"
#include "cli/collector.h"
#include "cli/values.h"
#include "report/load/strace_log.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

enum { BLOCK_BYTES = 128 << 10 };

#define NOT_LOADABLE \
    "neither a run saved with -o FILE.json nor a log of strace -T (uncompressed, in UTF-8)"

struct input {
    const char *name;
    FILE *file;
    char *bytes; /* the latest block */
    size_t size;
};

struct loader {
    const struct options *options;
    struct outputs *outputs;
    bool is_baseline;
    struct profile *total;

    /* A log stays open while more files of the same strace -ff may follow. */
    struct strace_log *log;
    struct collector collector;
    const char *log_name;
};

static bool load_error(struct loader *loader, const char *name, const char *cause)
{
    console_error(outputs_console(loader->outputs), "%s: %s", name, cause);
    return false;
}

static bool read_block(struct input *input)
{
    input->size = fread(input->bytes, 1, BLOCK_BYTES, input->file);
    return input->size;
}

/* Takes over RUN. */
static void merge_run(struct loader *loader, struct profile *run)
{
    if (loader->total)
        profile_merge(loader->total, run);
    else
        loader->total = run;
}

static bool load_saved_run(struct loader *loader, struct input *input)
{
    AUTO_FREE char *conflict = find_saved_run_conflict(loader->options);
    if (conflict && !loader->is_baseline)
        return load_error(loader, input->name, conflict);

    /* Read a little past the limit, so that the parser reports it. */
    AUTO_FREE char *bytes = NULL, *error = NULL;
    size_t size;
    FILE *whole = allocated(open_memstream(&bytes, &size));
    do
        fwrite(input->bytes, 1, input->size, whole);
    while (ftell(whole) <= (long)SAVED_RUN_MAX_MIB << 20 && read_block(input));
    fclose(whole);
    struct profile *run = saved_run_parse(bytes, size, &error);
    if (!run)
        return load_error(loader, input->name, error);
    merge_run(loader, run);
    return true;
}

/* The N of a file that strace -ff named PREFIX.N, or 0. */
static pid_t tid_in_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    int tid;
    return dot && parse_whole_number(dot + 1, 1, 1 << 22, &tid) ? tid : 0;
}

static bool are_of_one_trace(const char *left, const char *right)
{
    return tid_in_name(left) && tid_in_name(right) &&
           strncmp(left, right, strrchr(left, '.') + 1 - left) == 0;
}

static void open_log(struct loader *loader, const char *name)
{
    struct recorder_options recording = loader->options->recording;
    recording.host = "";
    recording.lines &= !loader->is_baseline;
    loader->collector = collector_new(loader->outputs, &recording);
    loader->log = strace_log_new(loader->collector.recorder, loader->options->calls,
                                 recording.lines ? recording.slow_ns : NEVER);
    loader->log_name = name;
}

static void discard_log(struct loader *loader)
{
    if (!loader->log)
        return;
    collector_free(&loader->collector);
    strace_log_free(loader->log);
    loader->log = NULL;
}

static bool close_log(struct loader *loader)
{
    if (!loader->log)
        return true;
    if (!strace_log_finish(loader->log))
        return load_error(loader, loader->log_name, NOT_LOADABLE);
    collect_last(&loader->collector, strace_log_time(loader->log));
    merge_run(loader, loader->collector.total);
    loader->collector.total = NULL;
    discard_log(loader);
    return true;
}

/* No traced process is waiting, so this can block on the reader and drop no lines. */
static bool drain_recorder(struct loader *loader)
{
    bool has_lines = loader->options->recording.lines && !loader->is_baseline;
    if (has_lines && !outputs_wait(loader->outputs, -1))
        return false;
    collect_if_needed(&loader->collector, strace_log_time(loader->log));
    return true;
}

static bool load_log(struct loader *loader, struct input *input)
{
    bool continues = loader->log && !strace_log_had_tids(loader->log) &&
                     are_of_one_trace(loader->log_name, input->name);
    if (!continues) {
        if (!close_log(loader))
            return false;
        open_log(loader, input->name);
    }
    strace_log_begin_file(loader->log, tid_in_name(input->name));
    do {
        if (!strace_log_feed(loader->log, input->bytes, input->size))
            break;
        if (!drain_recorder(loader))
            return false;
    } while (read_block(input));
    const char *error = strace_log_end_file(loader->log);
    return error ? load_error(loader, input->name, error) : drain_recorder(loader);
}

static bool load_input(struct loader *loader, struct input *input)
{
    /* strace -ff leaves an empty file for a thread that made none of the chosen calls. */
    if (!read_block(input) && !ferror(input->file) && !tid_in_name(input->name))
        return load_error(loader, input->name, "the file is empty");
    if (ferror(input->file))
        return load_error(loader, input->name, strerror(errno));
    bool loaded = saved_run_recognize(input->bytes, input->size) ? load_saved_run(loader, input)
                                                                 : load_log(loader, input);
    return loaded && (!ferror(input->file) || load_error(loader, input->name, "read error"));
}

static bool load_file(struct loader *loader, const char *name)
{
    bool is_stdin = strcmp(name, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(name, "re");
    if (!file)
        return load_error(loader, name, strerror(errno));
    AUTO_FREE char *bytes = allocated(malloc(BLOCK_BYTES));
    bool loaded = load_input(loader, &(struct input){is_stdin ? "stdin" : name, file, bytes, 0});
    if (!is_stdin)
        fclose(file);
    return loaded;
}

static int compare_tids(const void *left, const void *right)
{
    return tid_in_name(*(const char *const *)left) - tid_in_name(*(const char *const *)right);
}

/* A shell puts trace.1000 before its parent, trace.999. */
static void put_parents_first(const char **names, size_t count)
{
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && are_of_one_trace(names[start], names[end]);)
            end++;
        qsort(names + start, end - start, sizeof *names, compare_tids);
    }
}

static struct profile *load_files(struct loader *loader, const char **names, size_t count)
{
    put_parents_first(names, count);
    bool loaded = true;
    for (size_t i = 0; loaded && i < count; i++)
        loaded = load_file(loader, names[i]);
    if (loaded && close_log(loader)) {
        if (loader->options->given['e'])
            profile_keep_calls(loader->total, loader->options->calls);
        return loader->total;
    }
    discard_log(loader);
    profile_free(loader->total);
    outputs_wait(loader->outputs, -1);
    return NULL;
}

struct profile *load_runs(const struct options *options, struct outputs *outputs)
{
    return load_files(&(struct loader){.options = options, .outputs = outputs},
                      options->loads.items, options->loads.count);
}

struct profile *load_baseline(const struct options *options, struct outputs *outputs)
{
    return load_files(&(struct loader){.options = options, .outputs = outputs, .is_baseline = true},
                      (const char *[]){options->baseline}, 1);
}
