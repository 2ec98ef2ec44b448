#include "tracer/backends/inline/injection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "tracer/backends/inline/x86_64/probes.h"
#include "tracer/backends/inline/x86_64/registers.h"
#include "tracer/os/memory.h"

#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_NS (2 * NS_PER_S)
#define LOOK_AGAIN_NS NS_PER_MS

enum { GET_RSEQ_CONFIGURATION = 0x420f, GET_SYSCALL_USER_DISPATCH_CONFIG = 0x4211 };
enum {
    AT_SYSCALL = SIGTRAP | 0x80,
    AT_TRAP = SIGTRAP | PTRACE_EVENT_STOP << 8,
    AT_NO_STOP = -1,
};

/* On the thread's stack, below its red zone. */
struct recovery {
    int64_t descriptor;
    uint64_t how, mask;
    uint64_t result;
    char scratch[32];
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11;
};

_Static_assert(offsetof(struct recovery, mask) == RECOVERY_MASK &&
                   offsetof(struct recovery, rax) == RECOVERY_REGISTERS,
               "struct recovery must be as the routine reads it");

struct injection {
    pid_t tid;
    int memory;
    struct cave cave;
    struct user_regs_struct original;
    struct recovery recovery;
    bool masked;
    int stop; /* the thread's latest, as si_status has it */
};

#define IN_THREAD(injection, member)                                  \
    ((injection)->original.rsp - RED_ZONE - sizeof(struct recovery) + \
     offsetof(struct recovery, member))

static bool put(int memory, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool store_recovery(const struct injection *injection)
{
    return put(injection->memory, IN_THREAD(injection, descriptor), &injection->recovery,
               sizeof injection->recovery);
}

bool cave_is_dirty(const struct cave *cave, int memory)
{
    uint8_t found[CAVE_SIZE];
    size_t size = injected_routine_end - injected_routine - sizeof(uint64_t);
    return pread(memory, found, size, (off_t)cave->address) == (ssize_t)size &&
           memcmp(found, injected_routine, size) == 0;
}

bool cave_clean(const struct cave *cave, int memory)
{
    return put(memory, cave->address, cave->original, sizeof cave->original);
}

bool dispatches_own_calls(pid_t tid)
{
    uint64_t configuration[4] = {0};
    syscall(SYS_ptrace, GET_SYSCALL_USER_DISPATCH_CONFIG, tid, sizeof configuration, configuration);
    return configuration[0] != 0;
}

/* Running other code would make the kernel forget to abort the sequence. */
static bool is_in_restartable_sequence(pid_t tid, uint64_t address)
{
    uint64_t configuration[3] = {0}, descriptor = 0;
    struct rseq_cs sequence = {0};
    syscall(SYS_ptrace, GET_RSEQ_CONFIGURATION, tid, sizeof configuration, configuration);
    if (configuration[0])
        read_memory(tid, configuration[0] + offsetof(struct rseq, rseq_cs), &descriptor,
                    sizeof descriptor);
    if (descriptor)
        read_memory(tid, descriptor, &sequence, sizeof sequence);
    return address - sequence.start_ip < sequence.post_commit_offset;
}

/* Until these have returned, a kernel before 5.1 shows their mask and not the thread's. */
static bool has_temporary_mask(const struct user_regs_struct *registers)
{
    long number = (long)registers->orig_rax;
    return number == SYS_rt_sigsuspend || number == SYS_ppoll || number == SYS_pselect6 ||
           number == SYS_epoll_pwait || number == SYS_epoll_pwait2 || number == SYS_io_pgetevents ||
           number == SYS_io_uring_enter;
}

/* Signals wait until the thread is itself again, and then interrupt what they would have. */
static void block_signals(struct injection *injection)
{
    uint64_t all = ~UINT64_C(0);
    if (injection->masked ||
        ptrace(PTRACE_GETSIGMASK, injection->tid, sizeof all, &injection->recovery.mask) != 0)
        return;
    injection->recovery.how = SIG_SETMASK;
    injection->masked = store_recovery(injection) &&
                        ptrace(PTRACE_SETSIGMASK, injection->tid, sizeof all, &all) == 0;
}

static struct recovery recovery_for(const struct user_regs_struct *registers)
{
    uint64_t again = (int64_t)registers->rax == -ERESTART_RESTARTBLOCK ? SYS_restart_syscall
                                                                       : registers->orig_rax;
    return (struct recovery){
        .descriptor = -1,
        .how = SIG_BLOCK,
        .rax = will_restart(registers) ? again : registers->rax,
        .rbx = registers->rbx,
        .rcx = registers->rcx,
        .rdx = registers->rdx,
        .rsi = registers->rsi,
        .rdi = registers->rdi,
        .r8 = registers->r8,
        .r9 = registers->r9,
        .r10 = registers->r10,
        .r11 = registers->r11,
    };
}

struct injection *injection_begin(pid_t tid, int memory, const struct cave *cave)
{
    struct injection injection = {.tid = tid, .memory = memory, .cave = *cave, .stop = AT_TRAP};
    const struct user_regs_struct *registers = &injection.original;
    if (!get_registers(tid, &injection.original) ||
        is_in_restartable_sequence(tid, registers->rip) ||
        (has_temporary_mask(registers) && (int64_t)registers->rax == -EINTR))
        return NULL;

    uint8_t routine[CAVE_SIZE];
    size_t size = injected_routine_end - injected_routine;
    uint64_t resume = next_address(registers);
    memcpy(routine, injected_routine, size);
    memcpy(routine + size - sizeof resume, &resume, sizeof resume);
    injection.recovery = recovery_for(registers);
    if (!store_recovery(&injection) || !put(memory, cave->address, routine, size))
        return NULL;
    return memcpy(NEW(struct injection), &injection, sizeof injection);
}

/* Only peeks, as a stop that is not the one expected is the engine's to serve. */
static int await_stop(pid_t tid)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    struct timespec pause = ns_to_timespec(LOOK_AGAIN_NS);
    for (int64_t deadline = now_ns() + PATIENCE_NS; now_ns() < deadline;) {
        siginfo_t child = {0};
        if (waitid(P_PID, tid, &child, WEXITED | WNOWAIT | WNOHANG | __WALL) != 0)
            break;
        if (child.si_pid)
            return child.si_code == CLD_TRAPPED ? child.si_status : AT_NO_STOP;
        sigtimedwait(&child_signal, NULL, &pause);
    }
    return AT_NO_STOP;
}

static bool is_ours(const struct injection *injection)
{
    return injection->stop == AT_SYSCALL || injection->stop == AT_TRAP;
}

static bool run_to(struct injection *injection, int stop)
{
    while (is_ours(injection)) {
        ptrace(PTRACE_SYSCALL, injection->tid, 0, 0);
        injection->stop = await_stop(injection->tid);
        if (injection->stop == stop)
            return true;
    }
    return false;
}

static long run_call(struct injection *injection, struct user_regs_struct registers)
{
    registers.orig_rax = -1;
    registers.rsp = IN_THREAD(injection, descriptor);
    if (!is_ours(injection) || !set_registers(injection->tid, &registers))
        return -EINTR;
    if (!has_temporary_mask(&injection->original))
        block_signals(injection);
    if (!run_to(injection, AT_SYSCALL))
        return -EINTR;
    block_signals(injection);
    if (!run_to(injection, AT_SYSCALL) || !get_registers(injection->tid, &registers))
        return -EINTR;
    return (long)registers.rax;
}

static long call_into(struct injection *injection, uint64_t result, long number,
                      const uint64_t *arguments)
{
    struct user_regs_struct registers = injection->original;
    registers.rip = injection->cave.address;
    registers.rbx = result;
    registers.rax = number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    return run_call(injection, registers);
}

long inject(struct injection *injection, long number, const uint64_t *arguments)
{
    return call_into(injection, IN_THREAD(injection, result), number, arguments);
}

uint64_t injection_scratch(const struct injection *injection)
{
    return IN_THREAD(injection, scratch);
}

long inject_memfd(struct injection *injection, const char *name)
{
    strncpy(injection->recovery.scratch, name, sizeof injection->recovery.scratch - 1);
    if (!is_ours(injection) || !store_recovery(injection))
        return -EINTR;
    long descriptor =
        call_into(injection, IN_THREAD(injection, descriptor), SYS_memfd_create,
                  (uint64_t[6]){injection_scratch(injection), MFD_CLOEXEC | MFD_ALLOW_SEALING});
    injection->recovery.descriptor = MAX(descriptor, -1);
    if (descriptor >= 0)
        store_recovery(injection);
    return descriptor;
}

/* By way of the routine's own close, so that it can be neither skipped nor done twice. */
void inject_close(struct injection *injection)
{
    struct user_regs_struct registers = injection->original;
    registers.rip = injection->cave.address + (injected_close - injected_routine);
    if (injection->recovery.descriptor < 0 || run_call(injection, registers) == -EINTR)
        return;
    injection->recovery.descriptor = -1;
    store_recovery(injection);
}

bool injection_end(struct injection *injection)
{
    /* The kernel restarts a call only on the path that delivers signals, so end on that. */
    if (injection->stop == AT_SYSCALL) {
        ptrace(PTRACE_INTERRUPT, injection->tid, 0, 0);
        run_to(injection, AT_TRAP);
    }
    /* A thread that is running, or that SIGSTOP caught with the descriptor open, finishes alone. */
    if (injection->stop != AT_NO_STOP && injection->recovery.descriptor < 0) {
        if (injection->masked)
            ptrace(PTRACE_SETSIGMASK, injection->tid, sizeof(uint64_t), &injection->recovery.mask);
        if (set_registers(injection->tid, &injection->original))
            cave_clean(&injection->cave, injection->memory);
    }
    bool undisturbed = injection->stop == AT_TRAP;
    free(injection);
    raise(SIGCHLD); /* in place of any that the engine would have had for other threads */
    return undisturbed;
}
