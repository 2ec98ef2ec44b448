#include "tracer/os/worker.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 64, YIELDS = 2, CHECK_EVERY_MS = 5, CHILD_STACK_SIZE = 64 << 10 };
/* /proc/locks sleeps for an RCU grace period. */
enum { MOST_SLEEP_MS = 10, MOST_SEARCH_SLEEP_MS = 100, LONG_PATIENCE_FACTOR = 20 };
enum { MOST_IDLE_MS = 400 };
#define MOST_CPU_NS (100 * NS_PER_MS)
/* A worker that only waits for a CPU is not stuck, but nor can tracees wait for ever. */
#define MOST_WAIT_NS (500 * NS_PER_MS)

enum job_state { JOB_IDLE, JOB_RUNNING, JOB_AWAITED, JOB_ABANDONED };

/* A worker thread, and what it has been given. */
struct job {
    _Atomic uint32_t state; /* a futex, which the worker and its caller wait on in turn */
    struct work work;
    pthread_t thread;
    _Atomic pid_t tid; /* of the thread, or of its child while there is one */
    int cpu;           /* that it is bound to, or -1 */
    pid_t stuck_pid;
    enum resource stuck_resource;
    LIST_ENTRY(job) link;
};

static struct pool {
    pthread_mutex_t lock;
    LIST_HEAD(, job) idle, abandoned;
    size_t size;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static __thread struct job *own_job;
static __thread enum patience own_patience;

void set_patience(enum patience patience)
{
    own_patience = patience;
}

int start_thread(pthread_t *thread, void *(*body)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static void futex(struct job *job, int operation, uint32_t value, const struct timespec *timeout)
{
    syscall(SYS_futex, &job->state, operation, value, timeout);
}

static void make_idle(struct job *job, bool was_abandoned)
{
    pthread_mutex_lock(&pool.lock);
    if (was_abandoned)
        LIST_REMOVE(job, link);
    LIST_INSERT_HEAD(&pool.idle, job, link);
    pthread_mutex_unlock(&pool.lock);
}

static void *run_worker(void *argument)
{
    struct job *job = own_job = argument;
    job->tid = gettid();
    set_patience(PATIENCE_ENDLESS);
    for (;;) {
        while (job->state == JOB_IDLE)
            futex(job, FUTEX_WAIT_PRIVATE, JOB_IDLE, NULL);
        struct work work = job->work;
        work.run(work.data);
        uint32_t state = atomic_exchange(&job->state, JOB_IDLE);
        if (state == JOB_AWAITED)
            futex(job, FUTEX_WAKE_PRIVATE, 1, NULL);
        if (state == JOB_ABANDONED) {
            work.discard(work.data);
            make_idle(job, true);
        }
    }
    return NULL;
}

static void forget_workers(void)
{
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static struct job *take_worker(void)
{
    pthread_mutex_lock(&pool.lock);
    struct job *job = LIST_FIRST(&pool.idle);
    if (job) {
        LIST_REMOVE(job, link);
    } else if (pool.size < MAX_WORKERS) {
        job = NEW(struct job);
        job->cpu = -1;
        if (start_thread(&job->thread, run_worker, job) != 0) {
            free(job);
            job = NULL;
        } else if (pool.size++ == 0) {
            pthread_atfork(NULL, NULL, forget_workers);
        }
    }
    pthread_mutex_unlock(&pool.lock);
    return job;
}

/* With a CPU of -1, to those that the caller may use. */
static void bind_to_cpu(struct job *job, int cpu)
{
    cpu_set_t set;
    if (cpu == job->cpu)
        return;
    CPU_ZERO(&set);
    if (cpu >= 0)
        CPU_SET(cpu, &set);
    else
        sched_getaffinity(0, sizeof set, &set);
    pthread_setaffinity_np(job->thread, sizeof set, &set);
    job->cpu = cpu;
}

static struct job *start_on_cpu(struct work work, int cpu)
{
    struct job *job = take_worker();
    if (!job) {
        work.discard(work.data);
        return NULL;
    }
    bind_to_cpu(job, cpu);
    job->work = work;
    job->stuck_pid = -1;
    job->state = JOB_RUNNING;
    futex(job, FUTEX_WAKE_PRIVATE, 1, NULL);
    return job;
}

struct job *job_start(struct work work)
{
    return start_on_cpu(work, -1);
}

bool job_finish(struct job *job, int timeout_ms)
{
    int64_t deadline_ns = timeout_ms ? now_ns() + timeout_ms * NS_PER_MS : 0;
    for (int64_t now; job->state != JOB_IDLE;) {
        if (!deadline_ns || (now = now_ns()) >= deadline_ns)
            return false;
        struct timespec timeout = ns_to_timespec(deadline_ns - now);
        atomic_compare_exchange_strong(&job->state, &(uint32_t){JOB_RUNNING}, JOB_AWAITED);
        futex(job, FUTEX_WAIT_PRIVATE, JOB_AWAITED, &timeout);
    }
    make_idle(job, false);
    return true;
}

void job_abandon(struct job *job)
{
    pthread_mutex_lock(&pool.lock);
    uint32_t state = job->state;
    while (state != JOB_IDLE && !atomic_compare_exchange_weak(&job->state, &state, JOB_ABANDONED))
        continue;
    if (state != JOB_IDLE)
        LIST_INSERT_HEAD(&pool.abandoned, job, link);
    pthread_mutex_unlock(&pool.lock);
    if (state == JOB_IDLE) {
        job->work.discard(job->work.data);
        make_idle(job, false);
    }
}

static pid_t pid_of(pid_t tid)
{
    struct proc_status status;
    return tid && proc_status(tid, &status) ? status.pid : tid;
}

static bool is_stuck(pid_t tid, enum resource resource)
{
    if (resource == RESOURCE_ONCE)
        return false;
    bool stuck = false;
    const struct job *job;
    pthread_mutex_lock(&pool.lock);
    LIST_FOREACH (job, &pool.abandoned, link)
        stuck = stuck || (job->stuck_resource == resource && job->stuck_pid == pid_of(tid));
    pthread_mutex_unlock(&pool.lock);
    return stuck;
}

static bool finish_while_computing(struct job *job, clockid_t cpu_clock)
{
    for (int64_t used_ns = -1; used_ns != clock_ns(cpu_clock);) {
        used_ns = clock_ns(cpu_clock);
        if (job_finish(job, MOST_IDLE_MS))
            return true;
    }
    return false;
}

/* On a busy host a worker can be late without being at fault, so this looks at what it is doing. */
static bool finish_unless_stuck(struct job *job, enum resource resource)
{
    if (job_finish(job, CHECK_EVERY_MS))
        return true;
    bind_to_cpu(job, -1);
    int factor = own_patience == PATIENCE_LONG ? LONG_PATIENCE_FACTOR : 1;
    bool may_sleep = resource == RESOURCE_SEARCH || resource == RESOURCE_ONCE;
    int most_sleep_ms = MAX(factor * MOST_SLEEP_MS, may_sleep ? MOST_SEARCH_SLEEP_MS : 0);
    clockid_t cpu_clock;
    pthread_getcpuclockid(job->thread, &cpu_clock);
    if (resource == RESOURCE_ONCE && own_patience == PATIENCE_LONG)
        return finish_while_computing(job, cpu_clock);
    int64_t cpu_limit_ns = clock_ns(cpu_clock) + factor * MOST_CPU_NS;
    int64_t limit_ns = now_ns() + factor * MOST_WAIT_NS;
    for (int slept_ms = 0; now_ns() < limit_ns && clock_ns(cpu_clock) < cpu_limit_ns;) {
        struct proc_status status;
        if (proc_status(job->tid, &status) && (status.state == 'S' || status.state == 'D') &&
            (slept_ms += CHECK_EVERY_MS) >= most_sleep_ms)
            break;
        if (job_finish(job, CHECK_EVERY_MS))
            return true;
    }
    return job_finish(job, 0);
}

bool run_with_deadline(pid_t tid, enum resource resource, struct work work)
{
    if (own_patience == PATIENCE_ENDLESS) {
        work.run(work.data);
        return true;
    }
    struct job *job = NULL;
    if (is_stuck(tid, resource))
        work.discard(work.data);
    else
        job = start_on_cpu(work, sched_getcpu());
    /* Waking another core, there and back, costs many times more than most work. So the worker is
     * lent this one. */
    for (int i = 0; job && i < YIELDS && job->state != JOB_IDLE; i++)
        sched_yield();
    if (job && (job_finish(job, 0) || finish_unless_stuck(job, resource)))
        return true;
    if (job) {
        job->stuck_pid = pid_of(tid);
        job->stuck_resource = resource;
        job_abandon(job);
    }
    errno = ETIMEDOUT;
    return false;
}

bool run_on_copy(pid_t tid, enum resource resource, void (*run)(void *data), void *data,
                 size_t size)
{
    void *copy = memcpy(allocated(malloc(size)), data, size);
    if (!run_with_deadline(tid, resource, (struct work){run, free, copy}))
        return false;
    memcpy(data, copy, size);
    free(copy);
    return true;
}

struct child {
    void (*run)(void *data);
    void *data;
    int kept;
};

/* Not _exit itself: AddressSanitizer has to see that the frames below will never return. */
static void exit_child(int signal)
{
    _exit(signal);
}

/* Before Linux 5.16 a core dump ends every process that shares the memory. */
static void exit_on_crash(void)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGABRT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        signal(crashes[i], exit_child);
        sigaddset(&set, crashes[i]);
    }
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static int be_child(void *argument)
{
    const struct child *child = argument;
    exit_on_crash();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* If it outlives lattrace, it must not keep a pipe from ending, or a perf event alive. */
    closefrom(dup2(child->kept, KEPT_DESCRIPTOR) + 1);
    child->run(child->data);
    return 0;
}

bool run_in_child(void (*run)(void *data), void *data, int kept)
{
    _Alignas(16) char stack[CHILD_STACK_SIZE];
    int status;
    /* With no exit signal, so that the tracer thread is not woken. */
    pid_t pid = clone(be_child, stack + sizeof stack, CLONE_VM, &(struct child){run, data, kept});
    if (pid < 0)
        return false;
    if (own_job)
        own_job->tid = pid;
    bool ran = TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) == pid && status == 0;
    if (own_job)
        own_job->tid = gettid();
    return ran;
}
