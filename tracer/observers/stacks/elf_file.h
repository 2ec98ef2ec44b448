/* libelf handles, each for one thread. They are NULL if there is nothing to read. */
#pragma once

#include "tracer/observers/stacks/image.h"

#include <libelf.h>

/* Not mapped, since a file that is truncated meanwhile would end lattrace with SIGBUS. */
static inline Elf *elf_of_file(int descriptor)
{
    elf_version(EV_CURRENT);
    return descriptor < 0 ? NULL : elf_begin(descriptor, ELF_C_READ, NULL);
}

static inline Elf *elf_of_copy(const struct image_copy *copy)
{
    elf_version(EV_CURRENT);
    return copy->bytes ? elf_memory(copy->bytes, copy->size) : NULL;
}
