/* Views of stacks: the tree, and time by function and by library. */
#include "report/views/rows.h"
#include "report/views/stack_tree.h"

#include <string.h>

static const struct column CODE_COLUMNS[] = {
    {"self_ns", "SELF", .type = COLUMN_DURATION},   {"self_share", "SELF%", .type = COLUMN_SHARE},
    {"total_ns", "TOTAL", .type = COLUMN_DURATION}, {"total_share", "TOTAL%", .type = COLUMN_SHARE},
    {"library", "LIBRARY", .type = COLUMN_TEXT},    {"function", "FUNCTION", .type = COLUMN_TEXT},
};

static const struct column STACK_COLUMNS[] = {
    {"total_ns", "TOTAL", .type = COLUMN_DURATION},
    {"name", "SYSCALL", .type = COLUMN_TEXT},
    {"stack", "CALLED FROM", .type = COLUMN_TEXT},
};

static const struct column SAMPLED_COLUMNS[] = {
    {"pid", "PID", .type = COLUMN_ID},
    {"process", "PROCESS", .type = COLUMN_TEXT},
    {"cpu_ns", "CPU", .type = COLUMN_DURATION},
    {"libraries", "MOSTLY IN LIBRARIES", .type = COLUMN_TEXT},
    {"functions", "AND FUNCTIONS", .type = COLUMN_TEXT},
};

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
    *node =
        (struct stack_node){.kind = kind, .name = copy_text(name), .library = copy_text(library)};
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

static void add_to_tree(void *root, const struct process_profile *process, const struct row *row)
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

struct stack_node *stack_tree_new(const struct profile *profile, const struct stack_query *query)
{
    struct stack_node *root = node_new(NODE_ROOT, "all", "");
    visit_rows(profile, query->kind, &query->scope, query->classes, add_to_tree, root);
    return root;
}

void stack_tree_free(struct stack_node *root)
{
    ARRAY_OF(struct stack_node *) pending = {0};
    if (root)
        ARRAY_PUSH(&pending, root);
    while (pending.count) {
        struct stack_node *node = pending.items[--pending.count];
        ARRAY_FOREACH (child, &node->children)
            ARRAY_PUSH(&pending, *child);
        free(node->children.items);
        free(node->name);
        free(node->library);
        free(node);
    }
    free(pending.items);
}

struct code_times {
    struct ranking ranking; /* by "library\tfunction" */
    bool by_library;
    int64_t whole_ns;
};

/* Every call is made from one of these, so its time belongs to their caller. */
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

static void add_to_code(void *context, const struct process_profile *process UNUSED,
                        const struct row *row)
{
    struct code_times *times = context;
    AUTO_FREE char *stack = copy_text(row->key.label);
    struct named_time *innermost = NULL, *caller = NULL;
    struct frame_text frame;
    for (char *rest = stack; next_frame(&rest, &frame);) {
        if (!innermost && *rest && is_start_up(&frame))
            continue;
        AUTO_FREE char *name =
            format_text("%s\t%s", frame.library, times->by_library ? "" : frame.function);
        innermost = ranking_entry(&times->ranking, name);
        if (row->key.kind == ROW_STACK && !is_c_library(frame.library))
            caller = innermost;
        /* Once a stack, however it recurses. */
        if (innermost->last_added != row)
            add_to(&innermost->ns, row->stats.total_ns);
        innermost->last_added = row;
        innermost->estimated |= row->stats.estimated > 0;
    }
    if (innermost)
        add_to(&(caller ? caller : innermost)->self_ns, row->stats.total_ns);
    add_to(&times->whole_ns, row->stats.total_ns);
}

static void add_code_row(struct table *table, const struct named_time *entry, int64_t whole_ns)
{
    struct cell *cells = table_add_row(table)->cells;
    const char *tab = strchr(entry->name, '\t');
    cells[0] = (struct cell){.number = entry->self_ns, .estimated = entry->estimated};
    cells[1].number = share_of(entry->self_ns, whole_ns);
    cells[2] = (struct cell){.number = entry->ns, .estimated = entry->estimated};
    cells[3].number = share_of(entry->ns, whole_ns);
    cells[4].text = allocated(strndup(entry->name, tab - entry->name));
    if (table->columns.count > 5)
        cells[5].text = copy_text(tab + 1);
}

struct table *table_of_code(const struct profile *profile, const struct stack_query *query,
                            bool by_library, size_t top)
{
    struct code_times times = {.by_library = by_library};
    visit_rows(profile, query->kind, &query->scope, query->classes, add_to_code, &times);
    ranking_sort(&times.ranking);
    struct table *table = table_new(CODE_COLUMNS, COUNT_OF(CODE_COLUMNS) - by_library);
    struct named_time rest = {.ns = UNMEASURED};
    ARRAY_FOREACH (entry, &times.ranking.entries) {
        if (top == 0 || table->rows.count < top)
            add_code_row(table, *entry, times.whole_ns);
        else
            add_to(&rest.self_ns, (*entry)->self_ns);
    }
    size_t cut = times.ranking.entries.count - table->rows.count;
    if (rest.self_ns > 0) {
        rest.name = format_text(by_library ? "(%s more)\t" : "\t(%s more)",
                                format_count((int64_t)cut).text);
        add_code_row(table, &rest, times.whole_ns);
        table->rows.items[top].rest = cut;
        free(rest.name);
    }
    ranking_clear(&times.ranking);
    return table;
}

static void add_by_stack(void *ranking, const struct process_profile *process UNUSED,
                         const struct row *row)
{
    AUTO_FREE char *name = format_text("%s\n%s", row->key.operation, row->key.label);
    struct named_time *entry = ranking_entry(ranking, name);
    add_to(&entry->ns, row->stats.total_ns);
    entry->estimated |= row->stats.estimated > 0;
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

struct table *table_of_stacks(const struct profile *profile, const struct stack_query *query,
                              size_t top)
{
    enum { FRAMES_SHOWN = 12 };
    struct ranking stacks = {0};
    visit_rows(profile, query->kind, &query->scope, query->classes, add_by_stack, &stacks);
    ranking_sort(&stacks);
    struct table *table = table_new(STACK_COLUMNS, COUNT_OF(STACK_COLUMNS));
    for (size_t i = 0; i < stacks.entries.count && (top == 0 || i < top); i++) {
        const struct named_time *entry = stacks.entries.items[i];
        const char *end_of_operation = strchr(entry->name, '\n');
        struct cell *cells = table_add_row(table)->cells;
        cells[0] = (struct cell){.number = entry->ns, .estimated = entry->estimated};
        cells[1].text = allocated(strndup(entry->name, end_of_operation - entry->name));
        cells[2].text = stack_as_chain(end_of_operation + 1, cells[1].text, FRAMES_SHOWN);
    }
    ranking_clear(&stacks);
    return table;
}

static void add_by_process(void *ranking, const struct process_profile *process,
                           const struct row *row)
{
    AUTO_FREE char *name = format_text("%10d %s %s", process->pid, process->host, process->name);
    struct named_time *entry = ranking_entry(ranking, name);
    add_to(&entry->ns, row->stats.total_ns);
    entry->last_added = process;
}

/* "libz.so.1 60%, libc.so.6 22%", by the self time of the first few. */
static char *busiest_code(const struct profile *profile, const struct process_profile *process,
                          bool by_library, size_t count)
{
    struct stack_query query = {ROW_SAMPLE, {.process = process}, CLASSES_ALL};
    AUTO_TABLE struct table *code = table_of_code(profile, &query, by_library, count);
    char *text = NULL;
    ARRAY_FOREACH (row, &code->rows) {
        if (!row->rest && row->cells[1].number >= WHOLE_SHARE / 100)
            append_item(&text, ", ", "%s %s", row->cells[code->columns.count - 1].text,
                        format_share((double)row->cells[1].number / WHOLE_SHARE).text);
    }
    return text;
}

struct table *table_of_sampled(const struct profile *profile, size_t top)
{
    struct ranking processes = {0};
    visit_rows(profile, ROW_SAMPLE, &(struct scope){0}, CLASSES_ALL, add_by_process, &processes);
    ranking_sort(&processes);
    struct table *table = table_new(SAMPLED_COLUMNS, COUNT_OF(SAMPLED_COLUMNS));
    struct table_row *rest = NULL;
    ARRAY_FOREACH (entry, &processes.entries) {
        const struct process_profile *process = (*entry)->last_added;
        if (top && table->rows.count >= top) {
            rest = rest ?: table_add_row(table);
            rest->cells[2].number = capped_sum(MAX(rest->cells[2].number, 0), (*entry)->ns);
            rest->rest++;
            continue;
        }
        struct cell *cells = table_add_row(table)->cells;
        cells[0].number = process->pid ?: UNMEASURED;
        cells[1].text = copy_text(process->name);
        cells[2].number = (*entry)->ns;
        cells[3].text = busiest_code(profile, process, true, 2);
        cells[4].text = busiest_code(profile, process, false, 2);
    }
    if (rest)
        rest->cells[1].text = format_text("(%zu more)", rest->rest);
    ranking_clear(&processes);
    return table;
}
