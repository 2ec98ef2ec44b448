#include "tracer/stacks/guard.h"

#include "base/clock.h"
#include "tracer/proc/proc.h"
#include "tracer/stacks/transfers.h"

/* A sample earns one credit. At this price, watching costs about as much again as sampling. */
enum { CALL_PRICE = 2, SPELL_PRICE = 4 * CALL_PRICE, MAX_CREDIT = 256 * CALL_PRICE };
/* Enough for most programs to start up and show what they do. */
enum { GRACE_CALLS = 256, POOL_CALLS = 512 };

#define POOL_NS_PER_CALL (10 * NS_PER_MS)
#define FRAGILE_FOR (10 * NS_PER_S)
/* /proc counts user and kernel time in steps of 10 ms. */
#define ACTIVITY_WINDOW (30 * NS_PER_MS)

static void set_watched(struct guard *guard, bool watched)
{
    if (guard->watched != watched)
        engine_watch_calls(guard->thread, watched);
    guard->watched = watched;
}

void guard_init(struct guard *guard, struct thread *thread, const struct origin *origin)
{
    *guard = (struct guard){
        .thread = thread, .grace_calls = GRACE_CALLS, .unknown = origin->kind == ORIGIN_ATTACHED};
    set_watched(guard, !guard->unknown);
}

void guard_image_replaced(struct guard *guard)
{
    guard->grace_calls = GRACE_CALLS;
    guard->fragile_until = 0;
    guard->unknown = guard->held_back = false;
    set_watched(guard, true);
}

bool guard_sees_calls(const struct guard *guard)
{
    return guard->watched || guard->thread->process->sees_every_call;
}

void guard_call_entered(struct guard *guard)
{
    guard->in_call = true;
    guard->slept_in_call = false;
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

bool guard_call_returned(struct guard *guard, struct grace_pool *pool, const struct call *call)
{
    guard->in_call = false;
    if (guard->thread->process->sees_every_call)
        return false;

    int64_t now = now_ns();
    if (guard->fragile_until - now < FRAGILE_FOR / 2 &&
        was_fragile_transfer(guard->thread->identity.tid, call, guard->slept_in_call))
        guard->fragile_until = now + FRAGILE_FOR;
    bool paid = guard->watched && pay_for_call(guard, pool, now);
    set_watched(guard, paid || now < guard->fragile_until);
    return guard->watched && !paid;
}

void guard_sampled(struct guard *guard)
{
    guard->unknown = guard->held_back = false;
    guard->credit = MIN(guard->credit + 1, MAX_CREDIT);
    if (guard->credit >= SPELL_PRICE || guard->grace_calls == GRACE_CALLS)
        set_watched(guard, true);
}

static struct activity read_activity(pid_t tid)
{
    struct proc_stat stat = {0};
    proc_thread_stat(tid, &stat);
    AUTO_FREE char *text = proc_read(tid, "io");
    const char *io = text ? text : "";
    return (struct activity){.at = now_ns(),
                             .user_ns = stat.user_ns,
                             .kernel_ns = stat.kernel_ns,
                             .bytes_read = proc_number(io, "rchar", 10),
                             .reads = proc_number(io, "syscr", 10),
                             .bytes_written = proc_number(io, "wchar", 10),
                             .writes = proc_number(io, "syscw", 10)};
}

static bool shows_transfers(const struct activity *before, const struct activity *after,
                            struct fragile_descriptors open)
{
    int64_t bytes_read = after->bytes_read - before->bytes_read;
    int64_t bytes_written = after->bytes_written - before->bytes_written;
    return (open.device && bytes_read > (after->reads - before->reads) * SMALL_TRANSFER) ||
           (open.channel && bytes_written > (after->writes - before->writes) * LARGE_TRANSFER / 2);
}

/* The first interrupt of an attached thread has only circumstances to go by. */
static bool may_be_in_transfer(const struct guard *guard, const struct activity *now)
{
    const struct activity *before = &guard->activity;
    bool in_user_code = now->user_ns > before->user_ns;
    bool in_kernel = now->kernel_ns > before->kernel_ns;
    if (in_user_code && !in_kernel)
        return false;
    struct fragile_descriptors open = find_fragile_descriptors(guard->thread->identity.tid);
    bool in_one_long_call = now->kernel_ns - before->kernel_ns > (now->at - before->at) / 2 &&
                            !in_user_code && now->reads == before->reads &&
                            now->writes == before->writes;
    return now->at < guard->fragile_until || (in_one_long_call && (open.device || open.channel)) ||
           shows_transfers(before, now, open) || shows_transfers(&(struct activity){0}, now, open);
}

bool guard_allows_interrupt(struct guard *guard)
{
    if (guard_sees_calls(guard) || !guard->unknown)
        return true;
    if (now_ns() - guard->activity.at < ACTIVITY_WINDOW)
        return false;
    struct activity now = read_activity(guard->thread->identity.tid);
    bool first_look = guard->activity.at == 0;
    guard->held_back = !first_look && may_be_in_transfer(guard, &now);
    guard->activity = now;
    return !first_look && !guard->held_back;
}

bool guard_saw_sleep(struct guard *guard)
{
    pid_t tid = guard->thread->identity.tid;
    struct proc_syscall call;
    guard->slept_in_call = true;
    if (guard_sees_calls(guard) || !guard->unknown || !proc_syscall(tid, &call))
        return false;
    const struct syscall_info *info = proc_identify_call(tid, proc_abi(tid), &call);
    if (!may_be_cut_short(info, call.arguments))
        return guard->held_back;
    guard->fragile_until = now_ns() + FRAGILE_FOR;
    return false;
}
