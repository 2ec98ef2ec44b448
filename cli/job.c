#include "cli/job.h"

#include "base/memory.h"
#include "cli/console.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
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

static sigset_t stop_signals(void)
{
    return signal_set((const int[]){SIGTSTP, SIGTTIN, SIGTTOU, 0});
}

static int watch(sigset_t set)
{
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void survive_failed_writes(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

struct job job_begin(bool has_command)
{
    survive_failed_writes();

    /* Blocked signals are queued even if they are ignored, as SIGINT is in the background of a
     * script. But SIGHUP is ignored only on purpose, by nohup. */
    sigset_t taken =
        signal_set((const int[]){SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGWINCH, SIGCONT, 0});
    if (!is_ignored(SIGHUP))
        sigaddset(&taken, SIGHUP);

    /* These may be meant for a whole job, and a filtered command would die with lattrace. */
    if (has_command) {
        sigset_t unheeded = signal_set((const int[]){SIGUSR2, SIGALRM, 0});
        for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
            sigaddset(&unheeded, number);
        pthread_sigmask(SIG_BLOCK, &unheeded, NULL);
    }
    return (struct job){.signals = watch(taken), .stops = watch(stop_signals())};
}

void job_end(struct job *job)
{
    close(job->signals);
    close(job->stops);
}

struct job_signal job_next_signal(const struct job *job)
{
    struct signalfd_siginfo signal;
    if (read(job->signals, &signal, sizeof signal) != sizeof signal)
        return (struct job_signal){0};
    return (struct job_signal){(int)signal.ssi_signo, signal.ssi_code == SI_KERNEL};
}

void job_stop(void)
{
    sigset_t stops = stop_signals();
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
}

/* Ctrl-Z reaches lattrace as well, but a program that suspends itself may signal only itself. Any
 * other stop is left to whoever caused it: a stopped lattrace could not pass on their SIGCONT. */
void job_notice_command_stop(int signal)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (signal == SIGTSTP && is_in_foreground(terminal))
        kill(getpid(), SIGTSTP);
}

int job_mirror_status(int wait_status)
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

struct lent_terminal job_hide_terminal(void)
{
    struct lent_terminal lent = {{-1, -1, -1}};
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (isatty(descriptor)) {
            lent.saved[descriptor] = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
            dup2(nothing, descriptor);
        }
    }
    return lent;
}

void job_return_terminal(struct lent_terminal lent)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++) {
        if (lent.saved[descriptor] >= 0) {
            dup2(lent.saved[descriptor], descriptor);
            close(lent.saved[descriptor]);
        }
    }
}
