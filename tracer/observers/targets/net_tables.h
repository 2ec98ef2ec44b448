/* The sockets of a network namespace, from /proc/PID/net. The kernel walks its whole hash table for
 * each read, which takes milliseconds on any host and far longer on a busy one. So the results are
 * cached, and reads may take only a small share of the time; past that, nothing is found. */
#pragma once

#include "tracer/observers/targets/sockets.h"

struct net_tables;

struct net_tables *net_tables_new(void);
void net_tables_free(struct net_tables *tables);

/* Sets the protocol even if the socket is not found. */
bool net_tables_find(struct net_tables *tables, pid_t tid, int descriptor, uint64_t inode,
                     struct socket_facts *facts);

/* The TCP listener that takes connections to LOCAL. On a miss, reads again if REFRESH. */
bool net_tables_find_listener(struct net_tables *tables, pid_t tid, const struct address *local,
                              bool refresh, struct address *listener);
