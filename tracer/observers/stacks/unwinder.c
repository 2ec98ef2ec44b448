#include "tracer/observers/stacks/unwinder.h"

#include "base/lookup.h"
#include "tracer/observers/stacks/step.h"
#include "tracer/observers/stacks/store.h"

enum { MAX_LOCATIONS = 32768 };

/* An instruction in a module, for every process that maps it. */
struct code_location {
    uint64_t key;
    const struct frame *frame;
    enum { BY_LIBUNWIND, BY_LIBDW, BY_GUESS } method;
    struct cfi_entry entry;
    struct frame_guess guess;
};

struct unwinder {
    struct modules *modules;
    struct store *store;
    struct libunwind *libunwind;
    Hash_table *locations;
    struct code_location uncached_location;
    struct pages pages;
};

struct walk {
    struct unwinder *unwinder;
    struct address_space *space;
    struct callee callee;
    bool after_call; /* the ip is past the instruction that matters, perhaps past its function */
    bool guessed;    /* the last step was a guess */
};

static void free_rows(const struct cfi_entry *entry)
{
    free(entry->libunwind_row);
    free(entry->libdw_row);
}

static void free_location(void *location)
{
    free_rows(&((struct code_location *)location)->entry);
    free(location);
}

struct unwinder *unwinder_new(void)
{
    struct unwinder *unwinder = NEW(struct unwinder);
    unwinder->modules = modules_new();
    unwinder->store = store_new(unwinder->modules);
    unwinder->libunwind = libunwind_new();
    unwinder->locations = lookup_by_id_new(free_location);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    hash_free(unwinder->locations);
    libunwind_free(unwinder->libunwind);
    store_free(unwinder->store);
    modules_free(unwinder->modules);
    free(unwinder);
}

static bool find_cfi(const struct walk *walk, uint64_t address, struct code_location *location)
{
    location->entry = (struct cfi_entry){.address = address, .start = address, .end = address};
    const struct module *module = walk->callee.code->module;
    walk->callee.pages->late |= module->kind == MODULE_ELF && !module->has_file;
    if (module->kind != MODULE_ELF || walk->callee.pages->late)
        return false;
    bool found = libunwind_find(walk->unwinder->libunwind, &walk->callee, &location->entry);
    location->method = found ? BY_LIBUNWIND : BY_LIBDW;
    return found || libdw_find(&walk->callee, &location->entry);
}

static struct code_location describe_location(const struct walk *walk, uint64_t address)
{
    struct code_location location = {0};
    /* A signal handler returns to a trampoline's first byte. Some have no CFI for the one before.
     */
    if (find_cfi(walk, address, &location) ||
        (walk->after_call && find_cfi(walk, address + 1, &location) && location.entry.signal_frame))
        return location;
    free_rows(&location.entry);
    if (walk->callee.pages->late)
        return (struct code_location){.method = BY_GUESS,
                                      .entry = {.start = address, .end = address}};
    bool is_return_address = walk->after_call && walk->callee.registers.call_number < 0;
    return (struct code_location){.method = BY_GUESS,
                                  .entry = {.start = address, .end = address},
                                  .guess = guess_find(&walk->callee, is_return_address)};
}

static struct code_location *add_location(const struct walk *walk, uint64_t address)
{
    struct unwinder *unwinder = walk->unwinder;
    struct module *module = walk->callee.code->module;
    uint64_t failures = unwinder->pages.failures;
    struct code_location *location = &unwinder->uncached_location;
    *location = describe_location(walk, address);
    location->key = location_key(module, address);
    location->frame = store_frame(unwinder->store, module, MAX(address, location->entry.start),
                                  location->entry.start, location->entry.end);
    /* If a process died as its tables were read, other processes must not be left with a guess. */
    if (location->method == BY_GUESS &&
        (unwinder->pages.late || unwinder->pages.failures != failures))
        return location;
    if (hash_get_n_entries(unwinder->locations) >= MAX_LOCATIONS)
        hash_clear(unwinder->locations);
    struct code_location *cached = NEW(struct code_location);
    *cached = *location;
    return lookup_add(unwinder->locations, cached);
}

static struct code_location *find_location(struct walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    uint64_t ip = walk->callee.registers.values[SLOT_IP];
    const struct code_mapping *code = walk->callee.code = address_space_find(
        walk->space, unwinder->modules, &unwinder->pages, ip - walk->after_call, walk->guessed);
    if (!code || !code->module)
        return NULL;
    /* A guessed return address must follow a call, except in JIT code, which makes up its own. */
    if (walk->guessed && code->module->kind == MODULE_ELF && !follows_call(&unwinder->pages, ip))
        return NULL;
    uint64_t address = ip - walk->after_call - code->bias;
    return lookup_id(unwinder->locations, location_key(code->module, address))
               ?: add_location(walk, address);
}

static bool find_caller(const struct walk *walk, struct code_location *location,
                        struct registers *caller)
{
    struct cfi_entry *entry = &location->entry;
    if (location->method == BY_GUESS)
        return !walk->callee.pages->late && guess_step(&walk->callee, &location->guess, caller);
    if (location->method == BY_LIBUNWIND &&
        libunwind_step(walk->unwinder->libunwind, &walk->callee, entry, caller))
        return true;
    /* Without a cached row libunwind needs the file, which this process may have lost. */
    return !entry->libunwind_row && libdw_step(&walk->callee, entry, caller);
}

static bool step(struct walk *walk, struct code_location *location)
{
    /* A register that cannot be recovered keeps its value. Tables go on listing one as saved after
     * an epilogue has popped it, at an address that is below SP and so not in a perf sample. */
    struct registers *registers = &walk->callee.registers, caller = *registers;
    if (!find_caller(walk, location, &caller))
        return false;
    uint64_t ip = caller.values[SLOT_IP] &= caller.architecture->code_address_mask;
    if (ip == 0 ||
        (ip == registers->values[SLOT_IP] && caller.values[SLOT_SP] == registers->values[SLOT_SP]))
        return false;
    *registers = caller;
    registers->call_number = -1;
    walk->after_call = !location->entry.signal_frame;
    walk->guessed = location->method == BY_GUESS;
    return true;
}

static size_t collect_frames(struct walk *walk, const struct frame **frames, size_t capacity)
{
    struct unwinder *unwinder = walk->unwinder;
    size_t depth = 0;
    bool cut = false;
    for (struct code_location *location; !cut && (location = find_location(walk));) {
        frames[depth++] = location->frame;
        unwinder->pages.left_stack_copy = false;
        bool stepped = step(walk, location);
        cut = stepped ? depth == capacity - 1
                      : unwinder->pages.left_stack_copy && location->method != BY_GUESS;
        if (!stepped)
            break;
    }
    if (cut || (unwinder->pages.late && depth > 0))
        frames[depth++] = store_label(unwinder->store, "[unknown]", "[deeper frames]");
    return depth;
}

const struct stack *unwind(struct unwinder *unwinder, struct address_space *space,
                           const struct unwind_input *input)
{
    const struct registers *registers = &input->registers;
    struct walk walk = {unwinder,
                        space,
                        {.pages = &unwinder->pages, .registers = *registers},
                        .after_call = registers->call_number >= 0};
    const struct frame *frames[MAX_STACK_DEPTH];
    size_t depth = 0;
    if (input->kernel_function)
        frames[depth++] = store_label(unwinder->store, "[kernel]", input->kernel_function);

    pages_reset(
        &unwinder->pages, input->tid,
        (struct stack_copy){registers->values[SLOT_SP], input->stack_copy, input->stack_copy_size},
        &space->likely_pages);
    address_space_begin_walk(space);
    size_t user_depth = collect_frames(&walk, frames + depth, MAX_STACK_DEPTH - depth);
    space->likely_pages = unwinder->pages.used;
    return user_depth > 0 ? store_stack(unwinder->store, frames, depth + user_depth) : NULL;
}

char *kernel_function_of(const struct registers *in_call)
{
    return format_text("sys_%s",
                       syscall_by_number(in_call->architecture->abi, in_call->call_number)->name);
}

const struct stack *stack_of_label(struct unwinder *unwinder, const char *library,
                                   const char *label)
{
    const struct frame *frame = store_label(unwinder->store, library, label);
    return store_stack(unwinder->store, &frame, 1);
}
