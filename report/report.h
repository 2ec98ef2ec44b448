/* What the rest of lattrace needs to write a profile in any format, or to load a saved one. */
#pragma once

#include "report/formats/formats.h"
#include "report/load/saved_run.h"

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

/* Ignores case, and knows aliases such as "txt". False if there is no such format. */
bool format_by_name(const char *name, enum format *format);
/* By extension; else text. */
enum format format_by_path(const char *path);

/* Does not flush: the caller checks OUT for errors. */
void report_write(FILE *out, enum format format, const struct profile *profile,
                  const struct report_options *options);
