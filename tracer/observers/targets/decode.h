/* A call's arguments and result as text, by the shapes in the table. Never the data that it moves.
 * The caller frees the text. */
#pragma once

#include "tracer/observers/targets/call_state.h"

enum decoding {
    DECODE_RETURNED, /* the thread is stopped after the call */
    DECODE_UNFINISHED,
    DECODE_IN_FLIGHT, /* only what explains the wait, and descriptors by label alone */
    DECODE_REPLAYED,  /* for replay.h: memory may have changed since, and is not read */
};

char *decode_arguments(const struct call_state *state, pid_t tid, const struct call *call,
                       enum decoding decoding);

/* NULL for a plain number. */
char *decode_result(const struct fd_context *ctx, const struct call *call);
