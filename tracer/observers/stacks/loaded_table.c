/* libunwind takes one step from registers that hold placeholders instead of values. A load through
 * a placeholder gives it a new one, so the registers that it ends with spell out their formulas. */
#include "tracer/observers/stacks/loaded_table.h"

#include "tracer/os/proc.h"

#include <libunwind-ptrace.h>
#include <string.h>

/* Exported for unwinders that find tables for themselves, but missing from the headers. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                        unw_proc_info_t *function, int need_unwind_info, void *argument);

/* No address looks like this. Bits 32 to 39 hold the placeholder's number, the rest an offset. */
#define FIRST_PLACEHOLDER UINT64_C(0xfacade0080000000)

enum { MAX_PLACEHOLDERS = 64 };

struct table_reader {
    unw_addr_space_t space;
    struct pages *pages;
    uint64_t index;
    uint64_t ip;
    uint64_t function_start, function_end;
    struct formula placeholders[MAX_PLACEHOLDERS];
    size_t placeholder_count;
};

static bool is_placeholder(unw_word_t value)
{
    return value >> 40 == FIRST_PLACEHOLDER >> 40;
}

static unw_word_t placeholder(size_t number)
{
    return FIRST_PLACEHOLDER + ((uint64_t)number << 32);
}

/* Always the same for one formula: libunwind loads a word eight times to put its bytes together. */
static unw_word_t placeholder_for(struct table_reader *reader, struct formula formula)
{
    size_t number = 0;
    while (number < reader->placeholder_count &&
           !formula_equals(&reader->placeholders[number], &formula))
        number++;
    if (number == reader->placeholder_count && number < MAX_PLACEHOLDERS)
        reader->placeholders[reader->placeholder_count++] = formula;
    return placeholder(number);
}

static struct formula formula_behind(const struct table_reader *reader, unw_word_t value)
{
    size_t number = (value >> 32) & 0xff;
    if (!is_placeholder(value) || number >= reader->placeholder_count)
        return formula_of_slot(SLOT_COUNT);
    return formula_plus(reader->placeholders[number], (int64_t)(value - placeholder(number)));
}

static int access_memory(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value,
                         int write, void *argument)
{
    struct table_reader *reader = argument;
    if (write)
        return -UNW_EINVAL;
    if (!is_placeholder(address))
        return pages_read(reader->pages, address, value, sizeof *value) ? 0 : -UNW_EINVAL;
    *value = placeholder_for(reader, formula_load(formula_behind(reader, address)));
    return 0;
}

static int access_register(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *argument)
{
    struct table_reader *reader = argument;
    if (write)
        return -UNW_EREADONLYREG;
    enum slot slot = slot_of_dwarf_number(architecture_of(NATIVE_ABI), number);
    *value = slot == SLOT_IP ? reader->ip : placeholder_for(reader, formula_of_slot(slot));
    return 0;
}

/* libunwind-ptrace's own opens the library by its path, where another file may be by now. Failing
 * with ESTOPUNWIND keeps libunwind from guessing. */
static int find_function(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *function,
                         int need_unwind_info, void *argument)
{
    /* Version 1, with the encodings that every linker uses: four bytes to each field. */
    static const unsigned char usual_format[] = {1, 0x1b, 0x03, 0x3b};
    struct table_reader *reader = argument;
    struct {
        unsigned char format[4];
        int32_t frames;
        uint32_t count;
    } header;
    if (!reader->index || !pages_read(reader->pages, reader->index, &header, sizeof header) ||
        memcmp(header.format, usual_format, sizeof usual_format) != 0)
        return -UNW_ESTOPUNWIND;

    unw_dyn_info_t table = {.start_ip = ip,
                            .end_ip = ip + 1,
                            .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                            .u.rti = {.segbase = reader->index,
                                      .table_len = header.count,
                                      .table_data = reader->index + sizeof header}};
    if (search_unwind_table(space, ip, &table, function, need_unwind_info, argument) < 0)
        return -UNW_ESTOPUNWIND;
    reader->function_start = function->start_ip;
    reader->function_end = function->end_ip;
    return 0;
}

struct table_reader *table_reader_new(void)
{
    unw_accessors_t accessors = _UPT_accessors;
    accessors.find_proc_info = find_function;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;

    struct table_reader *reader = NEW(struct table_reader);
    reader->space = allocated(unw_create_addr_space(&accessors, 0));
    /* It serves every process, and the caller keeps the rules. */
    unw_set_caching_policy(reader->space, UNW_CACHE_NONE);
    return reader;
}

void table_reader_free(struct table_reader *reader)
{
    unw_destroy_addr_space(reader->space);
    free(reader);
}

static bool start_at(struct table_reader *reader, unw_cursor_t *cursor, uint64_t ip)
{
    reader->ip = reader->function_start = reader->function_end = ip;
    reader->placeholder_count = 0;
    return unw_init_remote(cursor, reader->space, reader) == 0;
}

static struct formula formula_after_step(struct table_reader *reader, unw_cursor_t *cursor,
                                         enum slot slot)
{
    int number = slot == SLOT_IP ? UNW_REG_IP : architecture_of(NATIVE_ABI)->dwarf_numbers[slot];
    unw_word_t value = 0;
    unw_get_reg(cursor, number, &value);
    return formula_behind(reader, value);
}

bool loaded_table_find(struct table_reader *reader, struct pages *pages, uint64_t bias,
                       uint64_t index, uint64_t address, struct table_entry *entry)
{
    unw_cursor_t cursor;
    reader->pages = pages;
    reader->index = index ? bias + index : 0;

    /* On aarch64 a signal frame is known before the step, by the code that it returns to, which is
     * one byte on from ADDRESS. On x86-64 it is known after, from the table. */
    bool signal_frame =
        start_at(reader, &cursor, bias + address + 1) && unw_is_signal_frame(&cursor) > 0;
    if (!signal_frame && !start_at(reader, &cursor, bias + address))
        return false;
    if (unw_step(&cursor) < 0 || (!signal_frame && reader->function_start == reader->function_end))
        return false;

    *entry = (struct table_entry){
        .start = reader->function_start - bias,
        .end = reader->function_end - bias,
        .rule.signal_frame = signal_frame || unw_is_signal_frame(&cursor) > 0,
    };
    for (enum slot slot = SLOT_IP; slot < SLOT_COUNT; slot++)
        entry->rule.caller[slot] = formula_after_step(reader, &cursor, slot);
    return true;
}
