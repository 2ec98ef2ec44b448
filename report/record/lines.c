#include "report/record/lines.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/formats/json.h"

#include <inttypes.h>
#include <stdalign.h>
#include <string.h>

/* The queue is allocated whole, but untouched pages use no memory. */
enum { QUEUE_SIZE = 32 << 20, QUEUE_HIGH_WATER = 256 << 10 };

/* The span's texts follow it in the queue. */
struct queued_line {
    size_t size;
    int64_t unix_us;
    pid_t pid;
    struct thread_identity thread;
    struct span span;
};

static size_t size_of_text(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static void copy_into_queue(const char **text, char **end)
{
    if (!*text)
        return;
    char *copy = *end;
    *end = stpcpy(copy, *text) + 1;
    *text = copy;
}

bool line_queue_add(struct line_queue *queue, const struct event *event, struct epoch epoch)
{
    const struct span *span = event->span;
    size_t size = sizeof(struct queued_line) + size_of_text(span->target) +
                  size_of_text(span->arguments) + size_of_text(span->result_text);
    size = roundup(size, alignof(struct queued_line));
    if (size > QUEUE_SIZE - queue->used)
        return false;
    if (!queue->bytes)
        queue->bytes = allocated(malloc(QUEUE_SIZE));
    struct queued_line *line = (struct queued_line *)(queue->bytes + queue->used);
    *line = (struct queued_line){size, epoch_unix_us(epoch, span->start_ns), event->process->pid,
                                 *event->thread, *span};
    char *end = (char *)(line + 1);
    copy_into_queue(&line->span.target, &end);
    copy_into_queue(&line->span.arguments, &end);
    copy_into_queue(&line->span.result_text, &end);
    queue->used += size;
    return true;
}

bool line_queue_is_filling(const struct line_queue *queue)
{
    return queue->used >= QUEUE_HIGH_WATER;
}

static void write_escaped(FILE *out, const char *raw)
{
    AUTO_FREE char *text = escape_text(raw);
    fputs(text ? text : "", out);
}

static void write_time(FILE *out, int64_t unix_us, enum time_style style)
{
    const int64_t us_per_s = NS_PER_S / NS_PER_US;
    if (unix_us < 0)
        return;
    if (style == TIME_UNIX)
        fprintf(out, "%" PRId64 ".%06" PRId64 " ", unix_us / us_per_s, unix_us % us_per_s);
    else
        fprintf(out, style == TIME_SECONDS ? "%.8s " : "%s ", format_time_of_day(unix_us).text);
}

static void write_result(FILE *out, const struct span *span)
{
    fputs(" = ", out);
    if (span->unfinished)
        fputs("?", out);
    else if (span->error)
        fprintf(out, "-1 %s", error_label(span->error).text);
    else if (span->result_text)
        write_escaped(out, span->result_text);
    else
        fprintf(out, "%" PRId64, span->result);
}

static void write_text_line(FILE *out, const struct queued_line *line, enum time_style style)
{
    const struct span *span = &line->span;
    write_time(out, line->unix_us, style);
    if (line->pid == line->thread.tid)
        fprintf(out, "%d ", line->pid);
    else
        fprintf(out, "%d/%d ", line->pid, line->thread.tid);
    if (span->kind != SPAN_SYSCALL)
        fputs(span->kind == SPAN_FAULT ? "major fault in " : "late wake-up from ", out);
    write_escaped(out, span->kind == SPAN_FAULT ? span->target : span->operation);
    if (span->kind == SPAN_SYSCALL) {
        fputc('(', out);
        write_escaped(out, span->arguments ? span->arguments : span->target);
        fputc(')', out);
        write_result(out, span);
    }
    fprintf(out, " <%s%s>\n", span->partial ? "at least " : "",
            format_duration(span->duration_ns).text);
    for (size_t i = 0; span->stack && i < span->stack->depth; i++) {
        const struct frame *frame = span->stack->frames[i];
        fputs(" > ", out);
        write_escaped(out, frame->function(frame));
        fputs(" (", out);
        write_escaped(out, frame->library);
        fputs(")\n", out);
    }
}

static void write_raw(struct json_writer *json, const char *key, const char *raw)
{
    AUTO_FREE char *text = escape_text(raw);
    json_put_text(json, key, text);
}

static void write_json_stack(struct json_writer *json, const struct stack *stack)
{
    json_open(json, "frames", '[');
    for (size_t i = stack->depth; i-- > 0;) {
        json_open(json, NULL, '[');
        write_raw(json, NULL, stack->frames[i]->function(stack->frames[i]));
        write_raw(json, NULL, stack->frames[i]->library);
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void write_json_line(FILE *out, const struct queued_line *line)
{
    const struct span *span = &line->span;
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    json_put_text(&json, "kind", SPAN_KIND_NAMES[span->kind]);
    json_put_figure(&json, "unix_us", line->unix_us);
    json_put_figure(&json, "pid", line->pid);
    json_put_figure(&json, "tid", line->thread.tid);
    write_raw(&json, "thread", line->thread.name);
    write_raw(&json, "name", span->operation);
    write_raw(&json, "arguments", span->arguments);
    write_raw(&json, "target", span->target);
    if (span->unfinished || span->kind != SPAN_SYSCALL)
        json_put_text(&json, "result", NULL);
    else
        json_put_integer(&json, "result", span->error ? -1 : span->result);
    json_put_text(&json, "errno", span->error ? error_label(span->error).text : NULL);
    json_put_figure(&json, "duration_ns", span->duration_ns);
    json_put_figure(&json, "cpu_ns", span->cpu_ns);
    json_put_text(&json, "class", WAIT_CLASS_NAMES[span->wait_class]);
    json_put_flag(&json, "partial", span->partial);
    if (span->stack)
        write_json_stack(&json, span->stack);
    json_close(&json, '}');
    fputc('\n', out);
}

void line_queue_write(struct line_queue *queue, struct line_style style, FILE *out)
{
    for (size_t at = 0; at < queue->used;) {
        const struct queued_line *line = (const struct queued_line *)(queue->bytes + at);
        if (style.json)
            write_json_line(out, line);
        else
            write_text_line(out, line, style.time);
        at += line->size;
    }
    queue->used = 0;
}
