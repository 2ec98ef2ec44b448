#include "tracer/observers/stacks/image.h"

#include "base/lookup.h"
#include "tracer/os/memory.h"

#include <string.h>
#include <unistd.h>

enum { FINGERPRINT_SIZE = 1024, HEADERS_SIZE = 4096, MAX_NOTES_SIZE = 512 };
enum { MAX_COPIED_SEGMENT = 8 << 20, MAX_COPY_SPAN = 1 << 30 };

uint64_t image_fingerprint(pid_t tid, uint64_t header)
{
    char bytes[FINGERPRINT_SIZE];
    if (read_memory(tid, header, bytes, sizeof bytes) != sizeof bytes)
        return 0;
    return hash_bytes(bytes, sizeof bytes, 0);
}

static Elf64_Phdr widen_segment(const char *bytes, bool wide)
{
    Elf64_Phdr segment;
    Elf32_Phdr narrow;
    if (wide)
        return *(Elf64_Phdr *)memcpy(&segment, bytes, sizeof segment);
    memcpy(&narrow, bytes, sizeof narrow);
    return (Elf64_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                        narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
}

static bool read_segments(uint64_t header, struct image *image)
{
    union {
        char bytes[HEADERS_SIZE];
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } start;
    if (read_memory(image->tid, header, &start, sizeof start) != sizeof start ||
        memcmp(start.bytes, ELFMAG, SELFMAG) != 0)
        return false;

    image->wide = start.bytes[EI_CLASS] == ELFCLASS64;
    uint64_t offset = image->wide ? start.wide.e_phoff : start.narrow.e_phoff;
    size_t size = image->wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    size_t count = MIN(MAX_SEGMENTS, image->wide ? start.wide.e_phnum : start.narrow.e_phnum);
    if (offset > sizeof start - count * size)
        return false;
    for (size_t i = 0; i < count; i++)
        image->segments[i] = widen_segment(start.bytes + offset + i * size, image->wide);
    image->segment_count = count;
    return true;
}

bool image_read(pid_t tid, uint64_t header, const struct mapping *code, struct image *image)
{
    image->tid = tid;
    if (!read_segments(header, image))
        return false;
    /* HEADER does not tell the bias: lld maps a small file's first page once for each segment. */
    uint64_t page_mask = ~((uint64_t)getpagesize() - 1);
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            code->offset >= (segment->p_offset & page_mask) &&
            code->offset < segment->p_offset + segment->p_filesz) {
            image->bias = code->start - code->offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    }
    return NULL;
}

static void find_build_id(const char *notes, size_t size, struct build_id *id)
{
    Elf64_Nhdr note;
    for (size_t name = sizeof note; name <= size;) {
        memcpy(&note, notes + name - sizeof note, sizeof note);
        size_t content = name + roundup((size_t)note.n_namesz, 4);
        if (content + note.n_descsz > size)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(notes + name, ELF_NOTE_GNU, note.n_namesz) == 0 &&
            note.n_descsz <= MAX_BUILD_ID) {
            id->size = note.n_descsz;
            memcpy(id->bytes, notes + content, id->size);
        }
        name = content + roundup((size_t)note.n_descsz, 4) + sizeof note;
    }
}

struct build_id image_build_id(const struct image *image)
{
    struct build_id id = {0};
    for (size_t i = 0; i < image->segment_count && id.size == 0; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        char notes[MAX_NOTES_SIZE];
        if (segment->p_type != PT_NOTE)
            continue;
        size_t size = read_memory(image->tid, image->bias + segment->p_vaddr, notes,
                                  MIN(sizeof notes, segment->p_filesz));
        find_build_id(notes, size, &id);
    }
    return id;
}

/* Linkers put the dynamic symbols right after the headers. */
static size_t size_to_copy(const struct image *image, const Elf64_Phdr *segment)
{
    const Elf64_Phdr *index = image->wide ? NULL : image_segment(image, PT_GNU_EH_FRAME);
    bool holds_tables = index && index->p_vaddr - segment->p_vaddr < segment->p_filesz;
    bool wanted = segment->p_type == PT_DYNAMIC ||
                  (segment->p_type == PT_LOAD && (segment->p_offset == 0 || holds_tables));
    return wanted ? MIN(segment->p_filesz, MAX_COPIED_SEGMENT) : 0;
}

static void drop_section_headers(char *file, bool wide)
{
    if (wide) {
        Elf64_Ehdr *header = (Elf64_Ehdr *)file;
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    } else {
        Elf32_Ehdr *header = (Elf32_Ehdr *)file;
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    }
}

struct image_copy image_copy(const struct image *image, size_t limit)
{
    struct image_copy copy = {.size = sizeof(Elf64_Ehdr)};
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        size_t size = size_to_copy(image, segment);
        copy.filled += size;
        if (size > 0)
            copy.size = MAX(copy.size, MIN(segment->p_offset, MAX_COPY_SPAN) + size);
    }
    if (copy.filled > limit || copy.size > MAX_COPY_SPAN || !(copy.bytes = calloc(1, copy.size)))
        return (struct image_copy){0};

    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        size_t size = size_to_copy(image, segment);
        if (size > 0)
            read_memory(image->tid, image->bias + segment->p_vaddr, copy.bytes + segment->p_offset,
                        size);
    }
    drop_section_headers(copy.bytes, image->wide);
    return copy;
}
