#include "tracer/backends/inline/injection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "tracer/backends/inline/eligibility.h"
#include "tracer/backends/inline/x86_64/probes.h"
#include "tracer/backends/inline/x86_64/registers.h"
#include "tracer/os/memory.h"
#include "tracer/os/signals.h"

#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_TIMEOUT_NS (250 * NS_PER_MS)
#define POLL_INTERVAL_NS NS_PER_MS

enum { GET_RSEQ_CONFIGURATION = 0x420f, GET_SYSCALL_USER_DISPATCH_CONFIG = 0x4211 };
enum { SET_SYSCALL_USER_DISPATCH = 59, SENT_BY_USER_DISPATCH = 2 };
enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    EVENT_STOP = SIGTRAP | PTRACE_EVENT_STOP << 8,
    NOT_STOPPED = -1,
    INTERCEPTED = -2, /* a signal-delivery-stop for the SIGSYS that our own call caused */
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
    struct code_cave cave;
    struct user_regs_struct original;
    struct recovery recovery;
    bool masked;
    int stop; /* the si_status of the thread's latest ptrace-stop */
};

#define REMOTE_ADDRESS(injection, member)                             \
    ((injection)->original.rsp - RED_ZONE - sizeof(struct recovery) + \
     offsetof(struct recovery, member))

static bool write_at(int memory, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool store_recovery(const struct injection *injection)
{
    return write_at(injection->memory, REMOTE_ADDRESS(injection, descriptor), &injection->recovery,
                    sizeof injection->recovery);
}

bool cave_is_dirty(const struct code_cave *cave, int memory)
{
    uint8_t found[CAVE_SIZE];
    size_t size = injected_routine_end - injected_routine - sizeof(uint64_t);
    return pread(memory, found, size, (off_t)cave->address) == (ssize_t)size &&
           memcmp(found, injected_routine, size) == 0;
}

bool cave_clean(const struct code_cave *cave, int memory)
{
    return write_at(memory, cave->address, cave->original, sizeof cave->original);
}

const char *find_syscall_user_dispatch(pid_t tid, bool catches_sigsys)
{
    uint64_t configuration[4] = {0};
    if (syscall(SYS_ptrace, GET_SYSCALL_USER_DISPATCH_CONFIG, tid, sizeof configuration,
                configuration) == 0)
        return configuration[0] ? INTERCEPTS_CALLS : NULL;
    /* Linux 5.11 to 6.3 have the feature but do not say who uses it, and none says of a thread
     * that is parked. */
    if (catches_sigsys && prctl(SET_SYSCALL_USER_DISPATCH, 0, 0, 0, 0) == 0)
        return "it catches SIGSYS, so it may intercept its own system calls";
    return NULL;
}

bool may_be_in_restartable_sequence(pid_t tid)
{
    uint64_t configuration[3] = {0}, descriptor = 0;
    struct user_regs_struct registers;
    struct rseq_cs sequence = {0};
    /* A critical section may make no system call. Before Linux 5.13, that is the only proof. */
    if (!get_registers(tid, &registers) || (int32_t)registers.orig_rax >= 0)
        return false;
    if (syscall(SYS_ptrace, GET_RSEQ_CONFIGURATION, tid, sizeof configuration, configuration) < 0)
        return syscall(SYS_rseq, NULL, 0, 0, 0) == 0 || errno != ENOSYS;
    if (configuration[0] && read_memory(tid, configuration[0] + offsetof(struct rseq, rseq_cs),
                                        &descriptor, sizeof descriptor) != sizeof descriptor)
        return true;
    return descriptor &&
           (read_memory(tid, descriptor, &sequence, sizeof sequence) != sizeof sequence ||
            registers.rip - sequence.start_ip < sequence.post_commit_offset);
}

/* During these calls, PTRACE_GETSIGMASK before Linux 5.1 gives the call's temporary mask. */
static bool has_temporary_mask(const struct user_regs_struct *registers)
{
    long number = (long)registers->orig_rax;
    return number == SYS_rt_sigsuspend || number == SYS_ppoll || number == SYS_pselect6 ||
           number == SYS_epoll_pwait || number == SYS_epoll_pwait2 || number == SYS_io_pgetevents ||
           number == SYS_io_uring_enter;
}

/* Signals stay pending until the registers are restored, and then interrupt the original call.
 * SIGSYS is left as it is: if an intercepted call finds it blocked, the kernel resets its handler.
 */
static void block_signals(struct injection *injection)
{
    uint64_t all = ~SIGNAL_BIT(SIGSYS);
    if (injection->masked ||
        ptrace(PTRACE_GETSIGMASK, injection->tid, sizeof all, &injection->recovery.mask) != 0)
        return;
    all |= injection->recovery.mask;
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

struct injection *injection_begin(pid_t tid, int memory, const struct code_cave *cave)
{
    struct injection injection = {.tid = tid, .memory = memory, .cave = *cave, .stop = EVENT_STOP};
    const struct user_regs_struct *registers = &injection.original;
    if (!get_registers(tid, &injection.original) ||
        (has_temporary_mask(registers) && (int64_t)registers->rax == -EINTR))
        return NULL;

    uint8_t routine[CAVE_SIZE];
    size_t size = injected_routine_end - injected_routine;
    uint64_t resume = next_address(registers);
    memcpy(routine, injected_routine, size);
    memcpy(routine + size - sizeof resume, &resume, sizeof resume);
    injection.recovery = recovery_for(registers);
    if (!store_recovery(&injection) || !write_at(memory, cave->address, routine, size))
        return NULL;
    return memcpy(NEW(struct injection), &injection, sizeof injection);
}

/* Uses WNOWAIT, because an unexpected stop must be left for ptrace to handle. */
static int await_stop(pid_t tid)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    struct timespec pause = ns_to_timespec(POLL_INTERVAL_NS);
    for (int64_t deadline = now_ns() + STOP_TIMEOUT_NS; now_ns() < deadline;) {
        siginfo_t child = {0};
        if (waitid(P_PID, tid, &child, WEXITED | WNOWAIT | WNOHANG | __WALL) != 0)
            break;
        siginfo_t signal;
        if (child.si_status == SIGSYS && ptrace(PTRACE_GETSIGINFO, tid, 0, &signal) == 0 &&
            signal.si_code == SENT_BY_USER_DISPATCH)
            return INTERCEPTED;
        if (child.si_pid)
            return child.si_code == CLD_TRAPPED ? child.si_status : NOT_STOPPED;
        sigtimedwait(&child_signal, NULL, &pause);
    }
    return NOT_STOPPED;
}

static bool in_expected_stop(const struct injection *injection)
{
    return injection->stop == SYSCALL_STOP || injection->stop == EVENT_STOP ||
           injection->stop == INTERCEPTED;
}

static bool run_to(struct injection *injection, int stop)
{
    while (in_expected_stop(injection)) {
        ptrace(PTRACE_SYSCALL, injection->tid, 0, 0);
        injection->stop = await_stop(injection->tid);
        if (injection->stop == stop)
            return true;
        if (injection->stop == INTERCEPTED)
            break;
    }
    return false;
}

static long run_call(struct injection *injection, struct user_regs_struct registers)
{
    registers.orig_rax = -1;
    registers.rsp = REMOTE_ADDRESS(injection, descriptor);
    if (!in_expected_stop(injection) || !set_registers(injection->tid, &registers))
        return -EINTR;
    if (!has_temporary_mask(&injection->original))
        block_signals(injection);
    if (!run_to(injection, SYSCALL_STOP))
        return injection->stop == INTERCEPTED ? -ENOSYS : -EINTR;
    block_signals(injection);
    if (!run_to(injection, SYSCALL_STOP) || !get_registers(injection->tid, &registers))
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
    return call_into(injection, REMOTE_ADDRESS(injection, result), number, arguments);
}

uint64_t injection_scratch(const struct injection *injection)
{
    return REMOTE_ADDRESS(injection, scratch);
}

long inject_memfd(struct injection *injection, const char *name)
{
    strncpy(injection->recovery.scratch, name, sizeof injection->recovery.scratch - 1);
    if (!in_expected_stop(injection) || !store_recovery(injection))
        return -EINTR;
    long descriptor =
        call_into(injection, REMOTE_ADDRESS(injection, descriptor), SYS_memfd_create,
                  (uint64_t[6]){injection_scratch(injection), MFD_CLOEXEC | MFD_ALLOW_SEALING});
    injection->recovery.descriptor = MAX(descriptor, -1);
    if (descriptor >= 0)
        store_recovery(injection);
    return descriptor;
}

/* Runs the routine's own close, so that it happens exactly once even if lattrace dies. */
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
    /* The kernel restarts a call only on its signal-delivery path, so end in a PTRACE_EVENT_STOP,
     * which is on that path. */
    if (injection->stop == SYSCALL_STOP || injection->stop == INTERCEPTED) {
        ptrace(PTRACE_INTERRUPT, injection->tid, 0, 0);
        run_to(injection, EVENT_STOP);
    }
    /* A thread that is running, or that SIGSTOP stopped with the memfd open, is left to finish the
     * routine by itself. */
    if (injection->stop != NOT_STOPPED && injection->recovery.descriptor < 0) {
        if (injection->masked)
            ptrace(PTRACE_SETSIGMASK, injection->tid, sizeof(uint64_t), &injection->recovery.mask);
        if (set_registers(injection->tid, &injection->original))
            cave_clean(&injection->cave, injection->memory);
    }
    bool in_original_stop = injection->stop == EVENT_STOP;
    free(injection);
    raise(SIGCHLD); /* await_stop may have consumed one that was for another thread */
    return in_original_stop;
}
