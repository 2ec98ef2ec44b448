#include "tracer/observers/targets/sockets.h"

#include "tracer/os/descriptor.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/stat.h>

struct socket_facts socket_facts_of_type(int family, int type)
{
    type &= ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct socket_facts facts = {.datagrams = type == SOCK_DGRAM};
    if (family == AF_UNIX)
        facts.protocol = PROTOCOL_UNIX;
    else if (family == AF_NETLINK)
        facts.protocol = PROTOCOL_NETLINK;
    else if ((family == AF_INET || family == AF_INET6) && type != SOCK_RAW)
        facts.protocol = facts.datagrams ? PROTOCOL_UDP : PROTOCOL_TCP;
    return facts;
}

static int socket_option(int socket, int option)
{
    int value = 0;
    getsockopt(socket, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

struct socket_query {
    uint64_t inode; /* expected, or 0 once it has proved to be another */
    struct socket_facts facts;
};

static void ask_socket(int copy, void *answer)
{
    struct socket_query *query = answer;
    struct socket_facts *facts = &query->facts;
    struct stat status;
    /* Not before it has shown itself a socket: the number may have gone to a file on a hung mount.
     */
    if (!socket_option(copy, SO_TYPE) || fstat(copy, &status) != 0 ||
        status.st_ino != query->inode) {
        query->inode = 0;
        return;
    }

    *facts = socket_facts_of_type(socket_option(copy, SO_DOMAIN), socket_option(copy, SO_TYPE));
    struct sockaddr_storage name = {0};
    socklen_t length = sizeof name;
    if (getsockname(copy, (struct sockaddr *)&name, &length) == 0)
        facts->local = address_from_bytes(&name, length);

    /* Unlike getpeername, this answers while a connection is being made and after it is lost. It
     * refuses a buffer that is larger than the address, and says nothing of the right size. */
    length = name.ss_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    if (facts->protocol == PROTOCOL_TCP) {
        facts->connected = getsockopt(copy, SOL_SOCKET, SO_PEERNAME, &name, &length) == 0;
    } else {
        length = sizeof name;
        facts->connected = getpeername(copy, (struct sockaddr *)&name, &length) == 0;
    }
    if (facts->connected)
        facts->remote = address_from_bytes(&name, length);
    else
        facts->listening = socket_option(copy, SO_ACCEPTCONN);
}

bool query_socket(const struct fd_context *ctx, int descriptor, uint64_t inode,
                  struct socket_facts *facts)
{
    struct socket_query query = {.inode = inode};
    bool asked = ctx->may_borrow &&
                 descriptor_ask(ctx->pid, ctx->tid, descriptor, ask_socket, &query, sizeof query);
    *facts = query.facts;
    return asked && query.inode;
}

uint64_t unix_socket_peer(uint64_t inode)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {{.nlmsg_len = sizeof request,
                  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                  .nlmsg_flags = NLM_F_REQUEST},
                 {.sdiag_family = AF_UNIX,
                  .udiag_ino = (uint32_t)inode,
                  .udiag_show = UDIAG_SHOW_PEER,
                  .udiag_cookie = {~0U, ~0U}}};
    /* What was asked for comes before the attributes that are always sent. */
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct nlattr attribute;
        uint32_t peer;
    } reply;
    AUTO_CLOSE int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || send(kernel, &request, sizeof request, 0) < 0 ||
        recv(kernel, &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply)
        return 0;
    bool found = reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                 reply.attribute.nla_type == UNIX_DIAG_PEER;
    return found ? reply.peer : 0;
}
