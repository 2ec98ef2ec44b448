/* A call's arguments and result as text, by the shapes in the table. Never the data that it moves.
 * The caller frees the text. */
#pragma once

#include "tracer/observers/targets/notes.h"

enum decoding {
    DECODE_RETURNED, /* the thread is stopped after the call */
    DECODE_UNFINISHED,
    DECODE_IN_FLIGHT, /* only what says what it waits for, and descriptors by label alone */
    DECODE_PAST,      /* as replay.h has it: its memory has moved on, and is not read */
};

char *decode_arguments(const struct notes *notes, pid_t tid, const struct call *call,
                       enum decoding decoding);

/* NULL for a plain number. */
char *decode_result(const struct look *look, const struct call *call);
