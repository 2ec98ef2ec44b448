/* Runs the tracer thread, which never writes to a terminal, pipe or file. */
#include "tracer/tracer.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/attach.h"
#include "tracer/backends/ptrace/calibrate.h"
#include "tracer/backends/ptrace/detach.h"
#include "tracer/backends/ptrace/launch.h"
#include "tracer/backends/ptrace/loop.h"
#include "tracer/core/hooks.h"
#include "tracer/os/refusal.h"
#include "tracer/os/shortage.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Caches, and what takes one for each thread or file, heed the limit. */
enum { DESCRIPTORS_NEEDED = 48 };

/* --for counts from the exec, which is given this long as well. */
#define SLOW_EXEC_NS (2 * NS_PER_S)

struct tracer {
    struct ptracer ptracer;
    struct launcher launcher;
    struct calibration calibration;
    pid_t command;
    int64_t for_ns;
    pthread_t thread, command_waiter;
    bool has_thread, has_command_waiter;
    int status_pipe[2];

    /* Requests to the tracer thread, as is trace.ending. */
    atomic_bool pausing, flush_wanted;
    _Atomic uint64_t signals_to_send; /* bit 0 is signal 1 */

    _Atomic int64_t end_ns; /* when counting will end at the latest, or when it did */
    atomic_size_t survivors;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool started, flushed;
    char *error;
    int exit_status;
    struct tracer_status status;
};

static void signal_status_change(struct tracer *tracer)
{
    /* If the pipe is full, it is readable already. */
    UNUSED ssize_t written = write(tracer->status_pipe[1], "", 1);
}

static void note_command(struct ptracer *ptracer, int wait_status)
{
    struct tracer *tracer = CONTAINER_OF(ptracer, struct tracer, ptracer);
    pthread_mutex_lock(&tracer->lock);
    tracer->status.command_stop_signal = WIFSTOPPED(wait_status) ? WSTOPSIG(wait_status) : 0;
    if (WIFEXITED(wait_status) || WIFSIGNALED(wait_status)) {
        tracer->status.command_ended = true;
        tracer->status.command_wait_status = wait_status;
    }
    pthread_mutex_unlock(&tracer->lock);
    signal_status_change(tracer);
}

/* Sets a flag that the main thread may be waiting on. */
static void publish(struct tracer *tracer, bool *flag)
{
    pthread_mutex_lock(&tracer->lock);
    *flag = true;
    tracer->status.filtered = tracer->ptracer.trace.filtered;
    pthread_cond_broadcast(&tracer->changed);
    pthread_mutex_unlock(&tracer->lock);
    signal_status_change(tracer);
}

static void await(struct tracer *tracer, const bool *flag)
{
    pthread_mutex_lock(&tracer->lock);
    while (!*flag && !tracer->status.ended)
        pthread_cond_wait(&tracer->changed, &tracer->lock);
    pthread_mutex_unlock(&tracer->lock);
}

/* Once the command is no tracee, it is still our child. */
static void *wait_for_command(void *argument)
{
    struct tracer *tracer = argument;
    int status;
    while (waitpid(tracer->command, &status, WUNTRACED | WCONTINUED) > 0)
        note_command(&tracer->ptracer, status);
    return NULL;
}

static void start_command_waiter(struct tracer *tracer)
{
    if (tracer->ptracer.command && !tracer->has_command_waiter)
        tracer->has_command_waiter =
            start_thread(&tracer->command_waiter, wait_for_command, tracer) == 0;
}

static bool is_time_to_end(const struct tracer *tracer)
{
    return tracer->ptracer.trace.ending || (tracer->for_ns && now_ns() >= tracer->end_ns);
}

static bool has_work(const struct ptracer *ptracer)
{
    return ptracer->trace.counted_processes || ptracer->early_stops.count ||
           (ptracer->command && !ptracer->command_detached);
}

static void trace_until_end(struct tracer *tracer)
{
    struct ptracer *ptracer = &tracer->ptracer;
    while (has_work(ptracer) && !is_time_to_end(tracer) && !tracer->pausing) {
        int64_t calibration_ns = calibration_continue(&tracer->calibration, &ptracer->clocks);
        loop_once(ptracer, MIN(calibration_ns, tracer->end_ns));
        if (ptracer->command_detached)
            start_command_waiter(tracer);
        if (tracer->flush_wanted) {
            tracer->flush_wanted = false;
            loop_drain(ptracer);
            trace_flush(&ptracer->trace);
            publish(tracer, &tracer->flushed);
        }
    }
}

static void send_signals(struct tracer *tracer)
{
    uint64_t signals = atomic_exchange(&tracer->signals_to_send, 0);
    for (; signals; signals &= signals - 1) {
        const struct process *process;
        LIST_FOREACH (process, &tracer->ptracer.trace.processes, link) {
            if (process->identity.pid != tracer->command)
                kill(process->identity.pid, __builtin_ctzll(signals) + 1);
        }
    }
}

static void serve_filter_until_all_end(struct tracer *tracer)
{
    struct ptracer *ptracer = &tracer->ptracer;
    loop_drain(ptracer);
    tracer->survivors = hash_get_n_entries(ptracer->trace.processes_by_id);
    publish(tracer, &tracer->status.ended);
    while (ptracer->waiter.has_children) {
        loop_once(ptracer, NEVER);
        size_t left = hash_get_n_entries(ptracer->trace.processes_by_id);
        if (!left)
            loop_drain(ptracer);
        tracer->survivors = MAX(left, ptracer->waiter.has_children && tracer->survivors);
        send_signals(tracer);
    }
    tracer->survivors = 0;
}

static void trace_and_leave(struct tracer *tracer)
{
    struct ptracer *ptracer = &tracer->ptracer;
    trace_until_end(tracer);
    bool pausing = tracer->pausing;
    stop_counting(ptracer, pausing);
    if (!pausing)
        tracer->end_ns = now_ns();
    if (ptracer->trace.filtered)
        serve_filter_until_all_end(tracer);
    else
        prepare_to_detach(ptracer);
    if (!pausing)
        publish(tracer, &tracer->status.ended);
}

static void *run_tracer_thread(void *argument)
{
    struct tracer *tracer = argument;
    struct ptracer *ptracer = &tracer->ptracer;
    ptracer->trace.tracer_tid = gettid();
    set_patience(PATIENCE_SHORT);
    ptracer->trace.detaching = false;
    ptracer->trace.next_tick_ns = 0;
    waiter_init(&ptracer->waiter);
    if (!ptracer->clocks.null_call_ns)
        calibration_begin(&tracer->calibration, &ptracer->clocks, tracer->command != 0);
    int64_t launch_deadline_ns = tracer->for_ns ? now_ns() + tracer->for_ns + SLOW_EXEC_NS : NEVER;
    tracer->error = tracer->command ? launcher_start(&tracer->launcher, ptracer, launch_deadline_ns,
                                                     &tracer->exit_status)
                                    : attach(ptracer);
    bool failed = tracer->error;
    if (tracer->for_ns && tracer->end_ns == NEVER)
        tracer->end_ns = now_ns() + tracer->for_ns;
    publish(tracer, &tracer->started);
    if (!failed)
        trace_and_leave(tracer);
    waiter_end();
    return NULL;
}

static void prepare_process(void)
{
    /* An ignored SIGCHLD is never sent, and the tracer thread sleeps on it. */
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    signal(SIGCHLD, SIG_DFL);
}

struct tracer *tracer_new(const struct trace_options *options, int64_t for_ns,
                          struct event_sink sink)
{
    struct tracer *tracer = NEW(struct tracer);
    pthread_mutex_init(&tracer->lock, NULL);
    pthread_cond_init(&tracer->changed, NULL);
    tracer->for_ns = for_ns;
    tracer->end_ns = NEVER;
    tracer->exit_status = EXIT_LATTRACE_FAILED;
    tracer->ptracer.command_changed = note_command;
    tracer->status_pipe[0] = tracer->status_pipe[1] = -1;
    tracer->ptracer.trace = (struct trace){
        .options = options,
        .sink = sink,
        .backends = {[BACKEND_PTRACE] = {&ptrace_backend}, [BACKEND_INLINE] = {&inline_backend}},
        .observers = {[OBSERVER_TARGETS] = {&targets_observer},
                      [OBSERVER_STACKS] = {&stacks_observer},
                      [OBSERVER_CPU] = {&cpu_observer},
                      [OBSERVER_FAULTS] = {&faults_observer},
                      [OBSERVER_WAKEUPS] = {&wakeups_observer}}};
    tracer->error = trace_open(&tracer->ptracer.trace);
    if (!tracer->error)
        tracer->error = explain_unusable_proc();
    if (!tracer->error && options->command)
        tracer->error = launcher_fork(&tracer->launcher, &tracer->ptracer);
    tracer->command = tracer->launcher.pid;
    prepare_process();
    /* A shortage is the true cause of any error so far. */
    char *shortage = explain_descriptor_shortage(DESCRIPTORS_NEEDED) ?: explain_thread_shortage();
    if (shortage) {
        free(tracer->error);
        tracer->error = shortage;
    }
    if (!tracer->error && pipe2(tracer->status_pipe, O_CLOEXEC | O_NONBLOCK) != 0)
        tracer->error = format_text("cannot make a pipe: %s", strerror(errno));
    return tracer;
}

static void join_tracer_thread(struct tracer *tracer)
{
    if (!tracer->has_thread)
        return;
    tracer->has_thread = false;
    pthread_join(tracer->thread, NULL);
    /* The kernel detaches a moment after it wakes the joiner. */
    while (syscall(SYS_tgkill, getpid(), tracer->ptracer.trace.tracer_tid, 0) == 0)
        usleep(20);
    tracer->ptracer.trace.tracer_tid = 0;
    forget_tracees(&tracer->ptracer);
}

char *tracer_start(struct tracer *tracer, int *exit_status)
{
    tracer->started = false;
    if (!tracer->error) {
        int error = start_thread(&tracer->thread, run_tracer_thread, tracer);
        tracer->has_thread = !error;
        if (error)
            tracer->error = format_text("cannot start a thread: %s", strerror(error));
    }
    if (tracer->has_thread)
        await(tracer, &tracer->started);
    char *failure = tracer->error;
    tracer->error = NULL;
    if (failure)
        join_tracer_thread(tracer);
    *exit_status = tracer->exit_status;
    return failure;
}

int tracer_descriptor(const struct tracer *tracer)
{
    return tracer->status_pipe[0];
}

struct tracer_status tracer_status(struct tracer *tracer)
{
    char bytes[256];
    while (read(tracer->status_pipe[0], bytes, sizeof bytes) > 0)
        continue;
    size_t survivors = tracer->survivors;
    pthread_mutex_lock(&tracer->lock);
    struct tracer_status status = tracer->status;
    pthread_mutex_unlock(&tracer->lock);
    status.processes = tracer->ptracer.trace.counted_processes;
    status.threads = tracer->ptracer.trace.counted_threads;
    status.survivors = survivors;
    return status;
}

int64_t tracer_time(const struct tracer *tracer)
{
    int64_t now = now_ns(), end_ns = tracer->end_ns;
    return MIN(now, end_ns);
}

void tracer_flush(struct tracer *tracer)
{
    if (!tracer->has_thread)
        return;
    tracer->flushed = false;
    tracer->flush_wanted = true;
    trace_wake(&tracer->ptracer.trace);
    await(tracer, &tracer->flushed);
}

void tracer_pause(struct tracer *tracer)
{
    tracer->pausing = true;
    trace_wake(&tracer->ptracer.trace);
    join_tracer_thread(tracer);
    tracer->pausing = false;
}

char *tracer_resume(struct tracer *tracer)
{
    int exit_status;
    if (tracer->ptracer.previously_attached.count && !is_time_to_end(tracer))
        return tracer_start(tracer, &exit_status);
    publish(tracer, &tracer->status.ended);
    return NULL;
}

void tracer_end(struct tracer *tracer)
{
    tracer->ptracer.trace.ending = true;
    trace_wake(&tracer->ptracer.trace);
}

void tracer_finish(struct tracer *tracer)
{
    tracer_end(tracer);
    if (!tracer->has_thread)
        return;
    await(tracer, &tracer->status.ended);
    if (!tracer_status(tracer).filtered) {
        join_tracer_thread(tracer);
        start_command_waiter(tracer);
    }
}

void tracer_signal_command(struct tracer *tracer, int signal)
{
    pthread_mutex_lock(&tracer->lock);
    if (tracer->command && !tracer->status.command_ended)
        kill(tracer->command, signal);
    pthread_mutex_unlock(&tracer->lock);
}

void tracer_signal_survivors(struct tracer *tracer, int signal)
{
    tracer_signal_command(tracer, signal);
    tracer->signals_to_send |= UINT64_C(1) << (signal - 1);
    trace_wake(&tracer->ptracer.trace);
}

void tracer_free(struct tracer *tracer)
{
    tracer_finish(tracer);
    join_tracer_thread(tracer);
    launcher_dismiss(&tracer->launcher);
    if (tracer->has_command_waiter)
        pthread_join(tracer->command_waiter, NULL);
    calibration_end(&tracer->calibration);
    trace_close(&tracer->ptracer.trace);
    close(tracer->status_pipe[0]);
    close(tracer->status_pipe[1]);
    free(tracer->error);
    free(tracer);
}
