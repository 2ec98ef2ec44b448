#pragma once

#include "report/profile/histogram.h"

#include <stdio.h>

/* With labels and counts. Bars below RESOLUTION_NS are faint. Nothing if it is empty. */
void html_histogram(FILE *out, const struct histogram *histogram, int64_t resolution_ns);

/* A sparkline for a table's cell. It covers the octaves from FIRST up to END, so that those of one
 * table line up. */
void html_small_histogram(FILE *out, const struct histogram *histogram, size_t first, size_t end);
