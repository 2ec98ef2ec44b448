#include "cli/job.h"

#include "base/memory.h"
#include "base/tty.h"
#include "tracer/os/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t signal_set(const int *numbers)
{
    sigset_t set;
    sigemptyset(&set);
    for (; *numbers; numbers++)
        sigaddset(&set, *numbers);
    return set;
}

/* This handler runs only inside job_poll's ppoll, to interrupt it. It queues the signal again for
 * job_next_signal, since the signal is blocked again on return. */
static void requeue_signal(int number, siginfo_t *signal, UNUSED void *context)
{
    syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, signal);
}

static void set_action(const sigset_t *set, struct sigaction action)
{
    sigfillset(&action.sa_mask);
    for (int number = 1; number < SIGRTMIN; number++) {
        if (sigismember(set, number) == 1)
            sigaction(number, &action, NULL);
    }
}

static void block_and_catch(const sigset_t *set)
{
    pthread_sigmask(SIG_BLOCK, set, NULL);
    set_action(set, (struct sigaction){.sa_sigaction = requeue_signal, .sa_flags = SA_SIGINFO});
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void ignore_write_signals(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* A shell ignores SIGINT in any background job, so it is handled anyway. An ignored SIGHUP means
 * nohup, and stays ignored. */
static sigset_t ending_signals(void)
{
    return signal_set((const int[]){SIGINT, SIGTERM, SIGQUIT, is_ignored(SIGHUP) ? 0 : SIGHUP, 0});
}

static const char *failure_message;

static void fail_at_once(UNUSED int number)
{
    UNUSED ssize_t written = write(STDERR_FILENO, failure_message, strlen(failure_message));
    _exit(EXIT_LATTRACE_FAILED);
}

void job_fail_on_signal(const char *message)
{
    static struct sigaction inherited[NSIG];
    sigset_t endings = ending_signals();
    if (message)
        failure_message = message;
    for (int number = 1; number < SIGRTMIN; number++) {
        if (sigismember(&endings, number) == 1)
            sigaction(number,
                      message ? &(struct sigaction){.sa_handler = fail_at_once}
                              : &inherited[number],
                      message ? &inherited[number] : NULL);
    }
}

struct job job_begin(bool has_command)
{
    ignore_write_signals();

    /* These may be sent to the whole process group. They must not kill lattrace, since a command
     * under the seccomp filter cannot run without it. */
    if (has_command) {
        sigset_t blocked = signal_set((const int[]){SIGUSR2, SIGALRM, 0});
        for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
            sigaddset(&blocked, number);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    }
    struct job job = {.signals = signal_set((const int[]){SIGUSR1, SIGWINCH, SIGCONT, 0}),
                      .endings = ending_signals(),
                      .has_command = has_command,
                      .stops = signal_set((const int[]){SIGTSTP, SIGTTIN, SIGTTOU, 0})};
    pthread_sigmask(SIG_BLOCK, &job.stops, NULL);
    for (int number = SIGTSTP; number <= SIGTTOU; number++) {
        if (is_ignored(number))
            sigdelset(&job.stops, number);
    }
    block_and_catch(&job.signals);
    block_and_catch(&job.endings);
    block_and_catch(&job.stops);
    return job;
}

static struct job_signal describe_signal(const siginfo_t *signal)
{
    return (struct job_signal){signal->si_signo, signal->si_code == SI_KERNEL};
}

static void *watch_for_ending(void *argument)
{
    struct job *job = argument;
    for (bool dismissed = false; !job->ending.number;) {
        siginfo_t signal;
        if (sigtimedwait(&job->endings, &signal, dismissed ? &(struct timespec){0} : NULL) < 0) {
            if (dismissed)
                return NULL;
        } else if (signal.si_pid == getpid()) {
            dismissed = true;
        } else if (!job->has_command || signal.si_signo != SIGQUIT || signal.si_code != SI_KERNEL) {
            /* Ctrl-\ is meant for the command: a JVM prints its threads and goes on. */
            job->ending = describe_signal(&signal);
        }
    }
    tracer_end(job->tracer);
    return NULL;
}

int job_watch(struct job *job, struct tracer *tracer)
{
    job->tracer = tracer;
    return start_thread(&job->watcher, watch_for_ending, job);
}

/* The watcher knows this signal by its sender. */
struct job_signal job_end_watch(struct job *job)
{
    pthread_kill(job->watcher, SIGINT);
    pthread_join(job->watcher, NULL);
    sigorset(&job->signals, &job->signals, &job->endings);
    return job->ending;
}

void job_poll(const struct job *job, bool accept_stops, struct pollfd *watched, size_t count,
              const struct timespec *timeout)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < SIGRTMIN; number++) {
        if (sigismember(&job->signals, number) == 1 ||
            (accept_stops && sigismember(&job->stops, number) == 1))
            sigdelset(&mask, number);
    }
    ppoll(watched, count, timeout, &mask);
}

struct job_signal job_next_signal(const struct job *job)
{
    siginfo_t signal;
    if (sigtimedwait(&job->signals, &signal, &(struct timespec){0}) < 0)
        return (struct job_signal){0};
    return describe_signal(&signal);
}

bool job_is_asked_to_stop(const struct job *job)
{
    sigset_t pending;
    sigpending(&pending);
    sigandset(&pending, &pending, &job->stops);
    return !sigisemptyset(&pending);
}

void job_forget_stops(const struct job *job)
{
    while (sigtimedwait(&job->stops, NULL, &(struct timespec){0}) > 0)
        continue;
}

void job_stop(const struct job *job)
{
    set_action(&job->stops, (struct sigaction){.sa_handler = SIG_DFL});
    pthread_sigmask(SIG_UNBLOCK, &job->stops, NULL);
    block_and_catch(&job->stops);
}

/* Ctrl-Z reaches lattrace as well, but a program that suspends itself may signal only itself, so
 * lattrace follows it. It does not follow other stops, because it could not pass on their SIGCONT
 * while stopped. */
void job_notice_command_stop(int signal)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (signal == SIGTSTP && is_in_foreground(terminal))
        kill(getpid(), SIGTSTP);
}

int job_exit_status(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    int number = WTERMSIG(wait_status);
    prctl(PR_SET_DUMPABLE, 0); /* lattrace's core would overwrite the command's */
    signal(number, SIG_DFL);
    sigset_t set = signal_set((const int[]){number, 0});
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    kill(getpid(), number);
    return 128 + number;
}

void reserve_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
    }
}

struct saved_stdio job_redirect_stdio(void)
{
    struct saved_stdio stdio = {{-1, -1, -1}};
    AUTO_CLOSE int null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (isatty(descriptor)) {
            stdio.saved[descriptor] = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
            dup2(null_device, descriptor);
        }
    }
    return stdio;
}

void job_restore_stdio(struct saved_stdio stdio)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (stdio.saved[descriptor] >= 0) {
            dup2(stdio.saved[descriptor], descriptor);
            close(stdio.saved[descriptor]);
        }
    }
}
