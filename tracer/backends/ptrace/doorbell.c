/* The handler jumps out. That closes the gap between a check and the call, and also ends calls that
 * the kernel would restart whatever SA_RESTART says. */
#include "tracer/backends/ptrace/doorbell.h"

#include "base/clock.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BELL = SIGURG };

static __thread sigjmp_buf escape;
static __thread volatile sig_atomic_t guarding, rung;
static __thread timer_t timer;
static __thread bool has_timer;
static __thread int64_t armed_for_ns;

static void answer_bell(int signal)
{
    (void)signal;
    rung = true;
    if (guarding) {
        guarding = false;
        siglongjmp(escape, 1);
    }
}

bool doorbell_install(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = BELL};
    sigset_t bell;
    event._sigev_un._tid = gettid();
    sigemptyset(&bell);
    sigaddset(&bell, BELL);
    sigaction(BELL,
              &(struct sigaction){.sa_handler = answer_bell, .sa_flags = SA_RESTART | SA_NODEFER},
              NULL);
    pthread_sigmask(SIG_UNBLOCK, &bell, NULL);
    armed_for_ns = NEVER;
    return has_timer = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
}

void doorbell_remove(void)
{
    if (has_timer)
        timer_delete(timer);
}

void doorbell_ring(pid_t engine_tid)
{
    syscall(SYS_tgkill, getpid(), engine_tid, BELL);
}

bool doorbell_guard(int64_t deadline_ns, void (*block)(void *context), void *context)
{
    /* A timer that is set for earlier is left alone: it costs one needless return. */
    if (has_timer && deadline_ns < armed_for_ns) {
        armed_for_ns = deadline_ns;
        timer_settime(timer, TIMER_ABSTIME,
                      &(struct itimerspec){.it_value = ns_to_timespec(deadline_ns | 1)}, NULL);
    }
    if (sigsetjmp(escape, 0) == 0) {
        guarding = true;
        if (!rung) {
            block(context);
            guarding = false;
            return true;
        }
    }
    guarding = rung = false;
    armed_for_ns = NEVER;
    return false;
}
