#include "cli/values.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);
    int64_t ns;
    assert(!parse_time(text, &ns) || (ns >= 0 && ns < INT64_MAX / 2));
    double share;
    assert(!parse_percentage(text, &share) || share >= 0);
    int number;
    assert(!parse_whole_number(text, 1, 99, &number) || (number >= 1 && number <= 99));

    pid_list pids = {0};
    assert(!parse_pids(text, &pids) || pids.count);
    ARRAY_FOREACH (pid, &pids)
        assert(*pid > 0);
    free(pids.items);
    return 0;
}
