#include "tracer/backends/ptrace/leave.h"

#include "base/clock.h"
#include "tracer/backends/ptrace/pause.h"
#include "tracer/backends/ptrace/repair.h"

#define LAST_HOLDS_NS (5 * NS_PER_S)
#define LET_GO_NS (800 * NS_PER_MS)
#define NO_ANSWER_NS (200 * NS_PER_MS)
#define GRACE_NS (2 * NS_PER_MS)

static void serve_last_holds(struct engine *engine)
{
    for (int64_t deadline_ns = now_ns() + LAST_HOLDS_NS; now_ns() < deadline_ns;) {
        struct traced_process *process;
        LIST_FOREACH (process, &engine->all_processes, all) {
            if (process->counted && !process->leaving) {
                process->leaving = true;
                NOTIFY(engine, process_leaving, &process->process);
            }
        }
        if (LIST_EMPTY(&engine->holding))
            return;
        engine_serve(engine, deadline_ns);
    }
}

static void remember(struct engine *engine, const struct process_identity *identity)
{
    struct proc_stat stat;
    if (proc_thread_stat(identity->pid, &stat))
        ARRAY_PUSH(&engine->acquaintances,
                   (struct acquaintance){identity->pid, stat.start_ticks, identity->serial});
}

void stop_counting(struct engine *engine, bool for_now)
{
    /* A call that returned before the end belongs in the count. */
    engine_drain(engine);
    serve_last_holds(engine);
    engine_flush(engine);
    engine->releasing = true;
    engine->acquaintances.count = 0;
    struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all) {
        if (!process->counted)
            continue;
        if (for_now)
            remember(engine, &process->process.identity);
        process_stop_counting(process);
    }
    NOTIFY(engine, flush);
}

/* Losing its tracer at an entry stop makes a thread's call fail or fall short. */
static bool may_stop_at_entry(const struct tracee *tracee)
{
    return tracee->mode == RUN_STEPPING && !tracee->in_kernel;
}

/* Returns whether any thread is still on its way to safety. */
static bool hasten(struct engine *engine, bool impatient)
{
    bool waiting = false;
    struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all) {
        struct thread *thread;
        LIST_FOREACH (thread, &process->process.threads, siblings) {
            struct tracee *tracee = tracee_of(thread);
            tracee->trap_wanted = impatient && may_stop_at_entry(tracee);
            pursue_stop(tracee);
            waiting |= may_stop_at_entry(tracee) || tracee->interrupted;
        }
    }
    return waiting || engine->unclaimed.count;
}

/* An ignored signal that came after our last look would cause an EINTR that nobody repairs. To stop
 * the whole process and detach it from there rules that out, but renews timeouts. */
static bool is_better_held(const struct traced_process *process)
{
    enum exposure worst = NOT_EXPOSED;
    const struct thread *thread;
    if (process->met_ignored_signal)
        return true;
    LIST_FOREACH (thread, &process->process.threads, siblings) {
        enum exposure exposure = repair_exposure(tracee_of(thread));
        worst = MAX(worst, exposure);
    }
    return worst == EXPOSED;
}

void prepare_to_let_go(struct engine *engine)
{
    struct traced_process *process;
    LIST_FOREACH (process, &engine->all_processes, all) {
        if (is_better_held(process))
            engine_hold(&process->process);
    }
    int64_t deadline_ns = now_ns() + LET_GO_NS;
    while (!LIST_EMPTY(&engine->holding) && now_ns() < deadline_ns)
        engine_serve(engine, deadline_ns);

    /* A thread in D state or a vfork may not answer. Its interrupt lapses with our exit. */
    int64_t start_ns = now_ns();
    for (int64_t now = start_ns; now - start_ns < NO_ANSWER_NS; now = now_ns()) {
        if (hasten(engine, now - start_ns > GRACE_NS))
            engine_serve(engine, now + GRACE_NS);
        else if (!engine_drain(engine) || !hasten(engine, false))
            break;
    }
}

void forget_tracees(struct engine *engine)
{
    while (!LIST_EMPTY(&engine->all_processes))
        tracee_remove(tracee_of(LIST_FIRST(&LIST_FIRST(&engine->all_processes)->process.threads)));
    engine->unclaimed.count = 0;
}
