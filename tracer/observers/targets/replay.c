#include "tracer/observers/targets/replay.h"

#include "base/clock.h"
#include "tracer/observers/targets/decode.h"
#include "tracer/observers/targets/links.h"
#include "tracer/observers/targets/targets.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <string.h>

/* Higher descriptors get no label, which bounds the memory. */
enum { MAX_DESCRIPTOR = 1 << 20 };

/* What a descriptor has been open on since it was last closed. */
struct sighting {
    struct place place;
    int64_t renew_ns;
};

static void forget_sighting(struct sighting **slot)
{
    if (*slot)
        place_clear(&(*slot)->place);
    free(*slot);
    *slot = NULL;
}

void forget_sightings(struct process_targets *process, unsigned first, unsigned last)
{
    for (size_t index = first; index <= last && index < process->sightings.count; index++)
        forget_sighting(&process->sightings.items[index]);
}

static struct sighting **slot_of(struct process_targets *process, unsigned descriptor)
{
    if (descriptor >= MAX_DESCRIPTOR)
        return NULL;
    while (process->sightings.count <= descriptor)
        ARRAY_PUSH(&process->sightings, NULL);
    return &process->sightings.items[descriptor];
}

void targets_forget_descriptors(struct thread *thread, unsigned first, unsigned last)
{
    struct process_targets *process = of_process(thread->process);
    struct thread_notes *notes = &of_thread(thread)->notes;
    const struct sighting *closed =
        first < process->sightings.count ? process->sightings.items[first] : NULL;
    if (closed && closed->place.inode == notes->request_inode)
        notes->request_inode = 0;
    forget_sightings(process, first, last);
}

static void set_sighting(struct sighting **slot, struct place place, int64_t renew_ns)
{
    forget_sighting(slot);
    *slot = NEW(struct sighting);
    **slot = (struct sighting){place, renew_ns};
}

/* What /proc shows now was there during the call too, unless it has been closed since. */
static void sight(struct sighting **slot, const struct look *look, int descriptor,
                  const struct hindsight *hindsight)
{
    if (hindsight->rebound(hindsight->context, descriptor))
        return;
    struct place place = {0};
    place_describe(&place, look, descriptor,
                   links_read(look->links, look->tid, descriptor, false, look->now));
    if (!place.opened || hindsight->rebound(hindsight->context, descriptor)) {
        /* The look-up itself may have met the descriptor's next socket. */
        channel_forget(look->channels, place.inode);
        place_clear(&place);
        return;
    }
    const struct channel *channel = channel_find(look->channels, place.inode);
    set_sighting(slot, place, channel ? channel->recheck_ns : now_ns() + LINK_LIFETIME_NS);
}

/* The connection may be gone by now, but its listener says all that is needed. */
static void note_accepted(struct process_targets *process, const struct look *look,
                          const struct place *listening, int descriptor)
{
    const struct channel *listener = channel_find(look->channels, listening->inode);
    struct sighting **slot = slot_of(process, descriptor);
    if (!slot || !listener || !listener->address)
        return;
    AUTO_FREE char *address = copy_text(listener->address);
    struct channel *client = channel_invent(look->channels);
    channel_set_accepted(client, address);
    set_sighting(slot,
                 (struct place){.descriptor = descriptor,
                                .kind = client->kind,
                                .inode = client->inode,
                                .opened = copy_text(client->label)},
                 NEVER);
}

/* A socket that had no peer when it was sighted may have been looked up since. */
static void catch_up(struct place *place, const struct look *look)
{
    const struct channel *channel =
        place->kind == CHANNEL_SOCKET ? channel_find(look->channels, place->inode) : NULL;
    if (!channel || channel->kind == CHANNEL_SOCKET)
        return;
    free(place->opened);
    place->opened = copy_text(channel->label);
    place->kind = channel->kind;
}

static void find_place(struct places *places, struct process_targets *process,
                       const struct look *look, const struct call *call,
                       const struct hindsight *hindsight)
{
    int descriptor = (int)call->arguments[0];
    if (call->info->arguments[0] != ARG_DESCRIPTOR || call->info->id == SYSCALL_close ||
        call->result == -EBADF || process->changes_unseen)
        return;
    struct sighting **slot = slot_of(process, descriptor);
    if (!slot)
        return;
    if (call->info->id == SYSCALL_connect || call->info->id == SYSCALL_listen) {
        if (*slot)
            channel_forget(look->channels, (*slot)->place.inode);
        forget_sighting(slot);
    }
    if (!*slot || call->end_ns > (*slot)->renew_ns)
        sight(slot, look, descriptor, hindsight);
    if (!*slot)
        return;
    catch_up(&(*slot)->place, look);
    places->items[places->count++] = (*slot)->place;
}

static struct look look_back(const struct thread *thread, int64_t now)
{
    struct look look = look_at_thread(thread, now);
    look.sees_changes = look.may_borrow = false;
    return look;
}

void targets_replay_call(struct thread *thread, const struct call *call, struct span *span,
                         const struct hindsight *hindsight)
{
    struct process_targets *process = of_process(thread->process);
    struct thread_targets *own = of_thread(thread);
    struct look look = look_back(thread, call->end_ns);
    look.is_replay = true;
    /* Its place belongs to a sighting. */
    struct notes notes = {.thread = &own->notes};
    own->mark = (struct sleep_mark){0};
    process->changes_unseen |= call->info->wait_rule == RULE_RING;
    find_place(&notes.places, process, &look, call, hindsight);

    /* A poll's own set was in memory that has moved on. An epoll set is still there, but may have
     * changed: good enough for a class, and not for a label. */
    if (call->info->wait_rule != RULE_POLL || notes.places.count)
        notes_gather(&notes, &look, call, span->duration_ns, 0);
    free(notes.waited_for);
    notes.waited_for = NULL;
    if (!span->unfinished) {
        notes_begin_turn(&notes, &look, call);
        notes_end_turn(&notes, &look, call);
        notes_follow_job(&notes, call);
    }
    if (call->selected)
        label_span(thread, &notes, call, span);
    if (call->selected && wants_line(thread->process, span))
        span->arguments = notes.arguments = decode_arguments(&notes, look.tid, call, DECODE_PAST);
    if (call->info->wait_rule == RULE_ACCEPT && call->result >= 0 && !span->unfinished)
        note_accepted(process, &look, &notes.places.items[0], (int)call->result);
    if (notes.arguments || notes.waited_for) {
        struct notes *text = keep_notes(thread, notes_new(&own->notes));
        text->arguments = notes.arguments;
        text->waited_for = notes.waited_for;
    }
}

void targets_replay_in_flight(struct thread *thread, const struct call *call,
                              struct in_flight *in_flight, const struct hindsight *hindsight)
{
    struct inspector *inspector = &of_process(thread->process)->targets->inspector;
    struct thread_targets *own = of_thread(thread);
    struct look look = look_back(thread, now_ns());
    struct call whole = *call;
    struct proc_syscall asleep;
    bool is_there = proc_syscall(look.tid, &asleep) && asleep.arguments[0] == call->arguments[0] &&
                    proc_identify_call(look.tid, call->abi, &asleep) == call->info;
    if (is_there)
        memcpy(whole.arguments, asleep.arguments, sizeof whole.arguments);
    if (call->began_untraced)
        in_flight->slept_before_ns = slept_until(inspector->clocks, own->mark, call->start_ns);

    struct notes *notes = keep_notes(thread, notes_new(&own->notes));
    if (is_there)
        notes_capture(notes, &look, &whole);
    if (is_there && (call->info->arguments[0] != ARG_DESCRIPTOR ||
                     !hindsight->rebound(hindsight->context, (int)call->arguments[0])))
        inspect_in_flight(inspector, notes, &look, &whole, thread->identity.name, in_flight);
    else
        in_flight->wait_class = classify_wait(
            call->info, &(struct wait_evidence){.arguments = call->arguments, .unfinished = true});
}
