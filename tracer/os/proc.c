#include "tracer/os/proc.h"

#include "base/clock.h"
#include "tracer/os/worker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PROC_PATH_SIZE = 128, KERNEL_THREAD_FLAG = 0x00200000 };

struct proc_path {
    char text[PROC_PATH_SIZE];
};

static struct proc_path thread_path(pid_t tid, const char *file)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/%s", tid, tid, file);
    return path;
}

int proc_open(pid_t tid, const char *file, int flags)
{
    return open(thread_path(tid, file).text, flags | O_CLOEXEC);
}

char *read_whole_file(const char *path)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    size_t length = 0, capacity = 2048;
    char *text = allocated(calloc(1, capacity));
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(descriptor, text + length, capacity - length))) > 0) {
        length += got;
        text = grow_array(text, length, &capacity, 1);
    }
    if (got < 0) {
        free(text);
        return NULL;
    }
    text[length] = '\0';
    return text;
}

struct proc_file {
    struct proc_path path;
    char *text;
    int error;
};

static void read_proc_file(void *data)
{
    struct proc_file *file = data;
    file->text = read_whole_file(file->path.text);
    file->error = errno;
}

static void discard_proc_file(void *data)
{
    free(((struct proc_file *)data)->text);
    free(data);
}

static char *read_on_worker(pid_t tid, enum resource resource, struct proc_path path)
{
    struct proc_file *file = NEW(struct proc_file);
    file->path = path;
    if (!run_with_deadline(tid, resource, (struct work){read_proc_file, discard_proc_file, file}))
        return NULL;
    char *text = file->text;
    int error = file->error;
    free(file);
    errno = error;
    return text;
}

static bool is_one_of(const char *file, const char *const *names)
{
    while (*names && strcmp(*names, file) != 0)
        names++;
    return *names;
}

char *proc_read(pid_t tid, const char *file)
{
    static const char *const lockless[] = {"status", "sched", "wchan", "children", NULL};
    static const char *const of_memory[] = {"maps", "cmdline", NULL};
    if (is_one_of(file, lockless))
        return read_whole_file(thread_path(tid, file).text);
    return read_on_worker(tid, is_one_of(file, of_memory) ? RESOURCE_MEMORY : RESOURCE_PROC,
                          thread_path(tid, file));
}

char *proc_link(pid_t tid, const char *file)
{
    char target[PATH_MAX];
    ssize_t length = readlink(thread_path(tid, file).text, target, sizeof target);
    return length < 0 ? NULL : allocated(strndup(target, length));
}

const char *proc_field(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at++) {
        if ((at == text || at[-1] == '\n') && at[length] == ':')
            return at + length + 1 + strspn(at + length + 1, " \t");
    }
    return NULL;
}

uint64_t proc_number(const char *text, const char *key, int base)
{
    const char *value = proc_field(text, key);
    return value ? strtoull(value, NULL, base) : 0;
}

static pid_list list_ids(const char *path)
{
    pid_list ids = {0};
    DIR *directory = opendir(path);
    if (!directory)
        return ids;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            ARRAY_PUSH(&ids, id);
    }
    closedir(directory);
    return ids;
}

pid_list proc_list_threads(pid_t pid)
{
    AUTO_FREE char *path = format_text("/proc/%d/task", pid);
    return list_ids(path);
}

pid_list proc_list_processes(void)
{
    return list_ids("/proc");
}

static bool parse_numbers(const char *text, int base, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *end;
        numbers[i] = strtoull(text, &end, base);
        if (end == text)
            return false;
        text = end;
    }
    return true;
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
    /* Field numbers as in proc(5). */
    enum { PPID = 4, FLAGS = 9, MAJFLT = 12, UTIME = 14, STIME, START = 22, CPU = 39, RT, POLICY };
    uint64_t field[POLICY + 1];
    /* The name may hold brackets and blanks. */
    const char *name = strchr(text, '('), *name_end = strrchr(text, ')');
    if (!name || name_end < name || name_end[1] != ' ' || !name_end[2] ||
        !parse_numbers(name_end + 3, 10, field + PPID, POLICY - PPID + 1))
        return false;
    uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    *stat = (struct proc_stat){
        .state = name_end[2],
        .ppid = (pid_t)field[PPID],
        .kernel_thread = field[FLAGS] & KERNEL_THREAD_FLAG,
        .major_faults = (int64_t)field[MAJFLT],
        .user_ns = (int64_t)(field[UTIME] * tick_ns),
        .kernel_ns = (int64_t)(field[STIME] * tick_ns),
        .start_ticks = field[START],
        .cpu = (int)field[CPU],
        .realtime_priority = (int)field[RT],
        .policy = (int)field[POLICY],
    };
    memcpy(stat->name, name + 1, MIN(name_end - name - 1, TASK_NAME_SIZE - 1));
    return true;
}

bool proc_thread_stat(pid_t tid, struct proc_stat *stat)
{
    AUTO_FREE char *text = proc_read(tid, "stat");
    return text && proc_parse_stat(text, stat);
}

char *proc_read_top(pid_t tid, const char *file)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", tid, file);
    return read_on_worker(tid, RESOURCE_PROC, path);
}

bool proc_process_stat(pid_t pid, struct proc_stat *stat)
{
    AUTO_FREE char *text = proc_read_top(pid, "stat");
    return text && proc_parse_stat(text, stat);
}

bool proc_parse_status(const char *text, struct proc_status *status)
{
    const char *state = proc_field(text, "State"), *uid_text = proc_field(text, "Uid");
    uint64_t uids[3];
    if (!state || !uid_text || !parse_numbers(uid_text, 10, uids, COUNT_OF(uids)))
        return false;
    uint64_t peak_rss_kib = proc_number(text, "VmHWM", 10);
    *status = (struct proc_status){
        .pid = (pid_t)proc_number(text, "Tgid", 10),
        .ppid = (pid_t)proc_number(text, "PPid", 10),
        .tracer = (pid_t)proc_number(text, "TracerPid", 10),
        .state = *state,
        .real_uid = uids[0],
        .effective_uid = uids[1],
        .saved_uid = uids[2],
        .seccomp_mode = (int)proc_number(text, "Seccomp", 10),
        .seccomp_filters = (int)proc_number(text, "Seccomp_filters", 10),
        .peak_rss_bytes = peak_rss_kib ? (int64_t)(peak_rss_kib * 1024) : UNMEASURED,
        .voluntary_switches = (int64_t)proc_number(text, "voluntary_ctxt_switches", 10),
        .pending = proc_number(text, "SigPnd", 16),
        .shared_pending = proc_number(text, "ShdPnd", 16),
        .blocked = proc_number(text, "SigBlk", 16),
        .ignored = proc_number(text, "SigIgn", 16),
        .caught = proc_number(text, "SigCgt", 16),
    };
    return true;
}

bool proc_status(pid_t tid, struct proc_status *status)
{
    AUTO_FREE char *text = proc_read(tid, "status");
    return text && proc_parse_status(text, status);
}

bool has_foreign_filter(const struct proc_status *target)
{
    struct proc_status ours;
    return target->seccomp_mode != 0 &&
           !(proc_status(getpid(), &ours) && ours.seccomp_filters > 0 &&
             ours.seccomp_filters == target->seccomp_filters);
}

bool proc_read_schedstat(int descriptor, struct proc_schedstat *schedstat)
{
    char text[80];
    uint64_t numbers[3];
    ssize_t length = pread(descriptor, text, sizeof text - 1, 0);
    if (length <= 0)
        return false;
    text[length] = '\0';
    if (!parse_numbers(text, 10, numbers, COUNT_OF(numbers)))
        return false;
    *schedstat =
        (struct proc_schedstat){(int64_t)numbers[0], (int64_t)numbers[1], (int64_t)numbers[2]};
    return schedstat->slices > 0;
}

bool proc_schedstat(pid_t tid, struct proc_schedstat *schedstat)
{
    AUTO_CLOSE int descriptor = proc_open(tid, "schedstat", O_RDONLY);
    return proc_read_schedstat(descriptor, schedstat);
}

/* The line is "se.exec_start : 1376837.711167", in milliseconds. */
int64_t proc_exec_start_ns(pid_t tid)
{
    AUTO_FREE char *text = proc_read(tid, "sched");
    char *field = text ? strstr(text, "\nse.exec_start") : NULL;
    if (!field || !(field = strchr(field, ':')))
        return 0;
    int64_t milliseconds = strtoll(field + 1, &field, 10);
    return *field == '.' ? milliseconds * NS_PER_MS + strtoll(field + 1, NULL, 10) : 0;
}

int64_t proc_cpu_time(pid_t tid, bool *precise)
{
    struct proc_schedstat schedstat;
    struct proc_stat stat;
    if ((*precise = proc_schedstat(tid, &schedstat)))
        return schedstat.cpu_ns;
    return proc_thread_stat(tid, &stat) ? stat.user_ns + stat.kernel_ns : UNMEASURED;
}

bool proc_parse_syscall(const char *text, struct proc_syscall *call)
{
    uint64_t numbers[1 + SYSCALL_MAX_ARGUMENTS + 2];
    if (!parse_numbers(text, 0, numbers, COUNT_OF(numbers)) || (int64_t)numbers[0] < 0)
        return false;
    call->number = (long)numbers[0];
    memcpy(call->arguments, numbers + 1, sizeof call->arguments);
    call->stack_pointer = numbers[1 + SYSCALL_MAX_ARGUMENTS];
    call->instruction_pointer = numbers[2 + SYSCALL_MAX_ARGUMENTS];
    return true;
}

bool proc_syscall(pid_t tid, struct proc_syscall *call)
{
    AUTO_FREE char *text = proc_read(tid, "syscall");
    return text && proc_parse_syscall(text, call);
}

enum abi proc_abi(pid_t tid)
{
    /* Not from the executable, which may be on a hung mount. The first entry's type is a small
     * number, so only a 32-bit one has its value in the same eight bytes. */
    AUTO_FREE char *auxv = proc_read(tid, "auxv");
    uint32_t first[2] = {0};
    if (auxv)
        memcpy(first, auxv, sizeof first);
    return first[1] ? COMPAT_ABI : NATIVE_ABI;
}

void proc_read_name(pid_t tid, char name[TASK_NAME_SIZE])
{
    char text[TASK_NAME_SIZE];
    AUTO_CLOSE int descriptor = proc_open(tid, "comm", O_RDONLY);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, sizeof text);
    if (length > 0) {
        memset(name, 0, TASK_NAME_SIZE);
        memcpy(name, text, length - 1);
    }
}

struct title {
    pid_t pid;
    ssize_t length;
    char text[TITLE_SIZE - 1];
};

static void read_cmdline(void *data)
{
    struct title *title = data;
    AUTO_CLOSE int descriptor = proc_open(title->pid, "cmdline", O_RDONLY);
    title->length = descriptor < 0 ? 0 : read(descriptor, title->text, sizeof title->text);
}

static void read_title(pid_t pid, char title[TITLE_SIZE])
{
    struct title read = {.pid = pid};
    run_on_copy(pid, RESOURCE_MEMORY, read_cmdline, &read, sizeof read);
    ssize_t length = read.length;
    while (length > 0 && (read.text[length - 1] == '\0' || read.text[length - 1] == ' '))
        length--;
    if (length <= 0)
        return;
    memset(title, 0, TITLE_SIZE);
    for (ssize_t i = 0; i < length; i++)
        title[i] = (char)(read.text[i] ? read.text[i] : ' ');
}

bool proc_name_process(struct process_identity *identity)
{
    struct process_identity before = *identity;
    proc_read_name(identity->pid, identity->name);
    read_title(identity->pid, identity->title);
    return strcmp(before.name, identity->name) != 0 || strcmp(before.title, identity->title) != 0;
}
