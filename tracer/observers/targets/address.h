/* Socket addresses, as text and with no name look-ups. */
#pragma once

#include "tracer/core/hooks.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Zeroed past its length. An IPv4-mapped IPv6 address is stored as IPv4. */
struct address {
    union {
        sa_family_t family;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    };
};

struct address address_from_bytes(const void *bytes, size_t length);

/* The address that CALL passes in or, with RETURNED, gets back. AF_UNSPEC if there is none. */
struct address address_of_call(pid_t tid, const struct call *call, bool returned);

/* "10.0.0.1:80", "[::1]:80", "unix:/run/x", "unix:@abstract", for the caller to free. NULL if it
 * has no name. */
char *address_text(const struct address *address);

/* 0 outside IPv4 and IPv6. */
unsigned address_port(const struct address *address);

/* Whether a socket that listens on LISTENER takes connections made to LOCAL. */
bool address_covers(const struct address *listener, const struct address *local);
