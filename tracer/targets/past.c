#include "tracer/targets/past.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/targets/decode.h"
#include "tracer/targets/effects.h"
#include "tracer/targets/links.h"
#include "tracer/targets/targets.h"

#include <string.h>

/* /proc showed LINK at both times. A socket or pipe was there in between too, since none is ever
 * opened twice; a file only if no close came between. */
struct sighting {
    uint64_t descriptor;
    char *link;
    int64_t first_ns, last_ns;
    /* What was there until it was closed, at a time that is yet to be heard. */
    char *former_link;
    int64_t former_first_ns;
};

static void free_sighting(void *entry)
{
    struct sighting *sighting = entry;
    free(sighting->link);
    free(sighting->former_link);
    free(sighting);
}

static void look_again(struct sighting *sighting, const struct look *look)
{
    const char *link = links_read(look->links, look->tid, (int)sighting->descriptor, false, 0);
    if (!link || !sighting->link || strcmp(link, sighting->link) != 0) {
        free(sighting->former_link);
        sighting->former_link = sighting->link;
        sighting->former_first_ns = sighting->first_ns;
        sighting->link = copy_text(link);
        sighting->first_ns = now_ns();
    }
    sighting->last_ns = look->now;
}

/* What DESCRIPTOR was open on during CALL, or NULL if that is not certain. */
static const char *link_during(Hash_table *sightings, struct look *look, int descriptor,
                               const struct call *call, bool sees_closes)
{
    struct sighting *sighting = lookup_id(sightings, descriptor);
    if (!sighting) {
        sighting = NEW(struct sighting);
        sighting->descriptor = descriptor;
        lookup_add(sightings, sighting);
    }
    /* One reading serves a whole batch of calls, all of which ended before it. */
    if (sighting->last_ns < call->end_ns)
        look_again(sighting, look);
    if (sighting->link && sighting->first_ns <= call->start_ns)
        return sees_closes || link_inode(sighting->link) ? sighting->link : NULL;

    /* Another thread's close can take effect well before it is heard of. */
    const char *former = sighting->former_link;
    if (!sees_closes || !look->alone || !former || sighting->former_first_ns > call->start_ns)
        return NULL;
    /* A former socket can no longer be looked up, but may be remembered. */
    const struct channel *channel = channel_find(look->channels, link_inode(former));
    return !link_inode(former) || (channel && channel->recheck_ns == NEVER) ? former : NULL;
}

static void note_close(struct sighting *sighting, const struct call *call)
{
    if (!sighting)
        return;
    if (sighting->former_first_ns <= call->end_ns)
        sighting->former_first_ns = NEVER;
    /* Even if the link reads the same again, another file may have been there meanwhile. */
    if (sighting->first_ns <= call->end_ns) {
        free(sighting->link);
        sighting->link = NULL;
        sighting->last_ns = 0;
    }
}

static void note_closes(Hash_table *sightings, const struct call *call)
{
    enum syscall_id id = call->info->id;
    if (id == SYSCALL_close)
        note_close(lookup_id(sightings, (uint32_t)call->arguments[0]), call);
    else if (id == SYSCALL_dup2 || id == SYSCALL_dup3)
        note_close(lookup_id(sightings, (uint32_t)call->arguments[1]), call);
    else if (id == SYSCALL_close_range)
        hash_clear(sightings);
}

static struct look look_back(const struct thread *thread)
{
    struct look look = look_at_thread(thread);
    look.sees_changes = look.may_borrow = false;
    return look;
}

void label_past_call(struct thread *thread, const struct call *call, struct span *span,
                     bool sees_closes)
{
    struct process_targets *process = thread->process->observed[OBSERVER_TARGETS];
    struct thread_targets *own = thread->observed[OBSERVER_TARGETS];
    struct notes *notes = keep_notes(thread, notes_new(&own->notes));
    struct look look = look_back(thread);
    if (sees_closes && process->targets->selects_both_ways)
        look.turns_seen_since = 0;
    if (!process->sightings)
        process->sightings = lookup_by_id_new(free_sighting);
    process->changes_unseen |= call->info->wait_rule == RULE_RING;

    int descriptor = (int)call->arguments[0];
    if (span && call->info->arguments[0] == ARG_DESCRIPTOR && descriptor >= 0) {
        notes->places.count = 1;
        place_describe(&notes->places.items[0], &look, descriptor,
                       link_during(process->sightings, &look, descriptor, call,
                                   sees_closes && !process->changes_unseen));
    }
    note_closes(process->sightings, call);
    if (!span)
        return;

    /* A poll's own set was in memory that has moved on. An epoll set is still there. */
    if (call->info->wait_rule != RULE_POLL || notes->places.count)
        notes_gather(notes, &look, call, span->duration_ns, 0);
    free(notes->waited_for);
    notes->waited_for = NULL;
    if (!span->unfinished) {
        notes_begin_turn(notes, &look, call);
        notes_end_turn(notes, &look, call);
        notes_follow_job(notes, call);
    }
    label_span(thread, notes, call, span);
    if (wants_line(thread->process, span))
        span->arguments = notes->arguments = decode_arguments(notes, look.tid, call, DECODE_PAST);
}

void label_call_in_flight(struct thread *thread, const struct call *call,
                          struct in_flight *in_flight)
{
    struct process_targets *process = thread->process->observed[OBSERVER_TARGETS];
    struct thread_targets *own = thread->observed[OBSERVER_TARGETS];
    struct inspector *inspector = &process->targets->inspector;
    struct look look = look_back(thread);
    if (call->began_untraced)
        in_flight->slept_before_ns = slept_until(inspector->clocks, own->mark, call->start_ns);
    struct notes *notes = keep_notes(thread, notes_new(&own->notes));
    notes_capture(notes, &look, call);
    inspect_in_flight(inspector, notes, &look, call, thread->identity.name, in_flight);
}
