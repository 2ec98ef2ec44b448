/* A cache of channels, which are sockets and pipes. It is keyed by inode, so dup, fork and
 * SCM_RIGHTS need no tracking. An entry that is not used for long is evicted. */
#pragma once

#include "syscalls/classes.h"
#include "tracer/observers/targets/sockets.h"

enum last_io { LAST_IO_UNKNOWN, LAST_IO_NONE, LAST_IO_CONNECTING, LAST_IO_WROTE, LAST_IO_READ };

struct channel {
    uint64_t inode;
    enum channel_kind kind;
    enum protocol protocol;
    char *label;
    char *address;      /* the local address of a listener or a datagram socket */
    bool addressed;     /* not connected: each datagram names its peer */
    int64_t recheck_ns; /* when to look it up again */
    unsigned look_ups;
    bool never_borrowed;  /* pidfd_getfd may still tell more than /proc/net did */
    enum last_io last_io; /* read it with channel_last_io */
    int64_t last_io_ns;   /* 0 if before the trace */
    bool traced_writer;   /* of a pipe */
    bool nonblocking;
    int64_t flags_read_ns;
};

struct channel_cache *channel_cache_new(void);
void channel_cache_free(struct channel_cache *channels);

/* The next of these calls may free a channel, so keep its inode and not the pointer. */

/* NULL if it is not cached. */
struct channel *channel_find(struct channel_cache *channels, uint64_t inode);
/* What is behind DESCRIPTOR, looked up if need be. NULL unless LINK is a socket's or a pipe's. */
struct channel *channel_open(const struct fd_context *ctx, int descriptor, const char *link);
/* Adds a descriptor that a call has just created, with no look-up. May return NULL. */
struct channel *channel_add_new(const struct fd_context *ctx, int descriptor,
                                struct socket_facts facts);

/* Adds a channel with a made-up inode, for a socket whose real inode was never seen. */
struct channel *channel_add_synthetic(struct channel_cache *channels);
void channel_forget(struct channel_cache *channels, uint64_t inode);

/* These record a peer that a call revealed. ADDRESS is from address_text. */
void channel_set_outbound(struct channel *channel, const char *address);
void channel_set_accepted(struct channel *channel, const char *address);

/* The label that it would have if connected to ADDRESS, for the caller to free. */
char *channel_label_for(const struct channel *channel, const char *address);

static inline enum last_io channel_last_io(const struct fd_context *ctx,
                                           const struct channel *channel)
{
    return channel->last_io_ns >= ctx->io_seen_since ? channel->last_io : LAST_IO_UNKNOWN;
}

/* Whether its O_NONBLOCK is set. */
bool channel_is_nonblocking(const struct fd_context *ctx, struct channel *channel, int descriptor);
