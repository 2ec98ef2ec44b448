#include "tracer/backends/ptrace/calibrate.h"

#include "base/clock.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WARM_UP_LAPS = 4, MIN_LAPS = 5, MAX_LAPS = 31, NULL_CALLS = 32 };
#define TIME_ALLOWED_NS (1500 * NS_PER_US)
#define SHORT_COMMAND_NS (20 * NS_PER_MS)
/* More than this is the load of the moment, and must not be taken off later calls. */
#define LONGEST_EMPTY_LAP_NS (100 * NS_PER_US)
#define SPIN_NS (60 * NS_PER_US)

static int64_t time_null_call(void)
{
    int64_t best_ns = NEVER;
    for (int attempt = 0; attempt < 4; attempt++) {
        int64_t start_ns = now_ns();
        for (int i = 0; i < NULL_CALLS; i++)
            syscall(SYS_getppid);
        best_ns = MIN(best_ns, (now_ns() - start_ns) / NULL_CALLS);
    }
    return MAX(best_ns, 1);
}

static pid_t start_child(void)
{
    /* With descriptors of its own, its exit would close them, and wait for any on a hung mount. */
    pid_t parent = getpid(), child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 &&
        kill(getpid(), SIGSTOP) == 0) {
        while (syscall(SYS_getppid) == parent)
            continue;
    }
    _exit(0);
}

/* Spins first, as the tracer does: waking a sleeping tracer would be charged to the child. */
static bool await_stop(pid_t child)
{
    int status = 0;
    for (int64_t until = now_ns() + SPIN_NS; now_ns() < until;) {
        if (waitpid(child, &status, WNOHANG) != 0)
            return WIFSTOPPED(status);
    }
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) > 0 && WIFSTOPPED(status);
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Returns UNMEASURED if the clock does not work. Sets *ALIVE to whether CHILD is yet to reap. */
static int64_t typical_lap_ns(enum clock_kind kind, pid_t child, bool *alive)
{
    struct clocks uncorrected;
    clocks_init(&uncorrected);
    uncorrected.available[kind] = true;
    struct stopwatch watch = {0};
    int64_t laps[WARM_UP_LAPS + MAX_LAPS], until = now_ns() + TIME_ALLOWED_NS;
    size_t count = 0;
    stopwatch_improve(&uncorrected, &watch, child);
    while (watch.kind == kind && count < COUNT_OF(laps) &&
           (count < WARM_UP_LAPS + MIN_LAPS || now_ns() < until)) {
        stopwatch_start(&watch, now_ns());
        if (ptrace(PTRACE_SYSCALL, child, 0, 0) != 0 || !(*alive = await_stop(child)))
            break;
        int64_t seen_ns = now_ns();
        unsigned long message;
        ptrace(PTRACE_GETEVENTMSG, child, 0, &message);
        struct lap lap = stopwatch_stop(&uncorrected, &watch, seen_ns);
        laps[count++] = kind == CLOCK_KIND_STOPS ? lap.end_ns - lap.start_ns : lap.cpu_ns;
    }
    bool worked = watch.kind == kind && count >= WARM_UP_LAPS + MIN_LAPS;
    stopwatch_release(&uncorrected, &watch);
    if (!worked)
        return UNMEASURED;
    count -= WARM_UP_LAPS;
    qsort(laps + WARM_UP_LAPS, count, sizeof laps[0], compare_times);
    return laps[WARM_UP_LAPS + count / 8];
}

static void calibrate_clock(struct clocks *clocks, enum clock_kind kind)
{
    pid_t child = start_child();
    if (child < 0)
        return;
    clocks->null_call_ns = time_null_call();
    bool alive = await_stop(child);
    int64_t lap_ns = alive ? typical_lap_ns(kind, child, &alive) : UNMEASURED;
    if (alive) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    if (lap_ns <= 0)
        return;
    clocks->available[kind] = true;
    clocks->empty_lap_ns[kind] = MAX(MIN(lap_ns, LONGEST_EMPTY_LAP_NS) - clocks->null_call_ns, 0);
    clocks->shortest_laps_ns[kind] = clocks->empty_lap_ns[kind];
}

static void *warm_up_perf(void *argument)
{
    struct calibration *calibration = argument;
    /* On the main thread, which is nearly always asleep and so pays nothing for it. */
    calibration->first_event = open_switch_records(getpid());
    calibration->warm = true;
    return NULL;
}

void calibration_begin(struct calibration *calibration, struct clocks *clocks, bool defer_perf)
{
    calibrate_clock(clocks, CLOCK_KIND_STOPS);
    calibrate_clock(clocks, CLOCK_KIND_SCHEDSTAT);
    calibration->next_step_ns = now_ns() + SHORT_COMMAND_NS;
    if (!defer_perf) {
        warm_up_perf(calibration);
        calibration->next_step_ns = 0;
        calibration_continue(calibration, clocks);
    }
}

int64_t calibration_continue(struct calibration *calibration, struct clocks *clocks)
{
    if (calibration->next_step_ns == NEVER || now_ns() < calibration->next_step_ns)
        return calibration->next_step_ns;
    if (!calibration->warm && !calibration->has_thread)
        calibration->has_thread =
            pthread_create(&calibration->thread, NULL, warm_up_perf, calibration) == 0;
    if (!calibration->warm && calibration->has_thread)
        return calibration->next_step_ns = now_ns() + NS_PER_MS;
    if (calibration->warm && calibration->first_event >= 0)
        calibrate_clock(clocks, CLOCK_KIND_SWITCHES);
    return calibration->next_step_ns = NEVER;
}

void calibration_end(struct calibration *calibration)
{
    if (calibration->has_thread)
        pthread_join(calibration->thread, NULL);
    if (calibration->warm && calibration->first_event >= 0)
        close(calibration->first_event);
}
