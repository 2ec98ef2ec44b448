#include "tracer/observers/faults/fault_feed.h"

#include "base/clock.h"
#include "base/event.h"
#include "base/lookup.h"
#include "tracer/os/perf_ring.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* An ordinary user may lock 129 pages a CPU, and RLIMIT_MEMLOCK besides. */
enum { START_PAGES = 64, START_PAGES_ON_FEW_CPUS = 256, FEW_CPUS = 4, END_PAGES = 32 };
enum { BACKLOG = 4096 };

struct fault_sample {
    struct perf_event_header header;
    uint32_t pid, tid;
    int64_t time_ns;
    uint64_t address;
};

/* Every record other than a sample ends with its time, because of sample_id_all. */
union record {
    struct perf_event_header header;
    struct fault_sample sample;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t address, size, offset, device, inode, generation;
        uint32_t protection, flags;
        char path[PATH_MAX + 3 * sizeof(uint64_t)];
    } mapping;
    struct {
        struct perf_event_header header;
        uint32_t pid, ppid, tid, ptid;
    } exit;
    struct {
        struct perf_event_header header;
        uint64_t id, count;
    } lost;
};

/* Fault starts have their own ring. If minor faults overflow it, only durations are lost. */
struct cpu_buffers {
    int cpu;
    struct perf_ring starts;
    struct perf_ring ends; /* with mappings and exits */
};

struct latest_start {
    uint64_t tid;
    int64_t time_ns;
    uint64_t address;
};

struct fault_feed {
    ARRAY_OF(struct cpu_buffers) cpus;
    ARRAY_OF(int) watches;
    int stop;
    pthread_mutex_t lock;       /* over what follows, and reading the buffers */
    void (*backlogged)(void *); /* NULL once the feed has ended */
    void *argument;
    Hash_table *latest_starts;
    struct memory_events waiting;
};

/* Takes the next record of RING unless it is later than LIMIT. */
static bool next_until(struct perf_ring *ring, int64_t limit, union record *record, int64_t *time)
{
    if (!perf_ring_peek(ring, &record->header, sizeof *record))
        return false;
    if (record->header.type == PERF_RECORD_SAMPLE)
        *time = record->sample.time_ns;
    else
        memcpy(time, (char *)record + record->header.size - sizeof *time, sizeof *time);
    if (*time > limit)
        return false;
    perf_ring_skip(ring, &record->header);
    return true;
}

static void note_start(struct fault_feed *feed, const struct fault_sample *sample)
{
    struct latest_start *start = lookup_id(feed->latest_starts, sample->tid);
    if (!start) {
        start = NEW(struct latest_start);
        start->tid = sample->tid;
        lookup_add(feed->latest_starts, start);
    }
    if (sample->time_ns >= start->time_ns) {
        start->time_ns = sample->time_ns;
        start->address = sample->address;
    }
}

static void read_starts(struct fault_feed *feed, int64_t limit)
{
    union record record;
    int64_t time;
    ARRAY_FOREACH (cpu, &feed->cpus) {
        while (next_until(&cpu->starts, limit, &record, &time)) {
            if (record.header.type == PERF_RECORD_SAMPLE)
                note_start(feed, &record.sample);
        }
    }
}

static void note_end_record(struct memory_events *events, const union record *record, int64_t time)
{
    struct memory_event event = {.time_ns = time};
    switch (record->header.type) {
    case PERF_RECORD_SAMPLE:
        event.kind = MAJOR_FAULT;
        event.pid = record->sample.pid;
        event.tid = record->sample.tid;
        event.address = record->sample.address;
        break;
    case PERF_RECORD_MMAP2:
        event.kind = NEW_MAPPING;
        event.pid = record->mapping.pid;
        event.address = record->mapping.address;
        event.size = record->mapping.size;
        event.inode = record->mapping.inode;
        event.path = copy_text(record->mapping.path);
        break;
    case PERF_RECORD_EXIT:
        event.kind = THREAD_EXIT;
        event.tid = record->exit.tid;
        break;
    case PERF_RECORD_LOST:
        events->lost += record->lost.count;
        return;
    default:
        return;
    }
    ARRAY_PUSH(&events->list, event);
}

static int by_time(const void *left, const void *right)
{
    const struct memory_event *a = left, *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void pair_with_start(struct fault_feed *feed, struct memory_event *fault)
{
    struct latest_start *start = lookup_id(feed->latest_starts, fault->tid);
    uint64_t page_size = getpagesize();
    fault->duration_ns = UNMEASURED;
    if (start && start->time_ns && start->address / page_size == fault->address / page_size) {
        fault->duration_ns = fault->time_ns - start->time_ns;
        start->time_ns = 0;
    }
}

/* A fault may end on another CPU than it began on, so records are replayed by time. The limit keeps
 * a thread's next start from overtaking an end that was written while the buffers were read. */
static void collect(struct fault_feed *feed)
{
    int64_t limit = now_ns();
    size_t first = feed->waiting.list.count;
    union record record;
    int64_t time;
    ARRAY_FOREACH (cpu, &feed->cpus) {
        while (next_until(&cpu->ends, limit, &record, &time))
            note_end_record(&feed->waiting, &record, time);
    }

    size_t count = feed->waiting.list.count;
    if (count > first)
        qsort(feed->waiting.list.items + first, count - first, sizeof(struct memory_event),
              by_time);
    for (size_t i = first; i < count; i++) {
        struct memory_event *event = &feed->waiting.list.items[i];
        if (event->kind != NEW_MAPPING)
            read_starts(feed, event->time_ns);
        if (event->kind == MAJOR_FAULT)
            pair_with_start(feed, event);
        else if (event->kind == THREAD_EXIT)
            free(hash_remove(feed->latest_starts, &(uint64_t){event->tid}));
    }
    read_starts(feed, limit);
}

static void release(struct fault_feed *feed);

static void *keep_buffers_empty(void *argument)
{
    struct fault_feed *feed = argument;
    ARRAY_OF(struct pollfd) polled = {0};
    ARRAY_PUSH(&polled, (struct pollfd){.fd = feed->stop, .events = POLLIN});
    ARRAY_FOREACH (cpu, &feed->cpus) {
        ARRAY_PUSH(&polled, (struct pollfd){.fd = cpu->starts.descriptor, .events = POLLIN});
        ARRAY_PUSH(&polled, (struct pollfd){.fd = cpu->ends.descriptor, .events = POLLIN});
    }
    for (bool ended = false; !ended;) {
        poll(polled.items, polled.count, -1);
        pthread_mutex_lock(&feed->lock);
        collect(feed);
        ended = !feed->backlogged;
        if (!ended && feed->waiting.list.count >= BACKLOG)
            feed->backlogged(feed->argument);
        pthread_mutex_unlock(&feed->lock);
    }
    free(polled.items);
    release(feed);
    return NULL;
}

/* The buffer belongs to a dummy event on lattrace, which outlives every watched thread. */
static bool open_buffer(struct perf_ring *ring, int cpu, size_t pages)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = 1,
        .watermark = 1,
        .wakeup_watermark = pages * getpagesize() / 4,
    };
    return perf_ring_map(ring, perf_open_software(&attributes, getpid(), cpu), pages);
}

static void close_buffers(struct fault_feed *feed)
{
    int error = errno;
    ARRAY_FOREACH (cpu, &feed->cpus) {
        perf_ring_close(&cpu->starts);
        perf_ring_close(&cpu->ends);
    }
    feed->cpus.count = 0;
    errno = error;
}

static bool open_buffers(struct fault_feed *feed, int cpu_count, size_t start_pages)
{
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        struct cpu_buffers buffers = {.cpu = cpu};
        bool opened = open_buffer(&buffers.starts, cpu, start_pages) &&
                      open_buffer(&buffers.ends, cpu, MIN(start_pages, END_PAGES));
        ARRAY_PUSH(&feed->cpus, buffers);
        if (!opened) {
            close_buffers(feed);
            return false;
        }
    }
    return true;
}

static bool open_largest_buffers(struct fault_feed *feed)
{
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    size_t pages = cpu_count <= FEW_CPUS ? START_PAGES_ON_FEW_CPUS : START_PAGES;
    while (!open_buffers(feed, cpu_count, pages)) {
        pages /= 2;
        if (errno != ENOMEM || pages < 2)
            return false;
    }
    return true;
}

static void release(struct fault_feed *feed)
{
    int error = errno;
    ARRAY_FOREACH (watch, &feed->watches)
        close(*watch);
    close_buffers(feed);
    close_at_scope_end(&feed->stop);
    memory_events_free(&feed->waiting);
    hash_free(feed->latest_starts);
    free(feed->watches.items);
    free(feed->cpus.items);
    free(feed);
    errno = error;
}

struct fault_feed *fault_feed_new(void (*backlogged)(void *), void *argument)
{
    struct fault_feed *feed = NEW(struct fault_feed);
    *feed = (struct fault_feed){
        .backlogged = backlogged,
        .argument = argument,
        .stop = eventfd(0, EFD_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .latest_starts = lookup_by_id_new(free),
    };
    if (feed->stop >= 0 && open_largest_buffers(feed)) {
        pthread_t reader;
        if ((errno = start_thread(&reader, keep_buffers_empty, feed)) == 0) {
            pthread_detach(reader);
            return feed;
        }
    }
    release(feed);
    return NULL;
}

void fault_feed_free(struct fault_feed *feed)
{
    if (!feed)
        return;
    /* The reader releases it, as closing perf events is slow. */
    pthread_mutex_lock(&feed->lock);
    feed->backlogged = NULL;
    eventfd_write(feed->stop, 1);
    pthread_mutex_unlock(&feed->lock);
}

static bool watch(struct fault_feed *feed, struct perf_event_attr attributes, pid_t tid, int cpu,
                  const struct perf_ring *buffer)
{
    attributes.sample_period = 1;
    attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    attributes.sample_id_all = 1;
    attributes.inherit = 1;
    int descriptor = perf_open_software(&attributes, tid, cpu);
    if (descriptor < 0)
        return false;
    ARRAY_PUSH(&feed->watches, descriptor);
    return ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, buffer->descriptor) == 0;
}

bool fault_feed_watch(struct fault_feed *feed, pid_t tid)
{
    /* Half of the descriptors are left for the rest of lattrace. */
    if (feed->watches.count + 2 * feed->cpus.count > (size_t)sysconf(_SC_OPEN_MAX) / 2) {
        errno = EMFILE;
        return false;
    }
    const struct perf_event_attr starts = {.config = PERF_COUNT_SW_PAGE_FAULTS};
    const struct perf_event_attr ends = {
        .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ, .mmap = 1, .mmap2 = 1, .mmap_data = 1, .task = 1};
    ARRAY_FOREACH (cpu, &feed->cpus) {
        if (!watch(feed, starts, tid, cpu->cpu, &cpu->starts))
            return false;
    }
    ARRAY_FOREACH (cpu, &feed->cpus) {
        if (!watch(feed, ends, tid, cpu->cpu, &cpu->ends))
            return false;
    }
    return true;
}

struct memory_events fault_feed_take(struct fault_feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    collect(feed);
    struct memory_events events = feed->waiting;
    feed->waiting = (struct memory_events){0};
    pthread_mutex_unlock(&feed->lock);
    return events;
}

void memory_events_free(struct memory_events *events)
{
    ARRAY_FOREACH (event, &events->list)
        free(event->path);
    free(events->list.items);
    *events = (struct memory_events){0};
}
