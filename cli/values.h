/* The values of options. Each parser returns false for text that is not wholly such a value. */
#pragma once

#include "tracer/os/proc.h"

/* 10s, 1.5m, 250ms, 1m30s; a bare number is seconds. */
bool parse_time(const char *text, int64_t *ns);

/* 5, 2.5 or 5%, as a share of 1. */
bool parse_percentage(const char *text, double *share);

bool parse_whole_number(const char *text, int least, int most, int *number);

/* Adds one or more pids, separated by commas or white space. Duplicates are left out. */
bool parse_pids(const char *text, pid_list *pids);
