#include "tracer/backends/ptrace/launch.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/filter.h"
#include "tracer/backends/ptrace/loop.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/os/refusal.h"
#include "tracer/os/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_command(const struct ptracer *ptracer, int go, int failure)
{
    char *const *command = ptracer->trace.options->command;
    char word;
    if (TEMP_FAILURE_RETRY(read(go, &word, 1)) != 1)
        _exit(EXIT_LATTRACE_FAILED);
    if (filter_would_help(&ptracer->trace))
        load_filter(&ptracer->trace);
    execvp(command[0], command);
    int error = errno;
    _exit(write(failure, &error, sizeof error) > 0 ? EXIT_CANNOT_RUN : EXIT_LATTRACE_FAILED);
}

char *launcher_fork(struct launcher *launcher, const struct ptracer *ptracer)
{
    int go[2], failure[2];
    if (pipe2(go, O_CLOEXEC) != 0 || pipe2(failure, O_CLOEXEC | O_NONBLOCK) != 0 ||
        (launcher->pid = fork()) < 0) {
        launcher->pid = 0;
        return format_text("cannot start a process: %s", strerror(errno));
    }
    if (launcher->pid == 0) {
        close(go[1]);
        restore_descriptor_limit();
        become_command(ptracer, go[0], failure[1]);
    }
    close(go[0]);
    close(failure[1]);
    launcher->go = go[1];
    launcher->failure = failure[0];
    return NULL;
}

static void forget(struct launcher *launcher)
{
    close(launcher->go);
    close(launcher->failure);
    launcher->pid = 0;
}

void launcher_dismiss(struct launcher *launcher)
{
    if (!launcher->pid)
        return;
    kill(launcher->pid, SIGKILL);
    waitpid(launcher->pid, NULL, 0);
    forget(launcher);
}

static char *explain_failure(const struct launcher *launcher, const char *name, int *exit_status)
{
    int error;
    if (read(launcher->failure, &error, sizeof error) != sizeof error)
        return format_text("'%s' was killed before it could start", name);
    *exit_status = error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    const char *hint = "";
    if (error == ENOENT && !strchr(name, '/'))
        hint = strchr(name, ' ') ? "; give its arguments as separate words" : "; it is not in PATH";
    else if (error == ENOENT && access(name, F_OK) == 0)
        hint = "; the interpreter that it names is missing";
    return format_text("cannot run '%s': %s%s", name, strerror(error), hint);
}

char *launcher_start(struct launcher *launcher, struct ptracer *ptracer, int64_t deadline_ns,
                     int *exit_status)
{
    pid_t pid = launcher->pid;
    unsigned long options =
        ptrace_options(ptracer->trace.options, filter_would_help(&ptracer->trace));
    if (ptrace(PTRACE_SEIZE, pid, 0, options) != 0)
        return explain_launch_refusal(pid, errno);
    ptracer->command = pid;
    ptracer->launching = true;
    struct tracee *tracee = tracee_add(traced_process_add(ptracer, pid, getpid()), pid, false);
    tracee->thread.stop_reasons |= STOP_TO_LAUNCH;
    tracee_interrupt(tracee);
    bool told = write(launcher->go, "", 1) == 1;
    while (told && ptracer->launching && ptracer->command && !ptracer->trace.ending &&
           now_ns() < deadline_ns)
        loop_once(ptracer, deadline_ns);
    const char *name = ptracer->trace.options->command[0];
    char *error = NULL;
    if (ptracer->launching && told && ptracer->command) {
        kill(pid, SIGKILL);
        error =
            format_text("'%s' had not started when the trace ended; is it on a hung mount?", name);
    } else if (ptracer->launching) {
        error = explain_failure(launcher, name, exit_status);
    }
    ptracer->launching = false;
    forget(launcher);
    return error;
}
