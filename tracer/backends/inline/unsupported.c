/* In place of the rest of this directory, where it cannot be built. */
#include "tracer/observer.h"

static void *open_if_asked(const struct trace_context *context, char **error UNUSED)
{
    return context->options->in_process ? (void *)context : NULL;
}

static void process_started(void *self UNUSED, struct process *process,
                            const struct origin *origin UNUSED)
{
    engine_explain_stops(process, "this lattrace was built without Zydis, or not for x86-64");
}

const struct observer inline_observer = {.open = open_if_asked, .process_started = process_started};
