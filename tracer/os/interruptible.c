/* The signal handler calls siglongjmp. That closes the gap between a check and the call, and also
 * ends calls that the kernel would restart whatever SA_RESTART says. */
#include "tracer/os/interruptible.h"

#include "base/clock.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WAKE_SIGNAL = SIGURG };

static __thread sigjmp_buf escape;
static __thread volatile sig_atomic_t blocking, woken;
static __thread timer_t timer;
static __thread bool has_timer;
static __thread int64_t armed_for_ns;

static void on_wake_signal(int signal)
{
    (void)signal;
    woken = true;
    if (blocking) {
        blocking = false;
        siglongjmp(escape, 1);
    }
}

bool interruptible_init(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = WAKE_SIGNAL};
    sigset_t signals;
    event._sigev_un._tid = gettid();
    sigemptyset(&signals);
    sigaddset(&signals, WAKE_SIGNAL);
    sigaction(
        WAKE_SIGNAL,
        &(struct sigaction){.sa_handler = on_wake_signal, .sa_flags = SA_RESTART | SA_NODEFER},
        NULL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    armed_for_ns = NEVER;
    return has_timer = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
}

void interruptible_end(void)
{
    if (has_timer)
        timer_delete(timer);
}

void interruptible_wake(pid_t tid)
{
    syscall(SYS_tgkill, getpid(), tid, WAKE_SIGNAL);
}

bool interruptible_run(int64_t deadline_ns, void (*block)(void *context), void *context)
{
    /* A timer that is set for earlier is left alone: it costs one needless return. */
    if (has_timer && deadline_ns < armed_for_ns) {
        armed_for_ns = deadline_ns;
        timer_settime(timer, TIMER_ABSTIME,
                      &(struct itimerspec){.it_value = ns_to_timespec(deadline_ns | 1)}, NULL);
    }
    if (sigsetjmp(escape, 0) == 0) {
        blocking = true;
        if (!woken) {
            block(context);
            blocking = false;
            return true;
        }
    }
    blocking = woken = false;
    armed_for_ns = NEVER;
    return false;
}
