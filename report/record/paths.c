#include "report/record/paths.h"

#include <string.h>
#include <unistd.h>

static void add_once(text_list *paths, char *path)
{
    if (path && !paths_match(paths, path))
        ARRAY_PUSH(paths, path);
    else
        free(path);
}

static char *join(const char *directory, const char *name)
{
    return format_text("%s/%s", strcmp(directory, "/") == 0 ? "" : directory, name);
}

/* Without ".", ".." and doubled slashes. */
static char *absolute_path(const char *path)
{
    AUTO_FREE char *here = *path == '/' ? copy_text("") : getcwd(NULL, 0);
    AUTO_FREE char *parts = join(here ? here : "", path);
    char *clean = allocated(calloc(1, strlen(parts) + 2)), *end = clean, *rest = parts;
    for (const char *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0) {
            while (end > clean && *--end != '/')
                continue;
        } else if (*part && strcmp(part, ".") != 0) {
            end = stpcpy(stpcpy(end, "/"), part);
        }
    }
    if (end == clean)
        *end++ = '/';
    *end = '\0';
    return clean;
}

/* Resolves as much of the directory of an absolute PATH as exists. */
static char *in_resolved_directory(const char *path)
{
    AUTO_FREE char *directory = copy_text(path);
    for (char *slash; (slash = strrchr(directory, '/')) && slash > directory;) {
        *slash = '\0';
        AUTO_FREE char *resolved = realpath(directory, NULL);
        if (resolved)
            return join(resolved, path + (slash - directory) + 1);
    }
    return NULL;
}

void paths_add(text_list *paths, const char *path)
{
    char *absolute = absolute_path(path);
    char *variants[] = {copy_text(path), realpath(path, NULL), in_resolved_directory(absolute),
                        absolute};
    bool is_tree = *path && path[strlen(path) - 1] == '/';
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        if (variants[i] && is_tree)
            add_once(paths, join(variants[i], ""));
        add_once(paths, variants[i]);
    }
}

bool paths_match(const text_list *paths, const char *target)
{
    if (!target)
        return false;
    ARRAY_FOREACH (path, paths) {
        size_t length = strlen(*path);
        if (strncmp(target, *path, length) == 0 &&
            (target[length] == '\0' || (length > 0 && target[length - 1] == '/') ||
             strcmp(target + length, " (deleted)") == 0))
            return true;
    }
    return false;
}
