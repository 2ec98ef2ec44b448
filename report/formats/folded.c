#include "report/formats/formats.h"
#include "report/views/stack_tree.h"

#include <inttypes.h>
#include <string.h>

/* A frame and those that lead to it. */
struct path {
    const char *name;
    const struct path *outer;
};

/* The format has no escape for its separator, which Rust and Java names can hold. */
static void write_name(FILE *out, const char *name)
{
    const char *separator;
    for (; (separator = strchr(name, ';')); name = separator + 1)
        fprintf(out, "%.*s:", (int)(separator - name), name);
    fputs(name, out);
}

static void write_path(FILE *out, const struct path *path)
{
    if (path->outer) {
        write_path(out, path->outer);
        fputc(';', out);
    }
    write_name(out, path->name);
}

static void write_children(FILE *out, const struct stack_node *parent, const struct path *outer)
{
    ARRAY_FOREACH (child, &parent->children) {
        struct path path = {(*child)->name, outer};
        if ((*child)->self_ns > 0) {
            write_path(out, &path);
            fprintf(out, " %" PRId64 "\n", (*child)->self_ns);
        }
        write_children(out, *child, &path);
    }
}

void write_folded(FILE *out, const struct profile *profile, const struct report_options *options)
{
    stack_set_list sets = stack_sets_new(profile, options);
    ARRAY_FOREACH (set, &sets) {
        struct path kind = {set->key, NULL};
        write_children(out, set->root, sets.count > 1 ? &kind : NULL);
    }
    stack_sets_free(&sets);
}
