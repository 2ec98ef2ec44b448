#include "tracer/backends/ptrace/wait.h"

#include "base/clock.h"
#include "tracer/os/interruptible.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ANY_THREAD = 0, FEW_THREADS = 48, SCAN_REST_FACTOR = 12, BATCH = 64, SCANS_PER_SWEEP = 24 };
#define REST_PER_THREAD_NS 1500
#define BUSY_FOR_NS (2 * NS_PER_MS)
#define ALL_OURS (__WALL | __WNOTHREAD | WNOHANG)

static enum stop_kind classify(int status)
{
    if (!WIFSTOPPED(status))
        return STOP_GONE;
    switch (status >> 16) {
    case 0:
        return WSTOPSIG(status) == (SIGTRAP | 0x80) ? STOP_SYSCALL : STOP_SIGNAL;
    case PTRACE_EVENT_SECCOMP:
        return STOP_SECCOMP;
    case PTRACE_EVENT_EXEC:
        return STOP_EXEC;
    case PTRACE_EVENT_EXIT:
        return STOP_EXITING;
    case PTRACE_EVENT_STOP:
        return WSTOPSIG(status) == SIGTRAP ? STOP_TRAP : STOP_GROUP;
    default:
        return STOP_CLONE;
    }
}

static int wait_status_of(const siginfo_t *child)
{
    switch (child->si_code) {
    case CLD_EXITED:
        return W_EXITCODE(child->si_status, 0);
    case CLD_KILLED:
        return child->si_status;
    case CLD_DUMPED:
        return child->si_status | WCOREFLAG;
    default:
        return W_STOPCODE(child->si_status);
    }
}

static struct stop stop_of(pid_t tid, int status, bool consumed)
{
    return (struct stop){classify(status), tid, WSTOPSIG(status), status, consumed, now_ns()};
}

static bool find_stop(struct waiter *waiter, pid_t tid, struct stop *stop)
{
    int status = 0;
    pid_t found;
    if (waiter->can_peek) {
        siginfo_t child = {0};
        found = waitid(tid ? P_PID : P_ALL, tid, &child, WEXITED | WNOWAIT | ALL_OURS) < 0
                    ? -1
                    : child.si_pid;
        status = wait_status_of(&child);
    } else {
        found = waitpid(tid ? tid : -1, &status, ALL_OURS);
    }
    if (tid == ANY_THREAD)
        waiter->has_children = found >= 0;
    if (found <= 0)
        return false;
    *stop = stop_of(found, status, !waiter->can_peek);
    return true;
}

bool peek_stop(struct waiter *waiter, pid_t tid, struct stop *stop)
{
    return waiter->can_peek && find_stop(waiter, tid, stop);
}

bool is_our_tracee(const struct waiter *waiter, pid_t tid)
{
    siginfo_t child;
    struct proc_status status;
    if (waiter->can_peek)
        return waitid(P_PID, tid, &child, WEXITED | WNOWAIT | ALL_OURS) == 0;
    return proc_status(tid, &status) && status.tracer == gettid();
}

void consume_stop(struct stop *stop)
{
    /* Without WEXITED, a tracee that was killed meanwhile is left to be found again. */
    siginfo_t child;
    if (!stop->consumed)
        waitid(P_PID, stop->tid, &child, (stop->kind == STOP_GONE ? WEXITED : WSTOPPED) | ALL_OURS);
    stop->consumed = true;
}

void waiter_use_sigchld(struct waiter *waiter, bool uses_sigchld)
{
    if (uses_sigchld == waiter->uses_sigchld)
        return;
    sigaction(
        SIGCHLD,
        &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = uses_sigchld ? 0 : SA_NOCLDSTOP},
        NULL);
    waiter->uses_sigchld = uses_sigchld;
    waiter->scan_due = true;
}

void waiter_init(struct waiter *waiter)
{
    siginfo_t child;
    *waiter =
        (struct waiter){.has_timer = interruptible_init(), .has_children = true, .scan_due = true};
    waiter->can_peek =
        waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | ALL_OURS) == 0 || errno != EINVAL;
    spinner_init(&waiter->spinner);
    waiter_use_sigchld(waiter, true);
}

void waiter_end(void)
{
    interruptible_end();
}

static void mark_busy(struct waiter *waiter, const struct stop *stop)
{
    size_t slot = 0;
    while (slot < waiter->busy_count && waiter->busy[slot].tid != stop->tid)
        slot++;
    if (slot == BUSY_THREADS)
        return;
    waiter->busy[slot] = (struct busy_thread){stop->tid, stop->seen_ns};
    waiter->busy_count = MAX(waiter->busy_count, slot + 1);
}

static size_t serve_busy(struct waiter *waiter, int64_t now, const struct stop_server *server)
{
    size_t served = 0;
    for (size_t slot = waiter->busy_count; slot-- > 0;) {
        struct busy_thread *thread = &waiter->busy[slot];
        struct stop stop;
        if (find_stop(waiter, thread->tid, &stop)) {
            thread->seen_ns = stop.seen_ns;
            server->serve(server->context, &stop);
            served++;
        } else if (now - thread->seen_ns > BUSY_FOR_NS) {
            *thread = waiter->busy[--waiter->busy_count];
        }
    }
    return served;
}

static bool contains(const pid_t *tids, size_t count, pid_t tid)
{
    for (size_t i = 0; i < count; i++) {
        if (tids[i] == tid)
            return true;
    }
    return false;
}

/* The kernel always offers the same tracee first. So one that is back for a second turn is set
 * aside until those behind it have had theirs. */
size_t waiter_drain(struct waiter *waiter, size_t thread_count, const struct stop_server *server)
{
    pid_t served_tids[BATCH];
    struct stop set_aside[BATCH], stop;
    size_t served = 0, aside_count = 0, limit = 2 * thread_count + 2;
    int64_t scan_start_ns = now_ns();
    waiter->scan_due = false;
    while (find_stop(waiter, ANY_THREAD, &stop)) {
        if (thread_count > FEW_THREADS)
            mark_busy(waiter, &stop);
        if (stop.kind == STOP_SYSCALL && aside_count < BATCH &&
            contains(served_tids, MIN(served, BATCH), stop.tid)) {
            consume_stop(&stop);
            set_aside[aside_count++] = stop;
        } else {
            served_tids[served++ % BATCH] = stop.tid;
            server->serve(server->context, &stop);
        }
        /* Each scan walks all tracees, so many stops would take time in the square of their number.
         */
        bool sweeps = served == SCANS_PER_SWEEP && thread_count > FEW_THREADS && waiter->can_peek;
        if (sweeps)
            served += server->sweep(server->context);
        if (served >= limit || sweeps) {
            waiter->scan_due = true;
            break;
        }
        if (thread_count > FEW_THREADS)
            scan_start_ns = now_ns();
    }
    if (thread_count > FEW_THREADS) {
        int64_t now = now_ns(), scan_ns = now - scan_start_ns;
        /* Soon, since a stop whose SIGCHLD merged with another's waits for it. */
        int64_t longest_ns = MAX(NS_PER_MS, (int64_t)thread_count * REST_PER_THREAD_NS);
        waiter->next_scan_ns = now + MIN(SCAN_REST_FACTOR * scan_ns, longest_ns);
    }
    for (size_t i = 0; i < aside_count; i++)
        server->serve(server->context, &set_aside[i]);
    return served + aside_count;
}

struct wait_args {
    int64_t timeout_ns;
    siginfo_t child;
    volatile long result;
};

static void block_for_sigchld(void *context)
{
    struct wait_args *args = context;
    struct timespec timeout = ns_to_timespec(MAX(args->timeout_ns, 0));
    uint64_t wanted = UINT64_C(1) << (SIGCHLD - 1);
    args->result = syscall(SYS_rt_sigtimedwait, &wanted, &args->child,
                           args->timeout_ns > NEVER / 2 ? NULL : &timeout, sizeof wanted);
}

static void block_for_stop(void *context)
{
    struct wait_args *args = context;
    args->result =
        syscall(SYS_waitid, P_ALL, 0, &args->child, WEXITED | WNOWAIT | __WALL | __WNOTHREAD, NULL);
}

/* Serves the sender of a SIGCHLD, if one comes in time. Those of other stops may have merged with
 * it. Returns whether there was a reason to stop waiting. */
static bool serve_sigchld(struct waiter *waiter, int64_t timeout_ns,
                          const struct stop_server *server)
{
    struct wait_args args = {.timeout_ns = timeout_ns};
    struct stop stop;
    bool undisturbed = interruptible_run(NEVER, block_for_sigchld, &args);
    if (undisturbed && args.result < 0)
        return false;
    waiter->scan_due = true;
    if (undisturbed && args.child.si_pid > 0 && find_stop(waiter, args.child.si_pid, &stop)) {
        mark_busy(waiter, &stop);
        server->serve(server->context, &stop);
    }
    return true;
}

static bool serve_ready(struct waiter *waiter, size_t thread_count, int64_t now,
                        const struct stop_server *server)
{
    if (thread_count <= FEW_THREADS)
        return waiter_drain(waiter, thread_count, server) > 0;
    bool found = serve_busy(waiter, now, server) > 0;
    found |= serve_sigchld(waiter, 0, server);
    if (waiter->scan_due && now >= waiter->next_scan_ns)
        found |= waiter_drain(waiter, thread_count, server) > 0;
    return found;
}

static bool sleep_until_stop(struct waiter *waiter, size_t thread_count, int64_t deadline_ns,
                             const struct stop_server *server)
{
    struct wait_args args = {0};
    if (!interruptible_run(deadline_ns, block_for_stop, &args))
        return true;
    if (args.result < 0)
        return waiter->has_children = false;
    /* The scan gives the others their turn. */
    struct stop stop = stop_of(args.child.si_pid, wait_status_of(&args.child), false);
    server->serve(server->context, &stop);
    if (thread_count > 1)
        waiter_drain(waiter, thread_count, server);
    return true;
}

void waiter_serve(struct waiter *waiter, size_t thread_count, int64_t deadline_ns,
                  const struct stop_server *server)
{
    bool many = thread_count > FEW_THREADS;
    waiter_use_sigchld(waiter, many || !waiter->can_peek || !waiter->has_timer);
    int64_t now = now_ns(), spin_until_ns = MIN(spinner_begin(&waiter->spinner, now), deadline_ns);
    if (waiter->uses_sigchld || now < spin_until_ns || now >= deadline_ns) {
        size_t looks = 1;
        bool found;
        while (!(found = serve_ready(waiter, thread_count, now, server)) &&
               (now = now_ns()) < spin_until_ns)
            looks++;
        if (looks > 1)
            spinner_end(&waiter->spinner, found);
        if (found || now >= deadline_ns)
            return;
    }
    bool had_children = waiter->has_children;
    if (!waiter->uses_sigchld &&
        (sleep_until_stop(waiter, thread_count, deadline_ns, server) || had_children))
        return;
    if (many && waiter->scan_due)
        deadline_ns = MIN(deadline_ns, waiter->next_scan_ns);
    serve_sigchld(waiter, deadline_ns - now, server);
}
