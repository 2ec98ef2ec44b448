#include "cli/option_table.h"

/* clang-format off */
#define GROUP(title, number) {.doc = title, .group = number}
#define OPTION(long_name, its_key, value, help, ...) \
    {.name = long_name, .key = its_key, .arg = value, .doc = help, __VA_ARGS__}
#define ALIAS(letter) {.key = letter, .flags = OPTION_ALIAS}

static const struct argp_option options[] = {
    GROUP("What to trace:", 1),
    OPTION("pid", 'p', "PID", "Attach to every thread of these processes; takes the output of "
                              "pidof and pgrep"),
    OPTION("name", 'n', "NAME", "Attach to every process of this name"),
    OPTION("follow", 'f', NULL, "Descendants too, present and future"),
    OPTION("for", OPT_FOR, "TIME", "Stop after TIME: 10s, 1.5m, 250ms"),

    GROUP("Which calls:", 2),
    OPTION("trace", 'e', "SET", "Only these, as in strace: read,write  %file  %net  %sync  "
                                "!futex  /^epoll"),
    OPTION("list-calls", OPT_LIST_CALLS, NULL, "Print the sets and calls that -e knows"),
    OPTION("path", 'P', "PATH", "Only calls on this path, or under it if it ends in /"),
    OPTION("successful", 'z', NULL, "Only calls that succeed"),
    OPTION("failed", 'Z', NULL, "Only calls that fail"),

    GROUP("The report:", 3),
    OPTION("by", OPT_BY, "KEY", "A table for each process, thread, name, target or host, or one "
                                "for all"),
    OPTION("sort", 'S', "KEY", "Sort by time, calls, errors, p99, max, cpu, bytes or name"),
    OPTION("top", OPT_TOP, "N", "Keep N rows, or all, and sum the rest"),
    OPTION(NULL, 'H', NULL, "A histogram for every row shown"),
    OPTION("histogram", OPT_HISTOGRAM, "SET", "Histograms for the calls in SET, or as -H",
           .flags = OPTION_ARG_OPTIONAL),
    OPTION("idle", OPT_IDLE, NULL, "Rank idle waiting with the rest"),
    OPTION("every", OPT_EVERY, "TIME", "Report each interval as well"),
    OPTION("live", OPT_LIVE, NULL, "Watch in a full-screen view"),

    GROUP("Calls one by one:", 4),
    OPTION("calls", 'C', NULL, "Print a line for every call"),
    OPTION("slow", OPT_SLOW, "TIME", "Print a line for calls at least this slow"),
    OPTION(NULL, 't', NULL, "Time of day on those lines; -tt with microseconds, -ttt since 1970"),
    OPTION("stacks", 'k', NULL, "Charge time to user stacks; with --slow, only of slow calls"),

    GROUP("Other questions:", 5),
    OPTION("now", OPT_NOW, NULL, "What each thread is waiting in, without attaching"),
    OPTION("cpu", OPT_CPU, "HZ", "Which code uses the CPU (199 samples a second)",
           .flags = OPTION_ARG_OPTIONAL),
    OPTION("faults", OPT_FAULTS, NULL, "How long major page faults take, by file"),
    OPTION("wakeups", OPT_WAKEUPS, NULL, "How late threads wake from timed waits, and why"),
    OPTION("doctor", OPT_DOCTOR, NULL, "What works on this host, and why not"),

    GROUP("The cost of tracing:", 6),
    OPTION("budget", OPT_BUDGET, "PCT", "Slow no thread by more than PCT percent; busy ones are "
                                        "sampled"),
    OPTION("inline", OPT_INLINE, NULL, "Time calls inside the target, with no stops; patches its "
                                       "code in memory"),
    OPTION("no-seccomp", OPT_NO_SECCOMP, NULL, "Launch without a filter, even with -e"),

    GROUP("Files:", 7),
    OPTION("output", 'o', "FILE", "Write to FILE, or to stdout for -; .json, .csv, .html, .svg, "
                                  ".folded and .prom choose the format"),
    OPTION("format", OPT_FORMAT, "FORMAT", "text, json, csv, html, svg, folded or prom, whatever "
                                           "the extension"),
    OPTION("json", OPT_JSON, NULL, "Short for --format=json"),
    OPTION("load", OPT_LOAD, "FILE", "Report from saved .json runs or logs of strace -T; several "
                                     "are merged"),
    OPTION("baseline", OPT_BASELINE, "FILE", "Compare with this saved run"),

    GROUP("General:", -1),
    OPTION("quiet", 'q', NULL, "No notices or status line"),
    OPTION(NULL, 'c', NULL, "Accepted from strace habit; always on"),
    ALIAS('w'), ALIAS('T'), ALIAS('y'),
    OPTION("help", 'h', NULL, "Print this help"),
    OPTION("version", 'V', NULL, "Print the version"),
    {0},
};
/* clang-format on */

const struct argp option_table = {
    .options = options,
    .args_doc = "[--] COMMAND [ARG...]\n"
                "-p PID[,PID...] | -n NAME\n"
                "--load FILE...",
    .doc = "Tell where a program's time goes: system call latencies by process, file and peer."
           "\v"
           "Examples:\n"
           "  lattrace -f -n nginx --for 10s      a running daemon and its workers\n"
           "  lattrace -f make                    a command, from start to end\n"
           "  lattrace -p 1234 --slow 10ms        each slow call as it happens\n"
           "  lattrace --now -p 1234              why is it stuck?\n"
           "\n"
           "Ctrl-C ends a trace with a report; SIGUSR1 reports and goes on.\n"
           "The exit status is the command's, or 125 if lattrace fails. See lattrace(1).",
};

struct short_text option_name(int key)
{
    for (const struct argp_option *option = options; option->key || option->doc; option++) {
        if (key > OPT_COMMAND && option->key == key)
            return short_text("--%s", option->name);
    }
    return key == OPT_COMMAND ? short_text("a command") : short_text("-%c", key);
}
