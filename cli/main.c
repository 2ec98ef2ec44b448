#include "base/clock.h"
#include "cli/load.h"
#include "cli/session.h"
#include "tracer/doctor/doctor.h"
#include "tracer/observers/targets/now.h"
#include "tracer/os/shortage.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

/* The functions here return a wait status, since lattrace may have to die as its command did. */
#define SUCCEEDED 0
#define FAILED W_EXITCODE(EXIT_LATTRACE_FAILED, 0)

/* For the outputs, and a launch or an input. A trace needs more. */
enum { DESCRIPTORS_TO_START = 7 };

static int close_stdout(int wait_status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return wait_status;
    print_error("cannot write to stdout: %s", strerror(errno));
    return FAILED;
}

/* Ctrl-C ends lattrace as it would any program, but says so if that leaves a file unwritten. */
static bool finish_writing(struct outputs *outputs)
{
    const char *file = outputs_check(outputs).unwritten_file;
    if (!file)
        return outputs_wait(outputs, -1);
    AUTO_FREE char *message = format_error("cannot write to %s: it was still being written", file);
    job_fail_on_signal(message);
    bool written = outputs_wait(outputs, -1);
    job_fail_on_signal(NULL);
    return written;
}

static int report_loaded(const struct options *options, struct outputs *outputs)
{
    struct profile *profile = load_runs(options, outputs);
    if (!profile)
        return FAILED;
    outputs_write_final(outputs, profile);
    profile_free(profile);
    return finish_writing(outputs) ? SUCCEEDED : FAILED;
}

static int report_now(const struct options *options, struct outputs *outputs)
{
    struct collector collector = collector_new(outputs, &options->recording);
    AUTO_FREE char *error =
        explain_thread_shortage()
            ?: report_threads_now(&options->trace, recorder_sink(collector.recorder));
    collect(&collector, now_ns());
    if (error)
        console_error(outputs_console(outputs), "%s", error);
    else
        outputs_write_final(outputs, collector.total);
    collector_free(&collector);
    return finish_writing(outputs) && !error ? SUCCEEDED : FAILED;
}

static int run_with_outputs(struct options *options)
{
    raise_descriptor_limit();
    AUTO_FREE char *shortage = explain_descriptor_shortage(DESCRIPTORS_TO_START);
    if (shortage) {
        print_error("%s", shortage);
        return FAILED;
    }
    if (options->mode != MODE_TRACE)
        ignore_write_signals();
    struct outputs *outputs = outputs_open(options);
    if (!outputs)
        return FAILED;
    struct profile *baseline = options->baseline ? load_baseline(options, outputs) : NULL;
    options->report.baseline = baseline;

    int wait_status = options->baseline && !baseline ? FAILED
                      : options->mode == MODE_LOAD   ? report_loaded(options, outputs)
                      : options->mode == MODE_NOW    ? report_now(options, outputs)
                                                     : run_session(options, outputs);
    profile_free(baseline);
    outputs_close(outputs);
    return wait_status;
}

static int run(struct options *options)
{
    switch (options->mode) {
    case MODE_HELP:
        argp_help(&option_table, stdout, ARGP_HELP_STD_HELP, (char *)PACKAGE_NAME);
        return close_stdout(SUCCEEDED);
    case MODE_VERSION:
        puts(PACKAGE_STRING);
        return close_stdout(SUCCEEDED);
    case MODE_LIST_CALLS:
        for (size_t i = 0; selection_word(i); i++)
            puts(selection_word(i));
        return close_stdout(SUCCEEDED);
    case MODE_DOCTOR:
        signal(SIGCHLD, SIG_DFL);
        return close_stdout(W_EXITCODE(!run_doctor(stdout), 0));
    default:
        return run_with_outputs(options);
    }
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    struct options options;
    int wait_status = options_parse(&options, argc, argv) ? run(&options) : FAILED;
    options_free(&options);
    return job_exit_status(wait_status);
}
