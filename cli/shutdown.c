/* After the final report: waits for its readers and for the launched processes. */
#include "cli/session.h"

#include "base/clock.h"

#include <signal.h>

/* A command that Ctrl-C is ending anyway needs no notice. */
#define NOTICE_DELAY_NS (200 * NS_PER_MS)
/* How long to wait for a stalled reader after SIGTERM or SIGHUP, and after any further signal. */
#define TERMINATED_TIMEOUT_NS (10 * NS_PER_S)
#define SIGNALLED_AGAIN_TIMEOUT_NS NS_PER_S
/* After Ctrl-C a reader may be a pager, but a file that makes no progress is on a hung mount. */
#define HUNG_FILE_NS (3 * NS_PER_S)

static bool command_runs(const struct session *session)
{
    return session->options->trace.command && !session->status.command_ended;
}

static bool has_survivors(const struct session *session)
{
    return command_runs(session) || session->status.survivors;
}

static void explain_wait(struct session *session, const char *unwritten_file)
{
    size_t survivors = session->status.survivors;
    if (!has_survivors(session))
        console_notice(session->console,
                       "the trace is over; waiting for the file system of %s. Ctrl-C gives up",
                       unwritten_file);
    else if (survivors && session->status.filtered)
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

/* How long outputs may go without progress, or 0 for ever. */
static int64_t timeout_ns(int ending_signal, bool signalled_again,
                          const struct outputs_status *outputs)
{
    if (signalled_again)
        return SIGNALLED_AGAIN_TIMEOUT_NS;
    if (ending_signal && outputs->unwritten_file && !outputs->awaits_reader)
        return HUNG_FILE_NS;
    return ending_signal == SIGTERM || ending_signal == SIGHUP ? TERMINATED_TIMEOUT_NS : 0;
}

bool wait_for_shutdown(struct session *session)
{
    int64_t start_ns = now_ns();
    bool explained = false, signalled_again = false;
    for (;;) {
        struct outputs_status outputs = outputs_check(session->outputs);
        int64_t deadline_ns = NEVER, progress_ns = MAX(start_ns, outputs.waiting_since_ns);
        int64_t patience_ns = timeout_ns(session->ending_signal, signalled_again, &outputs);
        if (!has_survivors(session) && !outputs.writing)
            return !outputs.failed;
        if (!has_survivors(session) && patience_ns) {
            deadline_ns = progress_ns + patience_ns;
            if (now_ns() >= deadline_ns)
                return !outputs_abandon(session->outputs).failed;
        } else if (!explained && (has_survivors(session) || outputs.unwritten_file)) {
            deadline_ns =
                outputs.unwritten_file ? progress_ns + HUNG_FILE_NS : start_ns + NOTICE_DELAY_NS;
            if (now_ns() >= deadline_ns) {
                explain_wait(session, outputs.unwritten_file);
                explained = true;
            }
        }
        if (session_wait(session, deadline_ns, false))
            session_stop(session);
        signalled_again |= handle_signals(session);
    }
}
