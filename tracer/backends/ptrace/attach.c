#include "tracer/backends/ptrace/attach.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/backend.h"
#include "tracer/backends/ptrace/calls.h"
#include "tracer/backends/ptrace/interrupt.h"
#include "tracer/backends/ptrace/loop.h"
#include "tracer/backends/ptrace/state.h"
#include "tracer/backends/ptrace/tasks.h"
#include "tracer/core/emit.h"
#include "tracer/core/hooks.h"
#include "tracer/os/family.h"
#include "tracer/os/interruptible.h"
#include "tracer/os/refusal.h"
#include "tracer/policy/interruption.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define FIRST_HOLDS_NS (600 * NS_PER_MS)
#define ATTACH_NS (3 * NS_PER_S)
#define SEIZE_NS (20 * NS_PER_MS)
#define FIRST_STOP_NS (200 * NS_PER_MS)
#define BETWEEN_BATCHES_NS (500 * NS_PER_US)

enum { RETRIES = 4, BATCH = 64, LAST_PLANNED_PASS = 2 };

struct deferred_thread {
    uint64_t tid;
    unsigned pass;
};

struct attachment {
    struct ptracer *ptracer;
    pid_list roots;
    pid_list refused;
    ARRAY_OF(char *) refusals;
    Hash_table *deferred;
    unsigned pass;
    bool incomplete; /* this pass left threads for a later one */
    bool unstable;   /* this pass found something new, or has to try again */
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

static struct process *add_attached(struct ptracer *ptracer, pid_t pid)
{
    struct proc_stat stat = {0};
    proc_thread_stat(pid, &stat);
    struct process *process = traced_process_add(ptracer, pid, stat.ppid);
    proc_name_process(&process->identity);
    ARRAY_FOREACH (known, &ptracer->previously_attached) {
        if (known->pid == pid && known->start_ticks == stat.start_ticks) {
            process->identity.serial = known->serial;
            return process;
        }
    }
    /* An exec may kill the threads taken so far, and the process then has to be taken again. */
    ARRAY_PUSH(&ptracer->previously_attached,
               (struct previously_attached){pid, stat.start_ticks, process->identity.serial});
    return process;
}

struct seize_args {
    pid_t tid;
    unsigned long options;
    volatile int error;
};

static void call_seize(void *context)
{
    struct seize_args *args = context;
    args->error = ptrace(PTRACE_SEIZE, args->tid, 0, args->options) == 0 ? 0 : errno;
}

/* A seize waits while the target execs, and an exec waits for us to reap the threads that it has
 * killed. So this gives up with EINTR, for the caller to serve stops and try again. */
static int seize(struct ptracer *ptracer, pid_t tid)
{
    struct seize_args args = {tid, ptrace_options(ptracer->trace.options, false), EINTR};
    int64_t deadline_ns = now_ns() + SEIZE_NS;
    while (!interruptible_run(deadline_ns, call_seize, &args)) {
        if (args.error == EINTR && is_our_tracee(&ptracer->waiter, tid))
            return 0;
        if (args.error != EINTR || now_ns() >= deadline_ns)
            break;
    }
    return args.error;
}

/* Returns why a live thread could not be had, or 0. */
static int seize_thread(struct attachment *attachment, pid_t pid, pid_t tid)
{
    struct ptracer *ptracer = attachment->ptracer;
    int error = seize(ptracer, tid);
    /* An exec makes the main thread a zombie for a moment, and then gives its id to another. */
    int retry = 0;
    for (; retry < RETRIES && error && error != EINTR && is_alive(tid); retry++)
        error = seize(ptracer, tid);
    attachment->unstable |= error == 0 || error == EINTR;
    /* One that is ours already is a new clone, which its creator will tell of. */
    if (error == EINTR || (error && is_our_tracee(&ptracer->waiter, tid)))
        return 0;
    if (error && retry == RETRIES)
        return error;
    /* One that has just ended may have started another first. */
    attachment->unstable |= tid != pid || is_alive(tid);
    if (error)
        return 0;
    struct process *process = lookup_id(ptracer->trace.processes_by_id, pid);
    const struct origin origin = {.kind = ORIGIN_ATTACHED};
    struct thread *thread = &tracee_add(process ?: add_attached(ptracer, pid), tid, false)->thread;
    if (process) {
        thread_start(thread, &origin);
    } else {
        traced(thread->process)->partly_attached = true;
        process_start(thread->process, &origin, true);
    }
    /* At once, as the next thread to be seized may be one that forks, and so brings a SIGCHLD. */
    seek_stop(tracee_of(thread));
    return 0;
}

/* kill addresses its signal to the main thread, and SIGCHLD goes to the thread that forked. Once
 * such a thread is traced, ignored signals are queued, and may wake any other with EINTR. */
static bool is_signal_addressee(pid_t pid, pid_t tid)
{
    AUTO_FREE char *children = tid == pid ? NULL : proc_read(tid, "children");
    return tid == pid || (children && *children);
}

/* Returns how many passes later than the first the thread should be seized. Addressees wait one, so
 * that the calls which their signals may interrupt can be restarted by then. In a large process,
 * threads that only wait, and can take any signal, come after all that may be doing something. */
static unsigned passes_to_wait(pid_t pid, pid_t tid, bool large, enum abi abi)
{
    struct call call;
    if (large && tid != pid && call_from_proc(tid, abi, &call) &&
        (call.info->traits & TRAIT_RESTARTS_EXACTLY))
        return 2;
    return is_signal_addressee(pid, tid);
}

static void plan_passes(struct attachment *attachment, pid_t pid, const pid_list *threads)
{
    bool large = threads->count > BATCH;
    enum abi abi = large ? proc_abi(pid) : NATIVE_ABI;
    ARRAY_FOREACH (tid, threads) {
        unsigned wait = threads->count > 1 ? passes_to_wait(pid, *tid, large, abi) : 0;
        if (wait && !lookup_id(attachment->deferred, *tid)) {
            struct deferred_thread *deferred = NEW(struct deferred_thread);
            *deferred = (struct deferred_thread){*tid, attachment->pass + wait};
            lookup_add(attachment->deferred, deferred);
        }
    }
}

/* So that threads which are traced already do not stand still while thousands more are seized. */
static void serve_batch(struct ptracer *ptracer, const pid_t *tids, size_t count)
{
    /* Each stops for the interrupt, and again as it re-enters its call. */
    for (size_t served = 1, rounds = 0; served && rounds < 4; rounds++)
        served = loop_serve_tids(ptracer, tids, count);
    int64_t until_ns = now_ns() + BETWEEN_BATCHES_NS;
    do
        loop_once(ptracer, now_ns());
    while (ptracer->waiter.busy_count && now_ns() < until_ns);
}

static int seize_threads(struct attachment *attachment, pid_t pid)
{
    struct ptracer *ptracer = attachment->ptracer;
    pid_list threads = proc_list_threads(pid);
    pid_t batch[BATCH];
    size_t batch_count = 0;
    bool incomplete = false;
    int error = 0;
    if (!lookup_id(ptracer->trace.processes_by_id, pid))
        plan_passes(attachment, pid, &threads);
    ARRAY_FOREACH (tid, &threads) {
        const struct deferred_thread *deferred = lookup_id(attachment->deferred, *tid);
        if (find_tracee(ptracer, *tid) || ptracer->trace.ending)
            continue;
        if (deferred && deferred->pass > attachment->pass) {
            incomplete = true;
            continue;
        }
        error = seize_thread(attachment, pid, *tid) ?: error;
        batch[batch_count++] = *tid;
        if (batch_count == BATCH) {
            serve_batch(ptracer, batch, batch_count);
            batch_count = 0;
        }
    }
    attachment->incomplete |= incomplete;
    struct process *process = lookup_id(ptracer->trace.processes_by_id, pid);
    if (process)
        traced(process)->partly_attached = incomplete;
    /* A listing skips threads when others end under it. */
    AUTO_FREE char *status = proc_read(pid, "status");
    attachment->unstable |= !error && status && proc_number(status, "Threads", 10) > threads.count;
    free(threads.items);
    return error;
}

static void seize_process(struct attachment *attachment, pid_t pid)
{
    struct ptracer *ptracer = attachment->ptracer;
    struct process *process = lookup_id(ptracer->trace.processes_by_id, pid);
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
    if (error)
        refuse(attachment, pid, explain_attach_refusal(pid, error));
}

static void seize_tree(struct attachment *attachment)
{
    struct ptracer *ptracer = attachment->ptracer;
    pid_list family = {0};
    ARRAY_FOREACH (root, &attachment->roots)
        ARRAY_PUSH(&family, *root);
    struct process *process;
    LIST_FOREACH (process, &ptracer->trace.processes, link) {
        if (!pid_list_has(&attachment->roots, process->identity.pid))
            ARRAY_PUSH(&family, process->identity.pid);
    }
    if (ptracer->trace.options->follow)
        find_descendants(&family);
    ARRAY_FOREACH (pid, &family)
        seize_process(attachment, *pid);
    free(family.items);
}

/* Not stopped yet, though it should be. It may be part way through a clone that we will not see. */
static bool awaits_first_stop(const struct tracee *tracee)
{
    return run_state(tracee) == RUN_FREE && (stop_reasons(&tracee->thread) & SYSCALL_STOP_REASONS);
}

static bool any_awaits_first_stop(const struct ptracer *ptracer, int64_t now)
{
    const struct process *process;
    LIST_FOREACH (process, &ptracer->trace.processes, link) {
        const struct thread *thread;
        LIST_FOREACH (thread, &process->threads, siblings) {
            const struct tracee *tracee = tracee_of(thread);
            const struct safe_interrupt *attempt = &tracee->interrupt;
            bool may_last =
                interrupt_is_pending(tracee) || attempt->saw_transfer || thread->calls.top;
            if (awaits_first_stop(tracee) && attempt->since_ns &&
                !safe_interrupt_awaits_return(attempt) &&
                (!may_last || now - attempt->since_ns < FIRST_STOP_NS))
                return true;
        }
    }
    return false;
}

static void serve_first_stops(struct ptracer *ptracer, int64_t deadline_ns)
{
    struct process *process;
    LIST_FOREACH (process, &ptracer->trace.processes, link)
        seek_stops(process);
    loop_drain(ptracer);
    for (int64_t now; (now = now_ns()) < deadline_ns && !ptracer->trace.ending &&
                      any_awaits_first_stop(ptracer, now);)
        loop_once(ptracer, now + NS_PER_MS);
}

static void mark_late_threads(struct ptracer *ptracer)
{
    const struct process *process;
    struct thread *thread;
    LIST_FOREACH (process, &ptracer->trace.processes, link) {
        LIST_FOREACH (thread, &process->threads, siblings) {
            struct tracee *tracee = tracee_of(thread);
            tracee->starts_late = tracee->interrupt.since_ns && !interrupt_is_pending(tracee);
            tracee->interrupt.ran = false;
            /* One in a transfer is busy. One that only waits has missed nothing until it wakes. */
            if (tracee->starts_late &&
                (!thread->calls.top || current_interrupt_effect(thread) == EFFECT_CUTS_SHORT))
                ptrace_mention_late_start(thread);
        }
    }
}

static void look_for_children(struct attachment *attachment)
{
    size_t named = attachment->roots.count;
    if (!attachment->ptracer->trace.options->follow)
        find_descendants(&attachment->roots);
    if (attachment->roots.count > named)
        mention_children(attachment->ptracer);
}

static char *find_roots(struct ptracer *ptracer, pid_list *roots)
{
    if (!ptracer->previously_attached.count) {
        AUTO_FREE char *error = find_named_processes(ptracer->trace.options, roots);
        AUTO_FREE char *hidden = error ? explain_hidden_processes() : NULL;
        return hidden ? format_text("%s; %s", error, hidden) : copy_text(error);
    }
    ARRAY_FOREACH (known, &ptracer->previously_attached) {
        struct proc_stat stat;
        if (proc_thread_stat(known->pid, &stat) && stat.start_ticks == known->start_ticks)
            ARRAY_PUSH(roots, known->pid);
    }
    return NULL;
}

static bool was_attached(const struct ptracer *ptracer, pid_t pid)
{
    ARRAY_FOREACH (known, &ptracer->previously_attached) {
        if (known->pid == pid)
            return true;
    }
    return lookup_id(ptracer->trace.processes_by_id, pid);
}

static void seize_until_stable(struct attachment *attachment)
{
    struct ptracer *ptracer = attachment->ptracer;
    int64_t deadline_ns = now_ns() + ATTACH_NS;
    /* The deadline is for a target that keeps changing, so a large one gets a pass to confirm it.
     */
    for (bool again = true; again && !ptracer->trace.ending; attachment->pass++) {
        bool in_time = now_ns() < deadline_ns || attachment->pass <= LAST_PLANNED_PASS;
        attachment->unstable = attachment->incomplete = false;
        seize_tree(attachment);
        again = attachment->unstable || attachment->incomplete;
        ARRAY_FOREACH (root, &attachment->roots) {
            if (!again && !ptracer->trace.ending && !was_attached(ptracer, *root))
                refuse(attachment, *root, explain_attach_refusal(*root, ESRCH));
        }
        serve_first_stops(ptracer, MAX(deadline_ns, now_ns() + FIRST_STOP_NS));
        again &= in_time;
    }
    struct process *process;
    LIST_FOREACH (process, &ptracer->trace.processes, link)
        traced(process)->partly_attached = false;
    if ((attachment->unstable || attachment->incomplete) && !ptracer->trace.ending)
        emit_warning(
            &ptracer->trace,
            "the target did not hold still while lattrace attached; some threads may be missing");
}

char *attach(struct ptracer *ptracer)
{
    struct attachment attachment = {.ptracer = ptracer, .deferred = lookup_by_id_new(free)};
    uint64_t serial_before = ptracer->trace.last_serial;
    char *error = find_roots(ptracer, &attachment.roots);
    if (!error) {
        seize_until_stable(&attachment);
        /* So that tracing is in its lasting form by the time that it is announced. */
        loop_until_holds_end(ptracer, FIRST_HOLDS_NS);
        mark_late_threads(ptracer);
        look_for_children(&attachment);
    }
    ARRAY_FOREACH (refusal, &attachment.refusals) {
        if (!error && ptracer->trace.last_serial == serial_before) {
            error = *refusal;
        } else {
            emit_warning(&ptracer->trace, *refusal);
            free(*refusal);
        }
    }
    hash_free(attachment.deferred);
    free(attachment.roots.items);
    free(attachment.refused.items);
    free(attachment.refusals.items);
    return error;
}
