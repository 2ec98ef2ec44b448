#include "tracer/observers/cpu/presence.h"

#include <math.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define SWITCH_MS 0.01

/* When the scheduler last put it on a CPU or took it off; 0 if the kernel does not say. */
static double last_scheduled_ms(pid_t tid)
{
    AUTO_FREE char *text = proc_read(tid, "sched");
    const char *line = text ? strstr(text, "se.exec_start") : NULL;
    return line ? strtod(line + strcspn(line, "0123456789"), NULL) : 0;
}

static bool gave_way_to_us(pid_t tid)
{
    struct proc_stat stat;
    return proc_thread_stat(tid, &stat) && stat.cpu == sched_getcpu() &&
           fabs(last_scheduled_ms(gettid()) - last_scheduled_ms(tid)) < SWITCH_MS;
}

void presence_update(struct presence *presence, pid_t tid, const struct proc_schedstat *usage,
                     bool just_woken)
{
    struct presence before = *presence;
    AUTO_FREE char *status = proc_read(tid, "status");
    const char *state = status ? proc_field(status, "State") : NULL;
    presence->state = state && *state == 'S' ? PRESENCE_ASLEEP : PRESENCE_ABSENT;
    if (!state)
        return;
    presence->voluntary_switches = (int64_t)proc_number(status, "voluntary_ctxt_switches", 10);
    presence->involuntary_switches = (int64_t)proc_number(status, "nonvoluntary_ctxt_switches", 10);
    if (*state != 'R')
        return;

    /* Slices are counted as a thread gets a CPU, and switches as it leaves one. */
    bool on_cpu = usage->slices > presence->voluntary_switches + presence->involuntary_switches;
    bool cannot_tell = usage->slices == 0;
    bool preempted = presence->involuntary_switches > before.involuntary_switches;
    /* Only the timer preempts a thread that never sleeps. Others yield where they wake someone. */
    bool sleepless = presence->voluntary_switches <= before.voluntary_switches;
    bool running =
        on_cpu || cannot_tell || (preempted && (sleepless || (just_woken && gave_way_to_us(tid))));
    presence->state = running ? PRESENCE_RUNNING : PRESENCE_WAITING;
}
