#include "tracer/os/shortage.h"

#include "base/memory.h"
#include "tracer/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The tracer, the watcher, two writers and a writer's child, two workers and a child to calibrate.
 */
enum { THREADS_NEEDED = 8 };

static struct rlimit inherited_limit;

void raise_descriptor_limit(void)
{
    getrlimit(RLIMIT_NOFILE, &inherited_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){inherited_limit.rlim_max, inherited_limit.rlim_max});
}

void restore_descriptor_limit(void)
{
    setrlimit(RLIMIT_NOFILE, &inherited_limit);
}

bool may_keep_descriptor(int descriptor)
{
    return descriptor >= 0 && descriptor <= getdtablesize() / 2;
}

char *explain_descriptor_shortage(int count)
{
    AUTO_CLOSE int descriptor = open("/", O_PATH | O_CLOEXEC);
    if (descriptor < 0 && errno == ENFILE)
        return copy_text("the system has run out of open files; raise fs.file-max with sysctl");
    if (descriptor < 0 && errno == EMFILE)
        return format_text(
            "only %ld file descriptors are allowed, which is too few; raise the limit "
            "with ulimit -n, or with LimitNOFILE in the service",
            sysconf(_SC_OPEN_MAX));
    return count > 1 ? explain_descriptor_shortage(count - 1) : NULL;
}

static void *wait_for_lock(void *lock)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    return NULL;
}

/* pthread_create fails with EAGAIN for either cause. */
static char *diagnose_thread_failure(void)
{
    pthread_attr_t defaults;
    size_t size;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &size);
    size *= 2;
    void *stack = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED)
        return copy_text("too little memory is allowed for the stacks of lattrace's threads; raise "
                         "the limit with ulimit -v or ulimit -d, or shrink them with ulimit -s");
    munmap(stack, size);
    return copy_text(
        "too few threads are allowed; raise the limit with ulimit -u, or with TasksMax "
        "in the service or --pids-limit for the container");
}

char *explain_thread_shortage(void)
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[THREADS_NEEDED];
    int count = 0;
    pthread_mutex_lock(&lock);
    while (count < THREADS_NEEDED && start_thread(&threads[count], wait_for_lock, &lock) == 0)
        count++;
    char *cause = count < THREADS_NEEDED ? diagnose_thread_failure() : NULL;
    pthread_mutex_unlock(&lock);
    while (count > 0)
        pthread_join(threads[--count], NULL);
    return cause;
}
