#include "tracer/os/proc.h"
#include "tests/fuzz/fuzz.h"
#include "tracer/os/maps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct proc_stat stat;
    assert(!proc_parse_stat(text, &stat) || memchr(stat.name, '\0', sizeof stat.name));
    proc_parse_status(text, &(struct proc_status){0});
    proc_parse_syscall(text, &(struct proc_syscall){0});

    struct maps maps = maps_parse(text);
    ARRAY_FOREACH (mapping, &maps.mappings) {
        const struct mapping *found = maps_find(&maps, mapping->start);
        assert(!found || (found->start <= mapping->start && mapping->start < found->end));
        assert(strlen(mapping->path) <= size);
    }
    maps_free(&maps);
    return 0;
}
