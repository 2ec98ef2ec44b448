#include "tracer/observers/targets/inspector.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/observers/targets/decode.h"
#include "tracer/observers/targets/links.h"
#include "tracer/os/proc.h"

/* A shorter wait is no hang, and not worth a search. */
#define HANG_NS (10 * NS_PER_MS)

struct inspector inspector_new(bool follow, int64_t patience_ns)
{
    return (struct inspector){.links = links_new(),
                              .channels = channels_new(),
                              .holders = holders_new(patience_ns),
                              .clocks = scheduler_clocks_new(),
                              .processes = lookup_by_id_new(free),
                              .follow = follow};
}

void inspector_free(struct inspector *inspector)
{
    links_free(inspector->links);
    channels_free(inspector->channels);
    holders_free(inspector->holders);
    scheduler_clocks_free(inspector->clocks);
    hash_free(inspector->processes);
}

void inspector_add_process(struct inspector *inspector, pid_t pid)
{
    uint64_t *entry = NEW(uint64_t);
    *entry = (uint64_t)pid;
    if (lookup_add(inspector->processes, entry) != entry)
        free(entry);
}

void inspector_remove_process(struct inspector *inspector, pid_t pid)
{
    free(hash_remove(inspector->processes, &(uint64_t){pid}));
}

struct look inspector_look(const struct inspector *inspector, pid_t pid, pid_t tid, int64_t now)
{
    return (struct look){.links = inspector->links,
                         .channels = inspector->channels,
                         .pid = pid,
                         .tid = tid,
                         .now = now};
}

static char *name_holder(pid_t holder, const struct call *call)
{
    enum wait_rule rule = call->info->wait_rule;
    const char *kind = rule == RULE_FUTEX   ? "held by thread "
                       : rule == RULE_READ  ? "written by "
                       : rule == RULE_WRITE ? "read by "
                                            : "held by ";
    struct proc_stat stat;
    if (!proc_thread_stat(holder, &stat))
        return format_text("%s%d", kind, holder);
    return format_text("%s%d (%s)", kind, holder, stat.name);
}

void inspect_in_flight(struct inspector *inspector, struct notes *notes, const struct look *look,
                       const struct call *call, const char *thread_name,
                       struct in_flight *in_flight)
{
    int64_t waited_ns = in_flight->elapsed_ns + MAX(in_flight->slept_before_ns, 0);
    if (call->began_untraced && in_flight->slept_before_ns == UNMEASURED)
        waited_ns = NEVER;
    pid_t holder = waited_ns < HANG_NS
                       ? 0
                       : holders_find(inspector->holders, look, call, &notes->places.items[0]);
    free(notes->holder);
    in_flight->holder = notes->holder = holder ? name_holder(holder, call) : NULL;

    notes->evidence.unfinished = true;
    notes->evidence.other_end_traced = call->info->wait_rule == RULE_CHILD
                                           ? inspector->follow
                                           : lookup_id(inspector->processes, holder) != NULL;
    notes_gather(notes, look, call, waited_ns, inspector->epoll_edits);
    in_flight->wait_class = notes_judge(notes, call, thread_name, &in_flight->target);

    if (!notes->has_timeout)
        notes->has_timeout = call_timeout(look->tid, call, &notes->timeout);
    free(notes->arguments);
    in_flight->arguments = notes->arguments =
        decode_arguments(notes, look->tid, call, DECODE_IN_FLIGHT);
}
