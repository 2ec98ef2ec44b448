/* Profiles to files, and back. */
#pragma once

#include "report/options.h"

#include <stdio.h>

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_HTML,
    FORMAT_SVG,
    FORMAT_FOLDED,
    FORMAT_PROMETHEUS,
    FORMAT_COUNT
};

/* text, json, csv, html, svg, folded, prom */
const char *format_name(enum format format);
/* In any case, and also "txt", "htm" and "prometheus". False if there is none. */
bool format_by_name(const char *name, enum format *format);
/* By extension; else text. */
enum format format_by_path(const char *path);

/* Does not flush: the caller checks OUT for errors. */
void report_write(FILE *out, enum format format, const struct profile *profile,
                  const struct report_options *options);
/* The saved run on a single line, for a stream of JSON Lines. */
void report_write_json_line(FILE *out, const struct profile *profile);

enum { SAVED_RUN_VERSION = 1, SAVED_RUN_MAX_MIB = 256, SAVED_RUN_MAX_FRAMES = 1024 };

/* Whether a file that begins with these bytes is JSON rather than a log. */
bool saved_run_recognize(const char *bytes, size_t size);
/* Returns NULL and sets *ERROR, a line without the file's name, for the caller to free.
 * Several threads may each parse a run at once. */
struct profile *saved_run_parse(const char *bytes, size_t size, char **error);
