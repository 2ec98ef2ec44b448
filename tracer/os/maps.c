#include "tracer/os/maps.h"

#include "tracer/os/proc.h"

#include <string.h>
#include <sys/sysmacros.h>

bool has_deleted_suffix(const char *path)
{
    size_t length = strlen(path), suffix = strlen(DELETED_SUFFIX);
    return length > suffix && strcmp(path + length - suffix, DELETED_SUFFIX) == 0;
}

char *path_without_deleted(const char *path)
{
    return allocated(
        strndup(path, strlen(path) - has_deleted_suffix(path) * strlen(DELETED_SUFFIX)));
}

/* Reads a number and the separator after it. */
static uint64_t take_number(char **text, int base)
{
    uint64_t number = strtoull(*text, text, base);
    *text += **text != '\0';
    return number;
}

static bool parse_line(char *line, struct mapping *mapping)
{
    mapping->start = take_number(&line, 16);
    mapping->end = take_number(&line, 16);
    if (strnlen(line, 4) < 4 || mapping->start >= mapping->end)
        return false;
    mapping->readable = line[0] == 'r';
    mapping->writable = line[1] == 'w';
    mapping->executable = line[2] == 'x';
    mapping->shared = line[3] == 's';
    line += 4;
    mapping->offset = take_number(&line, 16);
    unsigned major = take_number(&line, 16), minor = take_number(&line, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = take_number(&line, 10);
    mapping->path = line + strspn(line, " ");
    return true;
}

struct maps maps_parse(char *text)
{
    struct maps maps = {.text = text};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping;
        if (parse_line(line, &mapping))
            ARRAY_PUSH(&maps.mappings, mapping);
    }
    return maps;
}

struct maps maps_read(pid_t tid)
{
    return maps_parse(proc_read(tid, "maps"));
}

void maps_free(struct maps *maps)
{
    free(maps->mappings.items);
    free(maps->text);
    *maps = (struct maps){0};
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct mapping *mapping = element;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    if (!maps->mappings.count)
        return NULL;
    return bsearch(&address, maps->mappings.items, maps->mappings.count, sizeof(struct mapping),
                   compare_address);
}
