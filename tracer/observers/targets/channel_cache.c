#include "tracer/observers/targets/channel_cache.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/observers/targets/links.h"
#include "tracer/observers/targets/net_tables.h"

#include <string.h>

enum { GENERATION_SIZE = 8192, SERVER_SLOTS = 256, FIRST_EPHEMERAL_PORT = 32768 };

/* A new socket is usually connected soon. After this many look-ups, check it less often. */
enum { EAGER_LOOK_UPS = 16 };
#define BORROW_RETRY_NS NS_PER_MS
#define TABLE_RETRY_NS (100 * NS_PER_MS)
#define FLAGS_LIFETIME_NS (100 * NS_PER_MS)

struct channel_cache {
    /* When RECENT is full it becomes OLDER, and what was there is forgotten. */
    Hash_table *recent, *older;
    struct net_tables *tables;
    uint64_t synthetic_count;
    uint64_t servers[SERVER_SLOTS]; /* hashes of addresses that outbound sockets have led to */
};

static void free_channel(void *entry)
{
    struct channel *channel = entry;
    free(channel->label);
    free(channel->address);
    free(channel);
}

struct channel_cache *channel_cache_new(void)
{
    struct channel_cache *channels = NEW(struct channel_cache);
    channels->recent = lookup_by_id_new(free_channel);
    channels->older = lookup_by_id_new(free_channel);
    channels->tables = net_tables_new();
    return channels;
}

void channel_cache_free(struct channel_cache *channels)
{
    hash_free(channels->recent);
    hash_free(channels->older);
    net_tables_free(channels->tables);
    free(channels);
}

static struct channel *cache_channel(struct channel_cache *channels, struct channel *channel)
{
    if (hash_get_n_entries(channels->recent) >= GENERATION_SIZE) {
        hash_free(channels->older);
        channels->older = channels->recent;
        channels->recent = lookup_by_id_new(free_channel);
    }
    return lookup_add(channels->recent, channel);
}

struct channel *channel_find(struct channel_cache *channels, uint64_t inode)
{
    struct channel *channel = inode ? lookup_id(channels->recent, inode) : NULL;
    if (channel || !inode)
        return channel;
    channel = hash_remove(channels->older, &inode);
    return channel ? cache_channel(channels, channel) : NULL;
}

struct channel *channel_add_synthetic(struct channel_cache *channels)
{
    struct channel *channel = NEW(struct channel);
    channel->inode = UINT64_MAX - channels->synthetic_count++;
    return cache_channel(channels, channel);
}

void channel_forget(struct channel_cache *channels, uint64_t inode)
{
    struct channel *channel = channel_find(channels, inode);
    if (channel)
        free_channel(hash_remove(channels->recent, channel));
}

static void relabel(struct channel *channel, enum channel_kind kind, char *label)
{
    free(channel->label);
    channel->label = label;
    channel->kind = kind;
    channel->recheck_ns = NEVER;
}

static const char *label_prefix(const struct channel *channel)
{
    return channel->protocol == PROTOCOL_UDP ? "udp " : "";
}

char *channel_label_for(const struct channel *channel, const char *address)
{
    return format_text("%s%s", label_prefix(channel), address);
}

void channel_set_outbound(struct channel *channel, const char *address)
{
    relabel(channel, CHANNEL_OUTBOUND, channel_label_for(channel, address));
}

void channel_set_accepted(struct channel *channel, const char *address)
{
    relabel(channel, CHANNEL_ACCEPTED,
            format_text("clients of %s%s", label_prefix(channel), address));
}

static void set_generic_label(struct channel *channel, const struct socket_facts *facts)
{
    static const char *const labels[] = {[PROTOCOL_OTHER] = "socket",
                                         [PROTOCOL_TCP] = "tcp socket",
                                         [PROTOCOL_UDP] = "udp socket",
                                         [PROTOCOL_UNIX] = "unix socket",
                                         [PROTOCOL_NETLINK] = "netlink"};
    channel->protocol = facts->protocol;
    channel->addressed = facts->datagrams && !facts->connected;
    relabel(channel, CHANNEL_SOCKET, copy_text(labels[facts->protocol]));
}

/* A TCP socket does not say whether it was accepted, so this looks for a listener on its local
 * address, and sets *LISTENER to that. */
static bool was_accepted(const struct fd_context *ctx, const struct socket_facts *facts,
                         struct address *listener)
{
    *listener = facts->local;
    if (facts->protocol == PROTOCOL_UNIX)
        return !facts->datagrams && !facts->remote.local.sun_path[0] &&
               !facts->remote.local.sun_path[1];
    if (facts->protocol != PROTOCOL_TCP)
        return false;

    uint64_t hash = hash_bytes(&facts->remote, sizeof facts->remote, 0);
    uint64_t *server = &ctx->channels->servers[hash % SERVER_SLOTS];
    if (net_tables_find_listener(ctx->channels->tables, ctx->tid, &facts->local, *server != hash,
                                 listener))
        return true;
    /* The listener may have closed since. */
    if (address_port(&facts->local) < FIRST_EPHEMERAL_PORT &&
        address_port(&facts->remote) >= FIRST_EPHEMERAL_PORT)
        return true;
    *server = hash;
    return false;
}

static void label_from_facts(const struct fd_context *ctx, struct channel *channel,
                             const struct socket_facts *facts)
{
    set_generic_label(channel, facts);
    struct address listener;
    if (facts->connected) {
        bool accepted = was_accepted(ctx, facts, &listener);
        AUTO_FREE char *address = address_text(accepted ? &listener : &facts->remote);
        if (address)
            (accepted ? channel_set_accepted : channel_set_outbound)(channel, address);
        return;
    }
    if (!facts->listening && !facts->datagrams)
        return;
    free(channel->address);
    bool is_bound = facts->protocol != PROTOCOL_UDP || address_port(&facts->local);
    channel->address = is_bound ? address_text(&facts->local) : NULL;
    if (facts->listening && channel->address)
        relabel(channel, CHANNEL_LISTENER, format_text("listener %s", channel->address));
    else if (channel->address)
        relabel(channel, CHANNEL_SOCKET, format_text("%s on %s", channel->label, channel->address));
}

static void look_up(const struct fd_context *ctx, struct channel *channel, int descriptor)
{
    struct socket_facts facts;
    bool borrowed = query_socket(ctx, descriptor, channel->inode, &facts);
    bool found = borrowed || net_tables_find(ctx->channels->tables, ctx->tid, descriptor,
                                             channel->inode, &facts);
    /* Keep a label that came from a datagram's address: an unconnected socket has no peer. */
    if (!channel->addressed || facts.connected || channel->kind == CHANNEL_SOCKET)
        label_from_facts(ctx, channel, &facts);

    channel->never_borrowed = !ctx->may_borrow && channel->kind == CHANNEL_SOCKET;

    /* An unseen call may yet connect it, or in the case of datagrams connect it elsewhere. */
    bool is_final = facts.datagrams ? ctx->sees_changes
                                    : facts.connected || facts.listening ||
                                          facts.protocol == PROTOCOL_NETLINK ||
                                          facts.protocol == PROTOCOL_OTHER;
    if (found && is_final)
        channel->recheck_ns = NEVER;
    else
        channel->recheck_ns = ctx->now + (!borrowed                              ? TABLE_RETRY_NS
                                          : ++channel->look_ups > EAGER_LOOK_UPS ? BORROW_RETRY_NS
                                                                                 : 0);
}

static struct channel *find_or_add(struct channel_cache *channels, const char *link)
{
    uint64_t inode = link ? link_inode(link) : 0;
    if (!inode)
        return NULL;
    struct channel *channel = channel_find(channels, inode);
    if (channel)
        return channel;
    channel = NEW(struct channel);
    channel->inode = inode;
    if (channel_kind_of_link(link) == CHANNEL_PIPE)
        relabel(channel, CHANNEL_PIPE, copy_text("pipe"));
    return cache_channel(channels, channel);
}

struct channel *channel_open(const struct fd_context *ctx, int descriptor, const char *link)
{
    struct channel *channel = find_or_add(ctx->channels, link);
    if (channel &&
        (ctx->now >= channel->recheck_ns || (channel->never_borrowed && ctx->may_borrow)))
        look_up(ctx, channel, descriptor);
    return channel;
}

struct channel *channel_add_new(const struct fd_context *ctx, int descriptor,
                                struct socket_facts facts)
{
    struct channel *channel = find_or_add(ctx->channels, links_read(ctx, descriptor, false));
    if (channel && !channel->label) {
        set_generic_label(channel, &facts);
        channel->last_io = LAST_IO_NONE;
        channel->last_io_ns = ctx->now;
        channel->recheck_ns = ctx->sees_changes ? NEVER : 0;
    }
    return channel;
}

bool channel_is_nonblocking(const struct fd_context *ctx, struct channel *channel, int descriptor)
{
    if (!channel->flags_read_ns || ctx->now - channel->flags_read_ns > FLAGS_LIFETIME_NS) {
        int flags = descriptor_flags(ctx->tid, descriptor);
        channel->nonblocking = flags >= 0 && (flags & O_NONBLOCK);
        channel->flags_read_ns = ctx->now;
    }
    return channel->nonblocking;
}
