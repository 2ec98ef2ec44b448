#include "tracer/observers/targets/replay.h"

#include "base/clock.h"
#include "tracer/observers/targets/decode.h"
#include "tracer/observers/targets/links.h"
#include "tracer/observers/targets/targets.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <string.h>

/* Higher descriptors get no label, which bounds the memory. */
enum { MAX_DESCRIPTOR = 1 << 20 };

/* What a descriptor has been open on since it was last closed. */
struct fd_cache_entry {
    struct operand operand;
    int64_t expires_ns;
};

static void free_cache_entry(struct fd_cache_entry **slot)
{
    if (*slot)
        operand_clear(&(*slot)->operand);
    free(*slot);
    *slot = NULL;
}

void fd_cache_forget(struct process_targets *process, unsigned first, unsigned last)
{
    for (size_t index = first; index <= last && index < process->fd_cache.count; index++)
        free_cache_entry(&process->fd_cache.items[index]);
}

static struct fd_cache_entry **slot_of(struct process_targets *process, unsigned descriptor)
{
    if (descriptor >= MAX_DESCRIPTOR)
        return NULL;
    while (process->fd_cache.count <= descriptor)
        ARRAY_PUSH(&process->fd_cache, NULL);
    return &process->fd_cache.items[descriptor];
}

void replay_close(void *self UNUSED, struct thread *thread, struct descriptor_range closed)
{
    struct process_targets *process = of_process(thread->process);
    struct thread_history *history = &of_thread(thread)->history;
    const struct fd_cache_entry *first =
        closed.first < process->fd_cache.count ? process->fd_cache.items[closed.first] : NULL;
    if (first && first->operand.inode == history->request_inode)
        history->request_inode = 0;
    fd_cache_forget(process, closed.first, closed.last);
}

static void set_cache_entry(struct fd_cache_entry **slot, struct operand operand,
                            int64_t expires_ns)
{
    free_cache_entry(slot);
    *slot = NEW(struct fd_cache_entry);
    **slot = (struct fd_cache_entry){operand, expires_ns};
}

/* Caches what /proc shows now. That held during the call too, unless it was closed since. */
static void fill_cache_entry(struct fd_cache_entry **slot, const struct fd_context *ctx,
                             int descriptor, const struct later_closes *closes)
{
    if (closes->include(closes, descriptor))
        return;
    struct operand operand = {0};
    operand_describe(&operand, ctx, descriptor, false);
    if (!operand.fd_label || closes->include(closes, descriptor)) {
        /* The look-up may have described a newer socket with the same number. */
        channel_forget(ctx->channels, operand.inode);
        operand_clear(&operand);
        return;
    }
    const struct channel *channel = channel_find(ctx->channels, operand.inode);
    set_cache_entry(slot, operand, channel ? channel->recheck_ns : now_ns() + LINK_LIFETIME_NS);
}

/* The connection may be gone by now, but its listener says all that is needed. */
static void note_accepted(struct process_targets *process, const struct fd_context *ctx,
                          const struct operand *listening, int descriptor)
{
    const struct channel *listener = channel_find(ctx->channels, listening->inode);
    struct fd_cache_entry **slot = slot_of(process, descriptor);
    if (!slot || !listener || !listener->address)
        return;
    AUTO_FREE char *address = copy_text(listener->address);
    struct channel *client = channel_add_synthetic(ctx->channels);
    channel_set_accepted(client, address);
    set_cache_entry(slot,
                    (struct operand){.descriptor = descriptor,
                                     .kind = client->kind,
                                     .inode = client->inode,
                                     .fd_label = copy_text(client->label)},
                    NEVER);
}

/* A socket that had no peer when it was cached may have been looked up since. */
static void refresh_socket_label(struct operand *operand, const struct fd_context *ctx)
{
    const struct channel *channel =
        operand->kind == CHANNEL_SOCKET ? channel_find(ctx->channels, operand->inode) : NULL;
    if (!channel || channel->kind == CHANNEL_SOCKET)
        return;
    free(operand->fd_label);
    operand->fd_label = copy_text(channel->label);
    operand->kind = channel->kind;
}

static void find_operand(struct operands *operands, struct process_targets *process,
                         const struct fd_context *ctx, const struct call *call,
                         const struct later_closes *closes)
{
    int descriptor = (int)call->arguments[0];
    if (call->info->arguments[0] != ARG_DESCRIPTOR || call->info->id == SYSCALL_close ||
        call->result == -EBADF || process->changes_unseen)
        return;
    struct fd_cache_entry **slot = slot_of(process, descriptor);
    if (!slot)
        return;
    if (call->info->id == SYSCALL_connect || call->info->id == SYSCALL_listen) {
        if (*slot)
            channel_forget(ctx->channels, (*slot)->operand.inode);
        free_cache_entry(slot);
    }
    if (!*slot || call->end_ns > (*slot)->expires_ns)
        fill_cache_entry(slot, ctx, descriptor, closes);
    if (!*slot)
        return;
    refresh_socket_label(&(*slot)->operand, ctx);
    operands->items[operands->count++] = (*slot)->operand;
}

static struct fd_context replay_context(const struct thread *thread, int64_t now)
{
    struct fd_context ctx = fd_context_of(thread, now);
    ctx.sees_changes = ctx.may_borrow = false;
    return ctx;
}

void replay_call(void *self UNUSED, struct thread *thread, const struct call *call,
                 struct span *span, const struct later_closes *closes)
{
    struct process_targets *process = of_process(thread->process);
    struct thread_targets *own = of_thread(thread);
    struct fd_context ctx = replay_context(thread, call->end_ns);
    ctx.is_replay = true;
    /* Its operand belongs to the descriptor cache, and is not freed here. */
    struct call_state state = {.history = &own->history};
    own->last_run = (struct last_run){0};
    process->changes_unseen |= call->info->wait_rule == RULE_RING;
    find_operand(&state.operands, process, &ctx, call, closes);

    /* A poll's set was in memory that may have been reused. An epoll set still exists but may have
     * changed, which is good enough for a class and not for a label. */
    if (call->info->wait_rule != RULE_POLL || state.operands.count)
        call_state_gather(&state, &ctx, call, span->duration_ns, 0);
    free(state.waited_for);
    state.waited_for = NULL;
    if (!span->unfinished) {
        note_io_entry(&state, &ctx, call);
        note_io_exit(&state, &ctx, call);
        update_job_state(&state, call);
    }
    if (call->selected)
        label_span(thread, &state, call, span);
    if (call->selected && is_logged(thread->process, span))
        span->arguments = state.arguments =
            decode_arguments(&state, ctx.tid, call, DECODE_REPLAYED);
    if (call->info->wait_rule == RULE_ACCEPT && call->result >= 0 && !span->unfinished)
        note_accepted(process, &ctx, &state.operands.items[0], (int)call->result);
    if (state.arguments || state.waited_for) {
        struct call_state *text = keep_state(thread, call_state_new(&own->history));
        text->arguments = state.arguments;
        text->waited_for = state.waited_for;
    }
}

void replay_in_flight(void *self UNUSED, struct thread *thread, const struct call *call,
                      struct in_flight *in_flight, const struct later_closes *closes)
{
    struct target_caches *caches = &of_process(thread->process)->targets->caches;
    struct thread_targets *own = of_thread(thread);
    struct fd_context ctx = replay_context(thread, now_ns());
    struct call whole = *call;
    struct call asleep;
    bool still_in_call = call_from_proc(ctx.tid, call->abi, &asleep) && asleep.info == call->info &&
                         asleep.arguments[0] == call->arguments[0];
    if (still_in_call)
        memcpy(whole.arguments, asleep.arguments, sizeof whole.arguments);
    if (call->began_untraced)
        in_flight->slept_before_ns = slept_until(own->last_run, call->start_ns);

    struct call_state *state = keep_state(thread, call_state_new(&own->history));
    if (still_in_call)
        call_state_capture(state, &ctx, &whole);
    if (still_in_call && (call->info->arguments[0] != ARG_DESCRIPTOR ||
                          !closes->include(closes, (int)call->arguments[0])))
        describe_in_flight(caches, state, &ctx, &whole, thread->identity.name, in_flight);
    else
        in_flight->wait_class = classify_wait(
            call->info, &(struct wait_evidence){.arguments = call->arguments, .unfinished = true});
}
