/* The options, as --help lists them. */
#pragma once

#include <argp.h>

/* An option with a letter has that as its key. */
enum option_key {
    KEY_COMMAND = 256, /* stands for the words that follow the options */
    KEY_FOR,
    KEY_EVERY,
    KEY_BY,
    KEY_TOP,
    KEY_HISTOGRAM,
    KEY_IDLE,
    KEY_SLOW,
    KEY_CPU,
    KEY_FAULTS,
    KEY_WAKEUPS,
    KEY_NOW,
    KEY_BUDGET,
    KEY_INLINE,
    KEY_LIVE,
    KEY_DOCTOR,
    KEY_NO_SECCOMP,
    KEY_FORMAT,
    KEY_JSON,
    KEY_LOAD,
    KEY_BASELINE,
    KEY_LIST_CALLS,
    KEY_COUNT
};

/* All but the parser. */
extern const struct argp option_table;

struct option_name {
    char text[24];
};

/* "-p", "--for" or "a command". */
struct option_name option_name(int key);
