/* Options that cannot work together. */
#include "cli/options.h"

struct conflict {
    int key;
    int others[20]; /* ends with 0 */
    const char *reason;
};

static const struct conflict conflicts[] = {
    {OPT_DOCTOR,
     {OPT_COMMAND, 'p', 'n', OPT_LOAD, OPT_NOW, OPT_LIVE, OPT_BASELINE, 'o', OPT_FORMAT, OPT_JSON},
     "it examines the host and prints plain text; run it alone"},
    {OPT_LOAD,
     {OPT_COMMAND, 'p', 'n', OPT_NOW, OPT_FOR, OPT_EVERY, OPT_LIVE, OPT_INLINE, OPT_BUDGET},
     "it reports on a run that is over (to compare a new run with it, use --baseline)"},
    {OPT_NOW,
     {OPT_COMMAND, OPT_FOR, OPT_EVERY, OPT_LIVE, OPT_INLINE, OPT_BUDGET, OPT_BASELINE, OPT_SLOW,
      OPT_CPU, OPT_FAULTS, OPT_WAKEUPS, 'C', 'k', 'e', 'z', 'Z'},
     "it takes one look at running processes and traces nothing"},
    {OPT_INLINE, {'k'}, "a stack can be read only while its thread is stopped"},
    {OPT_INLINE, {OPT_BUDGET}, "they are two ways to cut the cost of stops; choose one"},
    {'z', {'Z'}, "no call both succeeds and fails; leave out both to see all"},
};

static const struct conflict saved_run_conflict = {
    OPT_LOAD,
    {'C', OPT_SLOW, 'P', 'z', 'Z'},
    "a saved run holds sums, not single calls; give it when tracing",
};

static char *check(const struct conflict *conflict, const bool *given)
{
    for (const int *other = conflict->others; given[conflict->key] && *other; other++) {
        if (given[*other])
            return format_text("%s cannot be used with %s: %s", option_name(conflict->key).text,
                               option_name(*other).text, conflict->reason);
    }
    return NULL;
}

static char *check_targets(const struct options *options)
{
    bool attaches = options->given['p'] || options->given['n'];
    char *const *command = options->trace.command;
    if (attaches && command)
        return format_text("cannot both attach with %s and launch '%s'; choose one",
                           options->given['p'] ? "-p" : "-n", command[0]);
    if (!attaches && options->mode == MODE_NOW)
        return copy_text("--now needs a process to look at: give -p PID or -n NAME");
    if (!attaches && !command && options->mode == MODE_TRACE)
        return copy_text("nothing to trace: give a command, -p PID, -n NAME or --load FILE "
                         "(see lattrace --help)");
    return NULL;
}

char *find_conflict(const struct options *options)
{
    if (options->mode == MODE_HELP || options->mode == MODE_VERSION)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(conflicts); i++) {
        char *error = check(&conflicts[i], options->given);
        if (error)
            return error;
    }
    return check_targets(options);
}

char *find_saved_run_conflict(const struct options *options)
{
    return check(&saved_run_conflict, options->given);
}
