#include "tracer/policy/interruption.h"

#include "base/clock.h"
#include "tracer/core/timeout.h"
#include "tracer/os/descriptor.h"
#include "tracer/os/proc.h"
#include "tracer/policy/transfer.h"

#include <errno.h>
#include <linux/major.h>
#include <sys/sysmacros.h>
#include <termios.h>

/* A timeout that ends this much later is no different from a wait for a CPU. */
#define TOLERABLE_DELAY_NS (25 * NS_PER_MS)

enum { URING_REGISTERED_ARGUMENT = 1 << 6, PTY_MASTER_MINOR = 2 };

static struct interruption timed(int64_t timeout_ns, int64_t result)
{
    return (struct interruption){timeout_ns ? EFFECT_RENEWS_TIMEOUT : EFFECT_NONE, timeout_ns,
                                 result, 0};
}

static struct interruption cut_short(int64_t whole_result)
{
    return (struct interruption){.effect = EFFECT_CUTS_SHORT, .whole_result = whole_result};
}

static struct interruption by_timeout_argument(pid_t tid, const struct call *call)
{
    struct timeout timeout;
    int64_t result;
    bool relative = syscall_timeout_result(call->info, &result) &&
                    call_timeout(tid, call, &timeout) && !timeout.absolute;
    /* That timeout is in memory that was given to the kernel earlier. */
    bool hidden = call->info->id == SYSCALL_io_uring_enter &&
                  (call->arguments[3] & URING_REGISTERED_ARGUMENT);
    return timed(hidden ? UNMEASURED : relative ? timeout.ns : 0, result);
}

/* A wait for several events returns those that it has, and a submission returns its count. */
static struct interruption of_event_wait(pid_t tid, const struct call *call)
{
    enum syscall_id id = call->info->id;
    if (id == SYSCALL_io_uring_enter &&
        ((uint32_t)call->arguments[2] > 1 ||
         ((uint32_t)call->arguments[2] && (uint32_t)call->arguments[1])))
        return cut_short(0);
    if ((id == SYSCALL_io_getevents || (call->info->traits & TRAIT_RESTART_RENEWS_TIMEOUT)) &&
        call->arguments[1] > 1)
        return cut_short((int64_t)call->arguments[1]);
    return by_timeout_argument(tid, call);
}

static struct interruption of_socket_call(const struct thread *thread, const struct call *call,
                                          int socket)
{
    struct socket_settings settings =
        socket_settings(&thread->process->trace->policy->socket_timeouts, thread, call, socket);
    if (call->info->wait_rule == RULE_READ && settings.low_water > 1)
        return cut_short(settings.low_water);
    bool goes_on =
        call->info->id == SYSCALL_connect && !connects_locally(thread->identity.tid, call);
    return timed(settings.timeout_ns, goes_on ? -EINPROGRESS : -EAGAIN);
}

static void ask_terminal(int copy, void *settings)
{
    if (tcgetattr(copy, settings) != 0)
        ((struct termios *)settings)->c_lflag = ICANON;
}

static struct interruption of_device_read(const struct thread *thread, const struct call *call,
                                          dev_t device)
{
    struct termios settings = {0};
    if (major(device) == MEM_MAJOR || major(device) == MISC_MAJOR ||
        device == makedev(TTYAUX_MAJOR, PTY_MASTER_MINOR))
        return timed(0, 0);
    if (!descriptor_ask(thread->process->identity.pid, thread->identity.tid,
                        (int)call->arguments[0], ask_terminal, &settings, sizeof settings))
        return timed(UNMEASURED, 0);
    if (settings.c_lflag & ICANON)
        return timed(0, 0);
    if (settings.c_cc[VMIN] > 1)
        return cut_short(settings.c_cc[VMIN]);
    return timed(settings.c_cc[VMIN] ? 0 : settings.c_cc[VTIME] * NS_PER_S / 10, 0);
}

static struct interruption of_descriptor_call(const struct thread *thread, const struct call *call)
{
    pid_t tid = thread->identity.tid;
    struct descriptor_file file = descriptor_stat(tid, (int)call->arguments[0]);
    if (!file.mode || S_ISREG(file.mode) || S_ISBLK(file.mode))
        return (struct interruption){.effect = EFFECT_FAILS_REQUEST};
    if (call_never_blocks(tid, call))
        return timed(0, 0);
    if (S_ISSOCK(file.mode))
        return of_socket_call(thread, call, (int)call->arguments[0]);
    if (S_ISCHR(file.mode) && call->info->wait_rule == RULE_READ)
        return of_device_read(thread, call, file.device);
    return timed(0, 0);
}

/* Its restart_syscall may be fatal, and then the call itself is made again: see restart.c. */
static bool may_forbid_restart(const struct thread *thread)
{
    struct proc_status status;
    return !process_relies_on_filter(thread->process) &&
           proc_status(thread->identity.tid, &status) && has_foreign_filter(&status);
}

struct interruption interruption_of(const struct thread *thread, const struct call *call)
{
    pid_t tid = thread->identity.tid;
    uint32_t traits = call->info->traits;
    if (traits & TRAIT_RESTARTS_EXACTLY) {
        struct interruption again =
            traits & TRAIT_RESTART_BLOCK ? by_timeout_argument(tid, call) : timed(0, 0);
        again.effect = again.timeout_ns && may_forbid_restart(thread) ? again.effect : EFFECT_NONE;
        return again;
    }
    if (traits & (TRAIT_FALSE_EINTR | TRAIT_RESTART_RENEWS_TIMEOUT))
        return of_event_wait(tid, call);
    if (call_could_be_cut_short(tid, call))
        return cut_short(transfer_size(call));
    if (traits & (TRAIT_RECEIVE_TIMEOUT | TRAIT_SEND_TIMEOUT))
        return of_descriptor_call(thread, call);
    return (struct interruption){.effect = EFFECT_FAILS_REQUEST};
}

enum interrupt_effect current_interrupt_effect(const struct thread *thread)
{
    struct open_call *open = thread->calls.top;
    if (open->interrupt_effect == EFFECT_UNKNOWN) {
        struct interruption interruption = interruption_of(thread, &open->call);
        bool brief = interruption.timeout_ns > 0 && interruption.timeout_ns <= TOLERABLE_DELAY_NS;
        open->interrupt_effect = brief ? EFFECT_NONE : interruption.effect;
    }
    return open->interrupt_effect;
}

bool interrupt_would_harm(const struct thread *thread)
{
    enum open_call_state state = call_stack_state(&thread->calls);
    if (state != CALL_RUNNING && state != CALL_PRESUMED)
        return false;
    enum interrupt_effect effect = current_interrupt_effect(thread);
    return effect == EFFECT_RENEWS_TIMEOUT
               ? now_ns() - thread->calls.top->entered_after_ns > TOLERABLE_DELAY_NS
               : effect != EFFECT_NONE;
}
