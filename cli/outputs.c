#include "cli/outputs.h"

#include "base/tty.h"
#include "cli/destination.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A reader that is this far behind gets nothing more until the final report. */
enum { BACKLOG_LIMIT = 4 << 20 };

struct output {
    struct destination destination;
    enum format format;
    bool takes_reports;
    bool takes_lines;
    bool had_interval;
    bool missed_interval;
    bool failed;
};

struct outputs {
    const struct options *options;
    struct standard_streams standard;
    struct console console;
    ARRAY_OF(struct output) list;
    int events;    /* an epoll */
    bool finished; /* the final report is queued, so a reader may close its pipe */
};

/* Overwriting an input is allowed only with JSON, which loses none of its data. */
static bool overwrites_an_input(const struct options *options, const struct output *output)
{
    const struct destination *destination = &output->destination;
    bool is_input = options->baseline && destination_is_file(destination, options->baseline);
    for (size_t i = 0; i < options->loads.count; i++)
        is_input |= destination_is_file(destination, options->loads.items[i]);
    return is_input && output->format != FORMAT_JSON;
}

static bool add_output(struct outputs *outputs, const char *name)
{
    const struct options *options = outputs->options;
    struct output output = {.takes_reports = true};
    output.format = output_format(options, name);
    output.takes_lines =
        options->recording.lines && (output.format == FORMAT_TEXT || options->line_style.json);

    bool appends = output.format == FORMAT_TEXT || output.takes_lines;
    if (!name) {
        output.destination = destination_of_stream(outputs->standard.errors, "stderr");
    } else if (!destination_open(&output.destination, name, appends, &outputs->standard)) {
        print_error("cannot write to %s: %s", output.destination.name, strerror(errno));
        return false;
    }
    ARRAY_PUSH(&outputs->list, output);
    if (!overwrites_an_input(options, &output))
        return true;
    print_error("-o %s would overwrite an input; choose another name", name);
    return false;
}

/* If no output can take call lines, they go to stdout, or to stderr if stdout is in use. */
static void find_place_for_lines(struct outputs *outputs)
{
    bool stdout_taken = outputs->options->trace.command;
    ARRAY_FOREACH (output, &outputs->list) {
        if (output->takes_lines)
            return;
        stdout_taken |= output->destination.stream == outputs->standard.output;
    }
    struct output output = {
        .destination = stdout_taken ? destination_of_stream(outputs->standard.errors, "stderr")
                                    : destination_of_stream(outputs->standard.output, "stdout"),
        .takes_lines = true,
    };
    ARRAY_PUSH(&outputs->list, output);
}

static bool is_on_terminal(const struct output *output)
{
    return isatty(stream_descriptor(output->destination.stream));
}

static bool add_outputs(struct outputs *outputs)
{
    const struct options *options = outputs->options;
    if (!options->outputs.count && !add_output(outputs, options->trace.command ? NULL : "-"))
        return false;
    for (size_t i = 0; i < options->outputs.count; i++) {
        if (!add_output(outputs, options->outputs.items[i]))
            return false;
    }
    if (options->recording.lines)
        find_place_for_lines(outputs);
    ARRAY_FOREACH (output, &outputs->list) {
        if (options->given[OPT_LIVE] && output->takes_lines && is_on_terminal(output)) {
            print_error("--live needs the whole screen: send the lines of -C or --slow to a file "
                        "with -o FILE.txt");
            return false;
        }
    }
    return true;
}

/* epoll always reports EPOLLERR for a pipe with no reader. It refuses regular files, harmlessly. */
static void watch_outputs(struct outputs *outputs)
{
    outputs->events = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(outputs->events, EPOLL_CTL_ADD, outputs->standard.wake_fd,
              &(struct epoll_event){.events = EPOLLIN});
    ARRAY_FOREACH (output, &outputs->list) {
        if (!is_on_terminal(output))
            epoll_ctl(outputs->events, EPOLL_CTL_ADD, stream_descriptor(output->destination.stream),
                      &(struct epoll_event){.events = EPOLLONESHOT, .data.ptr = output});
    }
}

struct outputs *outputs_open(const struct options *options)
{
    struct outputs *outputs = NEW(struct outputs);
    outputs->options = options;
    standard_streams_open(&outputs->standard);
    outputs->console =
        (struct console){.stream = outputs->standard.errors, .quiet = options->given['q']};
    bool opened = add_outputs(outputs);
    watch_outputs(outputs);
    if (opened)
        return outputs;
    outputs_close(outputs);
    return NULL;
}

void outputs_close(struct outputs *outputs)
{
    ARRAY_FOREACH (output, &outputs->list)
        destination_close(&output->destination);
    free(outputs->list.items);
    standard_streams_close(&outputs->standard);
    close(outputs->events);
    free(outputs);
}

struct console *outputs_console(struct outputs *outputs)
{
    return &outputs->console;
}

static bool is_backlogged(const struct output *output)
{
    return !output->destination.is_replaced &&
           destination_status(&output->destination).backlog > BACKLOG_LIMIT;
}

static bool is_regular_file(const struct output *output)
{
    return stream_descriptor(output->destination.stream) < 0;
}

static void deliver(struct outputs *outputs, struct output *output, char *bytes, size_t size)
{
    if (is_on_terminal(output))
        console_clear_status(&outputs->console);
    destination_write(&output->destination, bytes, size);
}

void outputs_write_lines(struct outputs *outputs, struct recorder *recorder, bool last)
{
    if (!outputs->options->recording.lines)
        return;
    ARRAY_FOREACH (output, &outputs->list) {
        if (output->takes_lines && !last && is_backlogged(output))
            return;
    }
    AUTO_FREE char *bytes = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&bytes, &size));
    recorder_write_lines(recorder, outputs->options->line_style, out);
    fclose(out);
    ARRAY_FOREACH (output, &outputs->list) {
        if (output->takes_lines && size)
            deliver(outputs, output, memcpy(allocated(malloc(size)), bytes, size), size);
    }
}

static void write_report(struct outputs *outputs, struct output *output,
                         const struct profile *profile, const char *heading)
{
    struct report_options view = outputs->options->report;
    int descriptor = stream_descriptor(output->destination.stream);
    view.colour = colour_is_allowed() && is_capable_terminal(descriptor);
    view.width = terminal_columns(descriptor);
    bool is_one_of_several = !output->destination.is_replaced && (heading || output->takes_lines);

    char *bytes;
    size_t size;
    FILE *out = allocated(open_memstream(&bytes, &size));
    if (output->format == FORMAT_TEXT && output->destination.written)
        fputc('\n', out);
    if (output->format == FORMAT_TEXT && heading)
        fprintf(out, "=== %s ===\n", heading);
    if (output->format == FORMAT_JSON && is_one_of_several)
        report_write_json_line(out, profile);
    else
        report_write(out, output->format, profile, &view);
    fclose(out);
    deliver(outputs, output, bytes, size);
}

/* What a stream shows of an interval, or NULL for a format that cannot follow another. */
static const struct profile *streamed_part(enum format format, const struct profile *interval,
                                           const struct profile *total)
{
    switch (format) {
    case FORMAT_TEXT:
    case FORMAT_JSON:
    case FORMAT_CSV:
        return interval;
    case FORMAT_PROMETHEUS:
        return total;
    default:
        return NULL;
    }
}

void outputs_write_interval(struct outputs *outputs, const struct profile *interval,
                            const struct profile *total, const char *heading)
{
    ARRAY_FOREACH (output, &outputs->list) {
        const struct profile *profile = output->destination.is_replaced
                                            ? total
                                            : streamed_part(output->format, interval, total);
        if (!output->takes_reports || !profile ||
            (outputs->console.holding && is_on_terminal(output)))
            continue;
        if (!is_backlogged(output)) {
            write_report(outputs, output, profile, heading);
            output->had_interval = true;
        } else if (!output->missed_interval) {
            output->missed_interval = true;
            console_error(&outputs->console,
                          "%s is not being read, so intervals are left out; the final report "
                          "will cover them",
                          output->destination.name);
        }
    }
}

void outputs_write_final(struct outputs *outputs, const struct profile *total)
{
    outputs->finished = true;
    bool has_stacks = profile_has(total, ROW_STACK) || profile_has(total, ROW_SAMPLE);
    ARRAY_FOREACH (output, &outputs->list) {
        if (format_needs_stacks(output->format) && !has_stacks)
            console_error(&outputs->console,
                          "%s is empty, as the run has no stacks; -k and --cpu record them",
                          output->destination.name);
        if (output->takes_reports && !output->failed)
            write_report(outputs, output, total, output->had_interval ? "whole run" : NULL);
    }
}

int outputs_descriptor(const struct outputs *outputs)
{
    return outputs->events;
}

static void fail_output(struct outputs *outputs, struct output *output, const char *cause)
{
    if (!output->failed)
        console_error(&outputs->console, "cannot write to %s: %s", output->destination.name, cause);
    output->failed = true;
}

static void add_stream_status(struct outputs_status *status, struct stream_status stream)
{
    if (stream.writing) {
        status->writing = true;
        status->waiting_since_ns = MAX(status->waiting_since_ns, stream.waiting_since_ns);
    }
}

struct outputs_status outputs_check(struct outputs *outputs)
{
    eventfd_read(outputs->standard.wake_fd, &(eventfd_t){0});
    struct epoll_event events[8];
    int count = epoll_wait(outputs->events, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr && !outputs->finished)
            fail_output(outputs, events[i].data.ptr, strerror(EPIPE));
    }

    struct outputs_status status = {0};
    ARRAY_FOREACH (output, &outputs->list) {
        struct stream_status stream = destination_status(&output->destination);
        if (stream.error)
            fail_output(outputs, output, strerror(stream.error));
        status.failed |= output->failed;
        add_stream_status(&status, stream);
        if (stream.writing && is_regular_file(output))
            status.unwritten_file = output->destination.name;
        else if (stream.writing)
            status.awaits_reader = true;
    }
    add_stream_status(&status, stream_status(outputs->standard.errors));
    return status;
}

bool outputs_wait(struct outputs *outputs, int timeout_ms)
{
    struct pollfd events = {.fd = outputs->events, .events = POLLIN};
    struct outputs_status status;
    do
        status = outputs_check(outputs);
    while (status.writing && poll(&events, 1, timeout_ms) != 0);
    return !status.failed;
}

struct outputs_status outputs_abandon(struct outputs *outputs)
{
    ARRAY_FOREACH (output, &outputs->list) {
        if (destination_status(&output->destination).writing)
            fail_output(outputs, output,
                        is_regular_file(output) ? "its file system does not answer"
                                                : "nothing is reading it");
    }
    outputs_wait(outputs, 100);
    return outputs_check(outputs);
}
