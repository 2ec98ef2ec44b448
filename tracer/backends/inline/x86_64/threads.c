/* Reads and moves stopped threads. */
#include "tracer/backends/inline/machine.h"
#include "tracer/backends/inline/x86_64/plan.h"
#include "tracer/backends/inline/x86_64/probes.h"
#include "tracer/backends/inline/x86_64/registers.h"
#include "tracer/os/memory.h"
#include "tracer/os/proc.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <x86intrin.h>

enum { LAHF_FLAGS = 0xd5, OVERFLOW_FLAG = 0x800, USER_CODE_SEGMENT = 0x33 };

const enum abi machine_abi = ABI_X86_64;
const char machine_clock_name[] = "time-stamp counter";

uint64_t machine_ticks(void)
{
    return __rdtsc();
}

bool machine_ticks_are_invariant(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && edx & 1 << 8;
}

static struct record entry_of(const struct user_regs_struct *registers)
{
    return (struct record){
        .kind = RECORD_ENTRY,
        .number = will_restart(registers) ? registers->orig_rax : registers->rax,
        .values = {registers->rdi, registers->rsi, registers->rdx, registers->r10},
        .fifth_argument = registers->r8,
        .stack = registers->rsp,
    };
}

static struct record cp_entry_of(pid_t tid, const struct user_regs_struct *registers)
{
    struct record entry = {
        .kind = RECORD_ENTRY,
        .number = registers->rsi,
        .values = {registers->rdx, registers->rcx, registers->r8, registers->r9},
        .stack = registers->rsp,
    };
    read_memory(tid, registers->rsp, &entry.fifth_argument, sizeof entry.fifth_argument);
    return entry;
}

bool read_thread_regs(pid_t tid, struct thread_regs *regs)
{
    struct user_regs_struct registers;
    if (!get_registers(tid, &registers))
        return false;
    *regs = (struct thread_regs){
        .address = next_address(&registers),
        .stack_pointer = registers.rsp,
        .thread_pointer = registers.fs_base,
        .restarts = will_restart(&registers),
        .entry = entry_of(&registers),
        .result = (int64_t)registers.rax,
    };
    return true;
}

struct thread_regs regs_in_call(const struct call *call)
{
    return (struct thread_regs){.address = call->instruction_pointer - SYSCALL_SIZE,
                                .stack_pointer = call->stack_pointer,
                                .restarts = true};
}

uint64_t thread_key(pid_t tid, uint64_t thread_pointer)
{
    uint64_t key = 0;
    return read_memory(tid, thread_pointer, &key, sizeof key) == sizeof key ? key : 0;
}

bool sets_thread_pointer(const struct syscall_info *call, const uint64_t *arguments)
{
    return call->id == SYSCALL_arch_prctl && arguments[0] == ARCH_SET_FS;
}

static void set_next_address(struct user_regs_struct *registers, uint64_t address)
{
    registers->rip += address - next_address(registers);
}

void move_thread(pid_t tid, uint64_t address)
{
    struct user_regs_struct registers;
    if (!get_registers(tid, &registers))
        return;
    set_next_address(&registers, address);
    set_registers(tid, &registers);
}

bool is_in_probe(const struct stubs *stubs, uint64_t address)
{
    const struct stub_point *point = stubs_point(stubs, address);
    return point && point->probe != PROBE_NONE;
}

/* A thread that is part of the way through a probe. */
struct probe_state {
    enum probe_id id;
    const struct probe *probe;
    uint64_t offset;
    uint64_t frame[FRAME_NOTIFY_MASK / sizeof(uint64_t)];
};

#define SAVED(state, slot) ((state)->frame[(slot) / sizeof(uint64_t)])

static bool read_probe_state(pid_t tid, const struct user_regs_struct *registers,
                             const struct stubs *stubs, const struct stub_point *point,
                             struct probe_state *state)
{
    if (point->probe >= PROBE_COUNT)
        return false;
    *state = (struct probe_state){
        .id = point->probe,
        .probe = &probes[point->probe],
        .offset = next_address(registers) - stubs->address - point->offset,
    };
    return state->id == PROBE_NONE || state->offset == 0 ||
           read_memory(tid, registers->rsp, state->frame, sizeof state->frame) ==
               sizeof state->frame;
}

static bool is_notifier(const struct probe_state *state)
{
    return state->id >= PROBE_NOTIFY_BEFORE;
}

static bool is_notifying(const struct probe_state *state)
{
    return is_notifier(state) && state->offset >= state->probe->begun &&
           state->offset < state->probe->restoring;
}

/* Gives the registers the values that they had before the probe. */
static void undo_probe(const struct probe_state *state, struct user_regs_struct *registers)
{
    if (state->id == PROBE_NONE || state->offset == 0)
        return;
    registers->rsp += FRAME_SIZE;
    registers->orig_rax = -1;
    if (state->offset >= state->probe->registers_saved) {
        registers->rax = SAVED(state, FRAME_RAX);
        registers->rcx = SAVED(state, FRAME_RCX);
        registers->rdx = SAVED(state, FRAME_RDX);
        registers->r11 = SAVED(state, FRAME_R11);
    }
    if (state->offset >= state->probe->registers_saved && is_notifier(state)) {
        registers->rdi = SAVED(state, FRAME_RDI);
        registers->rsi = SAVED(state, FRAME_RSI);
        registers->r10 = SAVED(state, FRAME_R10);
    }
    if (state->offset >= state->probe->flags_saved) {
        uint64_t flags = SAVED(state, FRAME_FLAGS);
        registers->eflags &= ~(uint64_t)(LAHF_FLAGS | OVERFLOW_FLAG);
        registers->eflags |= (flags >> 8 & LAHF_FLAGS) | (flags & 1 ? OVERFLOW_FLAG : 0);
    }
}

/* Other exit probes miss no record, as the thread is rewound to before them. */
static struct record missed_record_of(enum probe_id id, pid_t tid,
                                      const struct user_regs_struct *registers)
{
    if (id == PROBE_CALLED_EXIT)
        return (struct record){.kind = RECORD_EXIT,
                               .values = {registers->rax},
                               .stack = registers->rsp + sizeof(uint64_t)};
    if (id == PROBE_CP_ENTRY)
        return cp_entry_of(tid, registers);
    return id == PROBE_ENTRY ? entry_of(registers) : (struct record){0};
}

struct stub_exit move_out_of_stubs(pid_t tid, const struct stubs *stubs, bool patched)
{
    struct stub_exit stub_exit = {0};
    struct user_regs_struct registers;
    struct probe_state state;
    if (!get_registers(tid, &registers))
        return stub_exit;
    const struct stub_point *point = stubs_point(stubs, next_address(&registers));
    if (!point || (patched && !point->can_rewind) ||
        !read_probe_state(tid, &registers, stubs, point, &state) || is_notifying(&state))
        return stub_exit;

    bool unrecorded = !is_notifier(&state) && state.offset < state.probe->done;
    stub_exit.has_unfilled_cell = unrecorded && state.offset >= state.probe->begun;
    stub_exit.cell = registers.rcx;
    undo_probe(&state, &registers);
    set_next_address(&registers, point->original + (patched ? point->rewind : 0));
    if (unrecorded)
        stub_exit.missed = missed_record_of(state.id, tid, &registers);
    stub_exit.moved = set_registers(tid, &registers);
    return stub_exit;
}

static int reason_for(enum probe_id id, const struct user_regs_struct *registers)
{
    uint32_t number = registers->rax, option = registers->rdi;
    if (id != PROBE_NOTIFY_BEFORE)
        return id == PROBE_NOTIFY_AFTER_MMAP ? NOTIFY_MAPPED_CODE : NOTIFY_EINTR;
    if (number == SYS_arch_prctl)
        return NOTIFY_THREAD_POINTER;
    return number == SYS_seccomp || option == PR_SET_SECCOMP ? NOTIFY_SECCOMP
                                                             : NOTIFY_FORBIDS_PROBES;
}

struct notification take_notification(pid_t tid, const struct stubs *stubs)
{
    struct user_regs_struct registers;
    struct probe_state state;
    const struct stub_point *point =
        get_registers(tid, &registers) ? stubs_point(stubs, registers.rip) : NULL;
    if (!point || !read_probe_state(tid, &registers, stubs, point, &state) || !is_notifying(&state))
        return (struct notification){.reason = NOTIFY_NONE};

    ptrace(PTRACE_SETSIGMASK, tid, sizeof(uint64_t), &SAVED(&state, FRAME_MASK));
    undo_probe(&state, &registers);
    registers.rip = stubs->address + point->offset + state.probe->size;
    set_registers(tid, &registers);

    return (struct notification){
        .reason = reason_for(state.id, &registers),
        .signal_is_ours = state.offset == state.probe->done,
        .thread_pointer = registers.rsi,
        .stack_pointer = registers.rsp,
        .mapped_address = registers.rax,
    };
}

static bool has_shadow_stack(pid_t tid)
{
    AUTO_FREE char *status = proc_read(tid, "status");
    const char *features = status ? proc_field(status, "x86_Thread_features") : NULL;
    return features && strncmp(features, "shstk", strlen("shstk")) == 0;
}

void return_to_call(pid_t tid, const struct stubs *stubs, const struct plan *plan, uint64_t bias,
                    long number)
{
    struct user_regs_struct registers;
    const struct stub_point *exit =
        get_registers(tid, &registers) ? stubs_point(stubs, registers.rip) : NULL;
    if (!exit || (exit->probe == PROBE_CP_EXIT && has_shadow_stack(tid)))
        return;
    registers.rip = exit->original;
    registers.orig_rax = number;
    if (exit->probe == PROBE_CP_EXIT) {
        /* The arguments of syscall_cp are still in their registers, and its return address is in
         * the red zone. */
        registers.rip = bias + plan->cp_syscall + SYSCALL_SIZE;
        registers.rsp -= sizeof(uint64_t);
    }
    set_registers(tid, &registers);
}

enum { STACK_CHUNK_WORDS = 2048, MAX_SEARCH_BYTES = 256 << 10, MAX_STACKS = 4 };

/* Finds signal frames by the rsp, rip, eflags and cs in a sigcontext, and sets *STACK_POINTER to
 * the last rsp, or 0. Anonymous memory has no file system to wait for, so it needs no worker. */
static bool search_stack(pid_t tid, int memory, const struct mapping *stack, uint64_t end,
                         uint64_t *stack_pointer, address_list *returns)
{
    uint64_t words[STACK_CHUNK_WORDS], at = *stack_pointer & ~UINT64_C(7);
    for (*stack_pointer = 0; at < end; at += sizeof words - 3 * sizeof words[0]) {
        size_t wanted = MIN(sizeof words, end - at);
        errno = 0;
        ssize_t size = stack->inode ? (ssize_t)read_memory(tid, at, words, wanted)
                                    : pread(memory, words, wanted, (off_t)at);
        ssize_t count = size / (ssize_t)sizeof words[0];
        for (ssize_t i = 3; i < count; i++) {
            bool are_flags = (words[i - 1] & ~UINT64_C(0x3f7dd5)) == 0x202;
            if ((uint16_t)words[i] == USER_CODE_SEGMENT && are_flags) {
                ARRAY_PUSH(returns, words[i - 2]);
                *stack_pointer = words[i - 3];
            }
        }
        if (count < STACK_CHUNK_WORDS)
            return errno != ETIMEDOUT;
    }
    return true;
}

bool find_signal_returns(pid_t tid, int memory, const struct maps *maps, uint64_t stack_pointer,
                         address_list *returns)
{
    /* A handler on a sigaltstack may have interrupted a handler on another stack. */
    for (int i = 0; i < MAX_STACKS; i++) {
        const struct mapping *stack = maps_find(maps, stack_pointer);
        if (!stack)
            break;
        uint64_t start = stack_pointer, end = MIN(stack->end, start + MAX_SEARCH_BYTES);
        if (!search_stack(tid, memory, stack, end, &stack_pointer, returns))
            return false;
        if (stack_pointer >= start && stack_pointer < end)
            break;
    }
    return true;
}
