/* What is known about system calls. Nothing here touches a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum abi { ABI_X86_64, ABI_I386, ABI_X32, ABI_AARCH64, ABI_ARM, ABI_COUNT };

/* One per name, whatever the ABI: SYSCALL_read, SYSCALL_mmap2. */
enum syscall_id {
    SYSCALL_UNKNOWN,
#define SYSCALL(name, ...) SYSCALL_##name,
#include "syscalls/table.def"
#undef SYSCALL
    SYSCALL_COUNT
};

enum syscall_trait {
    /* A signal with no handler, or a ptrace interrupt, makes it fail with EINTR having done
     * nothing, so it can be run again: epoll waits, sigtimedwait, semop, io_getevents. */
    TRAIT_FALSE_EINTR = 1 << 0,
    /* Likewise, when the socket in its first descriptor has SO_RCVTIMEO or SO_SNDTIMEO. */
    TRAIT_RECEIVE_TIMEOUT = 1 << 1,
    TRAIT_SEND_TIMEOUT = 1 << 2,
    /* If interrupted part way it returns a short count: writes, sends, MSG_WAITALL receives. */
    TRAIT_CAN_BE_CUT_SHORT = 1 << 3,
    TRAIT_NEVER_RETURNS = 1 << 4,
    /* Its result is a restored register, never an error: sigreturn. */
    TRAIT_RESTORES_REGISTERS = 1 << 5,
    TRAIT_RETURNS_BYTES = 1 << 6,
    TRAIT_RETURNS_DESCRIPTOR = 1 << 7,
    TRAIT_RETURNS_ADDRESS = 1 << 8,
    /* If interrupted, the kernel may continue it through restart_syscall. */
    TRAIT_RESTART_BLOCK = 1 << 9,
    /* What it returns when the timeout in its arguments expires. See syscall_timeout_result. */
    TRAIT_TIMEOUT_0 = 1 << 10,
    TRAIT_TIMEOUT_EAGAIN = 1 << 11,
    TRAIT_TIMEOUT_ETIME = 1 << 12,
    TRAIT_TIMEOUT_ETIMEDOUT = 1 << 13,
    TRAIT_CLOSES_DESCRIPTORS = 1 << 14, /* see syscall_closed_descriptors */
    TRAIT_CLONES = 1 << 15,             /* starts a process or thread */
    /* Interrupted, it has done nothing and returns -ERESTART*, and the kernel's restart keeps its
     * deadline. A call with neither this nor another trait about interrupts must not get one while
     * it sleeps: a file system or a driver may abandon its request. */
    TRAIT_RESTARTS_EXACTLY = 1 << 16,
    /* Likewise, but the restart begins its timeout again. */
    TRAIT_RESTART_RENEWS_TIMEOUT = 1 << 17,
};

/* What -e knows as %file, %desc and so on. */
enum syscall_set {
    SET_FILE = 1 << 0,
    SET_DESC = 1 << 1,
    SET_NET = 1 << 2,
    SET_PROCESS = 1 << 3,
    SET_SIGNAL = 1 << 4,
    SET_MEMORY = 1 << 5,
    SET_IPC = 1 << 6,
    SET_CREDS = 1 << 7,
    SET_CLOCK = 1 << 8,
    SET_STAT = 1 << 9,
    SET_LSTAT = 1 << 10,
    SET_FSTAT = 1 << 11,
    SET_ANY_STAT = 1 << 12,
    SET_STATFS = 1 << 13,
    SET_FSTATFS = 1 << 14,
    SET_ANY_STATFS = 1 << 15,
    SET_PURE = 1 << 16,
    SET_SYNC = 1 << 17,
    SET_WAIT = 1 << 18,
};

enum argument_shape {
    ARG_NONE,   /* past the last */
    ARG_NUMBER, /* an int */
    ARG_UNSIGNED,
    ARG_LONG,
    ARG_SIZE,
    ARG_INT64,   /* two registers in a 32-bit ABI */
    ARG_SPLIT64, /* two registers in any ABI but x32, of which a 64-bit one ignores the second */
    ARG_FLAGS,   /* an int, best read in hexadecimal */
    ARG_HEX,     /* likewise a long */
    ARG_POINTER,
    ARG_MODE,
    ARG_DESCRIPTOR,
    ARG_NEW_DESCRIPTOR, /* a number to be given a new meaning */
    ARG_DIRECTORY,      /* a descriptor or AT_FDCWD, where the next argument's path starts */
    ARG_PATH,
    ARG_TEXT, /* a name that is not looked up as a path */
    ARG_ACCESS,
    ARG_ACCESS_FLAGS,
    ARG_AT_FLAGS,
    ARG_OPEN_FLAGS,
    ARG_PROTECTION,
    ARG_MAP_FLAGS,
    ARG_WHENCE,
    ARG_FAMILY,
    ARG_SOCKET_TYPE,
    ARG_SOCKET_FLAGS,
    ARG_ADDRESS,     /* of a socket; its length follows */
    ARG_ADDRESS_OUT, /* filled in by the call; a pointer to its length follows */
    ARG_MESSAGE,     /* struct msghdr, or an array of struct mmsghdr */
    ARG_MESSAGE_FLAGS,
    ARG_TIMEOUT_MS,
    /* A timeout, of abi_time_size. Absolute or not as the call has it, and futex's is one only
     * for the operations that futex_operation_waits. */
    ARG_TIMESPEC,
    ARG_TIMESPEC64, /* a timeout of the *_time64 calls and io_uring's kin */
    ARG_TIMEVAL,
    ARG_CLOCK,
    ARG_FUTEX_OPERATION,
    ARG_FCNTL_OPERATION,
    ARG_FLOCK_OPERATION,
    ARG_EPOLL_OPERATION,
    ARG_SIGNAL,
    ARG_PID,
    ARG_SHAPE_COUNT
};

/* What decides whether time in a call is work, blocked, idle or unclear. */
enum wait_rule {
    RULE_WORK,
    RULE_FILE_IO,
    RULE_BLOCKS,
    RULE_IDLE,
    RULE_UNCLEAR,
    RULE_ACCEPT,
    RULE_READ, /* from its first argument */
    RULE_WRITE,
    RULE_POLL,
    RULE_FUTEX,
    RULE_FCNTL,
    RULE_SLEEP,
    RULE_CHILD,
    RULE_RING,
};

enum { SYSCALL_MAX_ARGUMENTS = 6 };

struct syscall_info {
    const char *name;
    enum syscall_id id;
    uint32_t sets;
    uint32_t traits;
    enum wait_rule wait_rule;
    uint8_t arguments[SYSCALL_MAX_ARGUMENTS]; /* enum argument_shape */
    const char *description;                  /* a few plain words, or NULL */
};

/* Never NULL, and valid for ever: a number with no name gives syscall_N. Thread-safe. */
const struct syscall_info *syscall_by_number(enum abi abi, long number);
const struct syscall_info *syscall_by_id(enum syscall_id id);
/* NULL if unknown. */
const struct syscall_info *syscall_by_name(const char *name);
/* Negative if the ABI lacks it. Includes x32's bit. */
long syscall_number(enum abi abi, enum syscall_id id);
/* The index of the first argument of that shape, or -1. */
int syscall_argument(const struct syscall_info *call, enum argument_shape shape);

/* Sets *RESULT to what the call returns when its timeout, or its socket's, expires. False if it has
 * no such timeout. */
bool syscall_timeout_result(const struct syscall_info *call, int64_t *result);

struct descriptor_range {
    unsigned first, last;
};

/* Sets *CLOSED to the descriptors that the call closes or replaces. False if there are none. */
bool syscall_closed_descriptors(const struct syscall_info *call, const uint64_t *arguments,
                                struct descriptor_range *closed);

/* For i386's socketcall and ipc, the call that the first argument stands for; else NULL. */
const struct syscall_info *syscall_subcall(const struct syscall_info *call, uint64_t selector);

/* Bytes in a pointer, and in each half of a struct timespec or timeval. */
unsigned abi_word_size(enum abi abi);
unsigned abi_time_size(enum abi abi);

/* "EAGAIN", or NULL for a number with no name. */
const char *errno_name(int error);
/* The reverse, or 0. */
int errno_by_name(const char *name);
