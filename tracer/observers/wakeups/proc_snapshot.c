#include "tracer/observers/wakeups/proc_snapshot.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <ctype.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int by_tid(const void *left, const void *right)
{
    const struct cpu_share *a = left, *b = right;
    return a->tid - b->tid;
}

static void add_task(struct proc_snapshot *snapshot, struct cpu_share share)
{
    struct realtime_task task = {.share = share};
    ARRAY_PUSH(&snapshot->tasks, share);
    struct sched_param scheduling;
    if (sched_getparam(share.tid, &scheduling) == 0 && scheduling.sched_priority > 0 &&
        proc_thread_stat(share.tid, &task.stat))
        ARRAY_PUSH(&snapshot->realtime, task);
}

static void list_tasks(struct proc_snapshot *snapshot, bool with_times)
{
    pid_list processes = proc_list_processes();
    ARRAY_FOREACH (pid, &processes) {
        pid_list threads = proc_list_threads(*pid);
        ARRAY_FOREACH (tid, &threads)
            add_task(snapshot,
                     (struct cpu_share){*pid, *tid,
                                        with_times ? MAX(proc_cpu_time(*tid, &(bool){0}), 0) : 0});
        free(threads.items);
    }
    free(processes.items);
    if (snapshot->tasks.count)
        qsort(snapshot->tasks.items, snapshot->tasks.count, sizeof(struct cpu_share), by_tid);
}

static const struct cpu_share *find_task(const struct proc_snapshot *snapshot, pid_t tid)
{
    struct cpu_share key = {.tid = tid};
    return snapshot->tasks.count
               ? bsearch(&key, snapshot->tasks.items, snapshot->tasks.count, sizeof key, by_tid)
               : NULL;
}

const struct proc_stat *snapshot_realtime_task(const struct proc_snapshot *snapshot, pid_t tid)
{
    ARRAY_FOREACH (task, &snapshot->realtime)
        if (task->share.tid == tid)
            return &task->stat;
    return NULL;
}

bool snapshot_has_task(const struct proc_snapshot *snapshot, pid_t tid)
{
    return find_task(snapshot, tid) != NULL;
}

struct proc_snapshot proc_snapshot_take(bool with_task_times)
{
    struct proc_snapshot snapshot = {.begun_ns = now_ns()};
    snapshot.interrupts = read_whole_file("/proc/interrupts");
    snapshot.cpu_times = read_whole_file("/proc/stat");
    list_tasks(&snapshot, with_task_times);
    snapshot.ended_ns = now_ns();
    return snapshot;
}

void proc_snapshot_free(struct proc_snapshot *snapshot)
{
    free(snapshot->tasks.items);
    free(snapshot->realtime.items);
    free(snapshot->interrupts);
    free(snapshot->cpu_times);
    *snapshot = (struct proc_snapshot){0};
}

cpu_shares snapshot_who_ran(const struct proc_snapshot *before, const struct proc_snapshot *after)
{
    cpu_shares shares = {0};
    if (!before->tasks.count)
        return shares;
    ARRAY_FOREACH (task, &after->tasks) {
        const struct cpu_share *then = find_task(before, task->tid);
        struct cpu_share share = *task;
        share.ran_ns -= then ? then->ran_ns : 0;
        if (share.ran_ns > 0)
            ARRAY_PUSH(&shares, share);
    }
    sort_longest_first(&shares);
    return shares;
}

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');
    return end && end[1] ? end + 1 : NULL;
}

/* Offline CPUs have no column. */
static int column_of_cpu(const char *table, int cpu)
{
    int number, length;
    for (int column = 0; sscanf(table, " CPU%d%n", &number, &length) == 1; column++) {
        if (number == cpu)
            return column;
        table += length;
    }
    return -1;
}

/* Returns the IRQ number, or -1 for rows such as LOC and RES, which tracing itself increases. */
static long parse_interrupt(const char *line, int column, int64_t *count)
{
    char *rest;
    long number = strtol(line, &rest, 10);
    if (rest == line || *rest++ != ':')
        return -1;
    for (int i = 0; i <= column; i++)
        *count = strtoll(rest, &rest, 10);
    return number;
}

/* The last word of the line is the device's. */
static void name_interrupt(long number, const char *line, struct interrupt_load *load)
{
    const char *end = strchrnul(line, '\n'), *word = end;
    while (word > line && !isspace((unsigned char)word[-1]))
        word--;
    snprintf(load->name, sizeof load->name, "%ld (%.*s)", number, (int)(end - word), word);
}

struct interrupt_load snapshot_busiest_interrupt(const struct proc_snapshot *before,
                                                 const struct proc_snapshot *after, int cpu)
{
    struct interrupt_load busiest = {0};
    if (!before->interrupts || !after->interrupts)
        return busiest;
    int column = column_of_cpu(after->interrupts, cpu);
    if (column < 0 || column != column_of_cpu(before->interrupts, cpu))
        return busiest;
    for (const char *old = before->interrupts, *new = after->interrupts;
         (old = next_line(old)) && (new = next_line(new));) {
        int64_t old_count = 0, new_count = 0;
        long number = parse_interrupt(new, column, &new_count);
        if (number >= 0 && number == parse_interrupt(old, column, &old_count) &&
            new_count - old_count > busiest.count) {
            busiest.count = new_count - old_count;
            name_interrupt(number, new, &busiest);
        }
    }
    return busiest;
}

static bool parse_losses(const char *text, int cpu, struct cpu_losses *losses)
{
    char label[32];
    snprintf(label, sizeof label, "\ncpu%d ", cpu);
    const char *line = text ? strstr(text, label) : NULL;
    int64_t hard, soft, stolen, tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    if (!line || sscanf(line, "%*s %*s %*s %*s %*s %*s %" SCNd64 " %" SCNd64 " %" SCNd64, &hard,
                        &soft, &stolen) != 3)
        return false;
    *losses = (struct cpu_losses){(hard + soft) * tick_ns, stolen * tick_ns};
    return true;
}

struct cpu_losses snapshot_cpu_losses(const struct proc_snapshot *before,
                                      const struct proc_snapshot *after, int cpu)
{
    struct cpu_losses old, new;
    if (!parse_losses(before->cpu_times, cpu, &old) || !parse_losses(after->cpu_times, cpu, &new))
        return (struct cpu_losses){0};
    return (struct cpu_losses){new.interrupts_ns - old.interrupts_ns,
                               new.stolen_ns - old.stolen_ns};
}
