/* The options, as --help lists them. */
#pragma once

#include "base/text.h"

#include <argp.h>

/* An option with a letter has that as its key. */
enum option_key {
    OPT_COMMAND = 256, /* stands for the words that follow the options */
    OPT_FOR,
    OPT_EVERY,
    OPT_BY,
    OPT_TOP,
    OPT_HISTOGRAM,
    OPT_IDLE,
    OPT_SLOW,
    OPT_CPU,
    OPT_FAULTS,
    OPT_WAKEUPS,
    OPT_NOW,
    OPT_BUDGET,
    OPT_INLINE,
    OPT_LIVE,
    OPT_DOCTOR,
    OPT_NO_SECCOMP,
    OPT_FORMAT,
    OPT_JSON,
    OPT_LOAD,
    OPT_BASELINE,
    OPT_LIST_CALLS,
    OPT_COUNT
};

/* All but the parser. */
extern const struct argp option_table;

/* "-p", "--for" or "a command". */
struct short_text option_name(int key);
