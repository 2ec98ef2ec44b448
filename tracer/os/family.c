#include "tracer/os/family.h"

#include "tracer/os/maps.h"

#include <string.h>
#include <unistd.h>

bool pid_list_has(const pid_list *list, pid_t pid)
{
    ARRAY_FOREACH (listed, list)
        if (*listed == pid)
            return true;
    return false;
}

static void add_once(pid_list *list, pid_t pid)
{
    if (!pid_list_has(list, pid))
        ARRAY_PUSH(list, pid);
}

static bool executable_is(pid_t pid, const char *name)
{
    AUTO_FREE char *path = proc_link(pid, "exe");
    if (!path)
        return false;
    char *deleted = strstr(path, DELETED_SUFFIX);
    if (deleted)
        *deleted = '\0';
    return strcmp(basename(path), name) == 0 || strcmp(path, name) == 0;
}

static bool title_starts_with(pid_t pid, const char *name)
{
    AUTO_FREE char *title = proc_read(pid, "cmdline");
    if (!title)
        return false;
    size_t length = strcspn(title, " ");
    length -= length > 0 && title[length - 1] == ':';
    title[length] = '\0';
    return length > 0 && strcmp(title, name) == 0;
}

static bool is_named(pid_t pid, const char *name)
{
    struct proc_stat stat;
    if (!proc_thread_stat(pid, &stat))
        return false;
    return strncmp(stat.name, name, TASK_NAME_SIZE - 1) == 0 || executable_is(pid, name) ||
           title_starts_with(pid, name);
}

static bool add_named(const char *name, pid_list *found)
{
    bool any = false;
    pid_list all = proc_list_processes();
    ARRAY_FOREACH (pid, &all) {
        if (*pid != getpid() && is_named(*pid, name)) {
            add_once(found, *pid);
            any = true;
        }
    }
    free(all.items);
    return any;
}

char *find_named_processes(const struct trace_options *options, pid_list *found)
{
    for (size_t i = 0; i < options->pid_count; i++) {
        struct proc_status status;
        add_once(found, proc_status(options->pids[i], &status) ? status.pid : options->pids[i]);
    }
    for (size_t i = 0; i < options->name_count; i++) {
        if (!add_named(options->names[i], found))
            return format_text("no process is named '%s'; `ps -e` lists the names",
                               options->names[i]);
    }
    return NULL;
}

void find_descendants(pid_list *pids)
{
    pid_list all = proc_list_processes(), parents = {0};
    ARRAY_FOREACH (pid, &all) {
        struct proc_stat stat;
        bool eligible = *pid != getpid() && proc_thread_stat(*pid, &stat);
        ARRAY_PUSH(&parents, eligible ? stat.ppid : -1);
    }
    for (size_t next = 0; next < pids->count; next++) {
        for (size_t i = 0; i < parents.count; i++) {
            if (parents.items[i] == pids->items[next])
                add_once(pids, all.items[i]);
        }
    }
    free(all.items);
    free(parents.items);
}
