#include "tracer/backends/ptrace/attach.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/doorbell.h"
#include "tracer/backends/ptrace/lifecycle.h"
#include "tracer/backends/ptrace/pause.h"
#include "tracer/backends/ptrace/stops.h"
#include "tracer/os/family.h"
#include "tracer/os/refusal.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define FIRST_HOLDS_NS (600 * NS_PER_MS)
#define ATTACH_NS (3 * NS_PER_S)
#define SEIZE_NS (20 * NS_PER_MS)
#define SETTLE_NS (200 * NS_PER_MS)

enum { RETRIES = 4 };

struct attachment {
    struct engine *engine;
    pid_list roots;
    pid_list refused;
    ARRAY_OF(char *) refusals;
    bool unstable; /* this pass found something new, or has to try again */
};

static void refuse(struct attachment *attachment, pid_t pid, char *reason)
{
    if (pid_list_has(&attachment->refused, pid)) {
        free(reason);
        return;
    }
    ARRAY_PUSH(&attachment->refused, pid);
    ARRAY_PUSH(&attachment->refusals, reason);
}

/* Each would wait for the other to serve its stops. */
static bool traces_us(pid_t pid)
{
    struct proc_status status;
    pid_t link = getpid();
    for (int depth = 0; depth < 16 && proc_status(link, &status) && status.tracer; depth++) {
        link = status.tracer;
        if (proc_status(link, &status) && status.pid == pid)
            return true;
    }
    return false;
}

static bool is_alive(pid_t tid)
{
    struct proc_status status;
    return proc_status(tid, &status) && status.state != 'Z' && status.state != 'X';
}

static struct traced_process *add_attached(struct engine *engine, pid_t pid)
{
    struct proc_stat stat = {0};
    proc_thread_stat(pid, &stat);
    struct traced_process *process = traced_process_add(engine, pid, stat.ppid);
    proc_name_process(&process->process.identity);
    ARRAY_FOREACH (known, &engine->acquaintances) {
        if (known->pid == pid && known->start_ticks == stat.start_ticks) {
            process->process.identity.serial = known->serial;
            return process;
        }
    }
    /* An exec may kill the threads taken so far, and the process then has to be taken again. */
    ARRAY_PUSH(&engine->acquaintances,
               (struct acquaintance){pid, stat.start_ticks, process->process.identity.serial});
    return process;
}

struct seizure {
    pid_t tid;
    unsigned long options;
    volatile int error;
};

static void request_seizure(void *context)
{
    struct seizure *seizure = context;
    seizure->error = ptrace(PTRACE_SEIZE, seizure->tid, 0, seizure->options) == 0 ? 0 : errno;
}

/* A seize waits while the target execs, and an exec waits for us to reap the threads that it has
 * killed. So this gives up with EINTR, for the caller to serve stops and try again. */
static int seize(struct engine *engine, pid_t tid)
{
    struct seizure seizure = {tid, engine_ptrace_options(engine, false), EINTR};
    int64_t deadline_ns = now_ns() + SEIZE_NS;
    while (!doorbell_guard(deadline_ns, request_seizure, &seizure)) {
        if (seizure.error == EINTR && is_our_tracee(&engine->waiter, tid))
            return 0;
        if (seizure.error != EINTR || now_ns() >= deadline_ns)
            break;
    }
    return seizure.error;
}

/* Returns why a live thread could not be had, or 0. */
static int seize_thread(struct attachment *attachment, pid_t pid, pid_t tid)
{
    struct engine *engine = attachment->engine;
    int error = seize(engine, tid);
    /* An exec makes the main thread a zombie for a moment, and then gives its id to another. */
    int retry = 0;
    for (; retry < RETRIES && error && error != EINTR && is_alive(tid); retry++)
        error = seize(engine, tid);
    attachment->unstable |= error == 0 || error == EINTR;
    /* One that is ours already is a new clone, which its creator will tell of. */
    if (error == EINTR || (error && is_our_tracee(&engine->waiter, tid)))
        return 0;
    if (error && retry == RETRIES)
        return error;
    /* One that has just ended may have started another first. */
    attachment->unstable |= tid != pid || is_alive(tid);
    if (error)
        return 0;
    struct traced_process *process = lookup_id(engine->processes, pid);
    struct tracee *tracee = tracee_add(process ? process : add_attached(engine, pid), tid);
    if (process_of(tracee)->counted)
        tracee_start_counting(tracee, &(struct origin){.kind = ORIGIN_ATTACHED});
    return 0;
}

/* Signals for the process are addressed to the main thread, or to a child's parent. Once that is
 * traced, ignored ones are queued and may wake any thread. */
static bool lets_signals_in(pid_t pid, pid_t tid)
{
    AUTO_FREE char *children = tid == pid ? NULL : proc_read(tid, "children");
    return tid == pid || (children && *children);
}

/* Threads that let signals in wait for the next pass, when the others can be repaired. */
static int seize_threads(struct attachment *attachment, pid_t pid)
{
    struct engine *engine = attachment->engine;
    bool first_pass = !lookup_id(engine->processes, pid);
    pid_list threads = proc_list_threads(pid), deferred = {0};
    int error = 0;
    ARRAY_FOREACH (tid, &threads) {
        if (lookup_id(engine->tracees, *tid))
            continue;
        if (first_pass && lets_signals_in(pid, *tid))
            ARRAY_PUSH(&deferred, *tid);
        else
            error = seize_thread(attachment, pid, *tid) ?: error;
    }
    struct traced_process *process = lookup_id(engine->processes, pid);
    if (process) {
        process->partly_attached = deferred.count > 0;
    } else {
        ARRAY_FOREACH (tid, &deferred)
            error = seize_thread(attachment, pid, *tid) ?: error;
    }
    /* A listing skips threads when others end under it. */
    AUTO_FREE char *status = proc_read(pid, "status");
    attachment->unstable |= !error && status && proc_number(status, "Threads", 10) > threads.count;
    free(threads.items);
    free(deferred.items);
    return error;
}

static void seize_process(struct attachment *attachment, pid_t pid)
{
    struct engine *engine = attachment->engine;
    struct traced_process *process = lookup_id(engine->processes, pid);
    if (pid_list_has(&attachment->refused, pid) || (process && !process->counted))
        return;
    if (traces_us(pid)) {
        struct process_identity tracer = {.pid = pid};
        proc_name_process(&tracer);
        refuse(attachment, pid,
               format_text("cannot attach to %d (%s): it is the tracer of lattrace itself, and the "
                           "two would deadlock; run lattrace outside it",
                           pid, tracer.name));
        return;
    }
    int error = seize_threads(attachment, pid);
    process = lookup_id(engine->processes, pid);
    if (process && !process->counted)
        process_start_counting(process, &(struct origin){.kind = ORIGIN_ATTACHED});
    if (error)
        refuse(attachment, pid, explain_attach_refusal(pid, error));
}

static void seize_family(struct attachment *attachment)
{
    struct engine *engine = attachment->engine;
    pid_list family = {0};
    ARRAY_FOREACH (root, &attachment->roots)
        ARRAY_PUSH(&family, *root);
    struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all) {
        if (!pid_list_has(&attachment->roots, process->process.identity.pid))
            ARRAY_PUSH(&family, process->process.identity.pid);
    }
    if (engine->context.options->follow)
        find_descendants(&family);
    ARRAY_FOREACH (pid, &family)
        seize_process(attachment, *pid);
    free(family.items);
}

/* Not stopped yet, though it should be. It may be part way through a clone that we will not see. */
static bool is_unsettled(const struct tracee *tracee)
{
    return tracee->mode == RUN_FREE && !tracee->held && should_step(tracee);
}

static bool any_unsettled(const struct engine *engine, int64_t now)
{
    const struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all) {

        const struct thread *thread;
        LIST_FOREACH (thread, &process->process.threads, siblings) {
            const struct tracee *tracee = tracee_of(thread);
            const struct pursuit *pursuit = &tracee->pursuit;
            bool may_last = tracee->interrupted || pursuit->saw_transfer;
            if (is_unsettled(tracee) && pursuit->since_ns &&
                (!may_last || now - pursuit->since_ns < SETTLE_NS))
                return true;
        }
    }
    return false;
}

static void settle(struct engine *engine, int64_t deadline_ns)
{
    struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all)
        pursue_stops(process);
    engine_drain(engine);
    for (int64_t now; (now = now_ns()) < deadline_ns && any_unsettled(engine, now);)
        engine_serve(engine, now + NS_PER_MS);
}

static void report_late_threads(struct engine *engine)
{
    const struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all) {
        const struct thread *thread;
        LIST_FOREACH (thread, &process->process.threads, siblings) {
            if (tracee_of(thread)->pursuit.since_ns && !tracee_of(thread)->interrupted)
                emit_caveat(&engine->context, &process->process,
                            "tracing of thread %d started late, so as not to cut short a transfer "
                            "under way; calls just after that may be missing",
                            thread->identity.tid);
        }
    }
}

static void look_for_children(struct attachment *attachment)
{
    size_t named = attachment->roots.count;
    if (!attachment->engine->context.options->follow)
        find_descendants(&attachment->roots);
    if (attachment->roots.count > named)
        remark_on_children(attachment->engine);
}

static char *find_roots(struct engine *engine, pid_list *roots)
{
    if (!engine->acquaintances.count) {
        AUTO_FREE char *error = find_named_processes(engine->context.options, roots);
        AUTO_FREE char *hidden = error ? explain_hidden_processes() : NULL;
        return hidden ? format_text("%s; %s", error, hidden) : copy_text(error);
    }
    ARRAY_FOREACH (known, &engine->acquaintances) {
        struct proc_stat stat;
        if (proc_thread_stat(known->pid, &stat) && stat.start_ticks == known->start_ticks)
            ARRAY_PUSH(roots, known->pid);
    }
    return NULL;
}

static bool was_attached(const struct engine *engine, pid_t pid)
{
    ARRAY_FOREACH (known, &engine->acquaintances) {
        if (known->pid == pid)
            return true;
    }
    return lookup_id(engine->processes, pid);
}

static void seize_until_stable(struct attachment *attachment)
{
    struct engine *engine = attachment->engine;
    int64_t deadline_ns = now_ns() + ATTACH_NS;

    do {
        attachment->unstable = false;
        seize_family(attachment);
        ARRAY_FOREACH (root, &attachment->roots) {
            if (!attachment->unstable && !was_attached(engine, *root))
                refuse(attachment, *root, explain_attach_refusal(*root, ESRCH));
        }
        settle(engine, deadline_ns);
    } while (attachment->unstable && now_ns() < deadline_ns);
    struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all)
        process->partly_attached = false;
    if (attachment->unstable)
        engine_warn(
            engine,
            "the target did not hold still while lattrace attached; some threads may be missing");
}

/* So that tracing is in its lasting form by the time that it is announced. */
static void serve_first_holds(struct engine *engine)
{
    int64_t deadline_ns = now_ns() + FIRST_HOLDS_NS;
    while (!LIST_EMPTY(&engine->holding) && now_ns() < deadline_ns)
        engine_serve(engine, deadline_ns);
}

char *attach(struct engine *engine)
{
    struct attachment attachment = {.engine = engine};
    uint64_t serial_before = engine->last_serial;
    char *error = find_roots(engine, &attachment.roots);
    if (!error) {
        seize_until_stable(&attachment);
        serve_first_holds(engine);
        report_late_threads(engine);
        look_for_children(&attachment);
    }
    ARRAY_FOREACH (refusal, &attachment.refusals) {
        if (!error && engine->last_serial == serial_before) {
            error = *refusal;
        } else {
            engine_warn(engine, *refusal);
            free(*refusal);
        }
    }
    free(attachment.roots.items);
    free(attachment.refused.items);
    free(attachment.refusals.items);
    return error;
}
