/* Has a process's code analysed in the background, and acts on the result. */
#include "base/clock.h"
#include "tracer/backends/inline/inline_process.h"
#include "tracer/backends/inline/patch_session.h"
#include "tracer/backends/ptrace/hold.h"
#include "tracer/os/family.h"

#define IN_ADVANCE_NS (500 * NS_PER_MS)
#define LONGEST_WAIT_NS NS_PER_S

/* The main thread may have exited, and then has no mappings. */
static pid_t live_thread(pid_t pid)
{
    pid_list tids = proc_list_threads(pid);
    struct proc_status status;
    bool has_exited = tids.count > 0 && proc_status(pid, &status) && status.state == 'Z';
    pid_t tid = has_exited ? tids.items[tids.count - 1] : pid;
    free(tids.items);
    return tid;
}

void inline_analyse_in_advance(struct inline_state *backend, const struct trace_options *options)
{
    int64_t deadline_ns = now_ns() + IN_ADVANCE_NS;
    pid_list pids = {0};
    free(find_named_processes(options, &pids));
    if (options->follow)
        find_descendants(&pids);
    ARRAY_FOREACH (pid, &pids) {
        struct analysed_process analysed = {.pid = *pid};
        analysed.analysis = analysis_start(backend->elf_cache, live_thread(*pid), &analysed.files);
        int timeout_ms = (int)MAX((deadline_ns - now_ns()) / NS_PER_MS, 0);
        if (analysed.analysis && analysis_finish(analysed.analysis, timeout_ms, &analysed.files))
            analysed.analysis = NULL;
        ARRAY_PUSH(&backend->in_advance, analysed);
        if (analysed.analysis)
            break;
    }
    free(pids.items);
}

void inline_forget_files(struct inline_process *inlined)
{
    if (inlined->analysis)
        analysis_abandon(inlined->analysis);
    inlined->analysis = NULL;
    free(inlined->files.items);
    inlined->files = (mapped_files){0};
}

void inline_analyse(struct inline_process *inlined, struct thread *waiter)
{
    /* One that is under way may have missed the latest mapping. */
    if (inlined->analysis)
        analysis_abandon(inlined->analysis);
    inlined->analysis =
        analysis_start(inlined->backend->elf_cache, any_thread(inlined), &inlined->files);
    if (waiter) {
        keep_thread(waiter);
        inlined->wait_ends_ns = inlined->wait_ends_ns ?: now_ns() + LONGEST_WAIT_NS;
    }
    if (inlined->analysis)
        trace_request_tick(inlined->process->trace);
    else if (inlined->goal == GOAL_PROBES)
        inline_use_stops(inlined, "lattrace could not start a thread to analyse its code");
}

void inline_release_waiters(struct inline_process *inlined, bool after_hold)
{
    if (!inlined->wait_ends_ns)
        return;
    inlined->wait_ends_ns = 0;
    release_kept_threads(inlined->process, after_hold);
}

bool inline_is_wholly_patched(const struct inline_process *inlined, const struct code_scan *scan)
{
    bool patched = is_probing(inlined) && scan->maps.mappings.count > 0 && !scan->awaits_analysis &&
                   !scan->fallback_reason;
    ARRAY_FOREACH (object, &scan->objects)
        patched = patched && patch_set_covers(&inlined->patch_set, any_thread(inlined), object);
    return patched;
}

void inline_review_code(struct inline_process *inlined)
{
    struct code_scan scan = code_scan_process(&inlined->files, any_thread(inlined));
    if (scan.fallback_reason)
        inline_use_stops(inlined, scan.fallback_reason);
    else if (scan.awaits_analysis)
        inline_analyse(inlined, NULL);
    else if (!inline_is_wholly_patched(inlined, &scan))
        inline_use_probes(inlined);
    else
        inline_release_waiters(inlined, false);
    code_scan_free(&scan);
}

void inline_check_analysis(struct inline_process *inlined, int64_t now)
{
    if (inlined->analysis && analysis_finish(inlined->analysis, 0, &inlined->files)) {
        inlined->analysis = NULL;
        if (inlined->goal == GOAL_PROBES)
            inline_review_code(inlined);
    }
    if (!inlined->wait_ends_ns || now < inlined->wait_ends_ns)
        return;
    /* Stops time its calls meanwhile. If it has probes, the hold takes them out. */
    if (is_probing(inlined))
        hold_process(inlined->process);
    else
        inline_note_reason(inlined, NOT_ANALYSED);
    inline_release_waiters(inlined, is_probing(inlined));
}
