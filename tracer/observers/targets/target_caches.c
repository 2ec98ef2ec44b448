#include "tracer/observers/targets/target_caches.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/observers/targets/decode.h"
#include "tracer/observers/targets/links.h"
#include "tracer/os/proc.h"

/* A shorter wait is no hang, and not worth a search. */
#define HANG_NS (10 * NS_PER_MS)

struct target_caches target_caches_new(bool follow, int64_t timeout_ns)
{
    return (struct target_caches){.links = links_new(),
                                  .channels = channel_cache_new(),
                                  .holders = holders_new(timeout_ns),
                                  .processes = lookup_by_id_new(free),
                                  .follow = follow};
}

void target_caches_free(struct target_caches *caches)
{
    links_free(caches->links);
    channel_cache_free(caches->channels);
    holders_free(caches->holders);
    hash_free(caches->processes);
}

void target_caches_add_process(struct target_caches *caches, pid_t pid)
{
    uint64_t *entry = NEW(uint64_t);
    *entry = (uint64_t)pid;
    if (lookup_add(caches->processes, entry) != entry)
        free(entry);
}

void target_caches_remove_process(struct target_caches *caches, pid_t pid)
{
    free(hash_remove(caches->processes, &(uint64_t){pid}));
}

struct fd_context fd_context_new(const struct target_caches *caches, pid_t pid, pid_t tid,
                                 int64_t now)
{
    return (struct fd_context){
        .links = caches->links, .channels = caches->channels, .pid = pid, .tid = tid, .now = now};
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

void describe_in_flight(struct target_caches *caches, struct call_state *state,
                        const struct fd_context *ctx, const struct call *call,
                        const char *thread_name, struct in_flight *in_flight)
{
    int64_t waited_ns = in_flight->elapsed_ns + MAX(in_flight->slept_before_ns, 0);
    if (call->began_untraced && in_flight->slept_before_ns == UNMEASURED)
        waited_ns = NEVER;
    pid_t holder = waited_ns < HANG_NS ? 0
                                       : holders_find(&caches->holders, ctx, call,
                                                      state->operands.items[0].descriptor);
    free(state->holder);
    in_flight->holder = state->holder = holder ? name_holder(holder, call) : NULL;

    state->evidence.unfinished = true;
    state->evidence.other_end_traced = call->info->wait_rule == RULE_CHILD
                                           ? caches->follow
                                           : lookup_id(caches->processes, holder) != NULL;
    call_state_gather(state, ctx, call, waited_ns, caches->epoll_edits);
    in_flight->wait_class = call_state_classify(state, call, thread_name, &in_flight->target);

    if (!state->has_timeout)
        state->has_timeout = call_timeout(ctx->tid, call, &state->timeout);
    free(state->arguments);
    in_flight->arguments = state->arguments =
        decode_arguments(state, ctx->tid, call, DECODE_IN_FLIGHT);
}
