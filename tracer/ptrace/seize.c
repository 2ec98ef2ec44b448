/* A seize waits while the target execs, and an exec waits for the tracer to reap the threads that
 * it has killed. The kernel restarts the request after a handler, so the handler jumps out. */
#include "tracer/ptrace/seize.h"

#include "base/clock.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define PATIENCE_NS (20 * NS_PER_MS)
#define TIMER_SIGNAL SIGRTMIN

static sigjmp_buf escape;
static volatile sig_atomic_t waiting;

static void give_up(int signal)
{
    (void)signal;
    if (waiting)
        siglongjmp(escape, 1);
}

static int request(pid_t tid, unsigned long options)
{
    if (sigsetjmp(escape, 0))
        return EINTR;
    waiting = true;
    return ptrace(PTRACE_SEIZE, tid, 0, options) == 0 ? 0 : errno;
}

int seize(pid_t tid, unsigned long options)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TIMER_SIGNAL};
    struct itimerspec period = {ns_to_timespec(PATIENCE_NS), ns_to_timespec(PATIENCE_NS)};
    timer_t timer;
    sigset_t signals;
    event._sigev_un._tid = gettid();
    sigemptyset(&signals);
    sigaddset(&signals, TIMER_SIGNAL);
    sigaction(TIMER_SIGNAL, &(struct sigaction){.sa_handler = give_up}, NULL);
    bool timed = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    if (timed)
        timer_settime(timer, 0, &period, NULL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    int result = request(tid, options);
    waiting = false;
    if (timed)
        timer_delete(timer);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return result;
}
