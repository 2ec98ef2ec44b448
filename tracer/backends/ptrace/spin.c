#include "tracer/backends/ptrace/spin.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

enum { MISSES_FORGIVEN = 3, LONGEST_BACKOFF_LOG2 = 10, MOST_CROWDING = 4 };
#define SPIN_NS (150 * NS_PER_US)
#define CROWDED_SPIN_NS (8 * NS_PER_US)
#define LOAD_CHECK_EVERY_NS (5 * NS_PER_MS)

void spinner_init(struct spinner *spinner)
{
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    *spinner = (struct spinner){.cpus = known ? CPU_COUNT(&allowed) : CPU_SETSIZE};
}

static long runnable_tasks(void)
{
    AUTO_FREE char *text = read_whole_file("/proc/loadavg");
    char *slash = text ? strchr(text, '/') : NULL;
    const char *count = slash ? memrchr(text, ' ', slash - text) : NULL;
    return count ? strtol(count, NULL, 10) : 0;
}

int64_t spinner_begin(struct spinner *spinner, int64_t now)
{
    if (spinner->turns_to_skip) {
        spinner->turns_to_skip--;
        return now;
    }
    if (now >= spinner->next_load_check_ns) {
        spinner->next_load_check_ns = now + LOAD_CHECK_EVERY_NS;
        int change = runnable_tasks() > spinner->cpus ? 1 : -1;
        spinner->crowding = MIN(MAX(spinner->crowding + change, 0), MOST_CROWDING);
    }
    bool crowded = spinner->crowding > MOST_CROWDING / 2 || spinner->cpus == 1;
    return now + (crowded ? CROWDED_SPIN_NS : SPIN_NS);
}

void spinner_end(struct spinner *spinner, bool found_stop)
{
    /* A tracee that waits for our own CPU is never found by spinning. */
    spinner->misses = found_stop ? 0 : spinner->misses + 1;
    if (spinner->misses > MISSES_FORGIVEN)
        spinner->turns_to_skip = 1U << MIN(spinner->misses - MISSES_FORGIVEN, LONGEST_BACKOFF_LOG2);
}
