#include "tracer/ptrace/wait.h"

#include "base/clock.h"
#include "tracer/proc/proc.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ANY_THREAD = 0, FEW_THREADS = 48, SCAN_REST_FACTOR = 12, BATCH = 64 };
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
    *stop = (struct stop){.kind = classify(status),
                          .tid = found,
                          .signal = WSTOPSIG(status),
                          .wait_status = status,
                          .consumed = !waiter->can_peek,
                          .seen_ns = now_ns()};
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

void waiter_init(struct waiter *waiter)
{
    siginfo_t child;
    *waiter = (struct waiter){.own_pid = getpid(), .has_children = true, .scan_owed = true};
    waiter->can_peek =
        waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | ALL_OURS) == 0 || errno != EINVAL;
    poller_init(&waiter->poller);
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
    pid_t had_turn[BATCH];
    struct stop set_aside[BATCH], stop;
    size_t served = 0, aside_count = 0, limit = 2 * thread_count + 2;
    int64_t scan_start_ns = now_ns();
    waiter->scan_owed = false;
    while (find_stop(waiter, ANY_THREAD, &stop)) {
        if (thread_count > FEW_THREADS)
            mark_busy(waiter, &stop);
        if (stop.kind == STOP_SYSCALL && aside_count < BATCH &&
            contains(had_turn, MIN(served, BATCH), stop.tid)) {
            consume_stop(&stop);
            set_aside[aside_count++] = stop;
        } else {
            had_turn[served++ % BATCH] = stop.tid;
            server->serve(server->context, &stop);
        }
        if (served >= limit) {
            waiter->scan_owed = true;
            break;
        }
        if (thread_count > FEW_THREADS)
            scan_start_ns = now_ns();
    }
    if (thread_count > FEW_THREADS) {
        int64_t now = now_ns();
        waiter->next_scan_ns = now + MIN(SCAN_REST_FACTOR * (now - scan_start_ns), NS_PER_MS);
    }
    for (size_t i = 0; i < aside_count; i++)
        server->serve(server->context, &set_aside[i]);
    return served + aside_count;
}

/* Returns who sent a SIGCHLD, if one comes in time. Others may hide behind it. */
static pid_t await_hint(struct waiter *waiter, int64_t timeout_ns)
{
    sigset_t wanted;
    siginfo_t hint;
    struct timespec timeout = ns_to_timespec(MAX(timeout_ns, 0));
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    if (sigtimedwait(&wanted, &hint, timeout_ns > NEVER / 2 ? NULL : &timeout) < 0)
        return 0;
    waiter->scan_owed = true;
    return hint.si_pid;
}

static size_t serve_hinted(struct waiter *waiter, pid_t tid, const struct stop_server *server)
{
    struct stop stop;
    if (!find_stop(waiter, tid, &stop))
        return 0;
    mark_busy(waiter, &stop);
    server->serve(server->context, &stop);
    return 1;
}

void waiter_serve(struct waiter *waiter, size_t thread_count, int64_t deadline_ns,
                  const struct stop_server *server)
{
    bool many = thread_count > FEW_THREADS;
    int64_t now = now_ns(), poll_until_ns = MIN(poller_begin(&waiter->poller, now), deadline_ns);
    size_t served = 0, attempts = 0;
    pid_t hint = 0;
    do {
        attempts++;
        if (many) {
            served = serve_busy(waiter, now, server);
            if ((hint = await_hint(waiter, 0)))
                served += serve_hinted(waiter, hint, server);
        }
        /* Any stop since the last scan has left a SIGCHLD, so one who is about to sleep need not
         * look. */
        if (many ? waiter->scan_owed && now >= waiter->next_scan_ns
                 : waiter->scan_owed || now < poll_until_ns)
            served += waiter_drain(waiter, thread_count, server);
    } while (!served && !hint && (now = now_ns()) < poll_until_ns);
    if (attempts > 1)
        poller_end(&waiter->poller, served > 0 || hint);
    if (served || hint)
        return;

    if (many && waiter->scan_owed)
        deadline_ns = MIN(deadline_ns, waiter->next_scan_ns);
    /* With few threads it is the stale SIGCHLD of a stop already served that most often ends this.
     */
    while ((hint = await_hint(waiter, deadline_ns - now)) && !many && hint != waiter->own_pid) {
        if (waiter_drain(waiter, thread_count, server))
            return;
        now = now_ns();
    }
    if (hint && many)
        serve_hinted(waiter, hint, server);
}
