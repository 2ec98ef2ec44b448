#include "syscalls/selection.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);
    struct selection *selection = selection_new();
    free(selection_add(selection, text));
    if (selection_is_everything(selection)) {
        assert(selection_has(selection, syscall_by_id(SYSCALL_read)));
        assert(selection_has(selection, syscall_by_number(ABI_X86_64, 999)));
    }
    selection_free(selection);
    return 0;
}
