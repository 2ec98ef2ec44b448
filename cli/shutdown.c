/* After the final report: waits for its readers and for the launched processes. */
#include "cli/session.h"

#include "base/clock.h"

#include <signal.h>

/* A command that Ctrl-C is ending anyway needs no notice. */
#define NOTICE_DELAY_NS (200 * NS_PER_MS)
/* How long to wait for a stalled reader after SIGTERM or SIGHUP, and after any further signal. */
#define TERMINATED_TIMEOUT_NS (10 * NS_PER_S)
#define SIGNALLED_AGAIN_TIMEOUT_NS NS_PER_S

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

/* Returns whether a signal asked lattrace to exit. */
static bool handle_signals(struct session *session)
{
    bool signalled = false;
    for (struct job_signal signal; (signal = job_next_signal(&session->job)).number;) {
        if (signal.number == SIGCONT || signal.number == SIGWINCH || signal.number == SIGUSR1)
            continue;
        signalled = true;
        if (has_survivors(session))
            session_forward_signal(session, signal);
    }
    return signalled;
}

static int64_t first_timeout_ns(int ending_signal)
{
    return ending_signal == SIGTERM || ending_signal == SIGHUP ? TERMINATED_TIMEOUT_NS : 0;
}

bool wait_for_shutdown(struct session *session)
{
    int64_t start_ns = now_ns();
    int64_t notice_ns = start_ns + NOTICE_DELAY_NS;
    int64_t timeout_ns = first_timeout_ns(session->ending_signal);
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
        } else if (timeout_ns) {
            deadline_ns = MAX(start_ns, outputs.waiting_since_ns) + timeout_ns;
            if (now_ns() >= deadline_ns)
                return !outputs_abandon(session->outputs).failed;
        }
        if (session_wait(session, deadline_ns, false))
            session_stop(session);
        if (handle_signals(session))
            timeout_ns = SIGNALLED_AGAIN_TIMEOUT_NS;
    }
}
