/* Gives each call its file or peer, its class and its decoded arguments, and times replies. */
#include "tracer/observers/targets/targets.h"

#include "base/clock.h"
#include "tracer/core/emit.h"
#include "tracer/observers/targets/decode.h"
#include "tracer/observers/targets/effects.h"
#include "tracer/observers/targets/links.h"
#include "tracer/observers/targets/replay.h"
#include "tracer/os/proc.h"

#include <limits.h>
#include <linux/kcmp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SEARCH_TIMEOUT_NS (50 * NS_PER_MS)

/* Finding when a thread last ran is a third of the cost of attaching to it. */
enum { MAX_DATED_THREADS = 4096 };

static bool selects_rule(const struct selection *calls, enum wait_rule rule)
{
    for (int id = 1; id < SYSCALL_COUNT; id++)
        if (syscall_by_id(id)->wait_rule == rule && selection_has(calls, syscall_by_id(id)))
            return true;
    return false;
}

static void *open_targets(struct trace *trace, char **error UNUSED)
{
    const struct selection *calls = trace->options->calls;
    if (!calls)
        return NULL;
    struct targets *targets = NEW(struct targets);
    targets->trace = trace;
    targets->caches = target_caches_new(trace->options->follow, SEARCH_TIMEOUT_NS);
    targets->selects_reads_and_writes =
        selects_rule(calls, RULE_READ) && selects_rule(calls, RULE_WRITE);
    return targets;
}

static void close_targets(void *self)
{
    struct targets *targets = self;
    target_caches_free(&targets->caches);
    free(targets);
}

static bool share_descriptors(pid_t first, pid_t second)
{
    return syscall(SYS_kcmp, first, second, KCMP_FILES, 0, 0) == 0;
}

static bool shares_with_relative(const struct process_identity *identity)
{
    AUTO_FREE char *children = proc_read(identity->pid, "children");
    pid_t child;
    for (char *next = children; next && (child = (pid_t)strtol(next, &next, 10));)
        if (share_descriptors(identity->pid, child))
            return true;
    return share_descriptors(identity->pid, identity->ppid);
}

static void process_started(void *self, struct process *process, const struct origin *origin)
{
    struct targets *targets = self;
    struct process_targets *own = process->observed[OBSERVER_TARGETS] = NEW(struct process_targets);
    own->targets = targets;
    own->changes_unseen = origin->shares_descriptors;
    if (origin->kind == ORIGIN_ATTACHED) {
        own->changes_unseen = shares_with_relative(&process->identity);
        own->may_share = !share_descriptors(process->identity.pid, process->identity.pid);
    }
    target_caches_add_process(&targets->caches, process->identity.pid);
}

static void process_ended(void *self, struct process *process)
{
    struct targets *targets = self;
    struct process_targets *own = of_process(process);
    target_caches_remove_process(&targets->caches, process->identity.pid);
    fd_cache_forget(own, 0, UINT_MAX);
    free(own->fd_cache.items);
    free(own);
}

static void thread_started(void *self UNUSED, struct thread *thread, const struct origin *origin)
{
    struct thread_targets *own = thread->observed[OBSERVER_TARGETS] = NEW(struct thread_targets);
    if (origin->kind == ORIGIN_ATTACHED && thread->process->thread_count <= MAX_DATED_THREADS)
        own->last_run = read_last_run(thread->identity.tid);
    /* A server may read a request and then fork to answer it. */
    if (origin->creator && origin->creator->process != thread->process &&
        of_thread(origin->creator))
        own->history.request_inode = of_thread(origin->creator)->history.request_inode;
}

static void thread_ended(void *self UNUSED, struct thread *thread)
{
    call_state_free(of_thread(thread)->delivered);
    free(of_thread(thread)->history.epoll.fds.items);
    free(of_thread(thread));
}

static void image_replaced(void *self, struct thread *thread)
{
    struct targets *targets = self;
    struct process_targets *own = of_process(thread->process);
    links_forget_all(targets->caches.links);
    targets->caches.epoll_edits++;
    fd_cache_forget(own, 0, UINT_MAX);
}

struct fd_context fd_context_of(const struct thread *thread, int64_t now)
{
    const struct process *process = thread->process;
    const struct process_targets *own = of_process(process);
    struct fd_context ctx =
        fd_context_new(&own->targets->caches, process->identity.pid, thread->identity.tid, now);
    ctx.sees_changes = process->sees_every_call && !own->changes_unseen && !own->may_share;
    ctx.io_seen_since = process->sees_every_call || own->targets->selects_reads_and_writes
                            ? process->unbroken_since_ns
                            : NEVER;
    ctx.may_borrow = true;
    ctx.single_threaded = process->thread_count == 1 && !own->changes_unseen;
    return ctx;
}

bool is_logged(const struct process *process, const struct span *span)
{
    const struct trace_options *options = of_process(process)->targets->trace->options;
    return options->log_calls && span->duration_ns >= options->slow_ns;
}

static bool allows_unseen_changes(const struct thread *thread, const struct call *call)
{
    uint64_t flags = call_clone_flags(thread->identity.tid, call);
    if (call->info->traits & TRAIT_CLONES)
        return (flags & CLONE_FILES) && (!(flags & CLONE_THREAD) || (flags & CLONE_UNTRACED));
    return call->info->id == SYSCALL_io_uring_setup || call->info->id == SYSCALL_io_uring_enter;
}

/* Whether a call that is not reported still says something about a socket. */
static bool affects_channels(const struct syscall_info *call)
{
    return (call->sets & SET_NET) || call->wait_rule == RULE_READ ||
           call->wait_rule == RULE_WRITE || call->id == SYSCALL_close;
}

/* Creates the state on first use, as a call that began before the trace may have no entry stop. */
static struct call_state *state_of(struct thread *thread, const struct call *call)
{
    uint64_t *slot = &((struct call *)call)->observed[OBSERVER_TARGETS];
    if (!*slot) {
        struct call_state *state = call_state_new(&of_thread(thread)->history);
        struct fd_context ctx = fd_context_of(thread, now_ns());
        if (call->selected || affects_channels(call->info))
            call_state_capture(state, &ctx, call);
        *slot = (uintptr_t)state;
    }
    return (struct call_state *)(uintptr_t)*slot;
}

struct call_state *keep_state(struct thread *thread, struct call_state *state)
{
    call_state_free(of_thread(thread)->delivered);
    return of_thread(thread)->delivered = state;
}

static void call_entered(void *self, struct thread *thread, const struct call *call)
{
    struct targets *targets = self;
    of_process(thread->process)->changes_unseen |= allows_unseen_changes(thread, call);
    struct call_state *state = state_of(thread, call);
    if (state->operands.items[0].inode || state->operands.items[1].inode) {
        struct fd_context ctx = fd_context_of(thread, now_ns());
        learn_recipient(state, &ctx, call);
        note_io_entry(state, &ctx, call);
    }
    if (call->selected && targets->trace->options->log_calls)
        state->has_timeout = call_timeout(thread->identity.tid, call, &state->timeout);
    forget_changed_links(targets->caches.links, call);
}

static void process_exit_once(struct targets *targets, struct thread *thread,
                              const struct call *call, const struct span *span)
{
    struct call_state *state = state_of(thread, call);
    struct target_caches *caches = &targets->caches;
    if (state->exit_processed)
        return;
    state->exit_processed = true;
    struct fd_context ctx = fd_context_of(thread, now_ns());
    forget_changed_links(ctx.links, call);
    caches->epoll_edits += may_edit_epoll(call);
    if (call->selected)
        call_state_gather(state, &ctx, call, span->duration_ns, caches->epoll_edits);
    if (span->unfinished)
        return;
    learn_from_call(state, &ctx, call, caches->follow);
    note_io_exit(state, &ctx, call);
    update_job_state(state, call);
}

static const char *decode(struct call_state *state, const struct thread *thread,
                          const struct call *call, enum decoding decoding)
{
    free(state->arguments);
    return state->arguments = decode_arguments(state, thread->identity.tid, call, decoding);
}

static void call_returned(void *self, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct call_state *state = state_of(thread, call);
    bool logged = call->selected && is_logged(thread->process, span);
    if (state->operands.items[0].unread_path || state->operands.items[1].unread_path) {
        struct fd_context ctx = fd_context_of(thread, now_ns());
        operands_read_late_paths(&state->operands, &ctx, call);
    }
    if (call->info->wait_rule == RULE_READ && state->operands.items[0].inode) {
        struct fd_context ctx = fd_context_of(thread, now_ns());
        learn_sender(state, &ctx, call);
    }
    /* A thread that stops at every call cannot close anything before call_finished, so the work can
     * wait until then. But it can overwrite the array that pipe filled in. */
    if (logged || !thread->process->sees_every_call || call->info->id == SYSCALL_pipe ||
        call->info->id == SYSCALL_pipe2)
        process_exit_once(self, thread, call, span);
    if (logged) {
        struct fd_context ctx = fd_context_of(thread, now_ns());
        span->arguments = decode(state, thread, call, DECODE_RETURNED);
        span->result_text = state->result_text = decode_result(&ctx, call);
    }
}

static void report_reply(const struct thread *thread, const struct span *read, int64_t request_ns,
                         int64_t reply_ns)
{
    struct span reply = {.kind = SPAN_REPLY,
                         .operation = "reply",
                         .start_ns = request_ns,
                         .duration_ns = reply_ns - request_ns,
                         .cpu_ns = UNMEASURED,
                         .wait_class = WAIT_BLOCKED,
                         .weight = read->weight,
                         .target = read->target};
    emit_span(thread, &reply);
}

void label_span(struct thread *thread, struct call_state *state, const struct call *call,
                struct span *span)
{
    state->evidence.error = span->error;
    state->evidence.unfinished = span->unfinished;
    if (call->info->wait_rule == RULE_CHILD)
        state->evidence.other_end_traced = of_process(thread->process)->targets->caches.follow;
    span->wait_class = call_state_classify(state, call, thread->identity.name, &span->target);
    span->second_target = operands_second_target(&state->operands);
    if (state->request_ns > 0 && state->request_ns <= call->end_ns)
        report_reply(thread, span, state->request_ns, call->end_ns);
}

static void call_finished(void *self, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct call_state *state = keep_state(thread, state_of(thread, call));
    of_thread(thread)->last_run = (struct last_run){0};
    process_exit_once(self, thread, call, span);
    if (!call->selected)
        return;
    label_span(thread, state, call, span);
    if (span->unfinished && is_logged(thread->process, span))
        span->arguments = decode(state, thread, call, DECODE_UNFINISHED);
}

static void call_in_flight(void *self, struct thread *thread, const struct call *call,
                           struct in_flight *in_flight)
{
    struct targets *targets = self;
    struct thread_targets *own = of_thread(thread);
    struct fd_context ctx = fd_context_of(thread, now_ns());
    if (call->began_untraced)
        in_flight->slept_before_ns = slept_until(own->last_run, call->start_ns);
    describe_in_flight(&targets->caches, state_of(thread, call), &ctx, call, thread->identity.name,
                       in_flight);
}

const struct observer targets_observer = {
    .tasks = {.open = open_targets,
              .close = close_targets,
              .process_started = process_started,
              .thread_started = thread_started,
              .image_replaced = image_replaced,
              .thread_ended = thread_ended,
              .process_ended = process_ended},
    .call_entered = call_entered,
    .call_returned = call_returned,
    .call_finished = call_finished,
    .call_in_flight = call_in_flight,
    .call_replayed = replay_call,
    .replayed_in_flight = replay_in_flight,
    .descriptors_closed = replay_close,
};
