#include "tracer/backends/inline/worksite.h"

#include "tracer/os/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define INTERRUPTED "signals kept interrupting"

struct worksite worksite_open(struct process *process, struct patching *patching,
                              struct survey survey)
{
    pid_t tid = LIST_FIRST(&process->threads)->identity.tid;
    return (struct worksite){.process = process,
                             .patching = patching,
                             .survey = survey,
                             .tid = tid,
                             .memory = proc_open(tid, "mem", O_RDWR)};
}

void worksite_close(struct worksite *site)
{
    end_injection(site);
    survey_free(&site->survey);
    if (site->memory >= 0)
        close(site->memory);
}

address_list thread_addresses(const struct worksite *site)
{
    address_list addresses = {0};
    struct thread *thread;
    struct whereabouts where;
    LIST_FOREACH (thread, &site->process->threads, siblings)
        if (locate_thread(thread->identity.tid, &where))
            ARRAY_PUSH(&addresses, where.address);
    return addresses;
}

address_list signal_returns(const struct worksite *site)
{
    address_list returns = {0};
    struct thread *thread;
    struct whereabouts where;
    LIST_FOREACH (thread, &site->process->threads, siblings)
        if (locate_thread(thread->identity.tid, &where))
            find_signal_returns(site->tid, &site->survey.maps, where.stack_pointer, &returns);
    return returns;
}

static bool any_within(address_list addresses, const struct cave *cave)
{
    bool found = false;
    ARRAY_FOREACH (address, &addresses)
        found |= *address - cave->address < CAVE_SIZE;
    free(addresses.items);
    return found;
}

/* A thread that an earlier lattrace left in the routine may not have got out yet. */
static bool clean_caves(const struct worksite *site)
{
    ARRAY_FOREACH (cave, &site->survey.caves) {
        if (!cave_is_dirty(cave, site->memory))
            continue;
        if (any_within(thread_addresses(site), cave) || any_within(signal_returns(site), cave))
            return false;
        cave_clean(cave, site->memory);
    }
    return true;
}

/* Either could answer an injected call by killing the process. */
static const char *find_call_policy(const struct worksite *site)
{
    struct thread *thread;
    LIST_FOREACH (thread, &site->process->threads, siblings) {
        if (has_seccomp_filter(thread->identity.tid))
            return HAS_FILTER;
        if (dispatches_own_calls(thread->identity.tid))
            return "it intercepts its own system calls";
    }
    return NULL;
}

struct verdict begin_injection(struct worksite *site)
{
    if (site->injection)
        return done();
    if (site->disturbed)
        return not_now(INTERRUPTED);
    if (site->memory < 0)
        return never("its memory cannot be written");
    if (!clean_caves(site))
        return not_now("a thread is still in code that an earlier lattrace left");
    const char *policy = find_call_policy(site);
    if (policy)
        return never(policy);
    if (site->survey.caves.count == 0)
        return never("its code has no room to spare");

    struct thread *thread;
    LIST_FOREACH (thread, &site->process->threads, siblings)
        if (engine_is_group_stopped(thread))
            return (struct verdict){VERDICT_WHEN_CONTINUED, "it is stopped"};
    LIST_FOREACH (site->injected, &site->process->threads, siblings) {
        site->injection =
            injection_begin(site->injected->identity.tid, site->memory, site->survey.caves.items);
        if (site->injection)
            return done();
    }
    return not_now("none of its threads could be borrowed");
}

struct verdict end_injection(struct worksite *site)
{
    if (site->injection && !injection_end(site->injection)) {
        site->disturbed = true;
        engine_revisit(site->injected);
    }
    site->injection = NULL;
    return site->disturbed ? not_now(INTERRUPTED) : done();
}

struct verdict failure(long error, const char *reason)
{
    return error == -EINTR ? not_now(INTERRUPTED) : never(reason);
}
