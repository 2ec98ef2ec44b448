#include "tracer/backends/ptrace/poll.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { MISSES_FORGIVEN = 3, LONGEST_BACKOFF_LOG2 = 10, MOST_CROWDING = 4 };
#define SPIN_NS (150 * NS_PER_US)
#define CROWDED_SPIN_NS (8 * NS_PER_US)
#define CENSUS_EVERY_NS (5 * NS_PER_MS)

void poller_init(struct poller *poller)
{
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    *poller = (struct poller){.cpus = known ? CPU_COUNT(&allowed) : CPU_SETSIZE};
}

static long runnable_tasks(void)
{
    AUTO_FREE char *text = read_whole_file("/proc/loadavg");
    char *slash = text ? strchr(text, '/') : NULL;
    const char *count = slash ? memrchr(text, ' ', slash - text) : NULL;
    return count ? strtol(count, NULL, 10) : 0;
}

int64_t poller_begin(struct poller *poller, int64_t now)
{
    if (poller->turns_to_skip) {
        poller->turns_to_skip--;
        return now;
    }
    if (now >= poller->next_census_ns) {
        poller->next_census_ns = now + CENSUS_EVERY_NS;
        int change = runnable_tasks() > poller->cpus ? 1 : -1;
        poller->crowding = MIN(MAX(poller->crowding + change, 0), MOST_CROWDING);
    }
    bool doubtful = poller->crowding > MOST_CROWDING / 2 || poller->cpus == 1;
    return now + (doubtful ? CROWDED_SPIN_NS : SPIN_NS);
}

void poller_end(struct poller *poller, bool found_stop)
{
    /* A tracee that waits for our own CPU is never found by spinning. */
    poller->misses = found_stop ? 0 : poller->misses + 1;
    if (poller->misses > MISSES_FORGIVEN)
        poller->turns_to_skip = 1U << MIN(poller->misses - MISSES_FORGIVEN, LONGEST_BACKOFF_LOG2);
}
