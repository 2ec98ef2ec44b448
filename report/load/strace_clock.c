#include "report/load/strace_clock.h"

#include "base/clock.h"
#include "base/event.h"
#include "base/memory.h"

#define DAY_NS (86400 * NS_PER_S)

void log_clock_read(struct log_clock *clock, const struct strace_line *line)
{
    if (!clock->kind)
        *clock = (struct log_clock){.kind = line->stamp, .first_ns = line->stamp_ns};
    if (!line->stamp || line->stamp != clock->kind)
        return;

    int64_t now_ns = line->stamp_ns - clock->first_ns;
    if (clock->kind == STAMP_RELATIVE)
        now_ns = clock->now_ns + line->stamp_ns;
    else if (clock->kind == STAMP_TIME_OF_DAY && now_ns < clock->now_ns)
        now_ns += (clock->now_ns - now_ns + DAY_NS / 2) / DAY_NS * DAY_NS; /* past midnight */
    clock->now_ns = MIN(MAX(now_ns, 0), INT64_MAX / 2);
}

int64_t log_clock_unix_ns(const struct log_clock *clock)
{
    if (clock->kind == STAMP_TIME_OF_DAY)
        return mktime(&(struct tm){.tm_year = 70, .tm_mday = 2}) * NS_PER_S + clock->first_ns;
    return clock->kind == STAMP_UNIX ? clock->first_ns : UNMEASURED;
}
