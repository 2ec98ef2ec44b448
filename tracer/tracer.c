/* Runs the tracer thread, which never writes to a terminal, pipe or file. */
#include "tracer/tracer.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/attach.h"
#include "tracer/backends/ptrace/calibrate.h"
#include "tracer/backends/ptrace/detach.h"
#include "tracer/backends/ptrace/launch.h"
#include "tracer/backends/ptrace/loop.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/os/refusal.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The tracer thread can be stuck in the kernel, reading the memory of a process that is stuck
 * itself. */
#define ANSWER_WITHIN_NS (8 * NS_PER_S)

enum tracer_request { REQUEST_NONE, REQUEST_FLUSH, REQUEST_SIGNAL, REQUEST_PAUSE, REQUEST_FINISH };

struct tracer {
    struct ptracer ptracer;
    struct launcher launcher;
    struct calibration calibration;
    pthread_t thread, command_waiter;
    bool has_command_waiter;
    bool has_thread, finished, stuck;
    int status_pipe[2];
    struct event_sink sink; /* none once a stuck tracer thread has been given up on */
    pthread_mutex_t sink_lock;

    pthread_mutex_t lock;
    pthread_cond_t answered;
    _Atomic enum tracer_request request;
    int signal_to_send;
    bool started;
    char *error;
    int exit_status;
    pid_t command;
    struct tracer_status status;
    atomic_size_t survivors;
};

static void pass_on(void *receiver, const struct event *event)
{
    struct tracer *tracer = receiver;
    pthread_mutex_lock(&tracer->sink_lock);
    if (tracer->sink.deliver)
        emit(&tracer->sink, event);
    pthread_mutex_unlock(&tracer->sink_lock);
}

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

/* A newer request, made after this one was given up on, stays. */
static void answer(struct tracer *tracer, enum tracer_request request)
{
    pthread_mutex_lock(&tracer->lock);
    tracer->started = true;
    atomic_compare_exchange_strong(&tracer->request, &request, REQUEST_NONE);
    tracer->status.filtered = tracer->ptracer.trace.filtered;
    pthread_cond_broadcast(&tracer->answered);
    pthread_mutex_unlock(&tracer->lock);
}

static void answer_routine_request(struct tracer *tracer)
{
    struct ptracer *ptracer = &tracer->ptracer;
    enum tracer_request request = tracer->request;
    if (request == REQUEST_FLUSH) {
        loop_drain(ptracer);
        trace_flush(&ptracer->trace);
    } else if (request == REQUEST_SIGNAL) {
        const struct process *process;
        LIST_FOREACH (process, &ptracer->trace.processes, link) {
            if (ptracer->trace.filtered && process->identity.pid != tracer->command)
                kill(process->identity.pid, tracer->signal_to_send);
        }
    } else {
        return;
    }
    answer(tracer, request);
}

static void trace_until_asked_to_end(struct tracer *tracer)
{
    struct ptracer *ptracer = &tracer->ptracer;
    for (bool ended = false; tracer->request < REQUEST_PAUSE; answer_routine_request(tracer)) {
        if (!ended && !ptracer->trace.counted_processes && !ptracer->early_stops.count &&
            !ptracer->command) {
            pthread_mutex_lock(&tracer->lock);
            tracer->status.ended = ended = true;
            pthread_mutex_unlock(&tracer->lock);
            signal_status_change(tracer);
        }
        loop_once(ptracer, calibration_continue(&tracer->calibration, &ptracer->clocks));
    }
}

static void serve_filter_until_all_end(struct tracer *tracer)
{
    struct ptracer *ptracer = &tracer->ptracer;
    loop_drain(ptracer);
    tracer->survivors = hash_get_n_entries(ptracer->trace.processes_by_id);
    answer(tracer, REQUEST_FINISH);
    while (ptracer->waiter.has_children) {
        loop_once(ptracer, NEVER);
        size_t left = hash_get_n_entries(ptracer->trace.processes_by_id);
        if (!left)
            loop_drain(ptracer);
        tracer->survivors = MAX(left, ptracer->waiter.has_children && tracer->survivors);
        answer_routine_request(tracer);
    }
    tracer->survivors = 0;
    signal_status_change(tracer);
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
    tracer->error = tracer->command
                        ? launcher_start(&tracer->launcher, ptracer, &tracer->exit_status)
                        : attach(ptracer);
    bool failed = tracer->error;
    answer(tracer, REQUEST_NONE);
    if (!failed) {
        trace_until_asked_to_end(tracer);
        stop_counting(ptracer, tracer->request == REQUEST_PAUSE);
        if (ptracer->trace.filtered)
            serve_filter_until_all_end(tracer);
        else
            prepare_to_detach(ptracer);
    }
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
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

struct tracer *tracer_new(const struct trace_options *options, struct event_sink sink)
{
    struct tracer *tracer = NEW(struct tracer);
    pthread_mutex_init(&tracer->lock, NULL);
    pthread_cond_init(&tracer->answered, NULL);
    tracer->exit_status = EXIT_LATTRACE_FAILED;
    tracer->ptracer.command_changed = note_command;
    tracer->status_pipe[0] = tracer->status_pipe[1] = -1;
    tracer->sink = sink;
    pthread_mutex_init(&tracer->sink_lock, NULL);
    tracer->ptracer.trace = (struct trace){
        .options = options,
        .sink = {pass_on, tracer},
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
    if (!tracer->error && pipe2(tracer->status_pipe, O_CLOEXEC | O_NONBLOCK) != 0)
        tracer->error = format_text("cannot make a pipe: %s", strerror(errno));
    return tracer;
}

static struct timespec answer_deadline(void)
{
    return ns_to_timespec(clock_ns(CLOCK_REALTIME) + ANSWER_WITHIN_NS);
}

static void join_tracer_thread(struct tracer *tracer)
{
    struct timespec deadline = answer_deadline();
    if (!tracer->has_thread)
        return;
    tracer->has_thread = false;
    tracer->stuck = pthread_timedjoin_np(tracer->thread, NULL, &deadline) != 0;
    if (tracer->stuck) {
        emit_warning(&tracer->ptracer.trace,
                     "the target is stuck in the kernel; its last calls are missing");
        pthread_mutex_lock(&tracer->sink_lock);
        tracer->sink.deliver = NULL;
        pthread_mutex_unlock(&tracer->sink_lock);
        return;
    }
    /* The kernel detaches a moment after it wakes the joiner. */
    while (syscall(SYS_tgkill, getpid(), tracer->ptracer.trace.tracer_tid, 0) == 0 &&
           !tracer->ptracer.trace.filtered && clock_ns(CLOCK_REALTIME) < timespec_to_ns(deadline))
        usleep(20);
    tracer->ptracer.trace.tracer_tid = 0;
    tracer->request = REQUEST_NONE;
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
    if (tracer->has_thread) {
        pthread_mutex_lock(&tracer->lock);
        while (!tracer->started)
            pthread_cond_wait(&tracer->answered, &tracer->lock);
        pthread_mutex_unlock(&tracer->lock);
    }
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

static void ask(struct tracer *tracer, enum tracer_request request)
{
    struct timespec deadline = answer_deadline();
    pthread_mutex_lock(&tracer->lock);
    tracer->request = request;
    trace_wake(&tracer->ptracer.trace);
    while (tracer->request != REQUEST_NONE &&
           pthread_cond_timedwait(&tracer->answered, &tracer->lock, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&tracer->lock);
}

static void end_tracer_thread(struct tracer *tracer, enum tracer_request request)
{
    tracer->request = request;
    trace_wake(&tracer->ptracer.trace);
    join_tracer_thread(tracer);
}

void tracer_flush(struct tracer *tracer)
{
    if (tracer->has_thread && !tracer->finished)
        ask(tracer, REQUEST_FLUSH);
}

void tracer_pause(struct tracer *tracer)
{
    if (!tracer->command)
        end_tracer_thread(tracer, REQUEST_PAUSE);
}

char *tracer_resume(struct tracer *tracer)
{
    int exit_status;
    if (tracer->has_thread || tracer->stuck || tracer->finished)
        return NULL;
    if (tracer->ptracer.previously_attached.count)
        return tracer_start(tracer, &exit_status);
    tracer->status.ended = true;
    signal_status_change(tracer);
    return NULL;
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

void tracer_finish(struct tracer *tracer)
{
    if (!tracer->has_thread || tracer->finished)
        return;
    tracer->finished = true;
    if (tracer->status.filtered) {
        ask(tracer, REQUEST_FINISH);
        return;
    }
    end_tracer_thread(tracer, REQUEST_FINISH);
    if (tracer->ptracer.command)
        tracer->has_command_waiter =
            start_thread(&tracer->command_waiter, wait_for_command, tracer) == 0;
}

void tracer_signal_survivors(struct tracer *tracer, int signal)
{
    pthread_mutex_lock(&tracer->lock);
    if (tracer->command && !tracer->status.command_ended)
        kill(tracer->command, signal);
    pthread_mutex_unlock(&tracer->lock);
    tracer->signal_to_send = signal;
    if (tracer->survivors) {
        tracer->request = REQUEST_SIGNAL;
        trace_wake(&tracer->ptracer.trace);
    }
}

void tracer_free(struct tracer *tracer)
{
    tracer_finish(tracer);
    join_tracer_thread(tracer);
    launcher_dismiss(&tracer->launcher);
    /* A thread that is still waiting keeps the tracer until lattrace exits. */
    if (tracer->stuck || (tracer->has_command_waiter && !tracer_status(tracer).command_ended))
        return;
    if (tracer->has_command_waiter)
        pthread_join(tracer->command_waiter, NULL);
    calibration_end(&tracer->calibration);
    trace_close(&tracer->ptracer.trace);
    close(tracer->status_pipe[0]);
    close(tracer->status_pipe[1]);
    free(tracer->error);
    free(tracer);
}
