/* Views of stacks: the tree, and time by function and by library. */
#include "report/views/rows.h"
#include "report/views/stack_tree.h"

#include <string.h>

struct frame_text {
    const char *function;
    const char *library; /* without its directory */
};

/* Takes the outermost frame from a copy of a stack, which it changes. */
static bool next_frame(char **rest, struct frame_text *frame)
{
    if (!*rest || !**rest)
        return false;
    frame->function = strsep(rest, "\t");
    const char *path = strsep(rest, "\n"), *slash = path ? strrchr(path, '/') : NULL;
    frame->library = slash ? slash + 1 : path ? path : "";
    return true;
}

static struct stack_node *node_new(enum node_kind kind, const char *name, const char *library)
{
    struct stack_node *node = NEW(struct stack_node);
    *node = (struct stack_node){kind, .name = copy_text(name), .library = copy_text(library)};
    return node;
}

static struct stack_node *charge(struct stack_node *node, const struct stats *stats)
{
    add_to(&node->total_ns, stats->total_ns);
    add_to(&node->count, stats->calls);
    node->estimated |= stats->estimated > 0;
    return node;
}

static struct stack_node *child_of(struct stack_node *parent, enum node_kind kind, const char *name,
                                   const char *library)
{
    size_t low = 0;
    for (size_t high = parent->children.count; low < high;) {
        size_t middle = (low + high) / 2;
        struct stack_node *child = parent->children.items[middle];
        int order = strcmp(child->name, name) ?: strcmp(child->library, library);
        if (order == 0)
            return child;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    ARRAY_PUSH(&parent->children, NULL);
    struct stack_node **place = parent->children.items + low;
    memmove(place + 1, place, (parent->children.count - 1 - low) * sizeof(struct stack_node *));
    return *place = node_new(kind, name, library);
}

static void add_to_tree(struct stack_node *root, const struct process_profile *process,
                        const struct row *row)
{
    AUTO_FREE char *stack = copy_text(row->key.label);
    struct stack_node *node = charge(root, &row->stats);
    node = charge(child_of(node, NODE_PROCESS, process->name, ""), &row->stats);
    struct frame_text frame;
    for (char *rest = stack; next_frame(&rest, &frame);)
        node = charge(child_of(node, NODE_FRAME, frame.function, frame.library), &row->stats);
    if (*row->key.operation)
        node = charge(child_of(node, NODE_OPERATION, row->key.operation, ""), &row->stats);
    add_to(&node->self_ns, row->stats.total_ns);
}

static struct stack_node *stack_tree_new(const struct profile *profile, struct row_filter filter)
{
    struct stack_node *root = node_new(NODE_ROOT, "all", "");
    for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);)
        add_to_tree(root, at.process, at.row);
    return root;
}

void stack_tree_free(struct stack_node *node)
{
    ARRAY_FOREACH (child, &node->children)
        stack_tree_free(*child);
    free(node->children.items);
    free(node->name);
    free(node->library);
    free(node);
}

struct stack_set stack_set_new(const struct profile *profile, const struct report_options *options,
                               enum row_kind kind)
{
    struct row_filter filter = {.kind = kind};
    struct stack_set set = {"cpu", "Time on a CPU, estimated from samples", .unit = "sample"};
    if (kind == ROW_STACK) {
        filter.classes = ranked_classes(options);
        if (sum_rows(profile, filter).total_ns == 0)
            filter.classes = CLASSES_ALL;
        set = (struct stack_set){"syscalls",
                                 filter.classes == CLASSES_ALL
                                     ? "Time in syscalls, idle waiting included"
                                     : "Time in syscalls, less idle waiting",
                                 .unit = "call"};
    }
    set.filter = filter;
    set.root = stack_tree_new(profile, filter);
    return set;
}

size_t stack_sets_new(struct stack_set *sets, const struct profile *profile,
                      const struct report_options *options)
{
    size_t count = 0;
    for (enum row_kind kind = ROW_STACK; kind <= ROW_SAMPLE; kind++) {
        if (sum_rows(profile, (struct row_filter){.kind = kind}).total_ns > 0)
            sets[count++] = stack_set_new(profile, options, kind);
    }
    return count;
}

/* Nearly every syscall is made through one of these, so its time is charged to their caller. */
static bool is_c_library(const char *library)
{
    static const char *const prefixes[] = {"libc.", "libc-", "libpthread", "ld-musl", "[vdso]"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(library, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

/* Whether an outermost frame only starts the program or a thread. */
static bool is_start_up(const struct frame_text *frame)
{
    return is_c_library(frame->library) || strcmp(frame->function, "_start") == 0;
}

/* Names in RANKING are "library\tfunction". */
static void add_to_code(struct ranking *ranking, bool by_library, const struct row *row)
{
    AUTO_FREE char *stack = copy_text(row->key.label);
    struct ranked_name *innermost = NULL, *caller = NULL;
    struct frame_text frame;
    for (char *rest = stack; next_frame(&rest, &frame);) {
        if (!innermost && *rest && is_start_up(&frame))
            continue;
        AUTO_FREE char *name =
            format_text("%s\t%s", frame.library, by_library ? "" : frame.function);
        innermost = ranking_add(ranking, name, 0);
        if (row->key.kind == ROW_STACK && !is_c_library(frame.library))
            caller = innermost;
        /* A recursive function is counted once for each stack. */
        if (innermost->source != row)
            add_to(&innermost->weight, row->stats.total_ns);
        innermost->source = row;
        innermost->estimated |= row->stats.estimated > 0;
    }
    if (innermost)
        add_to(&(caller ? caller : innermost)->self_weight, row->stats.total_ns);
}

static struct table_row *add_code_row(struct table *table, const struct ranked_name *entry,
                                      int64_t whole_ns)
{
    struct table_row *row = table_add_row(table, NULL);
    const char *tab = strchr(entry->name, '\t');
    *row_cell(row, COL_SELF) = (struct cell){entry->self_weight, .estimated = entry->estimated};
    *row_cell(row, COL_TOTAL) = (struct cell){entry->weight, .estimated = entry->estimated};
    row_cell(row, COL_SELF_SHARE)->number = share_of(entry->self_weight, whole_ns);
    row_cell(row, COL_TOTAL_SHARE)->number = share_of(entry->weight, whole_ns);
    row_cell(row, COL_LIBRARY)->text = allocated(strndup(entry->name, tab - entry->name));
    if (table_column(table, COL_FUNCTION))
        row_cell(row, COL_FUNCTION)->text = copy_text(tab + 1);
    return row;
}

struct table *table_of_code(const struct profile *profile, struct row_filter filter,
                            bool by_library, size_t top)
{
    struct ranking ranking = {0};
    for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);)
        add_to_code(&ranking, by_library, at.row);
    int64_t whole_ns = sum_rows(profile, filter).total_ns;
    ranking_sort(&ranking);
    struct table *table =
        table_new(COLUMN_LIST(COL_SELF, COL_SELF_SHARE, COL_TOTAL, COL_TOTAL_SHARE, COL_LIBRARY,
                              by_library ? COL_NONE : COL_FUNCTION));
    struct ranked_name rest = {.weight = UNMEASURED};
    ARRAY_FOREACH (entry, &ranking.entries) {
        if (top == 0 || table->rows.count < top)
            add_code_row(table, *entry, whole_ns);
        else
            add_to(&rest.self_weight, (*entry)->self_weight);
    }
    size_t cut = ranking.entries.count - table->rows.count;
    if (rest.self_weight > 0) {
        rest.name = format_text(by_library ? "(%s more)\t" : "\t(%s more)",
                                format_count((int64_t)cut).text);
        add_code_row(table, &rest, whole_ns)->rest = cut;
        free(rest.name);
    }
    ranking_clear(&ranking);
    return table;
}

char *stack_as_chain(const char *stack, const char *operation, size_t depth)
{
    AUTO_FREE char *copy = copy_text(stack);
    ARRAY_OF(const char *) functions = {0};
    struct frame_text frame;
    for (char *rest = copy; next_frame(&rest, &frame);) {
        bool is_wrapper = !*rest && strcmp(frame.function, operation) == 0;
        if (!is_wrapper && (functions.count > 0 || !is_start_up(&frame)))
            ARRAY_PUSH(&functions, frame.function);
    }
    char *chain = NULL;
    for (size_t i = 0; i < functions.count && i <= depth; i++)
        append_item(&chain, " < ", "%s",
                    i < depth ? functions.items[functions.count - 1 - i] : "...");
    free(functions.items);
    return chain;
}

struct table *table_of_stacks(const struct profile *profile, struct row_filter filter, size_t top)
{
    enum { FRAMES_SHOWN = 12 };
    struct ranking stacks = {0};
    for (struct row_cursor at = {profile, .filter = filter}; next_row(&at);) {
        AUTO_FREE char *name = format_text("%s\n%s", at.row->key.operation, at.row->key.label);
        ranking_add(&stacks, name, at.row->stats.total_ns)->estimated |=
            at.row->stats.estimated > 0;
    }
    ranking_sort(&stacks);
    struct table *table = table_new(COLUMN_LIST(COL_TOTAL, COL_SYSCALL, COL_STACK));
    for (size_t i = 0; i < stacks.entries.count && (top == 0 || i < top); i++) {
        const struct ranked_name *entry = stacks.entries.items[i];
        const char *stack = strchr(entry->name, '\n') + 1;
        char *operation = allocated(strndup(entry->name, stack - 1 - entry->name));
        struct table_row *row = table_add_row(table, NULL);
        *row_cell(row, COL_TOTAL) = (struct cell){entry->weight, .estimated = entry->estimated};
        row_cell(row, COL_SYSCALL)->text = operation;
        row_cell(row, COL_STACK)->text = stack_as_chain(stack, operation, FRAMES_SHOWN);
    }
    ranking_clear(&stacks);
    return table;
}

/* "libz.so.1 60%, libc.so.6 22%", by the self time of the first few. */
static char *busiest_code(const struct profile *profile, const struct process_profile *process,
                          bool by_library, size_t count)
{
    struct row_filter filter = {ROW_SAMPLE, {.process = process}, CLASSES_ALL};
    AUTO_TABLE struct table *code = table_of_code(profile, filter, by_library, count);
    char *text = NULL;
    ARRAY_FOREACH (row, &code->rows) {
        int64_t share = row_cell(row, COL_SELF_SHARE)->number;
        if (!row->rest && share >= WHOLE_SHARE / 100)
            append_item(&text, ", ", "%s %s",
                        row_cell(row, by_library ? COL_LIBRARY : COL_FUNCTION)->text,
                        format_share((double)share / WHOLE_SHARE).text);
    }
    return text;
}

struct table *table_of_sampled(const struct profile *profile, size_t top)
{
    struct ranking processes = {0};
    for (struct row_cursor at = {profile, .filter.kind = ROW_SAMPLE}; next_row(&at);) {
        AUTO_FREE char *name =
            format_text("%10d %s %s", at.process->pid, at.process->host, at.process->name);
        ranking_add(&processes, name, at.row->stats.total_ns)->source = at.process;
    }
    ranking_sort(&processes);
    struct table *table =
        table_new(COLUMN_LIST(COL_PID, COL_PROCESS, COL_CPU, COL_LIBRARIES, COL_FUNCTIONS));
    struct table_row *rest = NULL;
    ARRAY_FOREACH (entry, &processes.entries) {
        const struct process_profile *process = (*entry)->source;
        if (top && table->rows.count >= top) {
            rest = rest ?: table_add_row(table, NULL);
            struct cell *sum = row_cell(rest, COL_CPU);
            sum->number = capped_sum(MAX(sum->number, 0), (*entry)->weight);
            rest->rest++;
            continue;
        }
        struct table_row *row = table_add_row(table, NULL);
        row_cell(row, COL_PID)->number = process->pid ?: UNMEASURED;
        row_cell(row, COL_PROCESS)->text = copy_text(process->name);
        row_cell(row, COL_CPU)->number = (*entry)->weight;
        row_cell(row, COL_LIBRARIES)->text = busiest_code(profile, process, true, 2);
        row_cell(row, COL_FUNCTIONS)->text = busiest_code(profile, process, false, 2);
    }
    if (rest)
        row_cell(rest, COL_PROCESS)->text = format_text("(%zu more)", rest->rest);
    ranking_clear(&processes);
    return table;
}
