#include "report/record/recorder.h"

#include "base/clock.h"
#include "report/record/paths.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MAX_PENDING_WARNINGS = 100 };

struct recorder {
    char *host;
    enum outcome_filter outcome;
    text_list paths;
    bool wants_lines;
    int64_t slow_ns;
    int wake_fd;

    /* Only the thread that calls recorder_take uses these. */
    int64_t taken_until_ns;
    struct line_queue spare_lines;

    pthread_mutex_t mutex; /* guards all below; never held during I/O */
    struct epoch epoch;
    struct aggregator *aggregator;
    struct line_queue lines;
    text_list warnings;
    int64_t calls;
    int64_t dropped_lines;
    atomic_bool wake_pending;
};

static char *host_name(const char *given)
{
    struct utsname system = {0};
    if (!given)
        uname(&system);
    return escape_text(given ? given : system.nodename);
}

struct recorder *recorder_new(const struct recorder_options *options)
{
    struct recorder *recorder = NEW(struct recorder);
    recorder->host = host_name(options->host);
    recorder->outcome = options->outcome;
    for (size_t i = 0; i < options->path_count; i++)
        paths_add(&recorder->paths, options->paths[i]);
    recorder->wants_lines = options->lines;
    recorder->slow_ns = options->slow_ns;
    recorder->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&recorder->mutex, NULL);
    recorder->aggregator = aggregator_new(recorder->host);
    recorder_set_start(recorder, now_ns(), clock_ns(CLOCK_REALTIME));
    return recorder;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    aggregator_free(recorder->aggregator);
    free(recorder->lines.bytes);
    free(recorder->spare_lines.bytes);
    text_list_clear(&recorder->warnings);
    text_list_clear(&recorder->paths);
    close_at_scope_end(&recorder->wake_fd);
    pthread_mutex_destroy(&recorder->mutex);
    free(recorder->host);
    free(recorder);
}

void recorder_set_start(struct recorder *recorder, int64_t start_ns, int64_t unix_ns)
{
    pthread_mutex_lock(&recorder->mutex);
    recorder->epoch = (struct epoch){start_ns, unix_ns};
    pthread_mutex_unlock(&recorder->mutex);
    recorder->taken_until_ns = start_ns;
}

static bool wants_span(const struct recorder *recorder, const struct span *span)
{
    if (recorder->outcome != OUTCOME_ANY && span->kind == SPAN_SYSCALL &&
        (span->unfinished || (span->error != 0) != (recorder->outcome == OUTCOME_FAILED)))
        return false;
    return recorder->paths.count == 0 || span->kind == SPAN_WAKEUP ||
           paths_match(&recorder->paths, span->target) ||
           paths_match(&recorder->paths, span->second_target);
}

static bool wants_event(const struct recorder *recorder, const struct event *event)
{
    if (event->kind == EVENT_SPAN)
        return wants_span(recorder, event->span);
    if (event->kind != EVENT_IN_FLIGHT)
        return true;
    return recorder->outcome == OUTCOME_ANY &&
           (recorder->paths.count == 0 || paths_match(&recorder->paths, event->in_flight->target));
}

static void wake_consumer(struct recorder *recorder)
{
    if (recorder->wake_pending)
        return;
    recorder->wake_pending = true;
    eventfd_write(recorder->wake_fd, 1);
}

static void count_and_queue(struct recorder *recorder, const struct event *event)
{
    const struct span *span = event->span;
    if (span->kind == SPAN_SYSCALL && !span->partial)
        recorder->calls += MAX(span->weight, 1);
    if (recorder->wants_lines && span->kind != SPAN_REPLY && span->weight == 0 &&
        MAX(span->duration_ns, 0) >= recorder->slow_ns) {
        /* Wake only on crossing the mark, since a blocked output may leave the queue above it. */
        bool was_filling = line_queue_is_filling(&recorder->lines);
        recorder->dropped_lines += !line_queue_add(&recorder->lines, event, recorder->epoch);
        if (!was_filling && line_queue_is_filling(&recorder->lines))
            wake_consumer(recorder);
    }
}

static void deliver(void *receiver, const struct event *event)
{
    struct recorder *recorder = receiver;
    if (!wants_event(recorder, event))
        return;
    pthread_mutex_lock(&recorder->mutex);
    aggregator_add(recorder->aggregator, event, recorder->epoch);
    if (event->kind == EVENT_SPAN)
        count_and_queue(recorder, event);
    else if (event->kind == EVENT_WARNING && recorder->warnings.count < MAX_PENDING_WARNINGS)
        ARRAY_PUSH(&recorder->warnings, escape_text(event->text));
    if (event->kind == EVENT_WARNING || aggregator_is_filling(recorder->aggregator))
        wake_consumer(recorder);
    pthread_mutex_unlock(&recorder->mutex);
}

struct event_sink recorder_sink(struct recorder *recorder)
{
    return (struct event_sink){deliver, recorder};
}

struct profile *recorder_take(struct recorder *recorder, int64_t end_ns)
{
    struct aggregator *next = aggregator_new(recorder->host);
    pthread_mutex_lock(&recorder->mutex);
    struct aggregator *taken = recorder->aggregator;
    int64_t dropped_lines = recorder->dropped_lines;
    recorder->aggregator = next;
    recorder->dropped_lines = 0;
    if (recorder->wake_pending)
        eventfd_read(recorder->wake_fd, &(eventfd_t){0});
    recorder->wake_pending = false;
    pthread_mutex_unlock(&recorder->mutex);

    struct profile *profile = aggregator_finish(taken);
    end_ns = MAX(end_ns, recorder->taken_until_ns);
    profile->start_unix_us = epoch_unix_us(recorder->epoch, recorder->taken_until_ns);
    profile->duration_ns = end_ns - recorder->taken_until_ns;
    profile->dropped_lines = dropped_lines;
    recorder->taken_until_ns = end_ns;
    return profile;
}

int recorder_descriptor(const struct recorder *recorder)
{
    return recorder->wake_fd;
}

bool recorder_is_filling(const struct recorder *recorder)
{
    return recorder->wake_pending;
}

int64_t recorder_calls(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->mutex);
    int64_t calls = recorder->calls;
    pthread_mutex_unlock(&recorder->mutex);
    return calls;
}

char *recorder_next_warning(struct recorder *recorder)
{
    text_list *warnings = &recorder->warnings;
    char *oldest = NULL;
    pthread_mutex_lock(&recorder->mutex);
    if (warnings->count > 0) {
        oldest = warnings->items[0];
        memmove(warnings->items, warnings->items + 1, --warnings->count * sizeof oldest);
    }
    pthread_mutex_unlock(&recorder->mutex);
    return oldest;
}

void recorder_write_lines(struct recorder *recorder, struct line_style style, FILE *out)
{
    pthread_mutex_lock(&recorder->mutex);
    struct line_queue taken = recorder->lines;
    recorder->lines = recorder->spare_lines;
    pthread_mutex_unlock(&recorder->mutex);
    line_queue_write(&taken, style, out);
    recorder->spare_lines = taken;
}
