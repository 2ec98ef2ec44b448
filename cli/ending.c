#include "cli/session.h"

#include "base/clock.h"

#include <signal.h>

/* A command that Ctrl-C is ending anyway needs no notice. */
#define NOTICE_DELAY_NS (200 * NS_PER_MS)
/* How long a reader may take nothing, after SIGTERM or SIGHUP and after any further signal. */
#define TERMINATED_PATIENCE_NS (10 * NS_PER_S)
#define URGED_PATIENCE_NS NS_PER_S

static bool command_runs(const struct session *session)
{
    return session->options->trace.command && !session->status.command_ended;
}

static bool has_survivors(const struct session *session)
{
    return command_runs(session) || session->status.survivors;
}

static void explain_wait(struct session *session)
{
    size_t survivors = session->status.survivors;
    if (survivors && session->status.filtered)
        console_notice(session->console,
                       "the trace is over; waiting for %zu process%s under the filter, which "
                       "cannot run without lattrace. Signals are now passed on",
                       survivors, survivors == 1 ? "" : "es");
    else
        console_notice(session->console,
                       "the trace is over; waiting for %s to end. Signals are now passed on",
                       session->options->trace.command[0]);
}

/* Returns whether lattrace has been urged to end. */
static bool take_signals(struct session *session)
{
    bool urged = false;
    for (struct job_signal signal; (signal = job_next_signal(&session->job)).number;) {
        if (signal.number == SIGCONT || signal.number == SIGWINCH || signal.number == SIGUSR1)
            continue;
        urged = true;
        if (has_survivors(session))
            session_pass_on(session, signal);
    }
    return urged;
}

static int64_t first_patience_ns(int ending_signal)
{
    return ending_signal == SIGTERM || ending_signal == SIGHUP ? TERMINATED_PATIENCE_NS : 0;
}

bool await_ending(struct session *session)
{
    int64_t start_ns = now_ns();
    int64_t notice_ns = start_ns + NOTICE_DELAY_NS;
    int64_t patience_ns = first_patience_ns(session->ending_signal);
    for (;;) {
        struct outputs_status outputs = outputs_check(session->outputs);
        int64_t deadline_ns = NEVER;
        if (has_survivors(session)) {
            if (now_ns() >= notice_ns) {
                explain_wait(session);
                notice_ns = NEVER;
            }
            deadline_ns = notice_ns;
        } else if (!outputs.writing) {
            return !outputs.failed;
        } else if (patience_ns) {
            deadline_ns = MAX(start_ns, outputs.waiting_since_ns) + patience_ns;
            if (now_ns() >= deadline_ns)
                return !outputs_abandon(session->outputs).failed;
        }
        if (session_wait(session, deadline_ns, false))
            session_stop(session);
        if (take_signals(session))
            patience_ns = URGED_PATIENCE_NS;
    }
}
