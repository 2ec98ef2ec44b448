/* The main loop while tracing: timers, signals, intervals and the status line. */
#include "cli/session.h"

#include "base/clock.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_PERIOD_NS (50 * NS_PER_MS)
#define SCREEN_PERIOD_NS NS_PER_S

/* Something that is done once a period. */
struct timer {
    int64_t due_ns;
    int64_t period_ns;
};

struct trace_loop {
    struct timer interval, screen;
    int64_t status_ns, status_calls; /* as of the last status line */
    bool done;
};

static struct timer timer_start(int64_t now, int64_t period_ns)
{
    return (struct timer){period_ns ? now + period_ns : NEVER, period_ns};
}

/* Missed periods are skipped, and later ones stay on the original schedule. */
static bool timer_fires(struct timer *timer, int64_t now)
{
    if (!timer->period_ns || now < timer->due_ns)
        return false;
    timer->due_ns += ((now - timer->due_ns) / timer->period_ns + 1) * timer->period_ns;
    return true;
}

static char *describe_tracees(const struct tracer_status *status)
{
    return format_text("%zu process%s, %zu thread%s", status->processes,
                       status->processes == 1 ? "" : "es", status->threads,
                       plural((int64_t)status->threads));
}

static void announce(struct session *session)
{
    const struct options *options = session->options;
    AUTO_FREE char *tracees = describe_tracees(&session->status);
    if (options->for_ns)
        console_notice(session->console, "tracing %s for %s", tracees,
                       format_duration(options->for_ns).text);
    else
        console_notice(session->console, "tracing %s; Ctrl-C ends the trace and reports", tracees);
}

/* A command, or a pipeline that prints what it reads, writes to the terminal at any moment. */
static bool has_terminal_to_itself(const struct options *options)
{
    struct stat output;
    bool piped = fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode);
    return !options->trace.command && !(piped && (options->recording.lines || options->every_ns));
}

static void show_status(struct session *session, struct trace_loop *loop, int64_t now)
{
    int64_t calls = recorder_calls(session->collector.recorder);
    double seconds = (double)(now - loop->status_ns) / NS_PER_S;
    int64_t rate = (int64_t)((double)(calls - loop->status_calls) / seconds);
    loop->status_ns = now;
    loop->status_calls = calls;

    long elapsed = (now - session->start_ns) / NS_PER_S;
    AUTO_FREE char *tracees = describe_tracees(&session->status);
    AUTO_FREE char *text = format_text("%ld:%02ld  %s", elapsed / 60, elapsed % 60, tracees);
    if (session->options->trace.calls)
        append_item(&text, ", ", "%s calls a second", format_count(rate).text);
    console_show_status(session->console, text);
}

static char *format_heading(int64_t from_ns, int64_t to_ns)
{
    char time_of_day[16];
    strftime(time_of_day, sizeof time_of_day, "%T", localtime(&(time_t){time(NULL)}));
    return format_text("%s, from %.2f s to %.2f s", time_of_day, (double)from_ns / NS_PER_S,
                       (double)to_ns / NS_PER_S);
}

void report_interval(struct session *session, int64_t end_ns)
{
    struct collector *collector = &session->collector;
    AUTO_FREE char *heading =
        format_heading(session->interval_start_ns - session->start_ns, end_ns - session->start_ns);
    outputs_write_interval(session->outputs, collector->interval, collector->total, heading);
    profile_free(collector->interval);
    collector->interval = profile_new();
    session->interval_start_ns = end_ns;
}

static void report_so_far(struct session *session)
{
    tracer_flush(session->tracer);
    int64_t now = tracer_time(session->tracer);
    collect(&session->collector, now);
    AUTO_FREE char *heading = format_heading(0, now - session->start_ns);
    const struct profile *total = session->collector.total;
    outputs_write_interval(session->outputs, total, total, heading);
}

static void run_timers(struct session *session, struct trace_loop *loop)
{
    int64_t now = now_ns();
    if (tracer_time(session->tracer) < now) {
        loop->done = true;
        return;
    }
    bool interval_due = timer_fires(&loop->interval, now);
    bool screen_due = timer_fires(&loop->screen, now);
    if (interval_due || (screen_due && session->live)) {
        tracer_flush(session->tracer);
        collect(&session->collector, tracer_time(session->tracer));
    } else {
        collect_if_needed(&session->collector, now);
    }

    if (interval_due)
        report_interval(session, now);
    if (screen_due && session->live) {
        live_show(session->live, session->collector.screen);
        session->collector.screen = profile_new();
    } else if (screen_due && has_terminal_to_itself(session->options)) {
        show_status(session, loop, now);
    }
}

/* SIGWINCH only ends the poll, after which the live view is redrawn. */
static void handle_signals(struct session *session)
{
    for (struct job_signal signal; (signal = job_next_signal(&session->job)).number;) {
        if (signal.number == SIGUSR1)
            report_so_far(session);
        else if (signal.number == SIGCONT && session->live)
            live_resume(session->live);
    }
}

/* A stopped tracer would freeze what it is attached to. */
static void suspend(struct session *session, struct trace_loop *loop)
{
    bool attached = !session->options->trace.command;
    if (attached)
        tracer_pause(session->tracer);
    if (session->live)
        live_suspend(session->live);
    session_stop(session);

    AUTO_FREE char *error = attached ? tracer_resume(session->tracer) : NULL;
    if (error) {
        console_error(session->console, "cannot go on tracing: %s", error);
        loop->done = true;
    } else if (session->live) {
        live_resume(session->live);
    }
}

static struct trace_loop begin(struct session *session)
{
    const struct options *options = session->options;
    if (!options->trace.command)
        announce(session);
    if (options->every_ns)
        session->collector.interval = profile_new();
    if (session->live) {
        session->collector.screen = profile_new();
        outputs_wait(session->outputs, 100);
        console_hold(session->console);
        live_resume(session->live);
    }
    int64_t now = session->interval_start_ns = session->start_ns;
    int64_t screen_ns = session->live && options->every_ns ? options->every_ns : SCREEN_PERIOD_NS;
    return (struct trace_loop){
        .interval = timer_start(now, options->every_ns),
        .screen = timer_start(now, screen_ns),
        .status_ns = now,
    };
}

static int64_t next_deadline(const struct session *session, const struct trace_loop *loop)
{
    int64_t lines_ns = session->options->recording.lines ? now_ns() + LINE_PERIOD_NS : NEVER;
    return MIN(lines_ns, MIN(loop->interval.due_ns, loop->screen.due_ns));
}

void trace_until_done(struct session *session)
{
    struct trace_loop loop = begin(session);
    while (!loop.done && !session->status.ended) {
        if (session_wait(session, next_deadline(session, &loop), true))
            suspend(session, &loop);
        handle_signals(session);
        if (session->live && live_descriptor(session->live) >= 0)
            loop.done |= !live_handle_input(session->live);
        loop.done |= outputs_check(session->outputs).failed;
        if (!loop.done && !session->status.ended)
            run_timers(session, &loop);
    }
}
