#include "tracer/backends/inline/subject.h"

#include "base/clock.h"
#include "tracer/backends/inline/worksite.h"
#include "tracer/os/proc.h"

enum { MOST_ATTEMPTS = 9, RESOLUTION_NS = 50 };
#define FIRST_RETRY_NS NS_PER_MS

#define NOT_HELD "not all of its threads could be stopped"

static const struct trace_context *context_of(const struct subject *subject)
{
    return subject->inliner->reading.context;
}

static pid_t any_thread(const struct subject *subject)
{
    return LIST_FIRST(&subject->process->threads)->identity.tid;
}

static struct survey survey_of(const struct subject *subject, bool planning)
{
    return survey_process(subject->inliner->catalog, any_thread(subject), planning);
}

struct subject *subject_new(struct inliner *inliner, struct process *process)
{
    struct subject *subject = NEW(struct subject);
    *subject = (struct subject){.inliner = inliner, .process = process, .aim = AIM_LEAVE};
    LIST_INSERT_HEAD(&inliner->subjects, subject, all);
    process->observed[OBSERVER_INLINE] = subject;
    return subject;
}

static void forget_reader(struct subject *subject)
{
    if (subject->reader)
        reader_free(subject->reader);
    subject->reader = NULL;
}

void subject_free(struct subject *subject)
{
    forget_reader(subject);
    patching_forget(&subject->patching);
    LIST_REMOVE(subject, all);
    subject->process->observed[OBSERVER_INLINE] = NULL;
    free(subject->reason);
    free(subject);
}

static void take_aim(struct subject *subject, int aim)
{
    subject->aim = aim;
    subject->attempts = 0;
    if (aim == AIM_PROBES || (!patching_is_empty(&subject->patching) && !subject->shares_memory))
        engine_hold(subject->process);
}

void subject_use_probes(struct subject *subject)
{
    take_aim(subject, AIM_PROBES);
}

static void note_reason(struct subject *subject, const char *reason)
{
    char *copy = copy_text(reason);
    free(subject->reason);
    subject->reason = copy;
    engine_explain_stops(subject->process, reason);
}

void subject_use_stops(struct subject *subject, const char *reason)
{
    if (subject->is_leaving)
        return;
    note_reason(subject, reason);
    take_aim(subject, AIM_STOPS);
}

void subject_leave(struct subject *subject)
{
    subject->is_leaving = true;
    take_aim(subject, AIM_LEAVE);
}

/* Analyses all of its code, so that the hold need not. */
static bool can_be_covered(struct subject *subject)
{
    const char *obstacle = subject->inliner->obstacle                ? subject->inliner->obstacle
                           : has_seccomp_filter(any_thread(subject)) ? HAS_FILTER
                           : subject->shares_memory                  ? SHARES_MEMORY
                                                                     : NULL;
    struct survey survey = obstacle ? (struct survey){0} : survey_of(subject, true);
    obstacle = obstacle ? obstacle : survey.obstacle;
    if (obstacle)
        subject_use_stops(subject, obstacle);
    survey_free(&survey);
    return !obstacle;
}

void subject_start_attached(struct subject *subject)
{
    struct maps maps = maps_read(any_thread(subject));
    subject->patching = patching_find(any_thread(subject), &maps);
    maps_free(&maps);
    subject->is_untidy = !patching_is_empty(&subject->patching);
    bool wanted = context_of(subject)->options->in_process;
    subject->shares_memory =
        (wanted || subject->is_untidy) && shares_memory(subject->process->identity.pid);
    if (!wanted)
        subject_leave(subject);
    else if (can_be_covered(subject))
        subject_use_probes(subject);
}

static void set_probing(struct subject *subject, bool probing)
{
    subject->probing = probing;
    engine_stop_on_calls(subject->process, !probing);
    if (!probing)
        return;
    subject->process->unbroken_since_ns = now_ns();
    struct method method = {"inline", machine_clock_name, RESOLUTION_NS, NULL};
    emit(&context_of(subject)->sink, &(struct event){.kind = EVENT_METHOD,
                                                     .process = &subject->process->identity,
                                                     .method = &method});
    if (!subject->inliner->ticking)
        engine_tick(context_of(subject)->engine);
}

void subject_start_image(struct subject *subject)
{
    forget_reader(subject);
    patching_forget(&subject->patching);
    subject->shares_memory = subject->borrows_memory = subject->is_untidy = false;
    if (subject->probing)
        set_probing(subject, false);
    if (!context_of(subject)->options->in_process || subject->is_leaving)
        return;
    subject->aim = AIM_WAIT;
    if (can_be_covered(subject))
        note_reason(subject, NULL);
}

void subject_start_forked(struct subject *subject, const struct subject *parent)
{
    subject->patching = patching_copy(&parent->patching);
    subject->is_untidy = parent->is_untidy || !parent->probing;
    if (!engine_is_counted(subject->process) || parent->aim == AIM_LEAVE) {
        subject_leave(subject);
        return;
    }
    /* Only a hold can give it a ring of its own, and until then it runs nothing. */
    engine_stop_on_calls(subject->process, true);
    if (subject->shares_memory)
        subject_use_stops(subject, SHARES_MEMORY);
    else if (parent->aim == AIM_STOPS)
        subject_use_stops(subject, parent->reason);
    else if (parent->aim == AIM_PROBES)
        subject_use_probes(subject);
    else
        subject->aim = AIM_WAIT;
}

bool subject_has_new_code(struct subject *subject)
{
    struct survey survey = survey_of(subject, true);
    bool found = survey.obstacle;
    ARRAY_FOREACH (object, &survey.objects)
        found |= !patching_covers(&subject->patching, any_thread(subject), object);
    survey_free(&survey);
    return found;
}

bool subject_bind_thread(struct subject *subject, struct thread *thread)
{
    struct whereabouts where;
    if (!locate_thread(thread->identity.tid, &where) || !where.address)
        return true; /* it has been killed, or is the kernel's */
    uint64_t key = thread_key(thread->identity.tid, where.thread_pointer);
    return key && reader_bind(subject->reader, thread, key);
}

static struct verdict start_reading(struct subject *subject, struct worksite *site)
{
    struct reading *reading = &subject->inliner->reading;
    struct ring *ring = NULL;
    struct verdict verdict = install_ring(site, &reading->rings, &reading->wanted, &ring);
    if (!verdict.outcome)
        subject->reader = reader_new(reading, subject->process, ring);
    return verdict;
}

/* A thread that is on the call itself has passed the place of its entry probe. */
static void make_up_entries(struct subject *subject)
{
    struct thread *thread;
    struct whereabouts where;
    LIST_FOREACH (thread, &subject->process->threads, siblings) {
        if (engine_is_timing_call(thread) || !locate_thread(thread->identity.tid, &where) ||
            where.restarts)
            continue;
        struct stage stage = patching_stage(&subject->patching, where.address);
        where.entry.stack += stage.depth;
        if (stage.step == STAGE_BEFORE_CALL)
            reader_make_up(subject->reader, thread, &(struct evacuation){.owed = where.entry});
    }
}

static struct verdict tidy(struct subject *subject, struct worksite *site)
{
    if (patching_is_empty(&subject->patching))
        return done();
    struct verdict verdict = remove_patches(site);
    return verdict.outcome ? verdict : remove_mappings(site);
}

static struct verdict put_probes_in(struct subject *subject, struct worksite *site)
{
    struct verdict verdict = site->survey.obstacle ? never(site->survey.obstacle) : done();
    if (!verdict.outcome && subject->is_untidy)
        verdict = tidy(subject, site);
    subject->is_untidy &= verdict.outcome != VERDICT_DONE;
    if (!verdict.outcome && !subject->reader)
        verdict = start_reading(subject, site);
    struct thread *thread;
    LIST_FOREACH (thread, &subject->process->threads, siblings)
        if (!verdict.outcome && !subject->probing && !subject_bind_thread(subject, thread))
            verdict = never(NO_THREAD_POINTER);
    if (!verdict.outcome)
        verdict = install_stubs(site);
    if (!verdict.outcome)
        verdict = install_patches(site);
    if (verdict.outcome || subject->probing)
        return verdict;
    make_up_entries(subject);
    note_reason(subject, NULL);
    set_probing(subject, true);
    return verdict;
}

void subject_silence(struct subject *subject)
{
    if (subject->reader)
        reader_silence(subject->reader);
    if (!subject->probing)
        return;
    if (subject->is_leaving) {
        /* No more calls count, but with no probes only stops can show a false EINTR. */
        struct thread *thread;
        LIST_FOREACH (thread, &subject->process->threads, siblings)
            engine_watch_calls(thread, true);
        return;
    }
    set_probing(subject, false);
    forget_reader(subject);
}

/* With every thread held, so that each call is counted by exactly one of the probes and the engine.
 */
static struct verdict take_probes_out(struct subject *subject, struct worksite *site)
{
    struct verdict verdict = remove_patches(site);
    /* At the end, a backlog can be read once the process runs again. */
    bool settles = subject->probing && !(subject->is_leaving && reader_is_behind(subject->reader));
    struct thread *thread;
    struct whereabouts where;
    LIST_FOREACH (thread, &subject->process->threads, siblings)
        if (settles && locate_thread(thread->identity.tid, &where))
            reader_settle(subject->reader, thread, &where,
                          patching_stage(&subject->patching, where.address),
                          subject->aim == AIM_STOPS);
    subject_silence(subject);
    subject->is_untidy = true;
    return verdict.outcome || patching_is_empty(&subject->patching) ? verdict
                                                                    : remove_mappings(site);
}

static bool try_again(struct subject *subject, struct verdict verdict)
{
    if (verdict.outcome != VERDICT_NOT_NOW || subject->attempts >= MOST_ATTEMPTS)
        return false;
    engine_hold_later(subject->process, FIRST_RETRY_NS << subject->attempts++);
    return true;
}

static void mention_generated_code(struct subject *subject, const struct survey *survey)
{
    if (!survey->generates_code || subject->inliner->mentioned_generated_code)
        return;
    subject->inliner->mentioned_generated_code = true;
    emit_caveat(context_of(subject), NULL,
                "%s generates code; --inline does not see system calls made directly from that",
                subject->process->identity.name);
}

/* Returns whether the probes are now to be taken out. */
static bool work_toward_probes(struct subject *subject, struct worksite *site)
{
    struct verdict verdict = site ? put_probes_in(subject, site) : not_now(NOT_HELD);
    if (!verdict.outcome) {
        mention_generated_code(subject, &site->survey);
        return false;
    }
    /* Its code must not run meanwhile with probes missing, or with its parent's ring. */
    subject->is_untidy = true;
    note_reason(subject, verdict.reason);
    if (subject->probing ||
        (verdict.outcome != VERDICT_WHEN_CONTINUED && !try_again(subject, verdict))) {
        subject->aim = AIM_STOPS;
        subject->attempts = 0;
    }
    return true;
}

static void work_toward_none(struct subject *subject, struct worksite *site)
{
    struct verdict verdict = site ? take_probes_out(subject, site) : not_now(NOT_HELD);
    if (!site) {
        subject_silence(subject);
        subject->attempts += MOST_ATTEMPTS / 2; /* each such attempt takes long */
    }
    if (subject->aim == AIM_PROBES) {
        forget_reader(subject);
        return;
    }
    if (!verdict.outcome)
        return;
    subject->remains = site && site->code_is_restored ? "unused mappings" : "idle patches";
    subject->remains_reason = verdict.reason;
    try_again(subject, verdict);
}

void subject_report_remains(struct subject *subject)
{
    if (!subject->is_leaving || subject->borrows_memory || subject->remains_reported ||
        patching_is_empty(&subject->patching))
        return;
    const char *reason = subject->shares_memory ? SHARES_MEMORY : subject->remains_reason;
    AUTO_FREE char *text =
        format_text("harmless %s stay in process %d, as %s; a later attach removes them if it can",
                    subject->remains ? subject->remains : "idle patches",
                    subject->process->identity.pid, reason ? reason : NOT_HELD);
    emit(&context_of(subject)->sink, &(struct event){.kind = EVENT_WARNING, .text = text});
    subject->remains_reported = true;
}

void subject_held(struct subject *subject, bool complete)
{
    bool wants_probes = subject->aim == AIM_PROBES;
    if (subject->shares_memory || (!wants_probes && patching_is_empty(&subject->patching)))
        return;
    struct worksite opened,
        *site = complete && !has_untraced_thread(subject->process) ? &opened : NULL;
    if (site)
        opened =
            worksite_open(subject->process, &subject->patching, survey_of(subject, wants_probes));
    if (!wants_probes || work_toward_probes(subject, site))
        work_toward_none(subject, site);
    if (site)
        worksite_close(site);
}
