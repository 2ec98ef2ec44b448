/* A writer for each output format. The caller flushes OUT and checks it for errors. */
#pragma once

#include "report/views/options.h"

#include <stdio.h>

typedef void format_writer(FILE *out, const struct profile *profile,
                           const struct report_options *options);

format_writer write_text, write_json, write_csv, write_prometheus;
/* The whole report as one page, which loads nothing and can be read with scripts turned off. */
format_writer write_html;
/* A line for each stack, "process;outer;inner;syscall NANOSECONDS", as flame graph tools read. */
format_writer write_folded;
/* Flame graphs of the same stacks, as an image that a browser can also zoom and search. */
format_writer write_svg;

/* The saved run on a single line, for a stream of JSON Lines. */
void report_write_json_line(FILE *out, const struct profile *profile);
