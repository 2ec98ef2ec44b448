#include "tracer/observers/targets/channels.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/observers/targets/links.h"
#include "tracer/observers/targets/net_tables.h"

#include <string.h>

enum { GENERATION_SIZE = 8192, SERVER_SLOTS = 256, FIRST_EPHEMERAL_PORT = 32768 };

/* A new socket is about to be connected. One that has not been by now probably never will. */
enum { EAGER_LOOK_UPS = 16 };
#define BORROW_RETRY_NS NS_PER_MS
#define TABLE_RETRY_NS (100 * NS_PER_MS)
#define FLAGS_LIFETIME_NS (100 * NS_PER_MS)

struct channels {
    /* When RECENT is full it becomes OLDER, and what was there is forgotten. */
    Hash_table *recent, *older;
    struct net_tables *tables;
    uint64_t invented;
    uint64_t servers[SERVER_SLOTS]; /* hashes of addresses that outbound sockets have led to */
};

static void free_channel(void *entry)
{
    struct channel *channel = entry;
    free(channel->label);
    free(channel->address);
    free(channel);
}

struct channels *channels_new(void)
{
    struct channels *channels = NEW(struct channels);
    channels->recent = lookup_by_id_new(free_channel);
    channels->older = lookup_by_id_new(free_channel);
    channels->tables = net_tables_new();
    return channels;
}

void channels_free(struct channels *channels)
{
    hash_free(channels->recent);
    hash_free(channels->older);
    net_tables_free(channels->tables);
    free(channels);
}

static struct channel *remember(struct channels *channels, struct channel *channel)
{
    if (hash_get_n_entries(channels->recent) >= GENERATION_SIZE) {
        hash_free(channels->older);
        channels->older = channels->recent;
        channels->recent = lookup_by_id_new(free_channel);
    }
    return lookup_add(channels->recent, channel);
}

struct channel *channel_find(struct channels *channels, uint64_t inode)
{
    struct channel *channel = inode ? lookup_id(channels->recent, inode) : NULL;
    if (channel || !inode)
        return channel;
    channel = hash_remove(channels->older, &inode);
    return channel ? remember(channels, channel) : NULL;
}

struct channel *channel_invent(struct channels *channels)
{
    struct channel *channel = NEW(struct channel);
    channel->inode = UINT64_MAX - channels->invented++;
    return remember(channels, channel);
}

void channel_forget(struct channels *channels, uint64_t inode)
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

static void set_nameless(struct channel *channel, const struct socket_facts *facts)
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

/* Nothing in a TCP socket says which side began, so its local address is sought among the
 * listeners. Sets *LISTENER if it was accepted. */
static bool was_accepted(const struct look *look, const struct socket_facts *facts,
                         struct address *listener)
{
    *listener = facts->local;
    if (facts->protocol == PROTOCOL_UNIX)
        return !facts->datagrams && !facts->remote.local.sun_path[0] &&
               !facts->remote.local.sun_path[1];
    if (facts->protocol != PROTOCOL_TCP)
        return false;

    uint64_t hash = hash_bytes(&facts->remote, sizeof facts->remote, 0);
    uint64_t *server = &look->channels->servers[hash % SERVER_SLOTS];
    if (net_tables_find_listener(look->channels->tables, look->tid, &facts->local, *server != hash,
                                 listener))
        return true;
    /* The listener may have closed since. */
    if (address_port(&facts->local) < FIRST_EPHEMERAL_PORT &&
        address_port(&facts->remote) >= FIRST_EPHEMERAL_PORT)
        return true;
    *server = hash;
    return false;
}

static void adopt_facts(const struct look *look, struct channel *channel,
                        const struct socket_facts *facts)
{
    set_nameless(channel, facts);
    struct address listener;
    if (facts->connected) {
        bool accepted = was_accepted(look, facts, &listener);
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

static void look_up(const struct look *look, struct channel *channel, int descriptor)
{
    struct socket_facts facts;
    bool borrowed = borrow_socket(look, descriptor, channel->inode, &facts);
    bool found = borrowed || net_tables_find(look->channels->tables, look->tid, descriptor,
                                             channel->inode, &facts);
    /* Datagrams have told more than the socket can. */
    if (!channel->addressed || facts.connected || channel->kind == CHANNEL_SOCKET)
        adopt_facts(look, channel, &facts);

    channel->never_borrowed = !look->may_borrow && channel->kind == CHANNEL_SOCKET;

    /* An unseen call may yet connect it, or in the case of datagrams connect it elsewhere. */
    bool settled = facts.datagrams
                       ? look->sees_changes
                       : facts.connected || facts.listening || facts.protocol == PROTOCOL_NETLINK ||
                             facts.protocol == PROTOCOL_OTHER;
    if (found && settled)
        channel->recheck_ns = NEVER;
    else
        channel->recheck_ns = look->now + (!borrowed                              ? TABLE_RETRY_NS
                                           : ++channel->look_ups > EAGER_LOOK_UPS ? BORROW_RETRY_NS
                                                                                  : 0);
}

static struct channel *find_or_add(struct channels *channels, const char *link)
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
    return remember(channels, channel);
}

struct channel *channel_open(const struct look *look, int descriptor, const char *link)
{
    struct channel *channel = find_or_add(look->channels, link);
    if (channel &&
        (look->now >= channel->recheck_ns || (channel->never_borrowed && look->may_borrow)))
        look_up(look, channel, descriptor);
    return channel;
}

struct channel *channel_made(const struct look *look, int descriptor, struct socket_facts facts)
{
    struct channel *channel = find_or_add(
        look->channels, links_read(look->links, look->tid, descriptor, false, look->now));
    if (channel && !channel->label) {
        set_nameless(channel, &facts);
        channel->turn = TURN_NONE;
        channel->turn_ns = look->now;
        channel->recheck_ns = look->sees_changes ? NEVER : 0;
    }
    return channel;
}

bool channel_is_nonblocking(const struct look *look, struct channel *channel, int descriptor)
{
    if (!channel->flags_read_ns || look->now - channel->flags_read_ns > FLAGS_LIFETIME_NS) {
        int flags = descriptor_flags(look->tid, descriptor);
        channel->nonblocking = flags >= 0 && (flags & O_NONBLOCK);
        channel->flags_read_ns = look->now;
    }
    return channel->nonblocking;
}
