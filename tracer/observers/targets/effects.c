#include "tracer/observers/targets/effects.h"

#include "tracer/observers/targets/links.h"
#include "tracer/os/memory.h"

#include <errno.h>
#include <string.h>

void forget_changed_links(struct links *links, const struct call *call)
{
    struct descriptor_range closed;
    if (syscall_closed_descriptors(call->info, call->arguments, &closed)) {
        if (closed.first == closed.last)
            links_forget(links, (int)closed.first);
        else
            links_forget_all(links);
    }
    switch (call->info->id) {
    case SYSCALL_chdir:
    case SYSCALL_fchdir:
        links_forget(links, LINK_CWD);
        break;
    case SYSCALL_chroot:
    case SYSCALL_pivot_root:
    case SYSCALL_setns:
    case SYSCALL_rename:
    case SYSCALL_renameat:
    case SYSCALL_renameat2:
    case SYSCALL_rmdir:
    case SYSCALL_unlink:
    case SYSCALL_unlinkat:
        links_forget_all(links);
        break;
    default:
        break;
    }
}

bool may_edit_epoll(const struct call *call)
{
    return call->info->id == SYSCALL_epoll_ctl || (call->info->traits & TRAIT_CLOSES_DESCRIPTORS);
}

static void learn_from_accept(struct call_state *state, const struct fd_context *ctx,
                              int descriptor)
{
    const struct channel *listener = channel_find(ctx->channels, state->operands.items[0].inode);
    if (!listener || !listener->address)
        return;
    AUTO_FREE char *address = copy_text(listener->address);
    struct channel *client =
        channel_add_new(ctx, descriptor, (struct socket_facts){.protocol = listener->protocol});
    if (client)
        channel_set_accepted(client, address);
}

static void learn_from_pipe(const struct fd_context *ctx, const struct call *call)
{
    int ends[2];
    if (read_memory(ctx->tid, call->arguments[0], ends, sizeof ends) != sizeof ends)
        return;
    struct channel *pipe = channel_add_new(ctx, ends[0], (struct socket_facts){0});
    if (pipe && pipe->kind == CHANNEL_PIPE)
        pipe->traced_writer = true;
}

static void learn_from_socket_call(const struct operand *operand, const struct fd_context *ctx,
                                   const struct call *call)
{
    struct channel *channel = channel_find(ctx->channels, operand->inode);
    if (!channel)
        return;
    bool stream_has_role = channel->kind != CHANNEL_SOCKET && channel->protocol != PROTOCOL_UDP;
    if (call->info->id == SYSCALL_connect && operand->path && (!call->result || !stream_has_role)) {
        channel_set_outbound(channel, operand->path);
        channel->addressed = false;
    } else if (call->result == 0 && (call->info->id != SYSCALL_bind || channel->addressed)) {
        /* Only the kernel knows the port that it picked. */
        channel->recheck_ns = 0;
    }
}

void learn_from_call(struct call_state *state, const struct fd_context *ctx,
                     const struct call *call, bool follow)
{
    enum syscall_id id = call->info->id;
    if (id == SYSCALL_connect || id == SYSCALL_bind || id == SYSCALL_listen)
        learn_from_socket_call(&state->operands.items[0], ctx, call);
    if (call->result < 0)
        return;
    if (call->info->traits & TRAIT_RETURNS_DESCRIPTOR)
        links_forget(ctx->links, (int)call->result);
    if (call->info->wait_rule == RULE_ACCEPT)
        learn_from_accept(state, ctx, (int)call->result);
    else if (id == SYSCALL_socket)
        channel_add_new(ctx, (int)call->result,
                        socket_facts_of_type((int)call->arguments[0], (int)call->arguments[1]));
    else if ((id == SYSCALL_pipe || id == SYSCALL_pipe2) && follow)
        learn_from_pipe(ctx, call);
}

static void rename_operand(struct operand *operand, char *name)
{
    free(operand->name);
    operand->name = name;
}

/* An unconnected datagram socket is a server if it receives before it sends. Otherwise it is
 * labelled with the peer that it last sent to. */
void learn_sender(struct call_state *state, const struct fd_context *ctx, const struct call *call)
{
    struct operand *operand = &state->operands.items[0];
    struct channel *channel = channel_find(ctx->channels, operand->inode);
    if (!channel || !channel->addressed || call->result < 0)
        return;
    if (channel->kind == CHANNEL_SOCKET && channel->address) {
        channel_set_accepted(channel, channel->address);
        rename_operand(operand, copy_text(channel->label));
    } else if (channel->kind == CHANNEL_OUTBOUND) {
        struct address sender = address_of_call(ctx->tid, call, true);
        AUTO_FREE char *address = address_text(&sender);
        if (address)
            rename_operand(operand, channel_label_for(channel, address));
        if (address && strcmp(operand->name, channel->label) != 0)
            operand->inode = 0; /* not the reply that is awaited */
    }
}

void learn_recipient(const struct call_state *state, const struct fd_context *ctx,
                     const struct call *call)
{
    const struct operand *operand = &state->operands.items[0];
    if (call->info->wait_rule != RULE_WRITE || !operand->path)
        return;
    struct channel *channel = channel_find(ctx->channels, operand->inode);
    if (channel)
        channel_set_outbound(channel, operand->path);
}
