#include "tracer/observers/stacks/store.h"

#include "base/lookup.h"
#include "tracer/observers/stacks/elf_symbols.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

enum { MAX_FRAMES = 65536, MAX_STACK_BYTES = 12 << 20, SHORT_STACK_BYTES = 2 << 20 };
enum { SHORT_STACK_DEPTH = 4, TABLE_BYTES_PER_STACK = 48 };
/* An FDE may include some padding around its function. */
enum { PADDING = 16 };

struct stored_frame {
    uint64_t key;
    struct frame frame;
    struct store *store;
    struct module *module;
    uint64_t address, start, end;
    char *name;
    char *offset_name; /* library+offset, while there is no name */
    bool has_no_symbol;
};

struct store {
    struct modules *modules;
    Hash_table *frames;
    Hash_table *stacks;
    size_t stack_bytes;
    struct stack *candidate;
    pthread_mutex_t naming;
};

/* Ranks the aliases of a function. The lowest is the name that a programmer would call it by. */
static size_t alias_rank(const char *name, bool local)
{
    return (strspn(name, "_") << 16) + ((size_t)local << 15) + MIN(strlen(name), 1 << 14);
}

static const char *best_covering(const struct symbols *symbols, uint64_t address,
                                 const struct stored_frame *frame)
{
    const struct symbol *best = NULL;
    for (const struct symbol *symbol = NULL;
         (symbol = symbols_covering(symbols, address, symbol));) {
        /* A frame stands for a whole FDE, so the symbol must cover all of it. */
        if (symbol->start > frame->start + PADDING || symbol->end + PADDING < frame->end)
            continue;
        if (!best ||
            (symbol->start == best->start && alias_rank(symbol_name(symbols, symbol), symbol->tag) <
                                                 alias_rank(symbol_name(symbols, best), best->tag)))
            best = symbol;
    }
    return best ? symbol_name(symbols, best) : NULL;
}

static void load_symbols(struct module *module)
{
    module->symbols = elf_symbols_load(module);
}

/* A JIT's map may yet be written, and a file that is late may yet be read. */
static char *find_name(struct stored_frame *frame)
{
    struct module *module = frame->module;
    module_await_files(module);
    if (module->kind == MODULE_JIT && module->files_task == TASK_DONE)
        return copy_text(perf_map_name(&module->perf_map, &module->symbols, frame->address));
    if (!module->has_file || !module_run_once(module, &module->symbols_task, load_symbols))
        return NULL;
    const char *symbol = best_covering(module->symbols, frame->address, frame);
    /* The FDE of the C library's signal trampoline begins a byte before its symbol. */
    if (!symbol && frame->end > frame->start + 1)
        symbol = best_covering(module->symbols, frame->start + 1, frame);
    frame->has_no_symbol = !symbol;
    return symbol ? demangle(symbol) : NULL;
}

static const char *name_frame(const struct frame *public)
{
    struct stored_frame *frame = CONTAINER_OF(public, struct stored_frame, frame);
    pthread_mutex_lock(&frame->store->naming);
    if (!frame->name && !frame->has_no_symbol)
        frame->name = find_name(frame);
    if (!frame->name && !frame->offset_name)
        frame->offset_name = format_text("%s+0x%" PRIx64, basename(public->library), frame->start);
    const char *name = frame->name ? frame->name : frame->offset_name;
    pthread_mutex_unlock(&frame->store->naming);
    return name;
}

static void free_frame(void *entry)
{
    struct stored_frame *frame = entry;
    free(frame->name);
    free(frame->offset_name);
    free(frame);
}

static size_t stack_size(size_t depth)
{
    return sizeof(struct stack) + depth * sizeof(void *);
}

static size_t hash_stack(const void *entry, size_t bucket_count)
{
    return hash_bytes(entry, stack_size(((const struct stack *)entry)->depth), 0) % bucket_count;
}

static bool same_stack(const void *left, const void *right)
{
    size_t depth = ((const struct stack *)left)->depth;
    return depth == ((const struct stack *)right)->depth &&
           memcmp(left, right, stack_size(depth)) == 0;
}

struct store *store_new(struct modules *modules)
{
    struct store *store = NEW(struct store);
    store->modules = modules;
    store->frames = lookup_by_id_new(free_frame);
    store->stacks = allocated(hash_initialize(0, NULL, hash_stack, same_stack, free));
    store->candidate = allocated(malloc(stack_size(MAX_STACK_DEPTH)));
    pthread_mutex_init(&store->naming, NULL);
    return store;
}

void store_free(struct store *store)
{
    hash_free(store->stacks);
    hash_free(store->frames);
    pthread_mutex_destroy(&store->naming);
    free(store->candidate);
    free(store);
}

static struct stored_frame *add_frame(struct store *store, uint64_t key, struct module *module)
{
    struct stored_frame *frame = NEW(struct stored_frame);
    frame->key = key;
    frame->frame = (struct frame){module->path, name_frame};
    frame->store = store;
    frame->module = module;
    return lookup_add(store->frames, frame);
}

static const struct frame *label_in(struct store *store, struct module *module, const char *text)
{
    uint64_t key = hash_bytes(text, strlen(text), module->key);
    struct stored_frame *frame = lookup_id(store->frames, key);
    if (!frame) {
        frame = add_frame(store, key, module);
        frame->name = copy_text(text);
    }
    return &frame->frame;
}

const struct frame *store_label(struct store *store, const char *library, const char *function)
{
    return label_in(store, module_of_label(store->modules, library), function);
}

const struct frame *store_frame(struct store *store, struct module *module, uint64_t address,
                                uint64_t start, uint64_t end)
{
    uint64_t key = location_key(module, start);
    struct stored_frame *frame = lookup_id(store->frames, key);
    if (frame)
        return &frame->frame;
    if (hash_get_n_entries(store->frames) >= MAX_FRAMES)
        return label_in(store, module, "[too many functions]");
    frame = add_frame(store, key, module);
    frame->address = address;
    frame->start = start;
    frame->end = end;
    return &frame->frame;
}

static const struct stack *intern_candidate(struct store *store, size_t byte_limit)
{
    const struct stack *known = hash_lookup(store->stacks, store->candidate);
    if (known || store->stack_bytes >= byte_limit)
        return known;
    size_t size = stack_size(store->candidate->depth);
    store->stack_bytes += size + TABLE_BYTES_PER_STACK;
    return lookup_add(store->stacks, memcpy(allocated(malloc(size)), store->candidate, size));
}

static const struct stack *intern_innermost(struct store *store, size_t depth, size_t byte_limit)
{
    struct stack *candidate = store->candidate;
    if (candidate->depth > depth) {
        candidate->frames[depth] = store_label(store, "[unknown]", "[too many stacks]");
        candidate->depth = depth + 1;
    }
    return intern_candidate(store, byte_limit);
}

const struct stack *store_stack(struct store *store, const struct frame *const *frames,
                                size_t depth)
{
    store->candidate->depth = depth;
    memcpy(store->candidate->frames, frames, depth * sizeof(void *));
    const struct stack *stack = intern_candidate(store, MAX_STACK_BYTES);
    if (!stack)
        stack = intern_innermost(store, SHORT_STACK_DEPTH, MAX_STACK_BYTES + SHORT_STACK_BYTES);
    /* Stacks of one frame need no limit, as the number of frames has one. */
    return stack ? stack : intern_innermost(store, 1, SIZE_MAX);
}
