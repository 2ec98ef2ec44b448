/* Finds out about a socket whose making was not seen. */
#pragma once

#include "tracer/observers/targets/address.h"
#include "tracer/observers/targets/look.h"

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

/* Asks the socket itself, through a copy of the descriptor: a few microseconds, in any namespace,
 * however many sockets the host has. False before Linux 5.6, or where the copy could be noticed. */
bool borrow_socket(const struct look *look, int descriptor, uint64_t inode,
                   struct socket_facts *facts);

/* The inode at the other end of a Unix socket in lattrace's own network namespace, or 0. */
uint64_t unix_socket_peer(uint64_t inode);
