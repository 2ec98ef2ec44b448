#include "report/load/strace_line.h"

#include "base/clock.h"
#include "base/event.h"

enum { PID_DIGITS = 7, LONGEST_NAME = 40 };

/* The year 2100, in seconds. Below it, no sum of two times overflows. */
#define LATEST_SECOND UINT64_C(4102444800)

static int64_t take_fraction_ns(struct slice *text)
{
    uint64_t fraction;
    if (!take_prefix(text, "."))
        return 0;
    for (int digits = take_digits(text, 10, 9, &fraction); digits < 9; digits++)
        fraction *= 10;
    return (int64_t)fraction;
}

static bool take_seconds(struct slice *text, int64_t *ns)
{
    uint64_t seconds;
    if (!take_digits(text, 10, 10, &seconds) || seconds > LATEST_SECOND)
        return false;
    *ns = (int64_t)seconds * NS_PER_S + take_fraction_ns(text);
    return true;
}

static bool take_pid(struct slice *text, pid_t *pid)
{
    uint64_t number;
    bool found = take_digits(text, 10, PID_DIGITS, &number);
    *pid = (pid_t)number;
    return found;
}

/* "[pid  71] " on stderr, "71  " in a file; either as "71<cat>" under -Y. */
static void take_thread(struct slice *text, struct strace_line *line)
{
    struct slice rest = *text, name = {0};
    bool bracketed = take_prefix(&rest, "[pid ");
    take_blanks(&rest);
    pid_t tid;
    if (!take_pid(&rest, &tid) || (take_prefix(&rest, "<") && !take_until(&rest, '>', &name)))
        return;
    if (bracketed ? take_prefix(&rest, "]") : slice_starts(rest, " ") || slice_starts(rest, "\t")) {
        line->tid = tid;
        line->thread_name = name;
        *text = rest;
    }
}

static bool take_time_of_day(struct slice *text, int64_t *ns)
{
    struct slice rest = *text;
    uint64_t hours, minutes, seconds;
    if (!take_digits(&rest, 10, 2, &hours) || !take_prefix(&rest, ":") ||
        !take_digits(&rest, 10, 2, &minutes) || !take_prefix(&rest, ":") ||
        !take_digits(&rest, 10, 2, &seconds))
        return false;
    *ns = (int64_t)(hours * 3600 + minutes * 60 + seconds) * NS_PER_S + take_fraction_ns(&rest);
    *text = rest;
    return true;
}

static void take_stamp(struct slice *text, struct strace_line *line)
{
    const int64_t earliest_unix_ns = 100000000 * NS_PER_S;
    if (take_time_of_day(text, &line->stamp_ns))
        line->stamp = STAMP_TIME_OF_DAY;
    else if (take_seconds(text, &line->stamp_ns))
        line->stamp = line->stamp_ns < earliest_unix_ns ? STAMP_RELATIVE : STAMP_UNIX;
}

/* -r beside -t gives "(+ 0.000071)"; -n, -i and --secontext give something in brackets. */
static void take_decorations(struct slice *text)
{
    struct slice ignored;
    do
        take_blanks(text);
    while ((slice_starts(*text, "(+") && take_until(text, ')', &ignored)) ||
           (slice_starts(*text, "[") && take_until(text, ']', &ignored)));
}

static bool is_name_byte(char byte)
{
    return (byte >= 'a' && byte <= 'z') || byte == '_' || is_digit(byte);
}

static bool take_name(struct slice *text, const char *after, struct slice *name)
{
    struct slice rest = *text;
    while (is_name_byte(slice_first(rest)))
        rest.start++;
    *name = (struct slice){text->start, rest.start};
    if (!slice_size(*name) || slice_size(*name) > LONGEST_NAME || !take_prefix(&rest, after))
        return false;
    *text = rest;
    return true;
}

static void drop_blanks(struct slice *text)
{
    while (drop_suffix(text, " ") || drop_suffix(text, "\r") || drop_suffix(text, "\t"))
        continue;
}

static void drop_duration(struct slice *text, struct strace_line *line)
{
    const int64_t longest_ns = 366 * INT64_C(86400) * NS_PER_S;
    struct slice rest = *text;
    if (!drop_suffix(&rest, ">"))
        return;
    struct slice number = {rest.end, rest.end};
    while (number.start > rest.start && (is_digit(number.start[-1]) || number.start[-1] == '.'))
        number.start--;
    rest.end = number.start;
    int64_t ns;
    if (drop_suffix(&rest, " <") && take_seconds(&number, &ns) && !slice_size(number) &&
        ns <= longest_ns) {
        line->duration_ns = ns;
        *text = rest;
    }
}

static void read_error(struct slice text, struct strace_line *line)
{
    take_blanks(&text);
    /* A number with no name is "(errno 530)", or "ERRNO_530" in old versions. */
    if (take_prefix(&text, "(errno ") || take_prefix(&text, "ERRNO_") || slice_starts(text, "E")) {
        line->error = text;
        take_until(&text, ' ', &line->error);
    }
}

static enum line_ending read_result(struct slice text, struct strace_line *line)
{
    if (take_prefix(&text, "?")) {
        read_error(text, line);
        return slice_starts(line->error, "ERESTART") ? ENDING_RESTART : ENDING_EXITED;
    }
    if (!take_integer(&text, &line->result))
        return ENDING_NONE;
    if (line->result == -1)
        read_error(text, line);
    if (slice_starts(text, "<"))
        line->result_link = text;
    return ENDING_RESULT;
}

/* Finds ") = result" from the right, as the arguments may hold any text. The path that -y puts
 * after a result may also hold any text except "<" and ">". */
static void drop_result(struct slice *text, struct strace_line *line)
{
    struct slice before = *text;
    if (slice_ends(before, ">") || slice_ends(before, ">(deleted)")) {
        const char *link = memrchr(before.start, '<', slice_size(before));
        if (link && link[1] == '/')
            before.end = link;
    }
    while (slice_size(before) && (before.end = memrchr(before.start, '=', slice_size(before)))) {
        struct slice result = {before.end, text->end}, arguments = before;
        drop_blanks(&arguments);
        if (take_prefix(&result, "= ") && drop_suffix(&arguments, ")") &&
            (line->ending = read_result(result, line)) != ENDING_NONE) {
            *text = arguments;
            return;
        }
    }
}

static void read_ending(struct slice text, struct strace_line *line)
{
    if (slice_ends(text, " ...>")) {
        /* <unfinished ...>, <detached ...> or <pid changed to 7 ...> */
        const char *mark = memrchr(text.start, '<', slice_size(text));
        text.end = mark ? mark : text.end;
        line->ending = ENDING_UNFINISHED;
    } else {
        drop_duration(&text, line);
        drop_result(&text, line);
    }
    line->arguments = text;
}

/* Returns whether the line had nothing else. */
static bool drop_attach_message(struct slice *text, struct strace_line *line)
{
    if (!slice_ends(*text, "tached") && !slice_ends(*text, " threads") &&
        !slice_ends(*text, " to quit"))
        return false;
    const char *found = slice_find(*text, "Process ");
    if (!found)
        return false;
    struct slice message = {found + strlen("Process "), text->end};
    pid_t pid;
    if (take_pid(&message, &pid) && take_prefix(&message, " attached")) {
        line->attached = pid;
        line->attached_with_threads = slice_starts(message, " with ");
    }
    text->end = found;
    drop_suffix(text, "strace: ");
    return !slice_size(*text) || !memchr(text->start, '(', slice_size(*text));
}

/* A row of the table that -C adds: "100.00  0.000456  12  38  1 total". */
static bool is_summary_row(struct slice text)
{
    int64_t figure;
    take_blanks(&text);
    for (int column = 0; column < 4; column++) {
        if (!take_seconds(&text, &figure) || !take_prefix(&text, " "))
            return false;
        take_blanks(&text);
    }
    return true;
}

static bool is_ignored(struct slice whole)
{
    static const char *const beginnings[] = {
        " > ", " | ", " * ", "% time", "------", "strace: ", "System call usage", "[ Process PID="};
    for (size_t i = 0; i < sizeof beginnings / sizeof *beginnings; i++) {
        if (slice_starts(whole, beginnings[i]))
            return true;
    }
    return !slice_size(whole) || is_summary_row(whole) || slice_ends(whole, " bit mode. ]");
}

static enum line_kind read_body(struct slice text, struct strace_line *line)
{
    if (take_name(&text, "(", &line->name)) {
        read_ending(text, line);
        return LINE_CALL;
    }
    if (take_prefix(&text, "<... ") && take_name(&text, " resumed>", &line->name)) {
        read_ending(text, line);
        return LINE_RESUMED;
    }
    if (take_prefix(&text, "+++ superseded by execve in pid ") && take_pid(&text, &line->other_tid))
        return LINE_SUPERSEDED;
    if (slice_starts(text, "+++ ") && slice_ends(text, " +++"))
        return LINE_EXIT;
    return slice_starts(text, "--- ") && slice_ends(text, " ---") ? LINE_SIGNAL : LINE_OTHER;
}

static void parse(struct slice whole, struct strace_line *line)
{
    struct slice text = whole;
    take_thread(&text, line);
    take_blanks(&text);
    take_stamp(&text, line);
    take_decorations(&text);
    line->kind = read_body(text, line);
    if (line->kind == LINE_OTHER && is_ignored(whole))
        line->kind = LINE_IGNORED;
}

void strace_line_parse(struct slice text, struct strace_line *line)
{
    *line = (struct strace_line){.kind = LINE_IGNORED, .duration_ns = UNMEASURED};
    drop_blanks(&text);
    if (drop_attach_message(&text, line))
        return;
    struct strace_line blank = *line;
    parse(text, line);
    if (line->kind != LINE_OTHER)
        return;

    /* The program's own output may come first on the line. */
    *line = blank;
    const char *later = slice_find(text, "[pid ");
    if (later)
        parse((struct slice){later, text.end}, line);
    if (!later || line->kind == LINE_OTHER) {
        *line = blank;
        line->kind = LINE_OTHER;
        read_ending(text, line);
    }
}
