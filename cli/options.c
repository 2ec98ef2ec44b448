#include "cli/options.h"

#include "base/clock.h"
#include "cli/console.h"
#include "cli/values.h"
#include "tracer/observers/cpu/cpu.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

static const char *const groupings[] = {
    [BY_PROCESS] = "process", [BY_THREAD] = "thread", [BY_NAME] = "name",
    [BY_TARGET] = "target",   [BY_HOST] = "host",     [BY_ALL] = "all",
};

/* Every function here that returns text returns NULL or an error, for the caller to free. */

static char *bad_value(int key, const char *value, const char *wanted)
{
    return format_text("%s needs %s, not '%s'", option_name(key).text, wanted, value);
}

static char *take_word(int key, const char *value, const char *const *words, size_t count,
                       unsigned *choice)
{
    AUTO_FREE char *list = NULL;
    for (unsigned i = 0; i < count; i++) {
        if (!words[i])
            continue;
        if (strcasecmp(words[i], value) == 0) {
            *choice = i;
            return NULL;
        }
        append_item(&list, i + 1 < count ? ", " : " or ", "%s", words[i]);
    }
    return bad_value(key, value, list);
}

static char *take_time(int key, const char *value, int64_t *ns)
{
    if (!parse_time(value, ns))
        return bad_value(key, value, "a time such as 10s, 1.5m or 250ms");
    return key != OPT_SLOW && *ns < NS_PER_MS ? bad_value(key, value, "1ms or more") : NULL;
}

static char *take_pids(struct options *options, const char *value)
{
    if (parse_pids(value, &options->pids))
        return NULL;
    if (!*value || (value[0] == '-' && !strspn(value + 1, "0123456789")))
        return copy_text("-p needs a process id and got none; did pidof or pgrep find nothing?");
    return format_text("-p needs a process id, not '%s'; to attach by name, use -n", value);
}

static char *take_calls(struct selection **calls, const char *value)
{
    if (!*calls)
        *calls = selection_new();
    return selection_add(*calls, value);
}

static char *take_top(struct options *options, const char *value)
{
    int rows = INT_MAX;
    if (strcasecmp(value, "all") != 0 && !parse_whole_number(value, 1, INT_MAX, &rows))
        return bad_value(OPT_TOP, value, "a number of rows, 1 or more, or 'all'");
    options->report.top = rows;
    return NULL;
}

static char *take_budget(double *budget, const char *value)
{
    if (parse_percentage(value, budget) && *budget > 0 && *budget <= 1)
        return NULL;
    return bad_value(OPT_BUDGET, value, "a percentage above 0 and up to 100");
}

static char *take_rate(int *hz, const char *value)
{
    *hz = CPU_DEFAULT_HZ;
    if (!value || parse_whole_number(value, 1, CPU_MAX_HZ, hz))
        return NULL;
    AUTO_FREE char *wanted = format_text("1 to %d samples a second", CPU_MAX_HZ);
    return bad_value(OPT_CPU, value, wanted);
}

static char *take_name(int key, word_list *list, const char *value)
{
    ARRAY_PUSH(list, value);
    return *value ? NULL : bad_value(key, value, "a name");
}

static char *take_option(struct options *options, int key, const char *value)
{
    switch (key) {
    case 'p':
        return take_pids(options, value);
    case 'n':
        return take_name(key, &options->names, value);
    case 'P':
        return take_name(key, &options->paths, value);
    case 'o':
        return take_name(key, &options->outputs, value);
    case OPT_LOAD:
        return take_name(key, &options->loads, value);
    case 'e':
        return take_calls(&options->calls, value);
    case OPT_FOR:
        return take_time(key, value, &options->for_ns);
    case OPT_EVERY:
        return take_time(key, value, &options->every_ns);
    case OPT_SLOW:
        return take_time(key, value, &options->trace.slow_ns);
    case OPT_BY:
        return take_word(key, value, groupings, COUNT_OF(groupings), &options->report.by);
    case 'S':
        return take_word(key, value, SORT_NAMES, SORT_KEY_COUNT, &options->report.sort);
    case OPT_TOP:
        return take_top(options, value);
    case OPT_BUDGET:
        return take_budget(&options->trace.budget, value);
    case OPT_CPU:
        return take_rate(&options->trace.cpu_hz, value);
    case OPT_JSON:
    case OPT_FORMAT:
        options->format_forced = true;
        return format_by_name(value ? value : "json", &options->format)
                   ? NULL
                   : bad_value(key, value, "text, json, csv, html, svg, folded or prom");
    case 'H':
    case OPT_HISTOGRAM:
        options->report.all_histograms |= !value;
        return value ? take_calls(&options->histogram_calls, value) : NULL;
    case 't':
        options->line_style.time += options->line_style.time < TIME_UNIX;
        return NULL;
    case OPT_BASELINE:
        options->baseline = value;
        return NULL;
    default:
        return NULL;
    }
}

/* The shell splits `-p $(pidof nginx)` and `--load *.json` into several words. */
static char *take_operand(struct options *options, struct argp_state *state, const char *word)
{
    if (options->given[OPT_LOAD] && !state->quoted)
        return take_name(OPT_LOAD, &options->loads, word);
    if (options->given['p'] && parse_pids(word, &options->pids))
        return NULL;
    if (strcmp(state->argv[state->next - 2], "--cpu") == 0 && !word[strspn(word, "0123456789")])
        return take_rate(&options->trace.cpu_hz, word);
    options->given[OPT_COMMAND] = true;
    options->trace.command = state->argv + state->next - 1;
    state->next = state->argc;
    return NULL;
}

static error_t parse_key(int key, char *value, struct argp_state *state)
{
    struct options *options = state->input;
    AUTO_FREE char *error = NULL;
    if (key == ARGP_KEY_INIT) {
        state->err_stream = NULL; /* getopt's one line is enough */
    } else if (key == ARGP_KEY_ARG) {
        error = take_operand(options, state, value);
    } else if (key > 0 && key < OPT_COUNT) {
        options->given[key] = true;
        error = take_option(options, key, value);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    if (error)
        print_error("%s", error);
    return error ? EINVAL : 0;
}

static enum mode choose_mode(const bool *given)
{
    return given['h']              ? MODE_HELP
           : given['V']            ? MODE_VERSION
           : given[OPT_LIST_CALLS] ? MODE_LIST_CALLS
           : given[OPT_DOCTOR]     ? MODE_DOCTOR
           : given[OPT_LOAD]       ? MODE_LOAD
           : given[OPT_NOW]        ? MODE_NOW
                                   : MODE_TRACE;
}

static bool times_calls(const bool *given)
{
    return !(given[OPT_CPU] || given[OPT_FAULTS] || given[OPT_WAKEUPS]) || given['e'] ||
           given['C'] || given[OPT_SLOW] || given['k'] || given['z'] || given['Z'] ||
           given[OPT_INLINE];
}

enum format output_format(const struct options *options, const char *name)
{
    return options->format_forced || !name ? options->format : format_by_path(name);
}

bool format_needs_stacks(enum format format)
{
    return format == FORMAT_FOLDED || format == FORMAT_SVG;
}

/* A flame graph would be empty without them. */
static bool implies_stacks(const struct options *options)
{
    bool needed = format_needs_stacks(options->format);
    for (size_t i = 0; i < options->outputs.count; i++)
        needed |= format_needs_stacks(output_format(options, options->outputs.items[i]));
    return needed && options->calls && !options->given[OPT_CPU] && !options->given[OPT_INLINE];
}

static void fill_trace_options(struct options *options)
{
    const bool *given = options->given;
    if (times_calls(given) && !options->calls)
        free(take_calls(&options->calls, "all"));

    struct trace_options *trace = &options->trace;
    trace->pids = options->pids.items;
    trace->pid_count = options->pids.count;
    trace->names = options->names.items;
    trace->name_count = options->names.count;
    trace->follow = given['f'];
    trace->calls = options->calls;
    trace->no_seccomp = given[OPT_NO_SECCOMP];
    trace->in_process = given[OPT_INLINE];
    trace->log_calls = given['C'] || given[OPT_SLOW];
    trace->stacks = given['k'] || implies_stacks(options);
    trace->faults = given[OPT_FAULTS];
    trace->wakeups = given[OPT_WAKEUPS];
}

static void fill_report_options(struct options *options)
{
    const bool *given = options->given;
    options->recording = (struct recorder_options){
        .outcome = given['z']   ? OUTCOME_SUCCESSFUL
                   : given['Z'] ? OUTCOME_FAILED
                                : OUTCOME_ANY,
        .paths = options->paths.items,
        .path_count = options->paths.count,
        .lines = options->trace.log_calls,
        .slow_ns = options->trace.slow_ns,
    };
    options->report.histogram_calls = options->histogram_calls;
    options->report.rank_idle = given[OPT_IDLE];
    options->line_style.json = options->format_forced && options->format == FORMAT_JSON;
}

bool options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){0};
    struct argp parser = option_table;
    parser.parser = parse_key;
    argv[0] = (char *)PACKAGE_NAME; /* getopt's errors begin with it */
    if (argp_parse(&parser, argc, argv, ARGP_IN_ORDER | ARGP_NO_HELP | ARGP_NO_EXIT, NULL, options))
        return false;

    options->mode = choose_mode(options->given);
    fill_trace_options(options);
    fill_report_options(options);
    AUTO_FREE char *conflict = find_conflict(options);
    if (conflict)
        print_error("%s", conflict);
    return !conflict;
}

void options_free(struct options *options)
{
    free(options->outputs.items);
    free(options->loads.items);
    free(options->pids.items);
    free(options->names.items);
    free(options->paths.items);
    if (options->calls)
        selection_free(options->calls);
    if (options->histogram_calls)
        selection_free(options->histogram_calls);
}
