/* Call numbers by ABI. Each is asked of libseccomp when first met, so start-up pays for none. */
#include "base/lookup.h"
#include "base/memory.h"
#include "syscalls/syscalls.h"

#include <pthread.h>
#include <seccomp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    X32_BIT = 0x40000000,
    ORDINARY_NUMBERS = 1024,
    ARM_PRIVATE_LAST = 0xf0006,
    /* A program can invent numbers without end. */
    MAX_UNNAMED = 4096,
};

static const struct {
    uint32_t architecture;
    unsigned word_size, time_size;
} abis[ABI_COUNT] = {
    [ABI_X86_64] = {SCMP_ARCH_X86_64, 8, 8}, [ABI_I386] = {SCMP_ARCH_X86, 4, 4},
    [ABI_X32] = {SCMP_ARCH_X32, 4, 8},       [ABI_AARCH64] = {SCMP_ARCH_AARCH64, 8, 8},
    [ABI_ARM] = {SCMP_ARCH_ARM, 4, 4},
};

/* Newer than some libseccomp releases. From 424 on, all ABIs share their numbers. */
enum { FIRST_RECENT = 451, X86_64_URETPROBE = 335, X86_64_UPROBE = 336 };
static const enum syscall_id recent[] = {
    SYSCALL_cachestat,         SYSCALL_fchmodat2,        SYSCALL_map_shadow_stack,
    SYSCALL_futex_wake,        SYSCALL_futex_wait,       SYSCALL_futex_requeue,
    SYSCALL_statmount,         SYSCALL_listmount,        SYSCALL_lsm_get_self_attr,
    SYSCALL_lsm_set_self_attr, SYSCALL_lsm_list_modules, SYSCALL_mseal,
    SYSCALL_setxattrat,        SYSCALL_getxattrat,       SYSCALL_listxattrat,
    SYSCALL_removexattrat,     SYSCALL_open_tree_attr,   SYSCALL_file_getattr,
    SYSCALL_file_setattr,      SYSCALL_listns,           SYSCALL_rseq_slice_yield,
};

/* i386's first select and mmap take one pointer to their arguments. */
static const struct syscall_info old_select = {.name = "select",
                                               .id = SYSCALL_select,
                                               .sets = SET_DESC | SET_WAIT,
                                               .wait_rule = RULE_POLL,
                                               .arguments = {ARG_POINTER}};
static const struct syscall_info old_mmap = {.name = "mmap",
                                             .id = SYSCALL_mmap,
                                             .sets = SET_DESC | SET_MEMORY,
                                             .traits = TRAIT_RETURNS_ADDRESS,
                                             .arguments = {ARG_POINTER}};

unsigned abi_word_size(enum abi abi)
{
    return abis[abi].word_size;
}

unsigned abi_time_size(enum abi abi)
{
    return abis[abi].time_size;
}

static long number_base(enum abi abi)
{
    return abi == ABI_X32 ? X32_BIT : 0;
}

static const struct syscall_info *named_call(enum abi abi, long number)
{
    unsigned long index = (unsigned long)number - (unsigned long)number_base(abi);
    if (index - FIRST_RECENT < COUNT_OF(recent))
        return syscall_by_id(recent[index - FIRST_RECENT]);
    if ((abi == ABI_X86_64 || abi == ABI_X32) && index == X86_64_URETPROBE)
        return syscall_by_id(SYSCALL_uretprobe);
    if ((abi == ABI_X86_64 || abi == ABI_X32) && index == X86_64_UPROBE)
        return syscall_by_id(SYSCALL_uprobe);
    if (index > ARM_PRIVATE_LAST)
        return NULL;

    AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(abis[abi].architecture, (int)number);
    const struct syscall_info *call = name ? syscall_by_name(name) : NULL;
    if (call && abi == ABI_I386 && call->id == SYSCALL_select)
        return &old_select;
    if (call && abi == ABI_I386 && call->id == SYSCALL_mmap)
        return &old_mmap;
    return call;
}

struct unnamed_call {
    uint64_t number;
    struct syscall_info info;
    char name[32];
};

#define UNNAMED_INFO(text)                                                                    \
    {                                                                                         \
        .name = (text), .arguments = { ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX } \
    }

static const struct syscall_info *unnamed_call(long number)
{
    static const struct syscall_info beyond_limit = UNNAMED_INFO("syscall_other");
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Hash_table *met;

    pthread_mutex_lock(&lock);
    if (!met)
        met = lookup_by_id_new(free);
    struct unnamed_call *call = lookup_id(met, (uint64_t)number);
    if (!call && hash_get_n_entries(met) < MAX_UNNAMED) {
        call = NEW(struct unnamed_call);
        call->number = (uint64_t)number;
        call->info = (struct syscall_info)UNNAMED_INFO(call->name);
        snprintf(call->name, sizeof call->name, "syscall_%ld", number);
        lookup_add(met, call);
    }
    pthread_mutex_unlock(&lock);
    return call ? &call->info : &beyond_limit;
}

static const struct syscall_info *find_call(enum abi abi, long number)
{
    const struct syscall_info *call = named_call(abi, number);
    return call ? call : unnamed_call(number);
}

const struct syscall_info *syscall_by_number(enum abi abi, long number)
{
    static const struct syscall_info *_Atomic known[ABI_COUNT][ORDINARY_NUMBERS];

    /* The kernel tells the two apart by this bit alone. */
    if (abi == ABI_X86_64 || abi == ABI_X32)
        abi = number > 0 && (number & X32_BIT) ? ABI_X32 : ABI_X86_64;
    unsigned long index = (unsigned long)number - (unsigned long)number_base(abi);
    if (index >= ORDINARY_NUMBERS)
        return find_call(abi, number);
    const struct syscall_info *call = known[abi][index];
    if (!call)
        known[abi][index] = call = find_call(abi, number);
    return call;
}

static long search_numbers(enum abi abi, enum syscall_id id, long first, long last)
{
    for (long number = first; number <= last; number++) {
        const struct syscall_info *call = named_call(abi, number);
        if (call && call->id == id)
            return number;
    }
    return -1;
}

long syscall_number(enum abi abi, enum syscall_id id)
{
    enum { I386_DIRECT_FIRST = 337, I386_DIRECT_LAST = 402 };
    long base = number_base(abi);
    for (size_t index = 0; index < COUNT_OF(recent); index++)
        if (recent[index] == id)
            return base + FIRST_RECENT + (long)index;
    if (id == SYSCALL_uretprobe || id == SYSCALL_uprobe)
        return search_numbers(abi, id, base + X86_64_URETPROBE, base + X86_64_UPROBE);

    const struct syscall_info *call = syscall_by_id(id);
    long number = seccomp_syscall_resolve_name_arch(abis[abi].architecture, call->name);
    /* libseccomp answers with a pseudo-number where socketcall or ipc can also make the call. */
    if (number < 0 && abi == ABI_I386 && (call->sets & (SET_NET | SET_IPC)))
        return search_numbers(abi, id, I386_DIRECT_FIRST, I386_DIRECT_LAST);
    return number < 0 ? -1 : number;
}

const struct syscall_info *syscall_subcall(const struct syscall_info *call, uint64_t selector)
{
    static const enum syscall_id socket_calls[] = {
        [1] = SYSCALL_socket, SYSCALL_bind,        SYSCALL_connect,     SYSCALL_listen,
        SYSCALL_accept,       SYSCALL_getsockname, SYSCALL_getpeername, SYSCALL_socketpair,
        SYSCALL_send,         SYSCALL_recv,        SYSCALL_sendto,      SYSCALL_recvfrom,
        SYSCALL_shutdown,     SYSCALL_setsockopt,  SYSCALL_getsockopt,  SYSCALL_sendmsg,
        SYSCALL_recvmsg,      SYSCALL_accept4,     SYSCALL_recvmmsg,    SYSCALL_sendmmsg};
    static const enum syscall_id ipc_calls[] = {
        [1] = SYSCALL_semop,   SYSCALL_semget, SYSCALL_semctl, SYSCALL_semtimedop,
        [11] = SYSCALL_msgsnd, SYSCALL_msgrcv, SYSCALL_msgget, SYSCALL_msgctl,
        [21] = SYSCALL_shmat,  SYSCALL_shmdt,  SYSCALL_shmget, SYSCALL_shmctl};

    enum syscall_id id = SYSCALL_UNKNOWN;
    uint16_t without_version = (uint16_t)selector;
    if (call->id == SYSCALL_socketcall && selector < COUNT_OF(socket_calls))
        id = socket_calls[selector];
    else if (call->id == SYSCALL_ipc && without_version < COUNT_OF(ipc_calls))
        id = ipc_calls[without_version];
    return id == SYSCALL_UNKNOWN ? NULL : syscall_by_id(id);
}
