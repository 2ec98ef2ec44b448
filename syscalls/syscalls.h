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
    /* If interrupted part way it returns a short count: writes, sends, receives with MSG_WAITALL.
     */
    TRAIT_CAN_BE_CUT_SHORT = 1 << 3,
    TRAIT_NEVER_RETURNS = 1 << 4,
    /* Its result is a restored register, never an error: sigreturn. */
    TRAIT_RESTORES_REGISTERS = 1 << 5,
    TRAIT_RETURNS_BYTES = 1 << 6,
};

enum argument_shape {
    ARG_NONE, /* past the last */
    ARG_NUMBER,
    ARG_DESCRIPTOR,
    ARG_PATH,
    ARG_MESSAGE_FLAGS,
    ARG_TIMEOUT_MS,
    ARG_TIMESPEC,   /* a timeout, in the ABI's own word size */
    ARG_TIMESPEC64, /* a timeout of the *_time64 calls and io_uring's kin */
    ARG_TIMEVAL,
};

enum { SYSCALL_MAX_ARGUMENTS = 6 };

struct syscall_info {
    const char *name;
    enum syscall_id id;
    uint32_t traits;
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

/* "EAGAIN", or NULL for a number with no name. */
const char *errno_name(int error);
