#include "report/load/strace_log.h"

#include "report/load/strace_calls.h"
#include "report/load/strace_clock.h"
#include "report/load/strace_tids.h"

#include <inttypes.h>

enum {
    LOOKAHEAD = 32 << 10,
    MAX_LINE = 64 << 20,
    MAX_BYTES_BEFORE_A_CALL = MAX_LINE,
    MAX_UNKNOWN_CALLS = 1024,
};

/* A syscall that is missing from the table of this version. */
struct unknown_call {
    const char *key;
    struct syscall_info info;
    char name[64];
};

struct strace_log {
    struct recorder *recorder;
    struct call_joiner joiner;
    struct tid_resolver tids;
    struct log_clock clock;
    Hash_table *unknown_calls;
    bool started;
    bool saw_unfinished;
    /* The thread whose line was cut short, by a message of strace or the program's own output. */
    struct logged_thread *cut_thread;
    int64_t unreadable, first_unreadable;

    struct line_buffer buffer;
    struct {
        int64_t lines, untimed;
        size_t bytes;
        bool had_tids;
    } file;
};

struct strace_log *strace_log_new(struct recorder *recorder, const struct selection *calls,
                                  int64_t decode_from_ns)
{
    struct strace_log *log = NEW(struct strace_log);
    log->recorder = recorder;
    log->joiner.selection = calls;
    log->joiner.decode_from_ns = decode_from_ns;
    log->unknown_calls = lookup_by_name_new(free);
    tasks_init(&log->joiner.tasks, recorder_sink(recorder));
    interpreter_init(&log->joiner.interpreter);
    recorder_set_start(recorder, 0, UNMEASURED);
    return log;
}

void strace_log_free(struct strace_log *log)
{
    tasks_clear(&log->joiner.tasks);
    interpreter_clear(&log->joiner.interpreter);
    hash_free(log->unknown_calls);
    free(log->buffer.bytes);
    free(log);
}

static const struct syscall_info *add_unknown_call(struct strace_log *log, const char *name)
{
    if (hash_get_n_entries(log->unknown_calls) >= MAX_UNKNOWN_CALLS)
        return NULL;
    struct unknown_call *call = NEW(struct unknown_call);
    call->key = call->info.name = memcpy(call->name, name, sizeof call->name);
    lookup_add(log->unknown_calls, call);
    return &call->info;
}

/* An unknown name is accepted only on a line with a duration or "<unfinished ...>". */
static const struct syscall_info *find_call(struct strace_log *log, const struct strace_line *line)
{
    char name[sizeof(struct unknown_call){0}.name] = "";
    struct slice number_text = line->name;
    int64_t number;
    if (take_prefix(&number_text, "syscall_") && take_integer(&number_text, &number))
        snprintf(name, sizeof name, "syscall_%" PRId64, number);
    else
        memcpy(name, line->name.start, slice_size(line->name));

    const struct syscall_info *known = syscall_by_name(name);
    if (known)
        return known;
    const struct unknown_call *earlier = lookup_name(log->unknown_calls, name);
    if (earlier)
        return &earlier->info;
    bool credible = line->duration_ns != UNMEASURED || line->ending == ENDING_UNFINISHED;
    return credible && !log->cut_thread ? add_unknown_call(log, name) : NULL;
}

static void read_time(struct strace_log *log, const struct strace_line *line)
{
    /* Under -ff, -r counts from the last line of any file. */
    if (line->stamp != STAMP_RELATIVE || !log->tids.file_tid || line->tid)
        log_clock_read(&log->clock, line);
    log->joiner.end_ns = MAX(log->joiner.end_ns, log->clock.now_ns);
    if (!log->started)
        recorder_set_start(log->recorder, 0, log_clock_unix_ns(&log->clock));
    log->started = true;
}

static void end_thread(struct strace_log *log, struct logged_thread *thread)
{
    joiner_abandon(&log->joiner, thread, log->clock.now_ns, false);
    tasks_remove(&log->joiner.tasks, thread);
}

/* A thread that calls exec takes over the tid of its leader. */
static void supersede(struct strace_log *log, struct logged_thread *leader, pid_t tid)
{
    struct logged_thread *successor = tasks_find(&log->joiner.tasks, tid);
    if (!successor || successor == leader)
        return;
    pid_t pid = leader->identity.tid;
    end_thread(log, leader);
    tasks_renumber(&log->joiner.tasks, successor, pid);
}

static void read_call(struct strace_log *log, struct logged_thread *thread,
                      const struct syscall_info *call, const struct strace_line *line)
{
    if (line->kind == LINE_RESUMED && thread->unfinished.info == call)
        joiner_continue(&log->joiner, thread, line, log->clock.now_ns);
    else
        joiner_begin(&log->joiner, thread, call, line, log->clock.now_ns);
    if (line->ending == ENDING_NONE)
        log->cut_thread = thread;
}

static bool read_rest_of_cut_line(struct strace_log *log, const struct strace_line *line)
{
    struct logged_thread *thread = log->cut_thread;
    if (!thread || line->ending == ENDING_NONE)
        return false;
    log->cut_thread = NULL;
    joiner_continue(&log->joiner, thread, line, log->clock.now_ns);
    return true;
}

/* Returns whether the line was understood. */
static bool read_line(struct strace_log *log, const struct strace_line *line, struct slice ahead)
{
    bool is_call = line->kind == LINE_CALL || line->kind == LINE_RESUMED;
    if (line->kind == LINE_SIGNAL)
        read_time(log, line);
    if (line->kind == LINE_SIGNAL || line->kind == LINE_IGNORED)
        return true;
    const struct syscall_info *call = is_call ? find_call(log, line) : NULL;
    if (line->ending == ENDING_RESULT || line->ending == ENDING_RESTART) {
        bool timed = line->duration_ns != UNMEASURED;
        log->file.untimed += !timed && call;
        if (!timed)
            return false;
    }
    if (line->kind == LINE_OTHER || (is_call && !call))
        return read_rest_of_cut_line(log, line);

    log->cut_thread = NULL;
    log->saw_unfinished |= line->ending == ENDING_UNFINISHED;
    log->file.had_tids |= line->tid != 0;
    log->joiner.follows_children |= line->tid || log->tids.file_tid;
    read_time(log, line);
    struct logged_thread *thread = thread_of_line(&log->tids, &log->joiner.tasks, line, ahead);
    if (slice_size(line->thread_name))
        tasks_name_thread(&log->joiner.tasks, thread, line->thread_name);
    if (is_call)
        read_call(log, thread, call, line);
    else if (line->kind == LINE_SUPERSEDED)
        supersede(log, thread, line->other_tid);
    else
        end_thread(log, thread);
    return true;
}

static void count_unreadable(struct strace_log *log)
{
    if (!log->unreadable++)
        log->first_unreadable = log->file.lines;
}

static void take_line(struct strace_log *log, struct slice text, struct slice ahead)
{
    if (!log->file.lines++)
        take_prefix(&text, "\xef\xbb\xbf");
    /* Processes of different logs must not share a serial, whatever their pids. */
    if (!log->joiner.tasks.next_serial)
        log->joiner.tasks.next_serial =
            (hash_bytes(text.start, MIN(ahead.end - text.start, LOOKAHEAD), 0) >> 40 | 1) << 24;

    struct strace_line line;
    strace_line_parse(text, &line);
    if (!read_line(log, &line, ahead))
        count_unreadable(log);
    if (line.attached)
        tids_note_attach(&log->tids, &log->joiner.tasks, &line);
}

static void take_lines(struct strace_log *log, size_t leave)
{
    struct slice rest = line_buffer_text(&log->buffer), text;
    while (slice_size(rest) > leave && take_until(&rest, '\n', &text))
        take_line(log, text,
                  (struct slice){rest.start, rest.start + MIN(slice_size(rest), LOOKAHEAD)});
    line_buffer_keep(&log->buffer, slice_size(rest));
}

void strace_log_begin_file(struct strace_log *log, pid_t tid)
{
    memset(&log->file, 0, sizeof log->file);
    log->tids.file_tid = tid;
    log->cut_thread = NULL;
}

bool strace_log_feed(struct strace_log *log, const char *bytes, size_t size)
{
    line_buffer_add(&log->buffer, bytes, size);
    if (memchr(bytes, '\n', size)) {
        take_lines(log, LOOKAHEAD);
    } else if (log->buffer.size > MAX_LINE) {
        take_lines(log, 0);
        line_buffer_keep(&log->buffer, 0); /* its end will be a line that cannot be read */
    }
    log->file.bytes += size;
    return log->joiner.calls || log->file.bytes <= MAX_BYTES_BEFORE_A_CALL;
}

const char *strace_log_end_file(struct strace_log *log)
{
    line_buffer_add(&log->buffer, "\n", 1);
    take_lines(log, 0);
    if (log->file.untimed && !log->joiner.calls)
        return "this strace log has no durations; record it again with strace -T";
    return NULL;
}

bool strace_log_had_tids(const struct strace_log *log)
{
    return log->file.had_tids;
}

static void emit_text(struct strace_log *log, enum event_kind kind, const char *text)
{
    emit(&log->joiner.tasks.sink, &(struct event){.kind = kind, .text = text});
}

static void add_caveats(struct strace_log *log)
{
    emit_text(log, EVENT_CAVEAT,
              "read from a log of strace: times include strace's overhead, often "
              "tens of microseconds a call");
    if (!log->clock.kind)
        emit_text(log, EVENT_CAVEAT,
                  "the log has no timestamps (strace -tt), so the run's length "
                  "counts only time in calls");
    if (log->tids.unknown_origins > 1)
        emit_text(log, EVENT_CAVEAT,
                  "the log does not show where some threads came from, so each of "
                  "those counts as a process");
    AUTO_FREE char *warning =
        format_text("%s line%s of the log could not be read; the first is line %s",
                    format_count(log->unreadable).text, plural(log->unreadable),
                    format_count(log->first_unreadable).text);
    if (log->unreadable)
        emit_text(log, EVENT_WARNING, warning);
}

bool strace_log_finish(struct strace_log *log)
{
    struct logged_thread *thread;
    LIST_FOREACH (thread, &log->joiner.tasks.seen, in_seen)
        joiner_abandon(&log->joiner, thread, log->clock.kind ? log->joiner.end_ns : 0, true);
    add_caveats(log);
    return log->joiner.calls || log->saw_unfinished;
}

int64_t strace_log_time(const struct strace_log *log)
{
    return log->joiner.end_ns;
}
