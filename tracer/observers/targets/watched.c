#include "tracer/observers/targets/watched.h"

#include "base/clock.h"
#include "tracer/observers/targets/links.h"
#include "tracer/observers/targets/places.h"
#include "tracer/os/memory.h"

#include <poll.h>
#include <string.h>

enum {
    MAX_WATCHES = 256,
    FEW_WATCHES = 4,
    MAX_LABELS = 3,
    WATCH_COST_NS = 2000,
    EPOLL_COST_DIVISOR = 30, /* reading epoll sets takes at most one part in this of the time */
};

#define EPOLL_LIFETIME_NS NS_PER_S
#define VERDICT_LIFETIME_NS (250 * NS_PER_MS)

static void add_watch(struct watched *watched, int descriptor, unsigned events)
{
    if (descriptor >= 0 && watched->watches.count < MAX_WATCHES)
        ARRAY_PUSH(&watched->watches,
                   (struct watch){descriptor, (events & POLLIN) || !(events & POLLOUT)});
}

static void capture_poll(struct watched *watched, pid_t tid, const struct call *call)
{
    struct pollfd set[MAX_WATCHES];
    size_t size = MIN((uint32_t)call->arguments[1], MAX_WATCHES) * sizeof *set;
    size = size ? read_memory(tid, call->arguments[0], set, size) : 0;
    for (size_t index = 0; index < size / sizeof *set; index++)
        add_watch(watched, set[index].fd, (unsigned short)set[index].events);
}

static void capture_select(struct watched *watched, pid_t tid, const struct call *call)
{
    uint8_t input[FD_SETSIZE / 8] = {0}, output[FD_SETSIZE / 8] = {0};
    unsigned count = MIN((uint32_t)call->arguments[0], FD_SETSIZE);
    if (count && call->arguments[1])
        read_memory(tid, call->arguments[1], input, (count + 7) / 8);
    if (count && call->arguments[2])
        read_memory(tid, call->arguments[2], output, (count + 7) / 8);
    for (unsigned bit = 0; bit < count; bit++)
        if ((input[bit / 8] | output[bit / 8]) >> bit % 8 & 1)
            add_watch(watched, (int)bit, input[bit / 8] >> bit % 8 & 1 ? POLLIN : POLLOUT);
}

void watched_capture(struct watched *watched, pid_t tid, const struct call *call)
{
    if (call->info->arguments[0] == ARG_NUMBER)
        capture_select(watched, tid, call);
    else if (call->info->arguments[1] == ARG_UNSIGNED)
        capture_poll(watched, tid, call);
}

/* Lines of "tfd: 5 events: 19 ...". */
static void read_epoll(struct watched *watched, pid_t tid, int epoll)
{
    AUTO_FREE char *info = descriptor_info(tid, epoll);
    watched->watches.count = 0;
    for (char *next = info; next && (next = strstr(next, "tfd:"));) {
        int descriptor = (int)strtol(next + strlen("tfd:"), &next, 10);
        next += strcspn(next, ":");
        if (*next)
            add_watch(watched, descriptor, strtoul(next + 1, NULL, 16));
    }
}

/* False if the set is not known, and not worth finding out yet. */
static bool refresh_epoll(struct watched *watched, const struct look *look, int epoll,
                          uint64_t edits)
{
    int64_t age = look->now - watched->read_ns;
    if (look->sees_changes && watched->read_ns && watched->epoll == epoll &&
        watched->epoll_edits == edits && age < EPOLL_LIFETIME_NS)
        return true;
    if (age < watched->cost_ns * EPOLL_COST_DIVISOR)
        return false;
    /* By CPU time, since being preempted here says nothing of the set's size. */
    int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_epoll(watched, look->tid, epoll);
    watched->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    watched->epoll = epoll;
    watched->epoll_edits = edits;
    watched->read_ns = look->now;
    return true;
}

/* How well a descriptor explains a wait. */
enum reason { REASON_NONE, REASON_PEER, REASON_REPLY, REASON_CLIENTS };

static enum reason reason_of(const struct look *look, const struct place *place, bool input)
{
    const struct channel *channel = channel_find(look->channels, place->inode);
    if (!channel)
        return REASON_NONE;
    if (!input)
        return REASON_REPLY;
    if (channel->kind == CHANNEL_LISTENER || channel->kind == CHANNEL_ACCEPTED)
        return REASON_CLIENTS;
    if (channel->kind != CHANNEL_OUTBOUND)
        return REASON_NONE;
    enum turn turn = channel_turn(look, channel);
    if (turn == TURN_WROTE || turn == TURN_CONNECTING)
        return REASON_REPLY;
    return turn == TURN_UNKNOWN ? REASON_PEER : REASON_NONE;
}

struct labels {
    char *items[MAX_LABELS]; /* sorted, as an epoll set comes in no useful order */
    size_t count;
    bool more;
};

static void add_label(struct labels *labels, const char *label)
{
    size_t position = 0;
    while (position < labels->count && strcmp(labels->items[position], label) < 0)
        position++;
    if (position < labels->count && strcmp(labels->items[position], label) == 0)
        return;
    if (labels->count == MAX_LABELS) {
        labels->more = true;
        if (position == MAX_LABELS)
            return;
        free(labels->items[--labels->count]);
    }
    for (size_t index = labels->count++; index > position; index--)
        labels->items[index] = labels->items[index - 1];
    labels->items[position] = copy_text(label);
}

/* Empties LABELS. */
static char *join_labels(struct labels *labels)
{
    char *joined = labels->count ? labels->items[0] : NULL;
    for (size_t index = 1; index < labels->count; index++) {
        AUTO_FREE char *first = joined, *second = labels->items[index];
        bool is_last = index + 1 == labels->count;
        joined = format_text("%s, %s%s", first, second, is_last && labels->more ? ", ..." : "");
    }
    *labels = (struct labels){0};
    return joined;
}

/* Only the descriptors that best explain the wait are named. */
static enum reason survey(const struct watched *watched, struct look look, char **label,
                          bool *has_peer)
{
    enum reason best = REASON_NONE;
    struct labels labels = {0};
    look.may_borrow = look.may_borrow && (look.alone || !watched->read_ns);
    for (size_t index = 0; index < watched->watches.count && best != REASON_CLIENTS; index++) {
        const struct watch *watch = &watched->watches.items[index];
        struct place place = {0};
        place_describe(
            &place, &look, watch->descriptor,
            links_read(look.links, look.tid, watch->descriptor, look.sees_changes, look.now));
        enum reason reason = reason_of(&look, &place, watch->input);
        *has_peer |= place.kind == CHANNEL_OUTBOUND || place.kind == CHANNEL_SOCKET;
        if (reason > best) {
            free(join_labels(&labels));
            best = reason;
        }
        if (reason == best && place.opened)
            add_label(&labels, place.opened);
        place_clear(&place);
    }
    *label = join_labels(&labels);
    return best;
}

/* The verdict on EPOLL, or else the one that is nearest to going stale. */
static struct set_verdict *verdict_for(struct watched *watched, int epoll)
{
    struct set_verdict *oldest = watched->verdicts;
    for (struct set_verdict *verdict = oldest; verdict < watched->verdicts + SET_VERDICTS;
         verdict++) {
        if (verdict->epoll == epoll)
            return verdict;
        if (verdict->stale_ns < oldest->stale_ns)
            oldest = verdict;
    }
    return oldest;
}

char *watched_judge(struct watched *watched, const struct look *look, const struct call *call,
                    int64_t waited_ns, uint64_t epoll_edits, struct wait_evidence *evidence)
{
    int epoll = (int)call->arguments[0];
    struct set_verdict *verdict =
        look->is_replay && is_epoll_wait(call) ? verdict_for(watched, epoll) : NULL;
    if (verdict && verdict->epoll == epoll && look->now < verdict->stale_ns) {
        evidence->watches_clients = verdict->watches_clients;
        return NULL;
    }
    bool known = !is_epoll_wait(call) || refresh_epoll(watched, look, epoll, epoll_edits);
    size_t count = watched->watches.count;
    if (!known ||
        (!verdict && count > FEW_WATCHES && waited_ns < (int64_t)count * WATCH_COST_NS * 10)) {
        evidence->owes_answer = false;
        return NULL;
    }
    char *label;
    bool has_peer = false;
    enum reason reason = survey(watched, *look, &label, &has_peer);
    if (verdict && (reason == REASON_CLIENTS || (reason == REASON_NONE && !has_peer)))
        *verdict =
            (struct set_verdict){epoll, reason == REASON_CLIENTS, look->now + VERDICT_LIFETIME_NS};
    else if (verdict)
        watched->cost_ns += (int64_t)count * WATCH_COST_NS;
    evidence->watches_clients = reason == REASON_CLIENTS;
    evidence->watches_reply = reason == REASON_REPLY;
    evidence->watches_peer = reason == REASON_PEER;
    return label;
}
