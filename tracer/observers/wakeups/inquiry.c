#include "tracer/observers/wakeups/inquiry.h"

#include "base/clock.h"
#include "tracer/observers/wakeups/cgroup.h"

#include <pthread.h>
#include <string.h>

enum { MAX_WAITING = 32, MAX_CGROUPS = 64 };

/* A census is followed by a rest, of so many times its cost and of at least so long. */
enum { BUSY_REST_FACTOR = 20, IDLE_REST_FACTOR = 200 };
#define BUSY_REST_NS (20 * NS_PER_MS)
#define IDLE_REST_NS NS_PER_S

struct snapshot {
    struct census census;
    size_t cgroup_count;
    int64_t throttled_ns[MAX_CGROUPS];
};

struct batch {
    size_t count;
    struct late_wakeup wakeups[MAX_WAITING];
};

struct inquiry {
    struct event_sink sink;
    const struct switch_log *log;
    pthread_t thread;
    struct snapshot older, recent; /* the thread's own */

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t changed;
    struct batch waiting;
    bool working, flushing, ending;
    size_t cgroup_count;
    struct {
        char *directory;
        int64_t first_throttled_ns;
    } cgroups[MAX_CGROUPS]; /* an entry never changes */
};

static int64_t throttled_between(const struct inquiry *inquiry, const char *cgroup,
                                 const struct snapshot *before, const struct snapshot *after)
{
    for (size_t i = 0; i < after->cgroup_count; i++) {
        if (inquiry->cgroups[i].directory == cgroup)
            return after->throttled_ns[i] - (i < before->cgroup_count
                                                 ? before->throttled_ns[i]
                                                 : inquiry->cgroups[i].first_throttled_ns);
    }
    return 0;
}

static void investigate(struct inquiry *inquiry, struct batch *batch, size_t cgroup_count)
{
    struct snapshot after = {.census = census_take(!inquiry->log), .cgroup_count = cgroup_count};
    for (size_t i = 0; i < cgroup_count; i++)
        after.throttled_ns[i] = cgroup_throttled_ns(inquiry->cgroups[i].directory);

    for (size_t i = 0; i < batch->count; i++) {
        struct late_wakeup *wakeup = &batch->wakeups[i];
        bool recent_is_too_late = inquiry->recent.census.ended_ns > wakeup->span.start_ns;
        const struct snapshot *before = recent_is_too_late && inquiry->older.census.ended_ns
                                            ? &inquiry->older
                                            : &inquiry->recent;
        struct evidence evidence = {
            .log = inquiry->log,
            .before = &before->census,
            .after = &after.census,
            .throttled_ns = throttled_between(inquiry, wakeup->cgroup, before, &after),
        };
        deliver_wakeup(&inquiry->sink, wakeup, &evidence);
    }
    census_free(&inquiry->older.census);
    inquiry->older = inquiry->recent;
    inquiry->recent = after;
}

static int64_t next_census_due(const struct inquiry *inquiry, int64_t cost_ns)
{
    int64_t last_ns = inquiry->recent.census.ended_ns;
    if (!inquiry->waiting.count)
        return last_ns + MAX(IDLE_REST_NS, IDLE_REST_FACTOR * cost_ns);
    return inquiry->flushing ? 0 : last_ns + MAX(BUSY_REST_NS, BUSY_REST_FACTOR * cost_ns);
}

static void *run_inquiry(void *argument)
{
    struct inquiry *inquiry = argument;
    int64_t cost_ns = 0;
    pthread_mutex_lock(&inquiry->lock);
    while (!inquiry->ending) {
        int64_t due_ns = next_census_due(inquiry, cost_ns);
        if (now_ns() < due_ns) {
            struct timespec due = ns_to_timespec(due_ns);
            pthread_cond_clockwait(&inquiry->changed, &inquiry->lock, CLOCK_MONOTONIC, &due);
            continue;
        }
        struct batch batch = inquiry->waiting;
        size_t cgroup_count = inquiry->cgroup_count;
        inquiry->waiting.count = 0;
        inquiry->working = true;
        pthread_mutex_unlock(&inquiry->lock);

        int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        investigate(inquiry, &batch, cgroup_count);
        cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;

        pthread_mutex_lock(&inquiry->lock);
        inquiry->working = false;
        pthread_cond_broadcast(&inquiry->changed);
    }
    pthread_mutex_unlock(&inquiry->lock);
    return NULL;
}

struct inquiry *inquiry_start(struct event_sink sink, const struct switch_log *log)
{
    struct inquiry *inquiry = NEW(struct inquiry);
    inquiry->sink = sink;
    inquiry->log = log;
    pthread_mutex_init(&inquiry->lock, NULL);
    pthread_cond_init(&inquiry->changed, NULL);
    if (pthread_create(&inquiry->thread, NULL, run_inquiry, inquiry) == 0)
        return inquiry;
    free(inquiry);
    return NULL;
}

void inquiry_end(struct inquiry *inquiry)
{
    inquiry_flush(inquiry);
    pthread_mutex_lock(&inquiry->lock);
    inquiry->ending = true;
    pthread_cond_broadcast(&inquiry->changed);
    pthread_mutex_unlock(&inquiry->lock);
    pthread_join(inquiry->thread, NULL);
    for (size_t i = 0; i < inquiry->cgroup_count; i++)
        free(inquiry->cgroups[i].directory);
    census_free(&inquiry->older.census);
    census_free(&inquiry->recent.census);
    free(inquiry);
}

const char *inquiry_watch_cgroup(struct inquiry *inquiry, pid_t pid)
{
    AUTO_FREE char *directory = cpu_cgroup_of(pid);
    size_t count = inquiry->cgroup_count;
    for (size_t i = 0; directory && i < count; i++) {
        if (strcmp(inquiry->cgroups[i].directory, directory) == 0)
            return inquiry->cgroups[i].directory;
    }
    if (!directory || count == MAX_CGROUPS)
        return NULL;
    inquiry->cgroups[count].directory = copy_text(directory);
    inquiry->cgroups[count].first_throttled_ns = cgroup_throttled_ns(directory);
    pthread_mutex_lock(&inquiry->lock);
    inquiry->cgroup_count++;
    pthread_mutex_unlock(&inquiry->lock);
    return inquiry->cgroups[count].directory;
}

/* Leaves the least late of them all in *WAKEUP. */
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

void inquiry_submit(struct inquiry *inquiry, struct late_wakeup wakeup)
{
    struct batch *waiting = &inquiry->waiting;
    pthread_mutex_lock(&inquiry->lock);
    bool full = waiting->count == MAX_WAITING;
    if (full)
        displace_least_late(waiting, &wakeup);
    else
        waiting->wakeups[waiting->count++] = wakeup;
    if (waiting->count == 1)
        pthread_cond_broadcast(&inquiry->changed);
    pthread_mutex_unlock(&inquiry->lock);
    if (full)
        deliver_wakeup(&inquiry->sink, &wakeup, NULL);
}

void inquiry_flush(struct inquiry *inquiry)
{
    pthread_mutex_lock(&inquiry->lock);
    inquiry->flushing = true;
    pthread_cond_broadcast(&inquiry->changed);
    while (inquiry->waiting.count || inquiry->working)
        pthread_cond_wait(&inquiry->changed, &inquiry->lock);
    inquiry->flushing = false;
    pthread_mutex_unlock(&inquiry->lock);
}
