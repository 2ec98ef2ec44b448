#include "tracer/policy/sample_guard.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/os/proc.h"
#include "tracer/policy/interruption.h"
#include "tracer/policy/transfer.h"

/* A sample earns one credit. At this price, stops on calls cost about as much as the samples. */
enum { CALL_PRICE = 2, CREDIT_TO_RESUME = 4 * CALL_PRICE, MAX_CREDIT = 256 * CALL_PRICE };
/* A new thread's first calls are free, out of a pool that all share. That is enough for most
 * programs to start up and show what they do. */
enum { GRACE_CALLS = 256, POOL_CALLS = 512 };
#define POOL_NS_PER_CALL (10 * NS_PER_MS)

/* Up to the first, a transfer is all or nothing. From the second on, it overfills a pipe. */
enum { SMALL_TRANSFER = 4096, LARGE_TRANSFER = 65536 };
#define TRANSFERS_EXPECTED_NS (10 * NS_PER_S)

static bool is_guarded(const struct thread *thread)
{
    return thread->stop_reasons & STOP_TO_GUARD_SAMPLES;
}

static void set_guarded(struct thread *thread, bool guarded)
{
    set_stop_reason(&thread->stop_reasons, STOP_TO_GUARD_SAMPLES, guarded);
}

static bool sees_calls(const struct thread *thread)
{
    return is_guarded(thread) || thread->process->sees_every_call;
}

void sample_guard_start(struct thread *thread, bool running)
{
    bool enabled = thread->process->trace->options->cpu_hz > 0;
    thread->policy->sample_guard = (struct sample_guard){
        .enabled = enabled, .grace_calls = GRACE_CALLS, .may_be_in_transfer = running};
    set_guarded(thread, enabled && !running);
}

void sample_guard_enable(struct thread *thread, bool enabled)
{
    if (!thread->policy)
        return;
    thread->policy->sample_guard.enabled = enabled;
    if (!enabled) {
        thread->policy->sample_guard.may_be_in_transfer = true;
        set_stop_reason(&thread->stop_reasons, STOP_TO_GUARD_SAMPLES | STOP_TO_SAMPLE, false);
    }
}

static bool pay_for_call(struct sample_guard *guard, struct policy *policy, int64_t now)
{
    if (guard->credit >= CALL_PRICE) {
        guard->credit -= CALL_PRICE;
        return true;
    }
    policy->grace_empty_ns = MAX(policy->grace_empty_ns, now - POOL_CALLS * POOL_NS_PER_CALL);
    if (guard->grace_calls == 0 || policy->grace_empty_ns > now)
        return false;
    guard->grace_calls--;
    policy->grace_empty_ns += POOL_NS_PER_CALL;
    return true;
}

/* Writes are cut short only where they would sleep, but reads of /dev/zero and its kin anywhere. */
static bool was_large_transfer(const struct thread *thread, const struct call *call)
{
    const struct syscall_info *info = call->info;
    bool moves_bytes = (info->traits & TRAIT_RETURNS_BYTES) || info->id == SYSCALL_getrandom;
    bool may_have_slept =
        thread->policy->sample_guard.slept_in_call || call->result >= LARGE_TRANSFER;
    return moves_bytes && call->result > SMALL_TRANSFER &&
           (may_have_slept || !(info->traits & TRAIT_CAN_BE_CUT_SHORT)) &&
           call_could_be_cut_short(thread->identity.tid, call);
}

/* An interrupt can meet a thread just as it enters a call. The thread is then sent back to enter it
 * again, but cannot be on aarch64 or under a seccomp filter. */
static bool can_reenter(pid_t tid)
{
    struct proc_status status;
    return NATIVE_ABI != ABI_AARCH64 && proc_status(tid, &status) && status.seccomp_mode == 0;
}

void sample_guard_call_returned(struct thread *thread, const struct call *call)
{
    struct sample_guard *guard = &thread->policy->sample_guard;
    struct trace *trace = thread->process->trace;
    if (!guard->enabled)
        return;
    int64_t now = now_ns();
    if (guard->transfers_until_ns - now < TRANSFERS_EXPECTED_NS / 2 &&
        (was_large_transfer(thread, call) ||
         (guard->slept_in_call && interruption_of(thread, call).effect == EFFECT_FAILS_REQUEST))) {
        guard->transfers_until_ns = now + TRANSFERS_EXPECTED_NS;
        guard->cannot_reenter = !can_reenter(thread->identity.tid);
    }
    guard->slept_in_call = false;
    if (!is_guarded(thread) || thread->process->sees_every_call ||
        pay_for_call(guard, trace->policy, now))
        return;
    set_guarded(thread, now < guard->transfers_until_ns);
    if (is_guarded(thread) && !trace->policy->warned_of_guarding) {
        trace->policy->warned_of_guarding = true;
        emit_caveat(trace, thread->process,
                    "--cpu stopped threads on every call while they made large transfers, which a "
                    "sample could have cut short");
    }
}

void sample_guard_saw_sleep(struct thread *thread)
{
    struct sample_guard *guard = &thread->policy->sample_guard;
    struct call call;
    guard->slept_in_call = true;
    if (!sees_calls(thread) && !guard->may_be_in_transfer &&
        call_from_proc(thread->identity.tid, thread->policy->abi, &call))
        guard->may_be_in_transfer = interruption_of(thread, &call).effect >= EFFECT_FAILS_REQUEST;
}

enum sample_request sample_guard_request(struct thread *thread)
{
    const struct sample_guard *guard = &thread->policy->sample_guard;
    bool wait_until_safe = guard->may_be_in_transfer && !sees_calls(thread);
    if (!wait_until_safe && guard->cannot_reenter && now_ns() < guard->transfers_until_ns &&
        call_stack_state(&thread->calls) != CALL_RUNNING)
        return SAMPLE_NONE;
    thread->stop_reasons |= wait_until_safe ? STOP_TO_GUARD_SAMPLES : STOP_TO_SAMPLE;
    thread_set_timer(thread, 0);
    return wait_until_safe ? SAMPLE_BIASED : SAMPLE_FAIR;
}

void sample_guard_thread_stopped(struct thread *thread)
{
    struct sample_guard *guard = &thread->policy->sample_guard;
    if (!(thread->stop_reasons & STOP_TO_SAMPLE) &&
        !(guard->may_be_in_transfer && is_guarded(thread)))
        return;
    set_stop_reason(&thread->stop_reasons, STOP_TO_SAMPLE, false);
    NOTIFY(thread->process->trace->observers, thread_sampled, thread);
    guard->credit = MIN(guard->credit + 1, MAX_CREDIT);
    if (guard->credit >= CREDIT_TO_RESUME || guard->may_be_in_transfer)
        set_guarded(thread, true);
    guard->may_be_in_transfer = false;
}
