/* The command line. */
#pragma once

#include "cli/option_table.h"
#include "report/record/recorder.h"
#include "report/report.h"
#include "tracer/options.h"
#include "tracer/os/proc.h"

enum mode {
    MODE_TRACE,
    MODE_NOW,
    MODE_LOAD,
    MODE_DOCTOR,
    MODE_LIST_CALLS,
    MODE_HELP,
    MODE_VERSION
};

typedef ARRAY_OF(const char *) word_list;

struct options {
    enum mode mode;
    struct trace_options trace;
    struct recorder_options recording;
    struct report_options report;
    struct line_style line_style;

    int64_t for_ns;   /* 0: until the end */
    int64_t every_ns; /* 0: one report */
    word_list outputs;
    bool format_forced;
    enum format format;
    word_list loads;
    const char *baseline;

    /* trace, recording and report point into these. */
    pid_list pids;
    word_list names, paths;
    struct selection *calls, *histogram_calls;

    bool given[OPT_COUNT];
};

/* Prints an error and returns false if the command line is wrong. Free OPTIONS either way. */
bool options_parse(struct options *options, int argc, char **argv);
void options_free(struct options *options);

/* Each returns NULL, or an error for the caller to free. The second finds options that work on a
 * log of strace, but not on a saved run. */
char *find_conflict(const struct options *options);
char *find_saved_run_conflict(const struct options *options);

/* The format of the output NAME, which is NULL for the default one. */
enum format output_format(const struct options *options, const char *name);
bool format_needs_stacks(enum format format);
