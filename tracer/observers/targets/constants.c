#include "tracer/observers/targets/constants.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

struct name {
    const char *text;
    unsigned value;
};

/* A number stands where the C library's headers lack the name, or give it another value than the
 * kernel does. A flag that includes another comes before it. */
#define NAME(constant)      \
    {                       \
#constant, constant \
    }

#ifdef __aarch64__
enum { KERNEL_O_LARGEFILE = 0400000 };
#else
enum { KERNEL_O_LARGEFILE = 0100000 };
#endif

static const struct name access_flags[] = {NAME(R_OK), NAME(W_OK), NAME(X_OK), {0}};

static const struct name access_options[] = {
    NAME(AT_SYMLINK_NOFOLLOW), NAME(AT_EACCESS), NAME(AT_EMPTY_PATH), {0}};

static const struct name no_access[] = {NAME(F_OK), {0}};

static const struct name at_flags[] = {NAME(AT_SYMLINK_NOFOLLOW), NAME(AT_REMOVEDIR),
                                       NAME(AT_SYMLINK_FOLLOW),   NAME(AT_NO_AUTOMOUNT),
                                       NAME(AT_EMPTY_PATH),       NAME(AT_STATX_FORCE_SYNC),
                                       NAME(AT_STATX_DONT_SYNC),  {0}};

static const struct name open_modes[] = {NAME(O_RDONLY), NAME(O_WRONLY), NAME(O_RDWR), {0}};

static const struct name open_flags[] = {NAME(O_CREAT),
                                         NAME(O_EXCL),
                                         NAME(O_NOCTTY),
                                         NAME(O_TRUNC),
                                         NAME(O_APPEND),
                                         NAME(O_NONBLOCK),
                                         NAME(O_SYNC),
                                         NAME(O_DSYNC),
                                         NAME(O_ASYNC),
                                         NAME(O_DIRECT),
                                         {"O_LARGEFILE", KERNEL_O_LARGEFILE},
                                         NAME(O_TMPFILE),
                                         NAME(O_DIRECTORY),
                                         NAME(O_NOFOLLOW),
                                         NAME(O_NOATIME),
                                         NAME(O_CLOEXEC),
                                         NAME(O_PATH),
                                         {0}};

static const struct name protections[] = {NAME(PROT_READ),      NAME(PROT_WRITE),   NAME(PROT_EXEC),
                                          NAME(PROT_GROWSDOWN), NAME(PROT_GROWSUP), {0}};

static const struct name no_protection[] = {NAME(PROT_NONE), {0}};

static const struct name map_types[] = {
    NAME(MAP_SHARED), NAME(MAP_PRIVATE), NAME(MAP_SHARED_VALIDATE), {0}};

static const struct name map_flags[] = {NAME(MAP_FIXED),
                                        NAME(MAP_ANONYMOUS),
                                        NAME(MAP_GROWSDOWN),
                                        NAME(MAP_DENYWRITE),
                                        NAME(MAP_LOCKED),
                                        NAME(MAP_NORESERVE),
                                        NAME(MAP_POPULATE),
                                        NAME(MAP_NONBLOCK),
                                        NAME(MAP_STACK),
                                        NAME(MAP_HUGETLB),
                                        NAME(MAP_SYNC),
                                        NAME(MAP_FIXED_NOREPLACE),
                                        {0}};

static const struct name whences[] = {NAME(SEEK_SET),  NAME(SEEK_CUR),  NAME(SEEK_END),
                                      NAME(SEEK_DATA), NAME(SEEK_HOLE), {0}};

static const struct name families[] = {NAME(AF_UNSPEC), NAME(AF_UNIX),    NAME(AF_INET),
                                       NAME(AF_INET6),  NAME(AF_NETLINK), NAME(AF_PACKET),
                                       NAME(AF_ALG),    NAME(AF_VSOCK),   {0}};

static const struct name socket_types[] = {
    NAME(SOCK_STREAM), NAME(SOCK_DGRAM), NAME(SOCK_RAW), NAME(SOCK_SEQPACKET), {0}};

static const struct name socket_flags[] = {NAME(SOCK_CLOEXEC), NAME(SOCK_NONBLOCK), {0}};

static const struct name message_flags[] = {
    NAME(MSG_OOB),      NAME(MSG_PEEK),     NAME(MSG_DONTROUTE),    NAME(MSG_TRUNC),
    NAME(MSG_DONTWAIT), NAME(MSG_EOR),      NAME(MSG_WAITALL),      NAME(MSG_CONFIRM),
    NAME(MSG_ERRQUEUE), NAME(MSG_NOSIGNAL), NAME(MSG_MORE),         NAME(MSG_WAITFORONE),
    NAME(MSG_ZEROCOPY), NAME(MSG_FASTOPEN), NAME(MSG_CMSG_CLOEXEC), {0}};

static const struct name clocks[] = {NAME(CLOCK_REALTIME),
                                     NAME(CLOCK_MONOTONIC),
                                     NAME(CLOCK_PROCESS_CPUTIME_ID),
                                     NAME(CLOCK_THREAD_CPUTIME_ID),
                                     NAME(CLOCK_MONOTONIC_RAW),
                                     NAME(CLOCK_REALTIME_COARSE),
                                     NAME(CLOCK_MONOTONIC_COARSE),
                                     NAME(CLOCK_BOOTTIME),
                                     NAME(CLOCK_TAI),
                                     {0}};

static const struct name futex_operations[] = {NAME(FUTEX_WAIT),
                                               NAME(FUTEX_WAKE),
                                               NAME(FUTEX_REQUEUE),
                                               NAME(FUTEX_CMP_REQUEUE),
                                               NAME(FUTEX_WAKE_OP),
                                               NAME(FUTEX_LOCK_PI),
                                               NAME(FUTEX_UNLOCK_PI),
                                               NAME(FUTEX_TRYLOCK_PI),
                                               NAME(FUTEX_WAIT_BITSET),
                                               NAME(FUTEX_WAKE_BITSET),
                                               NAME(FUTEX_WAIT_REQUEUE_PI),
                                               NAME(FUTEX_CMP_REQUEUE_PI),
                                               {"FUTEX_LOCK_PI2", 13},
                                               {0}};

static const struct name futex_flags[] = {NAME(FUTEX_CLOCK_REALTIME), {0}};

static const struct name fcntl_operations[] = {NAME(F_DUPFD),
                                               NAME(F_GETFD),
                                               NAME(F_SETFD),
                                               NAME(F_GETFL),
                                               NAME(F_SETFL),
                                               NAME(F_GETLK),
                                               NAME(F_SETLK),
                                               NAME(F_SETLKW),
                                               NAME(F_SETOWN),
                                               NAME(F_GETOWN),
                                               NAME(F_SETSIG),
                                               NAME(F_GETSIG),
                                               {"F_GETLK64", 12},
                                               {"F_SETLK64", 13},
                                               {"F_SETLKW64", 14},
                                               NAME(F_SETOWN_EX),
                                               NAME(F_GETOWN_EX),
                                               NAME(F_OFD_GETLK),
                                               NAME(F_OFD_SETLK),
                                               NAME(F_OFD_SETLKW),
                                               NAME(F_SETLEASE),
                                               NAME(F_GETLEASE),
                                               NAME(F_NOTIFY),
                                               NAME(F_DUPFD_CLOEXEC),
                                               NAME(F_SETPIPE_SZ),
                                               NAME(F_GETPIPE_SZ),
                                               NAME(F_ADD_SEALS),
                                               NAME(F_GET_SEALS),
                                               {0}};

static const struct name flock_flags[] = {
    NAME(LOCK_SH), NAME(LOCK_EX), NAME(LOCK_NB), NAME(LOCK_UN), {0}};

static const struct name epoll_operations[] = {
    NAME(EPOLL_CTL_ADD), NAME(EPOLL_CTL_DEL), NAME(EPOLL_CTL_MOD), {0}};

/* The bits of MASK hold one of the CHOICES, and the rest hold FLAGS. */
static const struct vocabulary {
    unsigned mask;
    const struct name *choices, *flags;
} vocabularies[ARG_SHAPE_COUNT] = {
    [ARG_ACCESS] = {0, no_access, access_flags},
    [ARG_ACCESS_FLAGS] = {0, NULL, access_options},
    [ARG_AT_FLAGS] = {0, NULL, at_flags},
    [ARG_OPEN_FLAGS] = {O_ACCMODE, open_modes, open_flags},
    [ARG_PROTECTION] = {0, no_protection, protections},
    [ARG_MAP_FLAGS] = {MAP_TYPE, map_types, map_flags},
    [ARG_WHENCE] = {~0U, whences, NULL},
    [ARG_FAMILY] = {~0U, families, NULL},
    [ARG_SOCKET_TYPE] = {0xf, socket_types, socket_flags},
    [ARG_SOCKET_FLAGS] = {0, NULL, socket_flags},
    [ARG_MESSAGE_FLAGS] = {0, NULL, message_flags},
    [ARG_CLOCK] = {~0U, clocks, NULL},
    [ARG_FUTEX_OPERATION] = {FUTEX_PRIVATE_FLAG - 1, futex_operations, futex_flags},
    [ARG_FCNTL_OPERATION] = {~0U, fcntl_operations, NULL},
    [ARG_FLOCK_OPERATION] = {0, NULL, flock_flags},
    [ARG_EPOLL_OPERATION] = {~0U, epoll_operations, NULL},
};

static void print_signal(FILE *out, int signal)
{
    enum { FIRST_REALTIME = 32 };
    const char *name = sigabbrev_np(signal);
    if (name)
        fprintf(out, "SIG%s", name);
    else if (signal >= FIRST_REALTIME && signal < NSIG)
        fprintf(out, "SIGRT_%d", signal - FIRST_REALTIME);
    else
        fprintf(out, "%d", signal);
}

bool print_constant(FILE *out, enum argument_shape shape, unsigned value)
{
    const struct vocabulary *words = &vocabularies[shape];
    if (shape == ARG_SIGNAL)
        print_signal(out, (int)value);
    if (!words->choices && !words->flags)
        return shape == ARG_SIGNAL;

    const char *separator = "";
    /* With no mask, the one choice is the name for no flags at all. */
    unsigned choice = words->mask ? value & words->mask : value;
    for (const struct name *name = words->choices; name && name->text; name++) {
        if (name->value == choice) {
            bool is_private = shape == ARG_FUTEX_OPERATION && (value & FUTEX_PRIVATE_FLAG);
            fprintf(out, "%s%s", name->text, is_private ? "_PRIVATE" : "");
            value &= ~(words->mask | (is_private ? FUTEX_PRIVATE_FLAG : 0));
            separator = "|";
        }
    }
    for (const struct name *name = words->flags; name && name->text; name++) {
        if ((value & name->value) == name->value) {
            fprintf(out, "%s%s", separator, name->text);
            value &= ~name->value;
            separator = "|";
        }
    }
    if (value || !*separator)
        fprintf(out, "%s%#x", separator, value);
    return true;
}
