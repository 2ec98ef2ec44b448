/* Runs the engine on its own thread, which never writes to a terminal, pipe or file. */
#include "tracer/tracer.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/attach.h"
#include "tracer/backends/ptrace/calibrate.h"
#include "tracer/backends/ptrace/launch.h"
#include "tracer/backends/ptrace/leave.h"
#include "tracer/os/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The engine can be stuck in the kernel, reading the memory of a process that is stuck itself. */
#define ANSWER_WITHIN_NS (8 * NS_PER_S)

enum request { REQUEST_NONE, REQUEST_FLUSH, REQUEST_SIGNAL, REQUEST_PAUSE, REQUEST_FINISH };

struct tracer {
    struct engine engine;
    struct launcher launcher;
    struct calibration calibration;
    pthread_t thread, nanny;
    bool has_nanny;
    bool has_thread, finished, stuck;
    int news[2];
    struct event_sink sink; /* none once a stuck engine has been given up on */
    pthread_mutex_t sink_lock;

    pthread_mutex_t lock;
    pthread_cond_t answered;
    _Atomic enum request request;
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

static void tell_news(struct tracer *tracer)
{
    /* If the pipe is full, there is news enough. */
    UNUSED ssize_t written = write(tracer->news[1], "", 1);
}

static void note_command(struct engine *engine, int wait_status)
{
    struct tracer *tracer = CONTAINER_OF(engine, struct tracer, engine);
    pthread_mutex_lock(&tracer->lock);
    tracer->status.command_stop_signal = WIFSTOPPED(wait_status) ? WSTOPSIG(wait_status) : 0;
    if (WIFEXITED(wait_status) || WIFSIGNALED(wait_status)) {
        tracer->status.command_ended = true;
        tracer->status.command_wait_status = wait_status;
    }
    pthread_mutex_unlock(&tracer->lock);
    tell_news(tracer);
}

/* A newer request, made after this one was given up on, stays. */
static void answer(struct tracer *tracer, enum request request)
{
    pthread_mutex_lock(&tracer->lock);
    tracer->started = true;
    atomic_compare_exchange_strong(&tracer->request, &request, REQUEST_NONE);
    tracer->status.filtered = tracer->engine.filtered;
    pthread_cond_broadcast(&tracer->answered);
    pthread_mutex_unlock(&tracer->lock);
}

static void answer_routine_request(struct tracer *tracer)
{
    struct engine *engine = &tracer->engine;
    enum request request = tracer->request;
    if (request == REQUEST_FLUSH) {
        engine_drain(engine);
        engine_flush(engine);
    } else if (request == REQUEST_SIGNAL) {
        const struct traced_process *process;
        LIST_FOREACH (process, &engine->all_processes, all) {
            if (engine->filtered && process->process.identity.pid != tracer->command)
                kill(process->process.identity.pid, tracer->signal_to_send);
        }
    } else {
        return;
    }
    answer(tracer, request);
}

static void trace_until_told(struct tracer *tracer)
{
    struct engine *engine = &tracer->engine;
    for (bool ended = false; tracer->request < REQUEST_PAUSE; answer_routine_request(tracer)) {
        if (!ended && !engine->counted_processes && !engine->unclaimed.count && !engine->command) {
            pthread_mutex_lock(&tracer->lock);
            tracer->status.ended = ended = true;
            pthread_mutex_unlock(&tracer->lock);
            tell_news(tracer);
        }
        engine_serve(engine, calibration_continue(&tracer->calibration, &engine->clocks));
    }
}

static void relay_until_all_end(struct tracer *tracer)
{
    struct engine *engine = &tracer->engine;
    engine_drain(engine);
    tracer->survivors = hash_get_n_entries(engine->processes);
    answer(tracer, REQUEST_FINISH);
    while (engine->waiter.has_children) {
        engine_serve(engine, NEVER);
        size_t left = hash_get_n_entries(engine->processes);
        if (!left)
            engine_drain(engine);
        tracer->survivors = MAX(left, engine->waiter.has_children && tracer->survivors);
        answer_routine_request(tracer);
    }
    tracer->survivors = 0;
    tell_news(tracer);
}

static void *run_engine(void *argument)
{
    struct tracer *tracer = argument;
    struct engine *engine = &tracer->engine;
    engine->tid = gettid();
    engine->releasing = false;
    engine->next_tick_ns = 0;
    waiter_init(&engine->waiter);
    if (!engine->clocks.null_call_ns)
        calibration_begin(&tracer->calibration, &engine->clocks, tracer->command != 0);
    tracer->error = tracer->command
                        ? launcher_start(&tracer->launcher, engine, &tracer->exit_status)
                        : attach(engine);
    bool failed = tracer->error;
    answer(tracer, REQUEST_NONE);
    if (!failed) {
        trace_until_told(tracer);
        stop_counting(engine, tracer->request == REQUEST_PAUSE);
        if (engine->filtered)
            relay_until_all_end(tracer);
        else
            prepare_to_let_go(engine);
    }
    waiter_end();
    return NULL;
}

static int start_thread(pthread_t *thread, void *(*body)(void *), struct tracer *tracer)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, body, tracer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static void claim_resources(void)
{
    /* An ignored SIGCHLD is never sent, and the engine sleeps on it. */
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
    tracer->engine.command_changed = note_command;
    tracer->news[0] = tracer->news[1] = -1;
    tracer->sink = sink;
    pthread_mutex_init(&tracer->sink_lock, NULL);
    tracer->error = engine_open(&tracer->engine, options, (struct event_sink){pass_on, tracer});
    if (!tracer->error)
        tracer->error = explain_unusable_proc();
    if (!tracer->error && options->command)
        tracer->error = launcher_fork(&tracer->launcher, &tracer->engine);
    tracer->command = tracer->launcher.pid;
    claim_resources();
    if (!tracer->error && pipe2(tracer->news, O_CLOEXEC | O_NONBLOCK) != 0)
        tracer->error = format_text("cannot make a pipe: %s", strerror(errno));
    return tracer;
}

static struct timespec answer_deadline(void)
{
    return ns_to_timespec(clock_ns(CLOCK_REALTIME) + ANSWER_WITHIN_NS);
}

static void join_engine(struct tracer *tracer)
{
    struct timespec deadline = answer_deadline();
    if (!tracer->has_thread)
        return;
    tracer->has_thread = false;
    tracer->stuck = pthread_timedjoin_np(tracer->thread, NULL, &deadline) != 0;
    if (tracer->stuck) {
        engine_warn(&tracer->engine,
                    "the target is stuck in the kernel; its last calls are missing");
        pthread_mutex_lock(&tracer->sink_lock);
        tracer->sink.deliver = NULL;
        pthread_mutex_unlock(&tracer->sink_lock);
        return;
    }
    /* The kernel detaches a moment after it wakes the joiner. */
    while (syscall(SYS_tgkill, getpid(), tracer->engine.tid, 0) == 0 && !tracer->engine.filtered &&
           clock_ns(CLOCK_REALTIME) < timespec_to_ns(deadline))
        usleep(20);
    tracer->engine.tid = 0;
    tracer->request = REQUEST_NONE;
    forget_tracees(&tracer->engine);
}

char *tracer_start(struct tracer *tracer, int *exit_status)
{
    tracer->started = false;
    if (!tracer->error) {
        int error = start_thread(&tracer->thread, run_engine, tracer);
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
        join_engine(tracer);
    *exit_status = tracer->exit_status;
    return failure;
}

int tracer_descriptor(const struct tracer *tracer)
{
    return tracer->news[0];
}

struct tracer_status tracer_status(struct tracer *tracer)
{
    char news[256];
    while (read(tracer->news[0], news, sizeof news) > 0)
        continue;
    size_t survivors = tracer->survivors;
    pthread_mutex_lock(&tracer->lock);
    struct tracer_status status = tracer->status;
    pthread_mutex_unlock(&tracer->lock);
    status.processes = tracer->engine.counted_processes;
    status.threads = tracer->engine.counted_threads;
    status.survivors = survivors;
    return status;
}

static void ask(struct tracer *tracer, enum request request)
{
    struct timespec deadline = answer_deadline();
    pthread_mutex_lock(&tracer->lock);
    tracer->request = request;
    engine_wake(&tracer->engine);
    while (tracer->request != REQUEST_NONE &&
           pthread_cond_timedwait(&tracer->answered, &tracer->lock, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&tracer->lock);
}

static void end_engine(struct tracer *tracer, enum request request)
{
    tracer->request = request;
    engine_wake(&tracer->engine);
    join_engine(tracer);
}

void tracer_flush(struct tracer *tracer)
{
    if (tracer->has_thread && !tracer->finished)
        ask(tracer, REQUEST_FLUSH);
}

void tracer_pause(struct tracer *tracer)
{
    if (!tracer->command)
        end_engine(tracer, REQUEST_PAUSE);
}

char *tracer_resume(struct tracer *tracer)
{
    int exit_status;
    if (tracer->has_thread || tracer->stuck || tracer->finished)
        return NULL;
    if (tracer->engine.acquaintances.count)
        return tracer_start(tracer, &exit_status);
    tracer->status.ended = true;
    tell_news(tracer);
    return NULL;
}

/* Once the command is no tracee, it is still our child. */
static void *mind_command(void *argument)
{
    struct tracer *tracer = argument;
    int status;
    while (waitpid(tracer->command, &status, WUNTRACED | WCONTINUED) > 0)
        note_command(&tracer->engine, status);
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
    end_engine(tracer, REQUEST_FINISH);
    if (tracer->engine.command)
        tracer->has_nanny = start_thread(&tracer->nanny, mind_command, tracer) == 0;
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
        engine_wake(&tracer->engine);
    }
}

void tracer_free(struct tracer *tracer)
{
    tracer_finish(tracer);
    join_engine(tracer);
    launcher_dismiss(&tracer->launcher);
    /* A thread that is still waiting keeps the tracer until lattrace exits. */
    if (tracer->stuck || (tracer->has_nanny && !tracer_status(tracer).command_ended))
        return;
    if (tracer->has_nanny)
        pthread_join(tracer->nanny, NULL);
    calibration_end(&tracer->calibration);
    engine_close(&tracer->engine);
    close(tracer->news[0]);
    close(tracer->news[1]);
    free(tracer->error);
    free(tracer);
}
