#include "tracer/observers/cpu/guard.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <fcntl.h>
#include <string.h>

/* A sample earns one credit. At this price, watching costs about as much again as sampling. */
enum { CALL_PRICE = 2, SPELL_PRICE = 4 * CALL_PRICE, MAX_CREDIT = 256 * CALL_PRICE };
/* Enough for most programs to start up and show what they do. */
enum { GRACE_CALLS = 256, POOL_CALLS = 512 };

/* Up to the first, a transfer is all or nothing. From the second on, it overfills a pipe. */
enum { SMALL_TRANSFER = 4096, LARGE_TRANSFER = 65536 };

#define POOL_NS_PER_CALL (10 * NS_PER_MS)
#define FRAGILE_FOR (10 * NS_PER_S)

static void set_watched(struct guard *guard, bool watched)
{
    engine_watch_calls(guard->thread, watched);
    guard->watched = watched;
}

void guard_init(struct guard *guard, struct thread *thread, bool attached)
{
    *guard = (struct guard){
        .thread = thread, .abi = NATIVE_ABI, .grace_calls = GRACE_CALLS, .suspect = attached};
    set_watched(guard, !attached);
}

static bool sees_calls(const struct guard *guard)
{
    return guard->watched || guard->thread->process->sees_every_call;
}

static bool pay_for_call(struct guard *guard, struct grace_pool *pool, int64_t now)
{
    if (guard->credit >= CALL_PRICE) {
        guard->credit -= CALL_PRICE;
        return true;
    }
    pool->empty_at = MAX(pool->empty_at, now - POOL_CALLS * POOL_NS_PER_CALL);
    if (guard->grace_calls == 0 || pool->empty_at > now)
        return false;
    guard->grace_calls--;
    pool->empty_at += POOL_NS_PER_CALL;
    return true;
}

static bool is_nonblocking(pid_t tid, int descriptor)
{
    AUTO_FREE char *name = format_text("fdinfo/%d", descriptor);
    AUTO_FREE char *details = proc_read(tid, name);
    return details && (proc_number(details, "flags", 8) & O_NONBLOCK);
}

/* Writes are cut short only where they would sleep, but reads of /dev/zero and its kin anywhere. */
static bool was_fragile_transfer(const struct guard *guard, const struct call *call)
{
    const struct syscall_info *info = call->info;
    pid_t tid = guard->thread->identity.tid;
    bool moves_bytes = (info->traits & TRAIT_RETURNS_BYTES) || info->id == SYSCALL_getrandom;
    if (!moves_bytes || call->result <= SMALL_TRANSFER)
        return false;
    if ((info->traits & TRAIT_CAN_BE_CUT_SHORT) && !guard->slept_in_call &&
        (call->result < LARGE_TRANSFER || is_nonblocking(tid, (int)call->arguments[0])))
        return false;
    return call_could_be_cut_short(tid, call);
}

/* An interrupt can meet a thread just as it enters a call. The engine then has it make the call
 * afresh, but cannot on aarch64 or under a seccomp filter. */
static bool can_be_shielded(pid_t tid)
{
    struct proc_status status;
    return NATIVE_ABI != ABI_AARCH64 && proc_status(tid, &status) && status.seccomp_mode == 0;
}

bool guard_call_returned(struct guard *guard, struct grace_pool *pool, const struct call *call)
{
    int64_t now = now_ns();
    guard->in_call = false;
    if (guard->fragile_until - now < FRAGILE_FOR / 2 && was_fragile_transfer(guard, call)) {
        guard->fragile_until = now + FRAGILE_FOR;
        guard->unshielded = !can_be_shielded(guard->thread->identity.tid);
    }
    guard->slept_in_call = false;
    guard->abi = call->abi;
    if (!guard->watched || guard->thread->process->sees_every_call)
        return false;

    bool paid = pay_for_call(guard, pool, now);
    set_watched(guard, paid || now < guard->fragile_until);
    return guard->watched && !paid;
}

void guard_saw_sleep(struct guard *guard)
{
    pid_t tid = guard->thread->identity.tid;
    struct proc_syscall seen;
    guard->slept_in_call = true;
    if (sees_calls(guard) || guard->suspect || !proc_syscall(tid, &seen))
        return;
    struct call call = {.info = syscall_by_number(guard->abi, seen.number), .abi = guard->abi};
    memcpy(call.arguments, seen.arguments, sizeof call.arguments);
    guard->suspect =
        (call.info->traits & TRAIT_CAN_BE_CUT_SHORT) && call_could_be_cut_short(tid, &call);
}

void guard_stand_down(struct guard *guard)
{
    set_watched(guard, false);
    guard->suspect = true;
}

enum stop_request guard_request_stop(struct guard *guard)
{
    if (guard->suspect && !sees_calls(guard)) {
        engine_interrupt_gently(guard->thread);
        return STOP_WHEN_SAFE;
    }
    if (guard->unshielded && now_ns() < guard->fragile_until)
        return guard->in_call ? STOP_FOR_SAMPLE : STOP_NONE;
    engine_interrupt(guard->thread);
    return STOP_FOR_SAMPLE;
}

void guard_stopped(struct guard *guard)
{
    guard->credit = MIN(guard->credit + 1, MAX_CREDIT);
    if (guard->credit >= SPELL_PRICE || guard->suspect)
        set_watched(guard, true);
    guard->suspect = false;
}
