#include "tracer/observers/wakeups/cause_worker.h"

#include "base/clock.h"
#include "tracer/observers/wakeups/cgroup.h"
#include "tracer/os/worker.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_QUEUED = 32, MAX_CGROUPS = 64 };

/* The pause after a snapshot is a multiple of its cost, and has a minimum. */
enum { BUSY_PAUSE_FACTOR = 20, IDLE_PAUSE_FACTOR = 200 };
#define BUSY_PAUSE_NS (20 * NS_PER_MS)
#define IDLE_PAUSE_NS NS_PER_S

#define FLUSH_PATIENCE_NS (50 * NS_PER_MS)
#define STOP_PATIENCE_NS (250 * NS_PER_MS)

struct usage_sample {
    struct proc_snapshot proc;
    size_t cgroup_count;
    int64_t throttled_ns[MAX_CGROUPS];
};

struct batch {
    size_t count;
    struct late_wakeup wakeups[MAX_QUEUED];
};

struct cause_worker {
    struct event_sink sink;
    struct switch_log *log;
    struct usage_sample older, recent; /* only the worker thread uses these */

    pthread_mutex_t lock; /* protects the fields below */
    pthread_cond_t changed;
    struct batch queue, taken;
    size_t delivered; /* of those taken */
    bool flushing, ending;
    size_t cgroup_count;
    struct {
        char *directory;
        int64_t first_throttled_ns;
    } cgroups[MAX_CGROUPS]; /* an entry never changes */
};

static int64_t throttled_between(const struct cause_worker *worker, const char *cgroup,
                                 const struct usage_sample *before,
                                 const struct usage_sample *after)
{
    for (size_t i = 0; i < after->cgroup_count; i++) {
        if (worker->cgroups[i].directory == cgroup)
            return after->throttled_ns[i] - (i < before->cgroup_count
                                                 ? before->throttled_ns[i]
                                                 : worker->cgroups[i].first_throttled_ns);
    }
    return 0;
}

static void deliver_unless_ending(void *context, const struct event *event)
{
    struct cause_worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    if (!worker->ending)
        emit(&worker->sink, event);
    worker->delivered++;
    pthread_mutex_unlock(&worker->lock);
}

static void explain_batch(struct cause_worker *worker, struct batch *batch, size_t cgroup_count)
{
    struct usage_sample after = {.proc = proc_snapshot_take(!worker->log),
                                 .cgroup_count = cgroup_count};
    for (size_t i = 0; i < cgroup_count; i++)
        after.throttled_ns[i] = cgroup_throttled_ns(worker->cgroups[i].directory);

    for (size_t i = 0; i < batch->count; i++) {
        struct late_wakeup *wakeup = &batch->wakeups[i];
        bool recent_is_too_late = worker->recent.proc.ended_ns > wakeup->span.start_ns;
        const struct usage_sample *before =
            recent_is_too_late && worker->older.proc.ended_ns ? &worker->older : &worker->recent;
        struct evidence evidence = {
            .log = worker->log,
            .before = &before->proc,
            .after = &after.proc,
            .throttled_ns = throttled_between(worker, wakeup->cgroup, before, &after),
        };
        deliver_wakeup(&(struct event_sink){deliver_unless_ending, worker}, wakeup, &evidence);
    }
    proc_snapshot_free(&worker->older.proc);
    worker->older = worker->recent;
    worker->recent = after;
}

static int64_t next_snapshot_due(const struct cause_worker *worker, int64_t cost_ns)
{
    int64_t last_ns = worker->recent.proc.ended_ns;
    if (!worker->queue.count)
        return last_ns + MAX(IDLE_PAUSE_NS, IDLE_PAUSE_FACTOR * cost_ns);
    return worker->flushing ? 0 : last_ns + MAX(BUSY_PAUSE_NS, BUSY_PAUSE_FACTOR * cost_ns);
}

static void free_worker(struct cause_worker *worker)
{
    for (size_t i = 0; i < worker->cgroup_count; i++)
        free(worker->cgroups[i].directory);
    proc_snapshot_free(&worker->older.proc);
    proc_snapshot_free(&worker->recent.proc);
    switch_log_close(worker->log);
    free(worker);
}

static void *run_worker(void *argument)
{
    struct cause_worker *worker = argument;
    int64_t cost_ns = 0;
    pthread_mutex_lock(&worker->lock);
    while (!worker->ending) {
        int64_t due_ns = next_snapshot_due(worker, cost_ns);
        if (now_ns() < due_ns) {
            struct timespec due = ns_to_timespec(due_ns);
            pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &due);
            continue;
        }
        struct batch batch = worker->taken = worker->queue;
        size_t cgroup_count = worker->cgroup_count;
        worker->queue.count = worker->delivered = 0;
        pthread_mutex_unlock(&worker->lock);

        int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        explain_batch(worker, &batch, cgroup_count);
        cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;

        pthread_mutex_lock(&worker->lock);
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    free_worker(worker);
    return NULL;
}

struct cause_worker *cause_worker_start(struct event_sink sink, struct switch_log *log)
{
    pthread_t thread;
    struct cause_worker *worker = NEW(struct cause_worker);
    worker->sink = sink;
    worker->log = log;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    if (start_thread(&thread, run_worker, worker) == 0) {
        pthread_detach(thread);
        return worker;
    }
    free(worker);
    return NULL;
}

/* With the lock held. */
static void await_deliveries(struct cause_worker *worker, int64_t patience_ns)
{
    struct timespec deadline = ns_to_timespec(now_ns() + patience_ns);
    worker->flushing = true;
    pthread_cond_broadcast(&worker->changed);
    while ((worker->queue.count || worker->delivered < worker->taken.count) &&
           pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    worker->flushing = false;
}

void cause_worker_flush(struct cause_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    await_deliveries(worker, FLUSH_PATIENCE_NS);
    pthread_mutex_unlock(&worker->lock);
}

void cause_worker_stop(struct cause_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    await_deliveries(worker, STOP_PATIENCE_NS);
    for (size_t i = worker->delivered; i < worker->taken.count; i++) {
        worker->taken.wakeups[i].ran_instead = (cpu_shares){0}; /* the thread frees them */
        deliver_wakeup(&worker->sink, &worker->taken.wakeups[i], NULL);
    }
    for (size_t i = 0; i < worker->queue.count; i++)
        deliver_wakeup(&worker->sink, &worker->queue.wakeups[i], NULL);
    worker->ending = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

struct throttling {
    char directory[PATH_MAX];
    int64_t ns;
};

static void read_throttling(void *data)
{
    struct throttling *throttling = data;
    throttling->ns = cgroup_throttled_ns(throttling->directory);
}

const char *cause_worker_watch_cgroup(struct cause_worker *worker, pid_t pid)
{
    AUTO_FREE char *directory = cpu_cgroup_of(pid);
    size_t count = worker->cgroup_count;
    for (size_t i = 0; directory && i < count; i++) {
        if (strcmp(worker->cgroups[i].directory, directory) == 0)
            return worker->cgroups[i].directory;
    }
    if (!directory || count == MAX_CGROUPS)
        return NULL;
    struct throttling first = {.ns = 0};
    snprintf(first.directory, sizeof first.directory, "%s", directory);
    if (!run_on_copy(0, RESOURCE_PROC, read_throttling, &first, sizeof first))
        return NULL;
    worker->cgroups[count].directory = copy_text(directory);
    worker->cgroups[count].first_throttled_ns = first.ns;
    pthread_mutex_lock(&worker->lock);
    worker->cgroup_count++;
    pthread_mutex_unlock(&worker->lock);
    return worker->cgroups[count].directory;
}

/* Swaps *WAKEUP with the least late entry of BATCH, if that is less late. */
static void displace_least_late(struct batch *batch, struct late_wakeup *wakeup)
{
    struct late_wakeup *least = wakeup;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->wakeups[i].span.duration_ns < least->span.duration_ns)
            least = &batch->wakeups[i];
    }
    struct late_wakeup displaced = *least;
    *least = *wakeup;
    *wakeup = displaced;
}

void cause_worker_submit(struct cause_worker *worker, struct late_wakeup wakeup)
{
    struct batch *queue = &worker->queue;
    pthread_mutex_lock(&worker->lock);
    bool full = queue->count == MAX_QUEUED;
    if (full)
        displace_least_late(queue, &wakeup);
    else
        queue->wakeups[queue->count++] = wakeup;
    if (queue->count == 1)
        pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (full)
        deliver_wakeup(&worker->sink, &wakeup, NULL);
}
