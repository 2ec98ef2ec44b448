#include "tracer/observers/stacks/waits.h"

#include "base/lookup.h"
#include "base/memory.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum { MAX_FRAMES_EXAMINED = 16, MAX_WORKER_LOOP_DEPTH = 2 };

/* Each line or two of these lists is for one runtime. */
static const char *const lock_functions[] = {
    // clang-format off
    "*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "__lll_lock_wait*",
    "*std::sys::*Mutex*::lock*", "*std::sys::*RwLock*::*_contended",
    "*parking_lot::raw_*lock*_slow",
    "absl::*Mutex::LockSlow*",
    "ObjectMonitor::enter*", "ObjectMonitor::EnterI", "Mutex::lock*", "SafepointSynchronize::*",
    "*java.util.concurrent.locks.Reentrant*Lock*.lock*",
    "runtime.lock2",
    "take_gil",
    "LWLockAcquire*", "PGSemaphoreLock",
    // clang-format on
};

static const char *const idle_functions[] = {
    // clang-format off
    "*pthread_*join*",
    "JVM_Sleep", "JVM_WaitForReferencePendingList", "GangWorker::*", "WorkerThread::run",
    "CompileQueue::get", "VMThread::wait_for_operation", "WatcherThread::sleep",
    "*java.util.concurrent.ThreadPoolExecutor.getTask*", "*ForkJoinPool.awaitWork*",
    "runtime.stopm", "runtime.stoplockedm", "runtime.sysmon", "runtime.templateThread",
    "*tokio::runtime::*::park*", "*rayon_core::sleep::*",
    "gomp_thread_start", "g_thread_pool_thread_proxy", "node::*TaskQueue*::BlockingPop",
    // clang-format on
};

static const char *const queue_functions[] = {"*pthread_cond_*wait*", "*sem_*wait*"};
static const char *const thread_starts[] = {"start_thread", "execute_native_thread_routine"};

struct judged_stack {
    uint64_t stack_address;
    _Atomic enum wait_class wait_class;
    STAILQ_ENTRY(judged_stack) next;
};

struct wait_judge {
    Hash_table *stacks; /* only for the engine's thread */
    bool started;
    pthread_t thread;
    pthread_mutex_t lock; /* guards the rest, and is never held while naming */
    pthread_cond_t changed;
    STAILQ_HEAD(, judged_stack) pending;
    struct unwinder *ended_with;
};

static bool matches(const struct frame *frame, const char *const *patterns, size_t count)
{
    const char *name = frame->function(frame);
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

#define IS_ONE_OF(frame, patterns) matches(frame, patterns, COUNT_OF(patterns))

/* A stripped C library does not name start_thread, but a thread's two outermost frames are in it.
 */
static bool starts_thread(const struct stack *stack, size_t index)
{
    const struct frame *frame = stack->frames[index];
    const char *c_library = stack->frames[0]->library;
    return IS_ONE_OF(frame, thread_starts) ||
           (index + 2 == stack->depth && frame->library == c_library &&
            stack->frames[index + 1]->library == c_library);
}

/* A thread that waits on a condition in its outermost loop is waiting for a job. */
static bool waits_in_worker_loop(const struct stack *stack, size_t index)
{
    if (!IS_ONE_OF(stack->frames[index], queue_functions))
        return false;
    for (size_t loop_depth = 1; loop_depth <= MAX_WORKER_LOOP_DEPTH; loop_depth++) {
        if (index + loop_depth + 1 < stack->depth && starts_thread(stack, index + loop_depth + 1))
            return true;
    }
    return false;
}

enum wait_class judge_wait(const struct stack *stack)
{
    enum wait_class result = WAIT_UNCLEAR;
    for (size_t i = 0; i < MIN(stack->depth, MAX_FRAMES_EXAMINED); i++) {
        if (IS_ONE_OF(stack->frames[i], lock_functions))
            return WAIT_BLOCKED;
        if (IS_ONE_OF(stack->frames[i], idle_functions) || waits_in_worker_loop(stack, i))
            result = WAIT_IDLE;
    }
    return result;
}

static struct judged_stack *next_pending(struct wait_judge *judge)
{
    pthread_mutex_lock(&judge->lock);
    while (!judge->ended_with && STAILQ_EMPTY(&judge->pending))
        pthread_cond_wait(&judge->changed, &judge->lock);
    struct judged_stack *judged = judge->ended_with ? NULL : STAILQ_FIRST(&judge->pending);
    if (judged)
        STAILQ_REMOVE_HEAD(&judge->pending, next);
    pthread_mutex_unlock(&judge->lock);
    return judged;
}

static void free_judge(struct wait_judge *judge)
{
    unwinder_free(judge->ended_with);
    pthread_cond_destroy(&judge->changed);
    pthread_mutex_destroy(&judge->lock);
    hash_free(judge->stacks);
    free(judge);
}

static void *judge_pending(void *judge)
{
    for (struct judged_stack *judged; (judged = next_pending(judge));)
        judged->wait_class = judge_wait((const struct stack *)judged->stack_address);
    free_judge(judge);
    return NULL;
}

struct wait_judge *wait_judge_new(void)
{
    struct wait_judge *judge = NEW(struct wait_judge);
    judge->stacks = lookup_by_id_new(free);
    pthread_mutex_init(&judge->lock, NULL);
    pthread_cond_init(&judge->changed, NULL);
    STAILQ_INIT(&judge->pending);
    return judge;
}

void wait_judge_end(struct wait_judge *judge, struct unwinder *unwinder)
{
    bool started = judge->started;
    if (started)
        pthread_detach(judge->thread);
    pthread_mutex_lock(&judge->lock);
    judge->ended_with = unwinder;
    pthread_cond_signal(&judge->changed);
    pthread_mutex_unlock(&judge->lock);
    if (!started)
        free_judge(judge);
}

enum wait_class wait_judge_ask(struct wait_judge *judge, const struct stack *stack)
{
    struct judged_stack *judged = lookup_id(judge->stacks, (uintptr_t)stack);
    if (judged)
        return judged->wait_class;

    judged = NEW(struct judged_stack);
    judged->stack_address = (uintptr_t)stack;
    judged->wait_class = WAIT_UNCLEAR;
    lookup_add(judge->stacks, judged);
    if (!judge->started)
        judge->started = start_thread(&judge->thread, judge_pending, judge) == 0;
    pthread_mutex_lock(&judge->lock);
    STAILQ_INSERT_TAIL(&judge->pending, judged, next);
    pthread_cond_signal(&judge->changed);
    pthread_mutex_unlock(&judge->lock);
    return WAIT_UNCLEAR;
}
