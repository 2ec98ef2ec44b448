#include "tracer/observers/stacks/unwinder.h"

#include "base/lookup.h"
#include "tracer/observers/stacks/epilogue.h"
#include "tracer/observers/stacks/file_table.h"
#include "tracer/observers/stacks/loaded_table.h"
#include "tracer/observers/stacks/store.h"
#include "tracer/os/proc.h"

enum { MAX_SITES = 32768, MAX_GUESSED_FRAME = 1 << 20 };

/* An instruction in a module, for every process that maps it. */
struct site {
    uint64_t key;
    const struct frame *frame;
    struct rule rule;
};

struct unwinder {
    struct modules *modules;
    struct store *store;
    struct table_reader *table_reader;
    Hash_table *sites;
    struct site passing_site; /* one that is not kept */
    struct pages pages;
};

struct walk {
    struct unwinder *unwinder;
    struct address_space *space;
    pid_t tid;
    struct registers registers;
    bool after_call; /* the ip is past the instruction that matters, perhaps past its function */
    bool guessed;
};

struct unwinder *unwinder_new(void)
{
    struct unwinder *unwinder = NEW(struct unwinder);
    unwinder->modules = modules_new();
    unwinder->store = store_new(unwinder->modules);
    unwinder->table_reader = table_reader_new();
    unwinder->sites = lookup_by_id_new(free);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    hash_free(unwinder->sites);
    table_reader_free(unwinder->table_reader);
    store_free(unwinder->store);
    modules_free(unwinder->modules);
    free(unwinder);
}

static bool find_table_entry(const struct walk *walk, const struct region *region, uint64_t address,
                             struct table_entry *entry)
{
    struct unwinder *unwinder = walk->unwinder;
    struct module *module = region->module;
    if (module->kind != MODULE_ELF)
        return false;
    if (module->wide && loaded_table_find(unwinder->table_reader, &unwinder->pages, region->bias,
                                          module->table_index, address, entry))
        return true;
    /* Only on aarch64 might libdw make more of the same table. */
    if (module->wide && module->table_index && NATIVE_ABI != ABI_AARCH64)
        return false;
    return file_table_find(module, walk->registers.architecture, address, entry);
}

/* A signal handler returns to a trampoline's first byte, and some have no entry for the one before.
 */
static bool find_trampoline(const struct walk *walk, const struct region *region, uint64_t address,
                            struct table_entry *entry)
{
    return walk->after_call && find_table_entry(walk, region, address + 1, entry) &&
           entry->rule.signal_frame;
}

/* Generated code is not read, as it may change under a rule that is kept. */
static struct rule guess_rule(const struct walk *walk, const struct module *module)
{
    const struct registers *registers = &walk->registers;
    bool in_callee = walk->after_call && registers->call_number < 0;
    struct rule rule;
    if (module->kind == MODULE_ELF && epilogue_find(&walk->unwinder->pages, registers->architecture,
                                                    registers->values[SLOT_IP], in_callee, &rule))
        return rule;
    return rule_of_frame_pointer(registers->architecture);
}

static const struct site *learn_site(const struct walk *walk, const struct region *region,
                                     uint64_t address)
{
    struct unwinder *unwinder = walk->unwinder;
    uint64_t failures = unwinder->pages.failures;
    struct table_entry entry;
    if (!find_table_entry(walk, region, address, &entry) &&
        !find_trampoline(walk, region, address, &entry))
        entry = (struct table_entry){address, address, guess_rule(walk, region->module)};

    /* A process that died as its tables were read must not spoil the site for others. */
    bool keep = !entry.rule.guessed || unwinder->pages.failures == failures;
    struct site *site = keep ? NEW(struct site) : &unwinder->passing_site;
    site->key = place_key(region->module, address);
    site->frame = store_frame(unwinder->store, region->module, MAX(address, entry.start),
                              entry.start, entry.end);
    site->rule = entry.rule;
    if (hash_get_n_entries(unwinder->sites) >= MAX_SITES)
        hash_clear(unwinder->sites);
    return keep ? lookup_add(unwinder->sites, site) : site;
}

static const struct site *find_site(const struct walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    uint64_t ip = walk->registers.values[SLOT_IP] - walk->after_call;
    const struct region *region =
        address_space_find(walk->space, unwinder->modules, walk->tid, ip, walk->guessed);
    if (!region || !region->module)
        return NULL;
    /* Interpreters make up return addresses, but other code gets them from calls. */
    if (walk->guessed && region->module->kind == MODULE_ELF &&
        !follows_call(&unwinder->pages, walk->registers.values[SLOT_IP]))
        return NULL;
    uint64_t address = ip - region->bias;
    const struct site *site = lookup_id(unwinder->sites, place_key(region->module, address));
    return site ? site : learn_site(walk, region, address);
}

static bool step(struct walk *walk, const struct rule *rule)
{
    struct registers caller = rule_apply(rule, &walk->registers, &walk->unwinder->pages);
    uint64_t frame_size = caller.values[SLOT_SP] - walk->registers.values[SLOT_SP];
    bool moved = frame_size != 0 || caller.values[SLOT_IP] != walk->registers.values[SLOT_IP];
    /* Tables may lead to another stack, but a guess has to go a little way up this one. */
    if (caller.values[SLOT_IP] == 0 || !moved ||
        (rule->guessed && (frame_size == 0 || frame_size > MAX_GUESSED_FRAME)))
        return false;
    walk->registers = caller;
    walk->after_call = !rule->signal_frame;
    walk->guessed = rule->guessed;
    return true;
}

static size_t collect_frames(struct walk *walk, const struct frame **frames, size_t room)
{
    struct unwinder *unwinder = walk->unwinder;
    size_t depth = 0;
    for (const struct site *site; (site = find_site(walk));) {
        frames[depth++] = site->frame;
        unwinder->pages.left_stack_copy = false;
        bool stepped = step(walk, &site->rule);
        bool cut =
            stepped ? depth == room - 1 : unwinder->pages.left_stack_copy && !site->rule.guessed;
        if (cut)
            frames[depth++] = store_label(unwinder->store, "[unknown]", "[deeper frames]");
        if (cut || !stepped)
            break;
    }
    return depth;
}

const struct stack *unwind(struct unwinder *unwinder, struct address_space *space,
                           const struct unwind_input *input)
{
    const struct registers *registers = &input->registers;
    struct walk walk = {unwinder, space, input->tid, *registers,
                        .after_call = registers->call_number >= 0};
    const struct frame *frames[MAX_STACK_DEPTH];
    size_t depth = 0;
    if (input->kernel_function)
        frames[depth++] = store_label(unwinder->store, "[kernel]", input->kernel_function);

    pages_reset(
        &unwinder->pages, input->tid,
        (struct stack_copy){registers->values[SLOT_SP], input->stack_copy, input->stack_copy_size});
    address_space_begin_walk(space);
    size_t user_depth = collect_frames(&walk, frames + depth, MAX_STACK_DEPTH - depth);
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
