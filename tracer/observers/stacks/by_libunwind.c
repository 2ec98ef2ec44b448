/* Steps with libunwind-ptrace. Its accessors for memory and registers are replaced: they make a
 * ptrace call for each word, and need a stopped thread, which a perf sample does not have. */
#include "tracer/observers/stacks/upt_handle.h"

#include <libunwind-ptrace.h>
#include <string.h>

/* A DWARF expression can loop for ever. */
enum { MAX_READS_PER_STEP = 1 << 18 };

struct libunwind {
    unw_addr_space_t space;
    struct upt_handles handles;
};

/* What the accessors work on. Their own argument has to be the handle. */
static _Thread_local struct access {
    const struct callee *callee;
    uint64_t ip;
    bool read_module;
    size_t reads;
    unw_proc_info_t function;
} current;

static int access_mem(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value,
                      int write, UNUSED void *upt)
{
    const struct code_mapping *code = current.callee->code;
    uint64_t in_module = address - code->bias;
    bool is_stack = in_module < code->module->start || in_module >= code->module->end;
    current.read_module |= !is_stack;
    bool done = !write && current.reads++ < MAX_READS_PER_STEP &&
                (is_stack ? pages_read_stack : pages_read)(current.callee->pages, address, value,
                                                           sizeof *value);
    return done ? 0 : -UNW_EINVAL;
}

static int access_reg(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                      int write, UNUSED void *upt)
{
    const struct registers *registers = &current.callee->registers;
    enum slot slot = slot_of_dwarf_number(registers->architecture, number);
    if (write || slot == SLOT_COUNT)
        return -UNW_EBADREG;
    *value = slot == SLOT_IP ? current.ip : registers->values[slot];
    return 0;
}

/* Failing with UNW_ESTOPUNWIND keeps libunwind from guessing before libdw has been asked. */
static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *function,
                          int need_unwind_info, void *upt)
{
    if (!upt || _UPT_find_proc_info(space, ip, function, need_unwind_info, upt) < 0)
        return -UNW_ESTOPUNWIND;
    current.function = *function;
    return 0;
}

/* libunwind's own cache is left off. It knows instructions by their address in one process, and
 * blocks and unblocks signals at every step. */
struct libunwind *libunwind_new(void)
{
    unw_accessors_t accessors = {.find_proc_info = find_proc_info,
                                 .put_unwind_info = _UPT_put_unwind_info,
                                 .get_dyn_info_list_addr = _UPT_get_dyn_info_list_addr,
                                 .access_mem = access_mem,
                                 .access_reg = access_reg};
    struct libunwind *libunwind = NEW(struct libunwind);
    libunwind->space = allocated(unw_create_addr_space(&accessors, 0));
    unw_set_caching_policy(libunwind->space, UNW_CACHE_NONE);
    return libunwind;
}

void libunwind_free(struct libunwind *libunwind)
{
    upt_handles_free(&libunwind->handles);
    unw_destroy_addr_space(libunwind->space);
    free(libunwind);
}

static void *find_handle(struct libunwind *libunwind, const struct callee *callee,
                         const struct cfi_entry *entry)
{
    return upt_handle_find(&libunwind->handles, callee, callee->code->bias + entry->address);
}

/* A cursor serves for one step, as the frame before may have been stepped in another way. */
static bool init_cursor(unw_cursor_t *cursor, const struct libunwind *libunwind,
                        const struct callee *callee, uint64_t address, void *upt)
{
    current.callee = callee;
    current.reads = 0;
    current.ip = callee->code->bias + address;
    return callee->code->module->is_64_bit && unw_init_remote(cursor, libunwind->space, upt) == 0;
}

static int keep_current_row(void *entry, void *row, size_t size, unw_word_t start, unw_word_t end)
{
    if (current.ip < start || current.ip >= end)
        return 0;
    ((struct cfi_entry *)entry)->libunwind_row = memcpy(allocated(malloc(size)), row, size);
    return -UNW_ESTOPUNWIND;
}

bool libunwind_find(struct libunwind *libunwind, const struct callee *callee,
                    struct cfi_entry *entry)
{
    unw_cursor_t cursor;
    /* On aarch64 libunwind knows a signal trampoline by the code at the return address. */
    if (init_cursor(&cursor, libunwind, callee, entry->address + 1, NULL) &&
        unw_is_signal_frame(&cursor) > 0) {
        entry->start = entry->end = ++entry->address;
        return entry->signal_frame = true;
    }

    if (init_cursor(&cursor, libunwind, callee, entry->address,
                    find_handle(libunwind, callee, entry)))
        unw_reg_states_iterate(&cursor, keep_current_row, entry);
    if (!entry->libunwind_row)
        return false;
    entry->start = current.function.start_ip - callee->code->bias;
    entry->end = current.function.end_ip - callee->code->bias;
    entry->signal_frame = unw_is_signal_frame(&cursor) > 0;

    /* A row with a DWARF expression points into this process's copy of the module. */
    current.read_module = false;
    unw_apply_reg_state(&cursor, entry->libunwind_row);
    if (current.read_module) {
        free(entry->libunwind_row);
        entry->libunwind_row = NULL;
    }
    return true;
}

bool libunwind_step(struct libunwind *libunwind, const struct callee *callee,
                    struct cfi_entry *entry, struct registers *caller)
{
    unw_cursor_t cursor;
    void *row = entry->libunwind_row;
    void *upt = row ? NULL : find_handle(libunwind, callee, entry);
    if (!init_cursor(&cursor, libunwind, callee, entry->address, upt) ||
        (row ? unw_apply_reg_state(&cursor, row) : unw_step(&cursor)) < 0)
        return false;
    for (enum slot slot = SLOT_IP; slot < SLOT_COUNT; slot++) {
        unw_word_t value;
        int number = slot == SLOT_IP ? UNW_REG_IP : caller->architecture->dwarf_numbers[slot];
        if (unw_get_reg(&cursor, number, &value) == 0)
            caller->values[slot] = value;
    }
    return true;
}
