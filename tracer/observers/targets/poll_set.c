#include "tracer/observers/targets/poll_set.h"

#include "base/clock.h"
#include "tracer/observers/targets/links.h"
#include "tracer/observers/targets/operands.h"
#include "tracer/os/memory.h"

#include <poll.h>
#include <string.h>

enum {
    MAX_POLLED_FDS = 256,
    FEW_FDS = 4,
    MAX_LABELS = 3,
    COST_PER_FD_NS = 2000,
    EPOLL_COST_DIVISOR = 30, /* reading epoll sets takes at most one part in this of the time */
};

#define EPOLL_LIFETIME_NS NS_PER_S
#define SUMMARY_LIFETIME_NS (250 * NS_PER_MS)

static void add_polled_fd(struct poll_set *poll_set, int descriptor, unsigned events)
{
    if (descriptor >= 0 && poll_set->fds.count < MAX_POLLED_FDS)
        ARRAY_PUSH(&poll_set->fds,
                   (struct polled_fd){descriptor, (events & POLLIN) || !(events & POLLOUT)});
}

static void capture_poll(struct poll_set *poll_set, pid_t tid, const struct call *call)
{
    struct pollfd set[MAX_POLLED_FDS];
    size_t size = MIN((uint32_t)call->arguments[1], MAX_POLLED_FDS) * sizeof *set;
    size = size ? read_memory(tid, call->arguments[0], set, size) : 0;
    for (size_t index = 0; index < size / sizeof *set; index++)
        add_polled_fd(poll_set, set[index].fd, (unsigned short)set[index].events);
}

static void capture_select(struct poll_set *poll_set, pid_t tid, const struct call *call)
{
    uint8_t input[FD_SETSIZE / 8] = {0}, output[FD_SETSIZE / 8] = {0};
    unsigned count = MIN((uint32_t)call->arguments[0], FD_SETSIZE);
    if (count && call->arguments[1])
        read_memory(tid, call->arguments[1], input, (count + 7) / 8);
    if (count && call->arguments[2])
        read_memory(tid, call->arguments[2], output, (count + 7) / 8);
    for (unsigned bit = 0; bit < count; bit++)
        if ((input[bit / 8] | output[bit / 8]) >> bit % 8 & 1)
            add_polled_fd(poll_set, (int)bit, input[bit / 8] >> bit % 8 & 1 ? POLLIN : POLLOUT);
}

void poll_set_capture(struct poll_set *poll_set, pid_t tid, const struct call *call)
{
    if (call->info->arguments[0] == ARG_NUMBER)
        capture_select(poll_set, tid, call);
    else if (call->info->arguments[1] == ARG_UNSIGNED)
        capture_poll(poll_set, tid, call);
}

/* Lines of "tfd: 5 events: 19 ...". */
static void read_epoll(struct poll_set *poll_set, pid_t tid, int epoll)
{
    AUTO_FREE char *info = descriptor_info(tid, epoll);
    poll_set->fds.count = 0;
    for (char *next = info; next && (next = strstr(next, "tfd:"));) {
        int descriptor = (int)strtol(next + strlen("tfd:"), &next, 10);
        next += strcspn(next, ":");
        if (*next)
            add_polled_fd(poll_set, descriptor, strtoul(next + 1, NULL, 16));
    }
}

/* False if the set is not known, and not worth finding out yet. */
static bool refresh_epoll(struct poll_set *poll_set, const struct fd_context *ctx, int epoll,
                          uint64_t edits)
{
    int64_t age = ctx->now - poll_set->read_ns;
    if (ctx->sees_changes && poll_set->read_ns && poll_set->epoll == epoll &&
        poll_set->epoll_edits == edits && age < EPOLL_LIFETIME_NS)
        return true;
    if (age < poll_set->cost_ns * EPOLL_COST_DIVISOR)
        return false;
    /* By CPU time, since being preempted here says nothing of the set's size. */
    int64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    read_epoll(poll_set, ctx->tid, epoll);
    poll_set->cost_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start;
    poll_set->epoll = epoll;
    poll_set->epoll_edits = edits;
    poll_set->read_ns = ctx->now;
    return true;
}

/* How well a descriptor explains a wait. */
enum relevance { RELEVANCE_NONE, RELEVANCE_PEER, RELEVANCE_REPLY, RELEVANCE_CLIENTS };

static enum relevance relevance_of(const struct fd_context *ctx, const struct operand *operand,
                                   bool input)
{
    const struct channel *channel = channel_find(ctx->channels, operand->inode);
    if (!channel)
        return RELEVANCE_NONE;
    if (!input)
        return RELEVANCE_REPLY;
    if (channel->kind == CHANNEL_LISTENER || channel->kind == CHANNEL_ACCEPTED)
        return RELEVANCE_CLIENTS;
    if (channel->kind != CHANNEL_OUTBOUND)
        return RELEVANCE_NONE;
    enum last_io last_io = channel_last_io(ctx, channel);
    if (last_io == LAST_IO_WROTE || last_io == LAST_IO_CONNECTING)
        return RELEVANCE_REPLY;
    return last_io == LAST_IO_UNKNOWN ? RELEVANCE_PEER : RELEVANCE_NONE;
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
static enum relevance rank_descriptors(const struct poll_set *poll_set, struct fd_context ctx,
                                       char **label, bool *has_peer)
{
    enum relevance best = RELEVANCE_NONE;
    struct labels labels = {0};
    ctx.may_borrow = ctx.may_borrow && (ctx.single_threaded || !poll_set->read_ns);
    for (size_t index = 0; index < poll_set->fds.count && best != RELEVANCE_CLIENTS; index++) {
        const struct polled_fd *polled = &poll_set->fds.items[index];
        struct operand operand = {0};
        operand_describe(&operand, &ctx, polled->descriptor, ctx.sees_changes);
        enum relevance relevance = relevance_of(&ctx, &operand, polled->input);
        *has_peer |= operand.kind == CHANNEL_OUTBOUND || operand.kind == CHANNEL_SOCKET;
        if (relevance > best) {
            free(join_labels(&labels));
            best = relevance;
        }
        if (relevance == best && operand.fd_label)
            add_label(&labels, operand.fd_label);
        operand_clear(&operand);
    }
    *label = join_labels(&labels);
    return best;
}

/* The summary of EPOLL, or else the one that expires first. */
static struct epoll_summary *summary_for(struct poll_set *poll_set, int epoll)
{
    struct epoll_summary *oldest = poll_set->summaries;
    for (struct epoll_summary *summary = oldest; summary < poll_set->summaries + EPOLL_SUMMARIES;
         summary++) {
        if (summary->epoll == epoll)
            return summary;
        if (summary->stale_ns < oldest->stale_ns)
            oldest = summary;
    }
    return oldest;
}

char *poll_set_classify(struct poll_set *poll_set, const struct fd_context *ctx,
                        const struct call *call, int64_t waited_ns, uint64_t epoll_edits,
                        struct wait_evidence *evidence)
{
    int epoll = (int)call->arguments[0];
    struct epoll_summary *summary =
        ctx->is_replay && is_epoll_wait(call) ? summary_for(poll_set, epoll) : NULL;
    if (summary && summary->epoll == epoll && ctx->now < summary->stale_ns) {
        evidence->watches_clients = summary->watches_clients;
        return NULL;
    }
    bool known = !is_epoll_wait(call) || refresh_epoll(poll_set, ctx, epoll, epoll_edits);
    size_t count = poll_set->fds.count;
    if (!known ||
        (!summary && count > FEW_FDS && waited_ns < (int64_t)count * COST_PER_FD_NS * 10)) {
        evidence->owes_answer = false;
        return NULL;
    }
    char *label;
    bool has_peer = false;
    enum relevance relevance = rank_descriptors(poll_set, *ctx, &label, &has_peer);
    if (summary && (relevance == RELEVANCE_CLIENTS || (relevance == RELEVANCE_NONE && !has_peer)))
        *summary = (struct epoll_summary){epoll, relevance == RELEVANCE_CLIENTS,
                                          ctx->now + SUMMARY_LIFETIME_NS};
    else if (summary)
        poll_set->cost_ns += (int64_t)count * COST_PER_FD_NS;
    evidence->watches_clients = relevance == RELEVANCE_CLIENTS;
    evidence->watches_reply = relevance == RELEVANCE_REPLY;
    evidence->watches_peer = relevance == RELEVANCE_PEER;
    return label;
}
