#include "tracer/observers/cpu/by_perf.h"

#include "base/clock.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_COPY_SIZE = 31 << 10,
    RING_SIZE = 256 << 10,
    ONE_SAMPLE_SIZE = 32 << 10,
    MAX_RINGS = THREADS_PER_TICK
};
/* In periods. */
enum { MAX_BACKLOG_PER_SAMPLE = 3, MEAN_RESTART_INTERVAL = 8 };

#define RETRY_DELAY (100 * NS_PER_MS)

/* A record holds the registers in the order of their numbers. */
#ifdef __x86_64__
enum { BX, CX, DI, BP, SP, IP, REGISTER_COUNT };
#define REGISTER_MASK                                                                            \
    (1 << PERF_REG_X86_BX | 1 << PERF_REG_X86_CX | 1 << PERF_REG_X86_DI | 1 << PERF_REG_X86_BP | \
     1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP)
#else
enum { X8, X19, X29, LR, SP, PC, REGISTER_COUNT };
#define REGISTER_MASK                                                                      \
    (1ULL << PERF_REG_ARM64_X8 | 1ULL << PERF_REG_ARM64_X19 | 1ULL << PERF_REG_ARM64_X29 | \
     1ULL << PERF_REG_ARM64_LR | 1ULL << PERF_REG_ARM64_SP | 1ULL << PERF_REG_ARM64_PC)
#endif

struct sample_record {
    struct perf_event_header header;
    uint64_t timer_ns;
    uint64_t abi;
    uint64_t registers[REGISTER_COUNT];
    uint64_t stack_capacity;
    unsigned char stack[STACK_COPY_SIZE];
    uint64_t stack_size;
};

static int open_timer(pid_t tid, int64_t period, enum perf_access access)
{
    struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof timer,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = period,
                                    .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER |
                                                   PERF_SAMPLE_STACK_USER,
                                    .sample_regs_user = REGISTER_MASK,
                                    .sample_stack_user = STACK_COPY_SIZE,
                                    .disabled = 1,
                                    .exclude_kernel = access != PERF_ALL_CODE,
                                    .exclude_hv = 1};
    return (int)syscall(SYS_perf_event_open, &timer, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

enum perf_access by_perf_probe(void)
{
    for (enum perf_access access = PERF_ALL_CODE; access != PERF_REFUSED; access--) {
        AUTO_CLOSE int timer = open_timer(0, NS_PER_S, access);
        if (timer >= 0)
            return access;
    }
    return PERF_REFUSED;
}

/* A new thread may exit within one period. So its first event takes a single sample, at a random
 * point of that period, and short-lived threads get their share on average. */
static bool open_ring(struct sampler *sampler, struct sampled_thread *sampled)
{
    int64_t period = sampler->period;
    size_t size = RING_SIZE;
    if (sampled->is_new) {
        period = 1 + nrand48(sampler->random_state) % period;
        size = MAX(ONE_SAMPLE_SIZE, getpagesize());
    }
    int timer = open_timer(sampled->usage.tid, period, sampler->perf_access);
    if (!perf_ring_map(&sampled->ring, timer, size / getpagesize()))
        return false;
    if (sampled->is_new)
        ioctl(timer, PERF_EVENT_IOC_REFRESH, 1);
    else
        ioctl(timer, PERF_EVENT_IOC_ENABLE, 0);
    return true;
}

void by_perf_start(struct sampler *sampler, struct sampled_thread *sampled)
{
    if (sampler->perf_access == PERF_REFUSED || sampler->ring_count == MAX_RINGS ||
        now_ns() < sampler->next_ring_attempt)
        return;
    if (!open_ring(sampler, sampled)) {
        if (errno != ESRCH)
            sampler->next_ring_attempt = now_ns() + RETRY_DELAY;
        return;
    }
    sampler->ring_count++;
    sampled->backlog_ns = MAX(uncharged_ns(sampled), 0);
    sampled->request = SAMPLE_NONE;
    sample_guard_enable(sampled->thread, false);
}

void by_perf_stop(struct sampler *sampler, struct sampled_thread *sampled)
{
    sampler->ring_count -= has_ring(sampled);
    perf_ring_close(&sampled->ring);
    sample_guard_enable(sampled->thread, true);
}

static struct registers registers_of(const struct sample_record *record)
{
    const uint64_t *saved = record->registers;
    bool is_32_bit = record->abi == PERF_SAMPLE_REGS_ABI_32;
#ifdef __x86_64__
    return (struct registers){
        architecture_of(is_32_bit ? ABI_I386 : ABI_X86_64),
        {saved[IP], saved[SP], saved[BP], saved[BX], saved[is_32_bit ? CX : DI]},
        -1};
#else
    return (struct registers){architecture_of(is_32_bit ? ABI_ARM : ABI_AARCH64),
                              {saved[PC], saved[SP], saved[X29], saved[LR], saved[X19]},
                              -1};
#endif
}

/* Says what the kernel is doing for the thread, from the code that entered it. */
static char *identify_kernel_work(struct unwind_input *input, const struct sample_record *record)
{
    struct registers *registers = &input->registers;
    if (!follows_system_call(input->tid, registers->values[SLOT_IP], &registers->call_number))
        return copy_text("faults and interrupts");
#ifdef __aarch64__
    registers->call_number = (long)record->registers[X8];
#else
    (void)record;
#endif
    if (registers->call_number >= 0)
        return kernel_function_of(registers);
    registers->call_number = 0;
    return copy_text("system call");
}

static void take_sample(struct sampler *sampler, struct sampled_thread *sampled,
                        const struct sample_record *record)
{
    struct unwind_input input = {
        .tid = sampled->usage.tid,
        .registers = registers_of(record),
        .stack_copy = record->stack,
        .stack_copy_size = MIN(record->stack_size, sizeof record->stack),
    };
    bool in_kernel = (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
    AUTO_FREE char *work = in_kernel ? identify_kernel_work(&input, record) : NULL;
    input.kernel_function = work;
    const struct stack *stack = unwind(sampler->unwinder, sampled->space, &input);
    if (!stack) {
        sampled->backlog_ns += sampler->period;
        return;
    }
    int64_t from_backlog = MIN(sampled->backlog_ns, MAX_BACKLOG_PER_SAMPLE * sampler->period);
    sampled->backlog_ns -= from_backlog;
    charge(sampled, stack, sampler->period + from_backlog);
}

/* A fixed period aliases with any loop whose length is near a multiple of it. Restarting the timer
 * now and then prevents that, and loses only the time since its last sample. */
static void restart_timer_at_random(struct sampler *sampler, struct sampled_thread *sampled,
                                    uint64_t last_sample_ns)
{
    uint64_t timer_ns;
    if (nrand48(sampler->random_state) % MEAN_RESTART_INTERVAL == 0 &&
        read(sampled->ring.descriptor, &timer_ns, sizeof timer_ns) == sizeof timer_ns &&
        ioctl(sampled->ring.descriptor, PERF_EVENT_IOC_PERIOD, &sampler->period) == 0)
        sampled->backlog_ns += (int64_t)(timer_ns - last_sample_ns) % sampler->period;
}

/* With exclude_kernel there are no samples while the kernel runs, so time without samples is the
 * kernel's, unless the ring was full. Any timer misses a little at each context switch. */
static void account_for_rest(struct sampler *sampler, struct sampled_thread *sampled, bool was_full)
{
    int64_t rest = uncharged_ns(sampled) - sampled->backlog_ns - sampler->period;
    if (rest < sampler->period)
        return;
    if (sampler->perf_access == PERF_USER_CODE && !was_full)
        charge(sampled, stack_of_label(sampler->unwinder, "[kernel]", "[kernel]"), rest);
    else
        sampled->backlog_ns += rest;
}

void by_perf_drain(struct sampler *sampler, struct sampled_thread *sampled)
{
    struct sample_record record;
    bool for_one_sample = sampled->is_new;
    size_t count = 0;
    uint64_t last_sample_ns = 0;
    while (perf_ring_next(&sampled->ring, &record.header, sizeof record)) {
        if (record.header.type != PERF_RECORD_SAMPLE || record.header.size != sizeof record)
            continue;
        take_sample(sampler, sampled, &record);
        last_sample_ns = record.timer_ns;
        count++;
    }
    bool was_full = count >= (for_one_sample ? 1 : RING_SIZE / sizeof record);
    account_for_rest(sampler, sampled, was_full);
    if (for_one_sample && (was_full || !sampled->is_new)) {
        sampled->is_new = false;
        by_perf_stop(sampler, sampled);
    } else if (count > 0) {
        restart_timer_at_random(sampler, sampled, last_sample_ns);
    }
}
