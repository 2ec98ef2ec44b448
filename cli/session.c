#include "cli/session.h"

#include "base/clock.h"
#include "tracer/os/shortage.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void update_status(struct session *session)
{
    struct tracer_status old = session->status;
    session->status = tracer_status(session->tracer);
    if (session->status.command_stop_signal && !old.command_stop_signal)
        job_notice_command_stop(session->status.command_stop_signal);
    /* A stop signal that is still pending is one that the command caught or ignored. */
    if (session->status.command_ended && !old.command_ended)
        job_forget_stops(&session->job);
}

/* A command needs its tracer in order to stop, or to run its handler for Ctrl-Z. */
static bool may_stop(const struct session *session)
{
    const struct tracer_status *status = &session->status;
    return !session->options->trace.command || status->command_ended || status->command_stop_signal;
}

bool session_wait(struct session *session, int64_t deadline_ns, bool tracing)
{
    struct pollfd watched[] = {
        {.fd = tracer_descriptor(session->tracer)},
        {.fd = outputs_descriptor(session->outputs)},
        {.fd = tracing ? recorder_descriptor(session->collector.recorder) : -1},
        {.fd = session->live ? live_descriptor(session->live) : -1},
    };
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        watched[i].events = POLLIN;

    int64_t left_ns = deadline_ns - now_ns();
    struct timespec timeout = ns_to_timespec(MAX(left_ns, 0));
    job_poll(&session->job, may_stop(session), watched, COUNT_OF(watched),
             deadline_ns == NEVER ? NULL : &timeout);
    update_status(session);
    return may_stop(session) && job_is_asked_to_stop(&session->job);
}

void session_stop(struct session *session)
{
    const struct tracer_status *status = &session->status;
    if (status->command_ended && (status->survivors || status->processes))
        console_error(session->console,
                      "what the command left running must wait while lattrace is stopped; "
                      "bg lets it go on");
    console_clear_status(session->console);
    outputs_wait(session->outputs, 100);
    job_stop(&session->job);
}

void session_forward_signal(struct session *session, struct job_signal signal)
{
    /* Descendants that outlive the command have probably left the terminal's process group. */
    if (!signal.from_terminal || session->status.command_ended)
        tracer_signal_survivors(session->tracer, signal.number);
}

static void create_tracer(struct session *session)
{
    const struct trace_options *trace = &session->options->trace;
    struct event_sink sink = recorder_sink(session->collector.recorder);
    if (session->live && trace->command) {
        struct saved_stdio stdio = job_redirect_stdio();
        session->tracer = tracer_new(trace, session->options->for_ns, sink);
        job_restore_stdio(stdio);
    } else {
        session->tracer = tracer_new(trace, session->options->for_ns, sink);
    }
}

static void close_live_view(struct session *session)
{
    live_close(session->live);
    session->live = NULL;
    console_release(session->console);
}

static char *start_tracer(struct session *session, int *exit_status)
{
    int failure = job_watch(&session->job, session->tracer);
    if (failure)
        return explain_thread_shortage()
                   ?: format_text("cannot start a thread: %s", strerror(failure));
    char *error = tracer_start(session->tracer, exit_status);
    session->start_ns = now_ns();
    if (error)
        job_end_watch(&session->job);
    return error;
}

static void finish_tracer(struct session *session)
{
    struct job_signal signal = job_end_watch(&session->job);
    session->ending_signal = signal.number;
    tracer_finish(session->tracer);
    /* On hangup the kernel signals only the session leader, which without lattrace would be the
     * command. */
    if (signal.number == SIGHUP && signal.from_terminal && getsid(0) == getpid()) {
        tracer_signal_command(session->tracer, SIGHUP);
        tracer_signal_command(session->tracer, SIGCONT);
    }
}

static int trace_and_report(struct session *session)
{
    int exit_status = EXIT_LATTRACE_FAILED;
    AUTO_FREE char *error = start_tracer(session, &exit_status);
    if (error) {
        close_live_view(session);
        collect(&session->collector, now_ns());
        console_error(session->console, "%s", error);
        outputs_wait(session->outputs, 5000);
        return W_EXITCODE(exit_status, 0);
    }
    update_status(session);
    trace_until_done(session);

    finish_tracer(session);
    int64_t end_ns = tracer_time(session->tracer);
    update_status(session);
    console_clear_status(session->console);
    collect_last(&session->collector, end_ns);
    if (session->interval_start_ns > session->start_ns)
        report_interval(session, end_ns);
    close_live_view(session);
    outputs_write_final(session->outputs, session->collector.total);

    if (!wait_for_shutdown(session))
        return W_EXITCODE(EXIT_LATTRACE_FAILED, 0);
    return session->options->trace.command ? session->status.command_wait_status : 0;
}

int run_session(const struct options *options, struct outputs *outputs)
{
    struct session session = {
        .options = options, .outputs = outputs, .console = outputs_console(outputs)};
    AUTO_FREE char *error = NULL;
    if (options->given[OPT_LIVE] && !(session.live = live_open(&options->report, &error))) {
        print_error("%s", error);
        return W_EXITCODE(EXIT_LATTRACE_FAILED, 0);
    }
    session.collector = collector_new(outputs, &options->recording);
    create_tracer(&session);
    session.job = job_begin(options->trace.command);

    int wait_status = trace_and_report(&session);

    tracer_free(session.tracer);
    collector_free(&session.collector);
    return wait_status;
}
