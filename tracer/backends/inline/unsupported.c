/* In place of the rest of this directory, where it cannot be built. */
#include "tracer/backends/inline/host.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/core/hooks.h"

const char *inline_check_host(void)
{
    return "--inline needs x86-64, and a build with libzydis-dev and libdw-dev";
}

static void *open_if_asked(struct trace *trace, char **error UNUSED)
{
    return trace->options->in_process ? trace : NULL;
}

static void process_started(void *self UNUSED, struct process *process,
                            const struct origin *origin UNUSED)
{
    ptrace_explain_fallback(process, inline_check_host());
}

const struct backend inline_backend = {
    .tasks = {.open = open_if_asked, .process_started = process_started}};
