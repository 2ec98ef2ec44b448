/* Gives each call its file or peer, its class and its decoded arguments, and times replies. */
#include "tracer/observers/targets/targets.h"

#include "base/clock.h"
#include "tracer/observers/targets/decode.h"
#include "tracer/observers/targets/effects.h"
#include "tracer/observers/targets/links.h"
#include "tracer/os/memory.h"
#include "tracer/os/proc.h"

#include <limits.h>
#include <linux/kcmp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SEARCH_PATIENCE_NS (50 * NS_PER_MS)

static bool selects_rule(const struct selection *calls, enum wait_rule rule)
{
    for (int id = 1; id < SYSCALL_COUNT; id++)
        if (syscall_by_id(id)->wait_rule == rule && selection_has(calls, syscall_by_id(id)))
            return true;
    return false;
}

static void *open_targets(const struct trace_context *context, char **error UNUSED)
{
    const struct selection *calls = context->options->calls;
    if (!calls)
        return NULL;
    struct targets *targets = NEW(struct targets);
    targets->context = context;
    targets->inspector = inspector_new(context->options->follow, SEARCH_PATIENCE_NS);
    targets->selects_both_ways = selects_rule(calls, RULE_READ) && selects_rule(calls, RULE_WRITE);
    return targets;
}

static void close_targets(void *self)
{
    struct targets *targets = self;
    inspector_free(&targets->inspector);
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
    inspector_add_process(&targets->inspector, process->identity.pid);
}

static void process_ended(void *self, struct process *process)
{
    struct targets *targets = self;
    struct process_targets *own = of_process(process);
    inspector_remove_process(&targets->inspector, process->identity.pid);
    forget_sightings(own, 0, UINT_MAX);
    free(own->sightings.items);
    free(own);
}

static void thread_started(void *self UNUSED, struct thread *thread, const struct origin *origin)
{
    struct thread_targets *own = thread->observed[OBSERVER_TARGETS] = NEW(struct thread_targets);
    if (origin->kind == ORIGIN_ATTACHED)
        own->mark = read_sleep_mark(thread->identity.tid);
    /* A server may read a request and then fork to answer it. */
    if (origin->creator && origin->creator->process != thread->process &&
        of_thread(origin->creator))
        own->notes.request_inode = of_thread(origin->creator)->notes.request_inode;
}

static void thread_ended(void *self UNUSED, struct thread *thread)
{
    notes_free(of_thread(thread)->delivered);
    free(of_thread(thread)->notes.epoll.watches.items);
    free(of_thread(thread));
}

static void image_replaced(void *self, struct thread *thread)
{
    struct targets *targets = self;
    struct process_targets *own = of_process(thread->process);
    links_forget_all(targets->inspector.links);
    targets->inspector.epoll_edits++;
    forget_sightings(own, 0, UINT_MAX);
}

struct look look_at_thread(const struct thread *thread, int64_t now)
{
    const struct process *process = thread->process;
    const struct process_targets *own = of_process(process);
    struct look look =
        inspector_look(&own->targets->inspector, process->identity.pid, thread->identity.tid, now);
    look.sees_changes = process->sees_every_call && !own->changes_unseen && !own->may_share;
    look.turns_seen_since = process->sees_every_call || own->targets->selects_both_ways
                                ? process->unbroken_since_ns
                                : NEVER;
    look.may_borrow = true;
    look.alone = process->thread_count == 1 && !own->changes_unseen;
    return look;
}

bool wants_line(const struct process *process, const struct span *span)
{
    const struct trace_options *options = of_process(process)->targets->context->options;
    return options->log_calls && span->duration_ns >= options->slow_ns;
}

static bool hides_changes(const struct thread *thread, const struct call *call)
{
    uint64_t flags = call->arguments[0];
    if (call->info->id == SYSCALL_clone3 &&
        read_memory(thread->identity.tid, call->arguments[0], &flags, sizeof flags) != sizeof flags)
        return false;
    if (call->info->id == SYSCALL_clone || call->info->id == SYSCALL_clone3)
        return (flags & CLONE_FILES) && (!(flags & CLONE_THREAD) || (flags & CLONE_UNTRACED));
    return call->info->id == SYSCALL_io_uring_setup || call->info->id == SYSCALL_io_uring_enter;
}

/* Whether a call that is not reported still says something about a socket. */
static bool is_instructive(const struct syscall_info *call)
{
    return (call->sets & SET_NET) || call->wait_rule == RULE_READ ||
           call->wait_rule == RULE_WRITE || call->id == SYSCALL_close;
}

/* A call that began before the trace may never have been seen to enter. */
static struct notes *notes_of(struct thread *thread, const struct call *call)
{
    uint64_t *slot = &((struct call *)call)->observed[OBSERVER_TARGETS];
    if (!*slot) {
        struct notes *notes = notes_new(&of_thread(thread)->notes);
        struct look look = look_at_thread(thread, now_ns());
        if (call->selected || is_instructive(call->info))
            notes_capture(notes, &look, call);
        *slot = (uintptr_t)notes;
    }
    return (struct notes *)(uintptr_t)*slot;
}

struct notes *keep_notes(struct thread *thread, struct notes *notes)
{
    notes_free(of_thread(thread)->delivered);
    return of_thread(thread)->delivered = notes;
}

static void call_entered(void *self, struct thread *thread, const struct call *call)
{
    struct targets *targets = self;
    of_process(thread->process)->changes_unseen |= hides_changes(thread, call);
    struct notes *notes = notes_of(thread, call);
    if (notes->places.items[0].inode || notes->places.items[1].inode) {
        struct look look = look_at_thread(thread, now_ns());
        learn_recipient(notes, &look, call);
        notes_begin_turn(notes, &look, call);
    }
    if (call->selected && targets->context->options->log_calls)
        notes->has_timeout = call_timeout(thread->identity.tid, call, &notes->timeout);
    forget_changed_links(targets->inspector.links, call);
}

static void settle(struct targets *targets, struct thread *thread, const struct call *call,
                   const struct span *span)
{
    struct notes *notes = notes_of(thread, call);
    struct inspector *inspector = &targets->inspector;
    if (notes->settled)
        return;
    notes->settled = true;
    struct look look = look_at_thread(thread, now_ns());
    forget_changed_links(look.links, call);
    inspector->epoll_edits += may_edit_epoll(call);
    if (call->selected)
        notes_gather(notes, &look, call, span->duration_ns, inspector->epoll_edits);
    if (span->unfinished)
        return;
    learn_from_call(notes, &look, call, inspector->follow);
    notes_end_turn(notes, &look, call);
    notes_follow_job(notes, call);
}

static const char *decode(struct notes *notes, const struct thread *thread, const struct call *call,
                          enum decoding decoding)
{
    free(notes->arguments);
    return notes->arguments = decode_arguments(notes, thread->identity.tid, call, decoding);
}

static void call_returned(void *self, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct notes *notes = notes_of(thread, call);
    bool has_line = call->selected && wants_line(thread->process, span);
    if (call->info->wait_rule == RULE_READ && notes->places.items[0].inode) {
        struct look look = look_at_thread(thread, now_ns());
        learn_sender(notes, &look, call);
    }
    /* A thread that stops at every call can close nothing before call_finished has run. But it
     * can overwrite the numbers that pipe gave it. */
    if (has_line || !thread->process->sees_every_call || call->info->id == SYSCALL_pipe ||
        call->info->id == SYSCALL_pipe2)
        settle(self, thread, call, span);
    if (has_line) {
        struct look look = look_at_thread(thread, now_ns());
        span->arguments = decode(notes, thread, call, DECODE_RETURNED);
        span->result_text = notes->result_text = decode_result(&look, call);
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
    emit(&of_process(thread->process)->targets->context->sink,
         &(struct event){.kind = EVENT_SPAN,
                         .process = &thread->process->identity,
                         .thread = &thread->identity,
                         .span = &reply});
}

void label_span(struct thread *thread, struct notes *notes, const struct call *call,
                struct span *span)
{
    notes->evidence.error = span->error;
    notes->evidence.unfinished = span->unfinished;
    if (call->info->wait_rule == RULE_CHILD)
        notes->evidence.other_end_traced = of_process(thread->process)->targets->inspector.follow;
    span->wait_class = notes_judge(notes, call, thread->identity.name, &span->target);
    span->second_target = places_second_target(&notes->places);
    if (notes->request_ns > 0 && notes->request_ns <= call->end_ns)
        report_reply(thread, span, notes->request_ns, call->end_ns);
}

static void call_finished(void *self, struct thread *thread, const struct call *call,
                          struct span *span)
{
    struct notes *notes = keep_notes(thread, notes_of(thread, call));
    of_thread(thread)->mark = (struct sleep_mark){0};
    settle(self, thread, call, span);
    if (!call->selected)
        return;
    label_span(thread, notes, call, span);
    if (span->unfinished && wants_line(thread->process, span))
        span->arguments = decode(notes, thread, call, DECODE_UNFINISHED);
}

static void call_in_flight(void *self, struct thread *thread, const struct call *call,
                           struct in_flight *in_flight)
{
    struct targets *targets = self;
    struct thread_targets *own = of_thread(thread);
    struct look look = look_at_thread(thread, now_ns());
    if (call->began_untraced)
        in_flight->slept_before_ns =
            slept_until(targets->inspector.clocks, own->mark, call->start_ns);
    inspect_in_flight(&targets->inspector, notes_of(thread, call), &look, call,
                      thread->identity.name, in_flight);
}

const struct observer targets_observer = {
    .open = open_targets,
    .close = close_targets,
    .process_started = process_started,
    .thread_started = thread_started,
    .image_replaced = image_replaced,
    .thread_ended = thread_ended,
    .process_ended = process_ended,
    .call_entered = call_entered,
    .call_returned = call_returned,
    .call_finished = call_finished,
    .call_in_flight = call_in_flight,
};
