#include "report/load/strace_log.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct recorder *recorder = recorder_new(&(struct recorder_options){.host = ""});
    struct strace_log *log = strace_log_new(recorder, NULL, 0);
    strace_log_begin_file(log, size % 4 ? 0 : 7);
    strace_log_feed(log, (const char *)data, size);
    strace_log_end_file(log);
    strace_log_finish(log);

    struct profile *profile = recorder_take(recorder, strace_log_time(log));
    exercise_profile(profile, size);
    profile_free(profile);
    recorder_free(recorder);
    strace_log_free(log);
    return 0;
}
