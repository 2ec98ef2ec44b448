#include "tracer/backends/inline/patch_session.h"

#include "tracer/backends/ptrace/state.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define KEPT_INTERRUPTED "signals kept interrupting"

struct patch_session patch_session_open(struct process *process, struct patch_set *patch_set,
                                        struct code_scan scan)
{
    pid_t tid = LIST_FIRST(&process->threads)->identity.tid;
    return (struct patch_session){.process = process,
                                  .patch_set = patch_set,
                                  .scan = scan,
                                  .tid = tid,
                                  .memory = proc_open(tid, "mem", O_RDWR)};
}

void patch_session_close(struct patch_session *session)
{
    end_injection(session);
    code_scan_free(&session->scan);
    if (session->memory >= 0)
        close(session->memory);
}

address_list resume_addresses(const struct patch_session *session, unsigned which)
{
    address_list addresses = {0};
    struct thread *thread;
    struct thread_regs regs;
    LIST_FOREACH (thread, &session->process->threads, siblings) {
        if (!read_thread_regs(thread->identity.tid, &regs))
            continue;
        if (which & OF_THREADS)
            ARRAY_PUSH(&addresses, regs.address);
        if (which & OF_SIGNAL_FRAMES)
            find_signal_returns(session->tid, &session->scan.maps, regs.stack_pointer, &addresses);
    }
    return addresses;
}

static bool cave_is_in_use(const struct patch_session *session, const struct code_cave *cave)
{
    address_list addresses = resume_addresses(session, OF_THREADS | OF_SIGNAL_FRAMES);
    bool found = false;
    ARRAY_FOREACH (address, &addresses)
        found |= *address - cave->address < CAVE_SIZE;
    free(addresses.items);
    return found;
}

/* A thread that an earlier lattrace left in the injected routine may still be running it. */
static bool clean_caves(const struct patch_session *session)
{
    ARRAY_FOREACH (cave, &session->scan.caves) {
        if (!cave_is_dirty(cave, session->memory))
            continue;
        if (cave_is_in_use(session, cave))
            return false;
        cave_clean(cave, session->memory);
    }
    return true;
}

/* Seccomp and syscall user dispatch could each kill the process for an injected call. */
static const char *find_syscall_filter(const struct patch_session *session)
{
    struct thread *thread;
    LIST_FOREACH (thread, &session->process->threads, siblings) {
        if (has_seccomp_filter(thread->identity.tid))
            return HAS_FILTER;
        if (has_syscall_user_dispatch(thread->identity.tid))
            return "it intercepts its own system calls";
    }
    return NULL;
}

struct patch_result begin_injection(struct patch_session *session)
{
    if (session->injection)
        return PATCH_OK;
    if (session->left_its_stop)
        return RETRY_BECAUSE(KEPT_INTERRUPTED);
    if (session->memory < 0)
        return FAIL_BECAUSE("its memory cannot be written");
    if (!clean_caves(session))
        return RETRY_BECAUSE("a thread is still in code that an earlier lattrace left");
    const char *filter = find_syscall_filter(session);
    if (filter)
        return FAIL_BECAUSE(filter);
    if (session->scan.caves.count == 0)
        return FAIL_BECAUSE("its code has no room to spare");

    struct thread *thread;
    LIST_FOREACH (thread, &session->process->threads, siblings)
        if (run_state(tracee_of(thread)) == HELD_WITH_GROUP)
            return (struct patch_result){PATCH_AFTER_SIGCONT, "it is stopped"};
    LIST_FOREACH (session->injected, &session->process->threads, siblings) {
        session->injection = injection_begin(session->injected->identity.tid, session->memory,
                                             session->scan.caves.items);
        if (session->injection)
            return PATCH_OK;
    }
    return RETRY_BECAUSE("none of its threads could be borrowed");
}

struct patch_result end_injection(struct patch_session *session)
{
    if (session->injection && !injection_end(session->injection)) {
        session->left_its_stop = true;
        tracee_left_hold(tracee_of(session->injected));
    }
    session->injection = NULL;
    return session->left_its_stop ? RETRY_BECAUSE(KEPT_INTERRUPTED) : PATCH_OK;
}

struct patch_result injection_failure(long error, const char *reason)
{
    return error == -EINTR ? RETRY_BECAUSE(KEPT_INTERRUPTED) : FAIL_BECAUSE(reason);
}
