#include "tracer/observers/cpu/by_perf.h"

#include "base/clock.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_COPY_SIZE = 31 << 10,
    FEED_SIZE = 256 << 10,
    ONE_SAMPLE_SIZE = 32 << 10,
    MAX_FEEDS = ROSTER_ROUND
};
/* In periods. */
enum { MAX_BACKLOG_PER_SAMPLE = 3, MEAN_RUN_IN_STEP = 8 };

#define REST_AFTER_FAILURE (100 * NS_PER_MS)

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
    uint64_t stack_room;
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

/* A young thread may not live for a period. So its feed is for one sample, at a random point of its
 * first: brief threads then get their share on average. */
static bool open_feed(struct sampler *sampler, struct subject *subject)
{
    int64_t period = sampler->period;
    size_t size = FEED_SIZE;
    if (subject->young) {
        period = 1 + nrand48(sampler->random_state) % period;
        size = MAX(ONE_SAMPLE_SIZE, getpagesize());
    }
    int timer = open_timer(subject->meter.tid, period, sampler->perf_access);
    if (!perf_ring_map(&subject->feed, timer, size / getpagesize()))
        return false;
    if (subject->young)
        ioctl(timer, PERF_EVENT_IOC_REFRESH, 1);
    else
        ioctl(timer, PERF_EVENT_IOC_ENABLE, 0);
    return true;
}

void by_perf_start(struct sampler *sampler, struct subject *subject)
{
    if (sampler->perf_access == PERF_REFUSED || sampler->feed_count == MAX_FEEDS ||
        now_ns() < sampler->next_feed_attempt)
        return;
    if (!open_feed(sampler, subject)) {
        if (errno != ESRCH)
            sampler->next_feed_attempt = now_ns() + REST_AFTER_FAILURE;
        return;
    }
    sampler->feed_count++;
    subject->backlog_ns = MAX(arrears(subject), 0);
    subject->request = REQUEST_NONE;
    guard_stand_down(&subject->guard);
}

void by_perf_stop(struct sampler *sampler, struct subject *subject)
{
    sampler->feed_count -= has_feed(subject);
    perf_ring_close(&subject->feed);
}

static struct registers registers_of(const struct sample_record *record)
{
    const uint64_t *saved = record->registers;
    bool narrow = record->abi == PERF_SAMPLE_REGS_ABI_32;
#ifdef __x86_64__
    return (struct registers){architecture_of(narrow ? ABI_I386 : ABI_X86_64),
                              {saved[IP], saved[SP], saved[BP], saved[BX], saved[narrow ? CX : DI]},
                              -1};
#else
    return (struct registers){architecture_of(narrow ? ABI_ARM : ABI_AARCH64),
                              {saved[PC], saved[SP], saved[X29], saved[LR], saved[X19]},
                              -1};
#endif
}

/* Says what the kernel is doing for the thread, from the code that entered it. */
static char *identify_kernel_work(struct snapshot *snapshot, const struct sample_record *record)
{
    struct registers *registers = &snapshot->registers;
    if (!follows_system_call(snapshot->tid, registers->values[SLOT_IP], &registers->call_number))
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

static void take_sample(struct sampler *sampler, struct subject *subject,
                        const struct sample_record *record)
{
    struct snapshot snapshot = {
        .tid = subject->meter.tid,
        .registers = registers_of(record),
        .stack_copy = record->stack,
        .stack_copy_size = MIN(record->stack_size, sizeof record->stack),
    };
    bool in_kernel = (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
    AUTO_FREE char *work = in_kernel ? identify_kernel_work(&snapshot, record) : NULL;
    snapshot.kernel_function = work;
    const struct stack *stack = unwind(sampler->unwinder, subject->space, &snapshot);
    if (!stack) {
        subject->backlog_ns += sampler->period;
        return;
    }
    int64_t made_up = MIN(subject->backlog_ns, MAX_BACKLOG_PER_SAMPLE * sampler->period);
    subject->backlog_ns -= made_up;
    charge(sampler, subject, stack, sampler->period + made_up);
}

/* A steady timer keeps step with any loop whose length is near a multiple of its period. Starting
 * it afresh now and then breaks that, and loses only the time since its last sample. */
static void break_step(struct sampler *sampler, struct subject *subject, uint64_t last_sample_ns)
{
    uint64_t timer_ns;
    if (nrand48(sampler->random_state) % MEAN_RUN_IN_STEP == 0 &&
        read(subject->feed.descriptor, &timer_ns, sizeof timer_ns) == sizeof timer_ns &&
        ioctl(subject->feed.descriptor, PERF_EVENT_IOC_PERIOD, &sampler->period) == 0)
        subject->backlog_ns += (int64_t)(timer_ns - last_sample_ns) % sampler->period;
}

/* An ordinary user's timer is silent while the kernel runs, so that is where the rest went unless
 * the feed was full. Any timer misses a little at each context switch. */
static void account_for_rest(struct sampler *sampler, struct subject *subject, bool was_full)
{
    int64_t rest = arrears(subject) - subject->backlog_ns - sampler->period;
    if (rest < sampler->period)
        return;
    if (sampler->perf_access == PERF_USER_CODE && !was_full)
        charge(sampler, subject, stack_of_label(sampler->unwinder, "[kernel]", "[kernel]"), rest);
    else
        subject->backlog_ns += rest;
}

void by_perf_drain(struct sampler *sampler, struct subject *subject)
{
    struct sample_record record;
    bool for_one_sample = subject->young;
    size_t count = 0;
    uint64_t last_sample_ns = 0;
    while (perf_ring_next(&subject->feed, &record.header, sizeof record)) {
        if (record.header.type != PERF_RECORD_SAMPLE || record.header.size != sizeof record)
            continue;
        take_sample(sampler, subject, &record);
        last_sample_ns = record.timer_ns;
        count++;
    }
    bool was_full = count >= (for_one_sample ? 1 : FEED_SIZE / sizeof record);
    account_for_rest(sampler, subject, was_full);
    if (for_one_sample && (was_full || !subject->young)) {
        subject->young = false;
        by_perf_stop(sampler, subject);
    } else if (count > 0) {
        break_step(sampler, subject, last_sample_ns);
    }
}
