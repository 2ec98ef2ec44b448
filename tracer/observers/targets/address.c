#include "tracer/observers/targets/address.h"

#include "tracer/os/memory.h"

#include <arpa/inet.h>
#include <string.h>

struct address address_from_bytes(const void *bytes, size_t length)
{
    struct address address;
    memset(&address, 0, sizeof address);
    memcpy(&address, bytes, MIN(length, sizeof address.local));
    if (address.family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address.ipv6.sin6_addr)) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET,
                                   .sin_port = address.ipv6.sin6_port,
                                   .sin_addr = {address.ipv6.sin6_addr.s6_addr32[3]}};
        memset(&address, 0, sizeof address);
        address.ipv4 = ipv4;
    }
    return address;
}

struct address address_of_call(pid_t tid, const struct call *call, bool returned)
{
    int plain = syscall_argument(call->info, returned ? ARG_ADDRESS_OUT : ARG_ADDRESS);
    int message = syscall_argument(call->info, ARG_MESSAGE);
    uint64_t pointer = 0;
    uint32_t length = 0;
    if (plain >= 0) {
        pointer = call->arguments[plain];
        if (!returned)
            length = (uint32_t)call->arguments[plain + 1];
        else if (pointer)
            read_memory(tid, call->arguments[plain + 1], &length, sizeof length);
    } else if (message >= 0 && returned == (call->info->wait_rule == RULE_READ)) {
        /* struct msghdr begins with the pointer and the length. */
        char header[sizeof pointer + sizeof length] = {0};
        size_t word = abi_word_size(call->abi);
        read_memory(tid, call->arguments[message], header, word + sizeof length);
        memcpy(&pointer, header, word);
        memcpy(&length, header + word, sizeof length);
    }
    char bytes[sizeof(struct sockaddr_un)];
    length = pointer ? MIN(length, sizeof bytes) : 0;
    return address_from_bytes(bytes, length ? read_memory(tid, pointer, bytes, length) : 0);
}

char *address_text(const struct address *address)
{
    char host[INET6_ADDRSTRLEN];
    const char *path = address->local.sun_path;
    const int path_size = sizeof address->local.sun_path;
    switch (address->family) {
    case AF_INET:
        inet_ntop(AF_INET, &address->ipv4.sin_addr, host, sizeof host);
        return format_text("%s:%u", host, address_port(address));
    case AF_INET6:
        inet_ntop(AF_INET6, &address->ipv6.sin6_addr, host, sizeof host);
        return format_text("[%s]:%u", host, address_port(address));
    case AF_UNIX:
        if (path[0])
            return format_text("unix:%.*s", path_size, path);
        return path[1] ? format_text("unix:@%.*s", path_size - 1, path + 1) : NULL;
    default:
        return NULL;
    }
}

unsigned address_port(const struct address *address)
{
    bool has_port = address->family == AF_INET || address->family == AF_INET6;
    return has_port ? ntohs(address->ipv4.sin_port) : 0;
}

bool address_covers(const struct address *listener, const struct address *local)
{
    if (address_port(listener) != address_port(local))
        return false;
    if (listener->family == AF_INET)
        return local->family == AF_INET &&
               (listener->ipv4.sin_addr.s_addr == INADDR_ANY ||
                listener->ipv4.sin_addr.s_addr == local->ipv4.sin_addr.s_addr);
    return IN6_IS_ADDR_UNSPECIFIED(&listener->ipv6.sin6_addr) ||
           (local->family == AF_INET6 &&
            IN6_ARE_ADDR_EQUAL(&listener->ipv6.sin6_addr, &local->ipv6.sin6_addr));
}
