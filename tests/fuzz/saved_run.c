#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    AUTO_FREE char *error = NULL;
    saved_run_recognize(bytes, size);
    struct profile *profile = saved_run_parse(bytes, size, &error);
    assert(!profile != !error);
    if (!profile)
        return 0;
    exercise_profile(profile, size);
    profile_merge(profile, saved_run_parse(bytes, size, &error));
    profile_free(profile);
    return 0;
}
