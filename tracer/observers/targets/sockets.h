/* Describes a socket whose creation was not traced. */
#pragma once

#include "tracer/observers/targets/address.h"
#include "tracer/observers/targets/fd_context.h"

enum protocol { PROTOCOL_OTHER, PROTOCOL_TCP, PROTOCOL_UDP, PROTOCOL_UNIX, PROTOCOL_NETLINK };

struct socket_facts {
    enum protocol protocol;
    bool datagrams;
    bool listening;
    bool connected;
    struct address local, remote;
};

/* The protocol and kind that socket(2) gives for these arguments. */
struct socket_facts socket_facts_of_type(int family, int type);

/* Queries the socket through a pidfd_getfd copy, which takes a few microseconds however many
 * sockets there are. False before Linux 5.6, or if the copy could affect the target. */
bool query_socket(const struct fd_context *ctx, int descriptor, uint64_t inode,
                  struct socket_facts *facts);

/* The inode at the other end of a Unix socket in lattrace's own network namespace, or 0. */
uint64_t unix_socket_peer(uint64_t inode);
