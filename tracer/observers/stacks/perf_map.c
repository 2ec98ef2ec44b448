#include "tracer/observers/stacks/perf_map.h"

#include "base/clock.h"
#include "tracer/os/proc.h"
#include "tracer/os/target_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CLOCK_TOLERANCE_S = 2, MAX_LINE = 4096, RELOAD_DELAY_NS_PER_BYTE = 20 };
enum { SEARCH_PAUSE_FACTOR = 10 };

static pid_t innermost_pid(pid_t tid, pid_t pid)
{
    AUTO_FREE char *status = proc_read(tid, "status");
    const char *pids = status ? proc_field(status, "NStgid") : NULL;
    while (pids) {
        char *end;
        pid = (pid_t)strtol(pids, &end, 10);
        pids = *end == '\t' ? end + 1 : NULL;
    }
    return pid;
}

static time_t start_time(pid_t pid)
{
    struct proc_stat stat = {0};
    proc_process_stat(pid, &stat);
    time_t boot = (clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME)) / NS_PER_S;
    return boot + (time_t)stat.start_ticks / sysconf(_SC_CLK_TCK);
}

static void find_tmp(struct perf_map_source *source, pid_t tid)
{
    AUTO_FREE char *path = format_text("/proc/%d/root/tmp", tid);
    struct target_file theirs = target_directory_open(tid, path);
    struct target_file ours = target_directory_open(tid, "/tmp");
    source->has_private_tmp = theirs.status.st_ino && (theirs.status.st_dev != ours.status.st_dev ||
                                                       theirs.status.st_ino != ours.status.st_ino);
    close_at_scope_end(&ours.descriptor);
    if (source->has_private_tmp)
        source->directory = theirs.descriptor;
    else
        close_at_scope_end(&theirs.descriptor);
}

/* A search takes a child process, so it is not made again for every frame. */
static struct target_file search_for_map(struct perf_map_source *source)
{
    int64_t start_ns = now_ns();
    if (start_ns < source->next_search_ns)
        return (struct target_file){.descriptor = -1};
    AUTO_FREE char *root =
        format_text(source->has_private_tmp ? "/proc/%d/root/tmp/" : "/tmp/", source->pid);
    AUTO_FREE char *path =
        format_text("%sperf-%d.map", source->directory < 0 ? root : "", source->inner_pid);
    struct target_file file = target_file_open(source->pid, source->directory, path, MAX_FILE_COPY);
    source->next_search_ns = start_ns + SEARCH_PAUSE_FACTOR * (now_ns() - start_ns);
    return file;
}

static struct target_file open_map(struct perf_map_source *source)
{
    struct target_file file = {.descriptor = fcntl(source->file, F_DUPFD_CLOEXEC, 0)};
    if (file.descriptor < 0 || fstat(file.descriptor, &file.status) != 0)
        file = search_for_map(source);
    if ((file.status.st_uid == source->owner || file.status.st_uid == 0) &&
        file.status.st_mtime >= source->process_start - CLOCK_TOLERANCE_S)
        return file;
    close_at_scope_end(&file.descriptor);
    return (struct target_file){.descriptor = -1};
}

struct perf_map_source perf_map_locate(pid_t tid)
{
    struct proc_status process = {0};
    proc_status(tid, &process);
    struct perf_map_source source = {.file = -1,
                                     .directory = -1,
                                     .pid = process.pid,
                                     .inner_pid = innermost_pid(tid, process.pid),
                                     .owner = process.effective_uid,
                                     .process_start = start_time(process.pid)};
    find_tmp(&source, tid);
    struct target_file file = open_map(&source);
    source.first_size = file.status.st_size;
    source.next_search_ns = 0;
    /* A copy would not grow. */
    if (file.is_copy)
        close_at_scope_end(&file.descriptor);
    else
        source.file = file.descriptor;
    return source;
}

static void add_line(struct symbols *symbols, const char *line, uint32_t position)
{
    char *after_start;
    char *after_size;
    uint64_t start = strtoull(line, &after_start, 16);
    uint64_t size = strtoull(after_start, &after_size, 16);
    const char *name = after_size + strspn(after_size, " \t");
    if (name > after_size && after_size > after_start)
        symbols_add(symbols, start, size, name, strcspn(name, "\r\n"), position);
}

/* A symbol's tag is its offset in the file. A last line without a newline is still being written.
 */
static struct symbols *load(int file, off_t size)
{
    struct symbols *symbols = symbols_new();
    FILE *stream = fdopen(fcntl(file, F_DUPFD_CLOEXEC, 0), "r");
    symbols->source_size = size;
    symbols->loaded_at = now_ns();
    if (!stream)
        return symbols;
    rewind(stream);

    char line[MAX_LINE];
    bool at_line_start = true;
    for (uint64_t position = 0; position < UINT32_MAX && fgets(line, sizeof line, stream);) {
        size_t length = strlen(line);
        bool ended = length > 0 && line[length - 1] == '\n';
        if (at_line_start && (ended || !feof(stream)))
            add_line(symbols, line, position);
        at_line_start = ended;
        position += ended ? length : sizeof line - 1;
    }
    fclose(stream);
    symbols_sort(symbols);
    return symbols;
}

/* A map that grows all the time must not be read again for every frame. */
static bool is_outdated(const struct symbols *symbols, off_t size)
{
    int64_t growth = llabs(size - symbols->source_size);
    return growth > symbols->source_size / 8 ||
           (growth > 0 &&
            now_ns() - symbols->loaded_at > RELOAD_DELAY_NS_PER_BYTE * symbols->source_size);
}

static const char *look_up(const struct symbols *symbols, uint64_t address, off_t first_size)
{
    const struct symbol *before_trace = NULL;
    const char *name = NULL;
    for (const struct symbol *symbol = NULL;
         (symbol = symbols_covering(symbols, address, symbol));) {
        if (symbol->tag < first_size) {
            if (!before_trace || symbol->tag > before_trace->tag)
                before_trace = symbol;
        } else if (name && strcmp(name, symbol_name(symbols, symbol)) != 0) {
            return NULL;
        } else {
            name = symbol_name(symbols, symbol);
        }
    }
    if (!before_trace)
        return name;
    const char *earlier = symbol_name(symbols, before_trace);
    return !name || strcmp(name, earlier) == 0 ? earlier : NULL;
}

const char *perf_map_name(struct perf_map_source *source, struct symbols **symbols,
                          uint64_t address)
{
    struct target_file map = open_map(source);
    AUTO_CLOSE int file = map.descriptor;
    if (file >= 0 && (!*symbols || is_outdated(*symbols, map.status.st_size))) {
        symbols_free(*symbols);
        *symbols = load(file, map.status.st_size);
    }
    return *symbols ? look_up(*symbols, address, source->first_size) : NULL;
}
