#include "tracer/observers/wakeups/cgroup.h"

#include "base/clock.h"
#include "tracer/os/proc.h"

#include <string.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, "cpu") == 0)
            return true;
    }
    return false;
}

char *cpu_cgroup_of(pid_t pid)
{
    AUTO_FREE char *text = proc_read(pid, "cgroup");
    const char *unified = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !controllers[0])
            unified = line;
        else if (line && lists_cpu(controllers))
            return format_text(CGROUP_ROOT "/cpu%s", line);
    }
    return unified ? format_text(CGROUP_ROOT "%s", unified) : NULL;
}

static int64_t stat_value(const char *text, const char *label)
{
    const char *line = text ? strstr(text, label) : NULL;
    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

/* A container may see its own group mounted as the root, so missing directories are passed over. */
int64_t cgroup_throttled_ns(const char *directory)
{
    AUTO_FREE char *group = copy_text(directory);
    size_t length = strlen(group);
    if (group[length - 1] == '/')
        group[length - 1] = '\0';
    int64_t total = 0;
    for (; strlen(group) >= strlen(CGROUP_ROOT); *strrchr(group, '/') = '\0') {
        AUTO_FREE char *path = format_text("%s/cpu.stat", group);
        AUTO_FREE char *text = read_whole_file(path);
        total +=
            stat_value(text, "throttled_time ") + stat_value(text, "throttled_usec ") * NS_PER_US;
    }
    return total;
}
