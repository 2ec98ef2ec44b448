#include "tracer/observers/stacks/upt_handle.h"

#include <fcntl.h>
#include <libunwind-ptrace.h>

struct first_use {
    struct upt_handle handle; /* whose module may be freed meanwhile */
    char *path;
    struct stat status;
    uint64_t table_start, table_end;
    unw_addr_space_t space;
    bool found_table;
};

static _Thread_local uint64_t address_asked_for;

/* libunwind asks for memory only once it has found the table, and is done with the file. */
static int note_address(UNUSED unw_addr_space_t space, unw_word_t address, UNUSED unw_word_t *value,
                        UNUSED int write, UNUSED void *upt)
{
    address_asked_for = address;
    return -UNW_EINVAL;
}

static bool finds_table(const struct first_use *use, uint64_t ip)
{
    unw_proc_info_t function;
    address_asked_for = 0;
    _UPT_find_proc_info(use->space, ip, &function, 0, use->handle.upt);
    return address_asked_for >= use->table_start && address_asked_for < use->table_end;
}

static void find_table_in_child(void *data)
{
    struct first_use *use = data;
    use->found_table = finds_table(use, use->handle.start) && finds_table(use, use->handle.end - 1);
}

static void make_first_use(void *data)
{
    struct first_use *use = data;
    struct target_file at_path = target_file_open(use->handle.tid, AT_FDCWD, use->path, 0);
    AUTO_CLOSE int local_file = at_path.descriptor;
    if (local_file < 0 || !is_unchanged_file(&use->status, &at_path.status))
        return;
    use->handle.upt = allocated(_UPT_create(use->handle.tid));
    use->space =
        allocated(unw_create_addr_space(&(unw_accessors_t){.access_mem = note_address}, 0));
    run_in_child(find_table_in_child, use, -1);
    unw_destroy_addr_space(use->space);
}

static void destroy(void *upt)
{
    if (upt)
        _UPT_destroy(upt);
}

static void discard_first_use(void *data)
{
    struct first_use *use = data;
    destroy(use->handle.upt);
    free(use->path);
    free(use);
}

/* Fills in handle->upt, or returns false if that cannot be done in time. */
static bool create(struct upt_handle *handle, const struct code_mapping *code)
{
    struct first_use *use = NEW(struct first_use);
    *use =
        (struct first_use){.handle = *handle,
                           .path = format_text("/proc/%d/root%s", handle->tid, code->mapping.path),
                           .status = code->module->file.status,
                           .table_start = code->bias + code->module->eh_frame_hdr,
                           .table_end = code->bias + code->module->end};
    if (!run_with_deadline(handle->tid, RESOURCE_PATHS,
                           (struct work){make_first_use, discard_first_use, use}))
        return false;
    if (use->found_table) {
        handle->upt = use->handle.upt;
        use->handle.upt = NULL;
    }
    discard_first_use(use);
    return true;
}

/* libunwind-ptrace miscalculates the load address unless the mapping starts exactly at a segment,
 * which with lld it does not. */
static bool suits_libunwind(const struct code_mapping *code)
{
    const struct module *module = code->module;
    return module->is_64_bit && module->eh_frame_hdr && code->starts_at_segment &&
           !module->file.is_copy && !module->copy.bytes;
}

void *upt_handle_find(struct upt_handles *handles, const struct callee *callee, uint64_t ip)
{
    const struct code_mapping *code = callee->code;
    struct upt_handle *handle = handles->items;
    for (; handle < handles->items + MAX_UPT_HANDLES; handle++) {
        if (handle->module == code->module && handle->bias == code->bias && ip >= handle->start &&
            ip < handle->end && (handle->upt || handle->tid == callee->pages->tid))
            return handle->upt;
    }
    struct upt_handle fresh = {code->module, code->bias, code->mapping.start,
                               MIN(code->mapping.end, code->bias + code->module->end),
                               .tid = callee->pages->tid};
    if (!suits_libunwind(code) || ip >= fresh.end)
        return NULL;
    if (!create(&fresh, code)) {
        callee->pages->failures++;
        return NULL;
    }
    handle = &handles->items[handles->oldest++ % MAX_UPT_HANDLES];
    destroy(handle->upt);
    *handle = fresh;
    return handle->upt;
}

void upt_handles_free(struct upt_handles *handles)
{
    for (size_t i = 0; i < MAX_UPT_HANDLES; i++)
        destroy(handles->items[i].upt);
}
