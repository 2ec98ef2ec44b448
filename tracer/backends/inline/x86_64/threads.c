/* Reads and moves stopped threads. */
#include "tracer/backends/inline/machine.h"
#include "tracer/backends/inline/x86_64/plan.h"
#include "tracer/backends/inline/x86_64/probes.h"
#include "tracer/backends/inline/x86_64/registers.h"
#include "tracer/os/memory.h"
#include "tracer/os/proc.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <x86intrin.h>

enum { LAHF_FLAGS = 0xd5, OVERFLOW_FLAG = 0x800, USER_CODE_SEGMENT = 0x33 };

const enum abi machine_abi = ABI_X86_64;
const char machine_clock_name[] = "time-stamp counter";

uint64_t machine_ticks(void)
{
    return __rdtsc();
}

bool machine_ticks_are_steady(void)
{
    AUTO_FREE char *source =
        read_whole_file("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    if (source && strcmp(source, "tsc\n") == 0)
        return true;
    unsigned eax, ebx, ecx, edx;
    bool invariant = __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && edx & 1 << 8;
    return invariant && (!source || strcmp(source, "kvm-clock\n") == 0);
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

static struct record gate_entry_of(pid_t tid, const struct user_regs_struct *registers)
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

bool locate_thread(pid_t tid, struct whereabouts *where)
{
    struct user_regs_struct registers;
    if (!get_registers(tid, &registers))
        return false;
    *where = (struct whereabouts){
        .address = next_address(&registers),
        .stack_pointer = registers.rsp,
        .thread_pointer = registers.fs_base,
        .restarts = will_restart(&registers),
        .entry = entry_of(&registers),
        .result = (int64_t)registers.rax,
    };
    return true;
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

static void aim(struct user_regs_struct *registers, uint64_t address)
{
    registers->rip += address - next_address(registers);
}

void move_thread(pid_t tid, uint64_t address)
{
    struct user_regs_struct registers;
    if (!get_registers(tid, &registers))
        return;
    aim(&registers, address);
    set_registers(tid, &registers);
}

/* A thread that is part of the way through a probe. */
struct progress {
    enum probe_id id;
    const struct probe *probe;
    uint64_t offset;
    uint64_t frame[FRAME_BELL_MASK / sizeof(uint64_t)];
};

#define SAVED(progress, slot) ((progress)->frame[(slot) / sizeof(uint64_t)])

static bool read_progress(pid_t tid, const struct user_regs_struct *registers,
                          const struct stubs *stubs, const struct point *point,
                          struct progress *progress)
{
    if (point->probe >= PROBE_COUNT)
        return false;
    *progress = (struct progress){
        .id = point->probe,
        .probe = &probes[point->probe],
        .offset = next_address(registers) - stubs->address - point->offset,
    };
    return progress->id == PROBE_NONE || progress->offset == 0 ||
           read_memory(tid, registers->rsp, progress->frame, sizeof progress->frame) ==
               sizeof progress->frame;
}

static bool is_bell(const struct progress *progress)
{
    return progress->id >= PROBE_BELL_BEFORE;
}

static bool is_ringing(const struct progress *progress)
{
    return is_bell(progress) && progress->offset >= progress->probe->begun &&
           progress->offset < progress->probe->restoring;
}

/* Gives the registers the values that they had before the probe. */
static void undo_probe(const struct progress *progress, struct user_regs_struct *registers)
{
    if (progress->id == PROBE_NONE || progress->offset == 0)
        return;
    registers->rsp += FRAME_SIZE;
    registers->orig_rax = -1;
    if (progress->offset >= progress->probe->registers_saved) {
        registers->rax = SAVED(progress, FRAME_RAX);
        registers->rcx = SAVED(progress, FRAME_RCX);
        registers->rdx = SAVED(progress, FRAME_RDX);
        registers->r11 = SAVED(progress, FRAME_R11);
    }
    if (progress->offset >= progress->probe->registers_saved && is_bell(progress)) {
        registers->rdi = SAVED(progress, FRAME_RDI);
        registers->rsi = SAVED(progress, FRAME_RSI);
        registers->r10 = SAVED(progress, FRAME_R10);
    }
    if (progress->offset >= progress->probe->flags_saved) {
        uint64_t flags = SAVED(progress, FRAME_FLAGS);
        registers->eflags &= ~(uint64_t)(LAHF_FLAGS | OVERFLOW_FLAG);
        registers->eflags |= (flags >> 8 & LAHF_FLAGS) | (flags & 1 ? OVERFLOW_FLAG : 0);
    }
}

/* Other exit probes owe nothing, as the thread is put back before them. */
static struct record record_owed_by(enum probe_id id, pid_t tid,
                                    const struct user_regs_struct *registers)
{
    if (id == PROBE_CALLED_EXIT)
        return (struct record){.kind = RECORD_EXIT,
                               .values = {registers->rax},
                               .stack = registers->rsp + sizeof(uint64_t)};
    if (id == PROBE_GATE_ENTRY)
        return gate_entry_of(tid, registers);
    return id == PROBE_ENTRY ? entry_of(registers) : (struct record){0};
}

struct evacuation evacuate_thread(pid_t tid, const struct stubs *stubs, bool patched)
{
    struct evacuation evacuation = {0};
    struct user_regs_struct registers;
    struct progress progress;
    if (!get_registers(tid, &registers))
        return evacuation;
    const struct point *point = stubs_point(stubs, next_address(&registers));
    if (!point || (patched && !point->can_rewind) ||
        !read_progress(tid, &registers, stubs, point, &progress) || is_ringing(&progress))
        return evacuation;

    bool unrecorded = !is_bell(&progress) && progress.offset < progress.probe->done;
    evacuation.left_cell = unrecorded && progress.offset >= progress.probe->begun;
    evacuation.cell = registers.rcx;
    undo_probe(&progress, &registers);
    aim(&registers, point->original + (patched ? point->rewind : 0));
    if (unrecorded)
        evacuation.owed = record_owed_by(progress.id, tid, &registers);
    evacuation.done = set_registers(tid, &registers);
    return evacuation;
}

static int reason_for(enum probe_id id, const struct user_regs_struct *registers)
{
    uint32_t number = registers->rax, option = registers->rdi;
    if (id != PROBE_BELL_BEFORE)
        return id == PROBE_BELL_AFTER_MMAP ? BELL_MAPPED_CODE : BELL_EINTR;
    if (number == SYS_arch_prctl)
        return BELL_THREAD_POINTER;
    return number == SYS_seccomp || option == PR_SET_SECCOMP ? BELL_SECCOMP : BELL_FORBIDS_PROBES;
}

struct bell answer_bell(pid_t tid, const struct stubs *stubs)
{
    struct user_regs_struct registers;
    struct progress progress;
    const struct point *point =
        get_registers(tid, &registers) ? stubs_point(stubs, registers.rip) : NULL;
    if (!point || !read_progress(tid, &registers, stubs, point, &progress) ||
        !is_ringing(&progress))
        return (struct bell){.reason = BELL_SILENT};

    ptrace(PTRACE_SETSIGMASK, tid, sizeof(uint64_t), &SAVED(&progress, FRAME_MASK));
    undo_probe(&progress, &registers);
    registers.rip = stubs->address + point->offset + progress.probe->size;
    set_registers(tid, &registers);

    return (struct bell){
        .reason = reason_for(progress.id, &registers),
        .signal_is_ours = progress.offset == progress.probe->done,
        .thread_pointer = registers.rsi,
        .stack_pointer = registers.rsp,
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
    const struct point *exit =
        get_registers(tid, &registers) ? stubs_point(stubs, registers.rip) : NULL;
    if (!exit || (exit->probe == PROBE_GATE_EXIT && has_shadow_stack(tid)))
        return;
    registers.rip = exit->original;
    registers.orig_rax = number;
    if (exit->probe == PROBE_GATE_EXIT) {
        /* The gate's arguments are still in their registers, and its return address in the red
         * zone. */
        registers.rip = bias + plan->gate_syscall + SYSCALL_SIZE;
        registers.rsp -= sizeof(uint64_t);
    }
    set_registers(tid, &registers);
}

enum { STACK_CHUNK_WORDS = 2048, DEEPEST_SEARCH = 256 << 10, MOST_STACKS = 4 };

/* A saved context has rsp, rip, the flags, and then the code segment. Returns the last rsp seen. */
static uint64_t search_stack(pid_t tid, uint64_t start, uint64_t end, address_list *returns)
{
    uint64_t words[STACK_CHUNK_WORDS], interrupted_stack = 0;
    for (uint64_t at = start & ~UINT64_C(7); at < end; at += sizeof words - 3 * sizeof words[0]) {
        size_t count = read_memory(tid, at, words, MIN(sizeof words, end - at)) / sizeof words[0];
        for (size_t i = 3; i < count; i++) {
            bool are_flags = (words[i - 1] & ~UINT64_C(0x3f7dd5)) == 0x202;
            if ((uint16_t)words[i] == USER_CODE_SEGMENT && are_flags) {
                ARRAY_PUSH(returns, words[i - 2]);
                interrupted_stack = words[i - 3];
            }
        }
        if (count < STACK_CHUNK_WORDS)
            break;
    }
    return interrupted_stack;
}

void find_signal_returns(pid_t tid, const struct maps *maps, uint64_t stack_pointer,
                         address_list *returns)
{
    /* A handler on a stack of its own may have interrupted another handler. */
    for (int i = 0; i < MOST_STACKS; i++) {
        const struct mapping *stack = maps_find(maps, stack_pointer);
        if (!stack)
            return;
        uint64_t end = MIN(stack->end, stack_pointer + DEEPEST_SEARCH);
        uint64_t next = search_stack(tid, stack_pointer, end, returns);
        if (next >= stack_pointer && next < end)
            return;
        stack_pointer = next;
    }
}
