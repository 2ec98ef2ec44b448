/* The formats that are pictures. Like report_write, these leave OUT for the caller to check. */
#pragma once

#include "report/options.h"

#include <stdio.h>

/* A line for each stack, "process;outer;inner;syscall NANOSECONDS", as flame graph tools read. */
void write_folded(FILE *out, const struct profile *profile, const struct report_options *options);
/* Flame graphs of the same stacks, as an image that a browser can also zoom and search. */
void write_svg(FILE *out, const struct profile *profile, const struct report_options *options);
/* The whole report as one page, which loads nothing and can be read with scripts turned off. */
void write_html(FILE *out, const struct profile *profile, const struct report_options *options);
