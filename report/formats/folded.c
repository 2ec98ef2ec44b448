#include "report/formats/formats.h"
#include "report/views/stack_tree.h"

#include <inttypes.h>
#include <string.h>

/* PREFIX is the path to PARENT with a ";" after each frame. */
static void write_children(FILE *out, const struct stack_node *parent, const char *prefix)
{
    ARRAY_FOREACH (child, &parent->children) {
        AUTO_FREE char *path = format_text("%s%s", prefix, (*child)->name);
        /* The format has no escape for its separator, which Rust and Java names can hold. */
        for (char *at = path + strlen(prefix); (at = strchr(at, ';'));)
            *at = ':';
        if ((*child)->self_ns > 0)
            fprintf(out, "%s %" PRId64 "\n", path, (*child)->self_ns);
        AUTO_FREE char *child_prefix = format_text("%s;", path);
        write_children(out, *child, child_prefix);
    }
}

void write_folded(FILE *out, const struct profile *profile, const struct report_options *options)
{
    struct stack_set sets[STACK_SET_COUNT];
    for (size_t i = 0, count = stack_sets_new(sets, profile, options); i < count; i++) {
        write_children(out, sets[i].root, count > 1 ? short_text("%s;", sets[i].key).text : "");
        stack_tree_free(sets[i].root);
    }
}
