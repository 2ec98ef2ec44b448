#include "tracer/observers/targets/call_state.h"

#include "base/clock.h"
#include "tracer/observers/targets/links.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Going to sleep and being woken takes longer than this. */
#define SHORTEST_WAIT_NS (10 * NS_PER_US)
/* Long enough to be worth asking whether a path is a FIFO's. */
#define SLOW_READ_NS NS_PER_MS

struct call_state *call_state_new(struct thread_history *history)
{
    struct call_state *state = NEW(struct call_state);
    state->history = history;
    return state;
}

void call_state_free(struct call_state *state)
{
    if (!state)
        return;
    operands_clear(&state->operands);
    free(state->polled.fds.items);
    free(state->arguments);
    free(state->result_text);
    free(state->holder);
    free(state->waited_for);
    free(state);
}

void call_state_capture(struct call_state *state, const struct fd_context *ctx,
                        const struct call *call)
{
    operands_capture(&state->operands, ctx, call);
    if (call->info->wait_rule == RULE_POLL)
        poll_set_capture(&state->polled, ctx->tid, call);
}

static struct channel *channel_at(const struct call_state *state, const struct fd_context *ctx,
                                  int operand)
{
    return channel_find(ctx->channels, state->operands.items[operand].inode);
}

void note_io_entry(struct call_state *state, const struct fd_context *ctx, const struct call *call)
{
    bool splices = call->info->id == SYSCALL_splice;
    if (call->info->wait_rule != RULE_WRITE && !splices)
        return;
    /* On entry, because another thread may read the answer before this one is seen to return. */
    struct channel *channel = channel_at(state, ctx, splices);
    if (!channel)
        return;
    channel->last_io = LAST_IO_WROTE;
    channel->last_io_ns = call->began_untraced ? 0 : call->start_ns;
    channel->traced_writer = true;
}

void note_io_exit(struct call_state *state, const struct fd_context *ctx, const struct call *call)
{
    struct channel *channel = channel_at(state, ctx, 0);
    enum syscall_id id = call->info->id;
    if (!channel || channel->last_io_ns > call->end_ns)
        return;
    if (id == SYSCALL_close && channel->inode == state->history->request_inode)
        state->history->request_inode = 0;

    if (id == SYSCALL_connect) {
        channel->last_io = call->result == -EINPROGRESS ? LAST_IO_CONNECTING : LAST_IO_NONE;
    } else if (id == SYSCALL_getsockopt && channel->last_io == LAST_IO_CONNECTING) {
        channel->last_io = LAST_IO_NONE;
    } else if ((call->info->wait_rule == RULE_READ || id == SYSCALL_splice) && call->result >= 0) {
        if (call->result && channel->kind == CHANNEL_OUTBOUND &&
            channel_last_io(ctx, channel) == LAST_IO_WROTE)
            state->request_ns = channel->last_io_ns;
        if (channel->kind == CHANNEL_ACCEPTED)
            state->history->request_inode = channel->inode;
        channel->last_io = call->result ? LAST_IO_READ : LAST_IO_NONE;
    } else {
        return;
    }
    channel->last_io_ns = call->end_ns;
}

void update_job_state(struct call_state *state, const struct call *call)
{
    enum job_state *job = &state->history->job;
    enum wait_rule rule = call->info->wait_rule;
    enum channel_kind kind = state->operands.items[0].kind;
    state->history->reads_requests |= rule == RULE_READ && kind == CHANNEL_ACCEPTED;
    if (rule == RULE_FUTEX) {
        const struct wait_evidence outcome = {.arguments = call->arguments,
                                              .error = (int)-call->result};
        if (*job != JOB_ANSWERED && classify_wait(call->info, &outcome) == WAIT_UNCLEAR)
            *job = JOB_NONE;
    } else if (rule == RULE_WRITE && kind == CHANNEL_ACCEPTED) {
        *job = state->history->reads_requests ? JOB_ANSWERED : JOB_FINISHED;
    } else if (rule == RULE_WRITE && (kind == CHANNEL_EVENTS || kind == CHANNEL_PIPE)) {
        *job = *job == JOB_BEGUN ? JOB_FINISHED : *job;
    } else if (rule != RULE_WORK && rule != RULE_FCNTL) {
        bool has_offset = syscall_argument(call->info, ARG_INT64) >= 0;
        *job = rule == RULE_FILE_IO || kind == CHANNEL_FILE || has_offset ? JOB_BEGUN : JOB_NONE;
    }
}

static void gather_on_read(struct call_state *state, const struct fd_context *ctx,
                           const struct call *call, int64_t waited_ns)
{
    struct wait_evidence *evidence = &state->evidence;
    struct operand *operand = &state->operands.items[0];
    if (operand->kind == CHANNEL_FILE && waited_ns >= SLOW_READ_NS &&
        S_ISFIFO(descriptor_stat(ctx->tid, operand->descriptor).mode))
        operand->kind = CHANNEL_PIPE;
    evidence->channel = operand->kind;
    evidence->nonblocking = waited_ns < SHORTEST_WAIT_NS;

    struct channel *channel = channel_at(state, ctx, 0);
    if (!channel)
        return;
    evidence->channel = channel->kind;
    if (!evidence->nonblocking)
        evidence->nonblocking = channel_is_nonblocking(ctx, channel, operand->descriptor);
    evidence->other_end_traced |= channel->traced_writer;
    evidence->wrote_last = channel_last_io(ctx, channel) == LAST_IO_WROTE;
    /* A server found waiting for its client, or for any datagram, has nothing else to do. */
    if ((channel->kind == CHANNEL_ACCEPTED && call->began_untraced) ||
        (channel->addressed && channel->address && channel->kind != CHANNEL_OUTBOUND))
        evidence->channel = CHANNEL_LISTENER;
}

void call_state_gather(struct call_state *state, const struct fd_context *ctx,
                       const struct call *call, int64_t waited_ns, uint64_t epoll_edits)
{
    enum wait_rule rule = call->info->wait_rule;
    if (rule == RULE_READ || rule == RULE_ACCEPT)
        gather_on_read(state, ctx, call, waited_ns);
    state->evidence.finished_job = state->history->job >= JOB_FINISHED;
    if (rule == RULE_POLL || rule == RULE_SLEEP || rule == RULE_FUTEX) {
        const struct channel *client = channel_find(ctx->channels, state->history->request_inode);
        state->evidence.owes_answer =
            client && channel_last_io(ctx, client) == LAST_IO_READ && !client->addressed;
    }
    if (rule == RULE_POLL) {
        struct poll_set *poll_set = is_epoll_wait(call) ? &state->history->epoll : &state->polled;
        free(state->waited_for);
        state->waited_for =
            poll_set_classify(poll_set, ctx, call, waited_ns, epoll_edits, &state->evidence);
    }
}

/* "pool-1-thread-12" is one of "threads pool-*-thread-*". */
static char *name_thread_group(const char *prefix, const char *name)
{
    char group[TASK_NAME_SIZE] = "", *end = group;
    for (size_t index = 0; index < TASK_NAME_SIZE - 1 && name[index]; index++) {
        if (!isdigit((unsigned char)name[index]))
            *end++ = name[index];
        else if (!index || !isdigit((unsigned char)name[index - 1]))
            *end++ = '*';
    }
    return format_text("%s %s", prefix, group);
}

enum wait_class call_state_classify(struct call_state *state, const struct call *call,
                                    const char *thread_name, const char **target)
{
    state->evidence.arguments = call->arguments;
    state->evidence.thread_name = thread_name;
    state->evidence.began_untraced = call->began_untraced;
    enum wait_class class = classify_wait(call->info, &state->evidence);
    if (call->info->wait_rule == RULE_FUTEX && class != WAIT_WORK && !state->waited_for)
        state->waited_for = name_thread_group(
            futex_is_between_processes(call->info, call->arguments) ? "shared futex of" : "threads",
            thread_name);
    *target = state->waited_for ?: operands_target(&state->operands);
    return class;
}
