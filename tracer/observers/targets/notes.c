#include "tracer/observers/targets/notes.h"

#include "base/clock.h"
#include "tracer/observers/targets/links.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Going to sleep and being woken takes longer than this. */
#define SHORTEST_WAIT_NS (10 * NS_PER_US)
/* Long enough to be worth asking whether a path is a FIFO's. */
#define SLOW_READ_NS NS_PER_MS

struct notes *notes_new(struct thread_notes *thread)
{
    struct notes *notes = NEW(struct notes);
    notes->thread = thread;
    return notes;
}

void notes_free(struct notes *notes)
{
    if (!notes)
        return;
    places_clear(&notes->places);
    free(notes->polled.watches.items);
    free(notes->arguments);
    free(notes->result_text);
    free(notes->holder);
    free(notes->waited_for);
    free(notes);
}

void notes_capture(struct notes *notes, const struct look *look, const struct call *call)
{
    places_capture(&notes->places, look, call);
    if (call->info->wait_rule == RULE_POLL)
        watched_capture(&notes->polled, look->tid, call);
}

static struct channel *channel_at(const struct notes *notes, const struct look *look, int place)
{
    uint64_t inode = notes->places.items[place].inode;
    return inode ? channel_find(look->channels, inode) : NULL;
}

void notes_begin_turn(struct notes *notes, const struct look *look, const struct call *call)
{
    bool splices = call->info->id == SYSCALL_splice;
    if (call->info->wait_rule != RULE_WRITE && !splices)
        return;
    /* On entry, because another thread may read the answer before this one is seen to return. */
    struct channel *channel = channel_at(notes, look, splices);
    if (!channel)
        return;
    channel->turn = TURN_WROTE;
    channel->turn_ns = call->began_untraced ? 0 : call->start_ns;
    channel->traced_writer = true;
}

void notes_end_turn(struct notes *notes, const struct look *look, const struct call *call)
{
    struct channel *channel = channel_at(notes, look, 0);
    enum syscall_id id = call->info->id;
    if (!channel || channel->turn_ns > call->end_ns)
        return;
    if (id == SYSCALL_close && channel->inode == notes->thread->request_inode)
        notes->thread->request_inode = 0;

    if (id == SYSCALL_connect) {
        channel->turn = call->result == -EINPROGRESS ? TURN_CONNECTING : TURN_NONE;
    } else if (id == SYSCALL_getsockopt && channel->turn == TURN_CONNECTING) {
        channel->turn = TURN_NONE;
    } else if ((call->info->wait_rule == RULE_READ || id == SYSCALL_splice) && call->result >= 0) {
        if (call->result && channel->kind == CHANNEL_OUTBOUND &&
            channel_turn(look, channel) == TURN_WROTE)
            notes->request_ns = channel->turn_ns;
        if (channel->kind == CHANNEL_ACCEPTED)
            notes->thread->request_inode = channel->inode;
        channel->turn = call->result ? TURN_READ : TURN_NONE;
    } else {
        return;
    }
    channel->turn_ns = call->end_ns;
}

void notes_follow_job(struct notes *notes, const struct call *call)
{
    enum job *job = &notes->thread->job;
    enum wait_rule rule = call->info->wait_rule;
    enum channel_kind kind = notes->places.items[0].kind;
    notes->thread->reads_requests |= rule == RULE_READ && kind == CHANNEL_ACCEPTED;
    if (rule == RULE_FUTEX) {
        const struct wait_evidence outcome = {.arguments = call->arguments,
                                              .error = (int)-call->result};
        if (*job != JOB_ANSWERED && classify_wait(call->info, &outcome) == WAIT_UNCLEAR)
            *job = JOB_NONE;
    } else if (rule == RULE_WRITE && kind == CHANNEL_ACCEPTED) {
        *job = notes->thread->reads_requests ? JOB_ANSWERED : JOB_FINISHED;
    } else if (rule == RULE_WRITE && (kind == CHANNEL_EVENTS || kind == CHANNEL_PIPE)) {
        *job = *job == JOB_BEGUN ? JOB_FINISHED : *job;
    } else if (rule != RULE_WORK && rule != RULE_FCNTL) {
        bool has_offset = syscall_argument(call->info, ARG_INT64) >= 0;
        *job = rule == RULE_FILE_IO || kind == CHANNEL_FILE || has_offset ? JOB_BEGUN : JOB_NONE;
    }
}

static void gather_on_read(struct notes *notes, const struct look *look, const struct call *call,
                           int64_t waited_ns)
{
    struct wait_evidence *evidence = &notes->evidence;
    struct place *place = &notes->places.items[0];
    mode_t mode;
    uint64_t inode;
    if (place->kind == CHANNEL_FILE && waited_ns >= SLOW_READ_NS &&
        descriptor_stat(look->tid, place->descriptor, &mode, &inode) && S_ISFIFO(mode))
        place->kind = CHANNEL_PIPE;
    evidence->channel = place->kind;
    evidence->nonblocking = waited_ns < SHORTEST_WAIT_NS;

    struct channel *channel = channel_at(notes, look, 0);
    if (!channel)
        return;
    evidence->channel = channel->kind;
    if (!evidence->nonblocking)
        evidence->nonblocking = channel_is_nonblocking(look, channel, place->descriptor);
    evidence->other_end_traced |= channel->traced_writer;
    evidence->wrote_last = channel_turn(look, channel) == TURN_WROTE;
    /* A server found waiting for its client, or for any datagram, has nothing else to do. */
    if ((channel->kind == CHANNEL_ACCEPTED && call->began_untraced) ||
        (channel->addressed && channel->address && channel->kind != CHANNEL_OUTBOUND))
        evidence->channel = CHANNEL_LISTENER;
}

void notes_gather(struct notes *notes, const struct look *look, const struct call *call,
                  int64_t waited_ns, uint64_t epoll_edits)
{
    enum wait_rule rule = call->info->wait_rule;
    if (rule == RULE_READ || rule == RULE_ACCEPT)
        gather_on_read(notes, look, call, waited_ns);
    notes->evidence.finished_job = notes->thread->job >= JOB_FINISHED;
    if (rule == RULE_POLL || rule == RULE_SLEEP || rule == RULE_FUTEX) {
        const struct channel *client = channel_find(look->channels, notes->thread->request_inode);
        notes->evidence.owes_answer =
            client && channel_turn(look, client) == TURN_READ && !client->addressed;
    }
    if (rule == RULE_POLL) {
        struct watched *watched = is_epoll_wait(call) ? &notes->thread->epoll : &notes->polled;
        free(notes->waited_for);
        notes->waited_for =
            watched_judge(watched, look, call, waited_ns, epoll_edits, &notes->evidence);
    }
}

/* "pool-1-thread-12" is one of "threads pool-*-thread-*". */
static char *name_thread_group(const char *prefix, const char *name)
{
    char group[TASK_NAME_SIZE] = "", *end = group;
    for (size_t index = 0; index < TASK_NAME_SIZE - 1 && name[index]; index++) {
        if (!isdigit((unsigned char)name[index]))
            *end++ = name[index];
        else if (!index || !isdigit((unsigned char)name[index - 1]))
            *end++ = '*';
    }
    return format_text("%s %s", prefix, group);
}

enum wait_class notes_judge(struct notes *notes, const struct call *call, const char *thread_name,
                            const char **target)
{
    notes->evidence.arguments = call->arguments;
    notes->evidence.thread_name = thread_name;
    notes->evidence.began_untraced = call->began_untraced;
    enum wait_class class = classify_wait(call->info, &notes->evidence);
    if (call->info->wait_rule == RULE_FUTEX && class != WAIT_WORK && !notes->waited_for)
        notes->waited_for = name_thread_group(
            futex_is_between_processes(call->info, call->arguments) ? "shared futex of" : "threads",
            thread_name);
    *target = notes->waited_for ?: places_target(&notes->places);
    return class;
}
