#include "cli/collector.h"

struct collector collector_new(struct outputs *outputs, const struct recorder_options *options)
{
    return (struct collector){
        .outputs = outputs, .recorder = recorder_new(options), .total = profile_new()};
}

void collector_free(struct collector *collector)
{
    recorder_free(collector->recorder);
    profile_free(collector->total);
    profile_free(collector->interval);
    profile_free(collector->screen);
}

void collect(struct collector *collector, int64_t end_ns)
{
    for (char *warning; (warning = recorder_next_warning(collector->recorder)); free(warning))
        console_warning(outputs_console(collector->outputs), warning);
    outputs_write_lines(collector->outputs, collector->recorder, false);

    struct profile *latest = recorder_take(collector->recorder, end_ns);
    if (collector->interval)
        profile_append(collector->interval, latest);
    if (collector->screen)
        profile_append(collector->screen, latest);
    profile_absorb(collector->total, latest);
}

void collect_if_needed(struct collector *collector, int64_t end_ns)
{
    if (recorder_is_filling(collector->recorder))
        collect(collector, end_ns);
    else
        outputs_write_lines(collector->outputs, collector->recorder, false);
}

void collect_last(struct collector *collector, int64_t end_ns)
{
    outputs_write_lines(collector->outputs, collector->recorder, true);
    collect(collector, end_ns);
}
