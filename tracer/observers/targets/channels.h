/* Sockets and pipes, by inode, so that dup, fork and SCM_RIGHTS need no following. One that has
 * not been used for long is forgotten, and found out again if need be. */
#pragma once

#include "syscalls/classes.h"
#include "tracer/observers/targets/sockets.h"

enum turn { TURN_UNKNOWN, TURN_NONE, TURN_CONNECTING, TURN_WROTE, TURN_READ };

struct channel {
    uint64_t inode;
    enum channel_kind kind;
    enum protocol protocol;
    char *label;
    char *address;      /* its own, for a listener or a socket that takes datagrams */
    bool addressed;     /* not connected: each datagram names its peer */
    int64_t recheck_ns; /* when to look it up again */
    unsigned look_ups;
    bool never_borrowed; /* and so may have more to tell */
    enum turn turn;      /* what this side last did; read it with channel_turn */
    int64_t turn_ns;     /* and when; 0 if before the trace */
    bool traced_writer;  /* of a pipe */
    bool nonblocking;
    int64_t flags_read_ns;
};

struct channels *channels_new(void);
void channels_free(struct channels *channels);

/* A channel lasts until the next of these calls. Keep its inode instead. */

/* NULL if it is not remembered. */
struct channel *channel_find(struct channels *channels, uint64_t inode);
/* What is behind DESCRIPTOR, looked up if need be. NULL unless LINK is a socket's or a pipe's. */
struct channel *channel_open(const struct look *look, int descriptor, const char *link);
/* A descriptor that a call has just made, about which nothing need be looked up. May be NULL. */
struct channel *channel_made(const struct look *look, int descriptor, struct socket_facts facts);

/* One with a number of its own, for a socket whose inode was never seen. */
struct channel *channel_invent(struct channels *channels);
void channel_forget(struct channels *channels, uint64_t inode);

/* These say what a call showed. ADDRESS is from address_text. */
void channel_set_outbound(struct channel *channel, const char *address);
void channel_set_accepted(struct channel *channel, const char *address);

/* The label that it would have if connected to ADDRESS, for the caller to free. */
char *channel_label_for(const struct channel *channel, const char *address);

static inline enum turn channel_turn(const struct look *look, const struct channel *channel)
{
    return channel->turn_ns >= look->turns_seen_since ? channel->turn : TURN_UNKNOWN;
}

/* Whether its O_NONBLOCK is set. */
bool channel_is_nonblocking(const struct look *look, struct channel *channel, int descriptor);
