#include "tracer/observers/wakeups/timerfd.h"

#include "tracer/observers/wakeups/deadline.h"
#include "tracer/os/memory.h"
#include "tracer/os/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { EXPIRY_COUNT_SIZE = sizeof(uint64_t) };

static bool parse_time(const char *text, const char *key, int64_t *time_ns)
{
    const char *field = proc_field(text, key);
    int64_t seconds, ns;
    if (!field || sscanf(field, "(%" SCNd64 ", %" SCNd64 ")", &seconds, &ns) != 2)
        return false;
    /* Some programs say "never" with a time that would overflow. */
    *time_ns = MIN(seconds, INT32_MAX) * NS_PER_S + ns;
    return true;
}

bool read_timerfd(pid_t tid, int descriptor, struct timerfd *timer)
{
    timer->descriptor = descriptor;
    char text[512];
    snprintf(text, sizeof text, "fdinfo/%d", descriptor);
    AUTO_CLOSE int file = proc_open(tid, text, O_RDONLY);
    for (int attempt = 1; file >= 0; attempt++) {
        int64_t before = now_ns();
        ssize_t length = pread(file, text, sizeof text - 1, 0);
        int64_t after = now_ns(), remaining_ns;
        text[MAX(length, 0)] = '\0';
        if (!parse_time(text, "it_value", &remaining_ns) ||
            !parse_time(text, "it_interval", &timer->interval_ns))
            return false;
        timer->next_expiry_ns = remaining_ns ? (before + after) / 2 + remaining_ns : UNMEASURED;
        if (after - before < COMPARISON_TOLERANCE_NS || attempt == COMPARISON_ATTEMPTS)
            return true;
    }
    return false;
}

static struct timerfd *find(const timerfd_list *timers, int descriptor)
{
    ARRAY_FOREACH (timer, timers)
        if (timer->descriptor == descriptor)
            return timer;
    return NULL;
}

/* The descriptor may have been closed and reused unseen. Returns NULL unless it is a timerfd. */
static struct timerfd *reread(timerfd_list *timers, pid_t tid, int descriptor)
{
    struct timerfd fresh, *known = find(timers, descriptor);
    if (!read_timerfd(tid, descriptor, &fresh)) {
        if (known)
            *known = timers->items[--timers->count];
        return NULL;
    }
    if (!known) {
        ARRAY_PUSH(timers, fresh);
        return &timers->items[timers->count - 1];
    }
    if (fresh.next_expiry_ns != UNMEASURED)
        *known = fresh;
    return known;
}

void timerfds_refresh(timerfd_list *timers, pid_t tid, int descriptor)
{
    struct timerfd *known = find(timers, descriptor);
    if (known)
        known->next_expiry_ns = UNMEASURED;
    reread(timers, tid, descriptor);
}

bool timerfds_read_entered(timerfd_list *timers, pid_t tid, const struct call *call)
{
    int descriptor = (int)call->arguments[0];
    bool likely = call->arguments[2] == EXPIRY_COUNT_SIZE || find(timers, descriptor);
    return likely && reread(timers, tid, descriptor);
}

int64_t timerfds_read_returned(timerfd_list *timers, pid_t tid, const struct call *call)
{
    if (call->result != EXPIRY_COUNT_SIZE)
        return UNMEASURED;
    int descriptor = (int)call->arguments[0];
    struct timerfd *timer = find(timers, descriptor);
    if (!timer && call->arguments[2] != EXPIRY_COUNT_SIZE)
        reread(timers, tid, descriptor);
    if (!timer)
        return UNMEASURED;

    int64_t expiry_ns = timer->next_expiry_ns, expiries;
    timer->next_expiry_ns = UNMEASURED;
    if (!timer->interval_ns)
        return expiry_ns;
    reread(timers, tid, descriptor);
    /* If it has expired again already, count on from the last one. */
    timer = find(timers, descriptor);
    if (timer && timer->next_expiry_ns == UNMEASURED && expiry_ns != UNMEASURED &&
        read_memory(tid, call->arguments[1], &expiries, sizeof expiries) == sizeof expiries &&
        expiries > 0 && expiries <= (now_ns() - expiry_ns) / MAX(1, timer->interval_ns) + 1)
        timer->next_expiry_ns = expiry_ns + expiries * timer->interval_ns;
    return expiry_ns;
}
