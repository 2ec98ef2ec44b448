/* Shared by the libFuzzer targets. */
#pragma once

#include "base/memory.h"
#include "report/report.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* For the caller to free. */
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    return allocated(strndup(size ? (const char *)data : "", size));
}

/* Whatever was loaded must be fit to show, and to save and load again. CHOICE picks the view. */
static inline void exercise_profile(const struct profile *profile, size_t choice)
{
    struct report_options options = {
        .by = choice / FORMAT_COUNT % (BY_ALL + 1),
        .baseline = choice % 5 ? NULL : profile,
    };
    char *bytes, *error = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&bytes, &size));
    report_write(out, choice % FORMAT_COUNT, profile, &options);
    rewind(out);
    report_write_json_line(out, profile);
    fclose(out);

    struct profile *again = saved_run_parse(bytes, size, &error);
    if (!again)
        fprintf(stderr, "a saved run was refused: %s\n", error);
    assert(again);
    profile_free(again);
    free(bytes);
}
