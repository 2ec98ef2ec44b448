#include "tracer/observers/stacks/image.h"

#include "base/lookup.h"
#include "tracer/os/memory.h"

#include <string.h>
#include <unistd.h>

enum { FINGERPRINT_SIZE = 1024, HEADERS_SIZE = 4096, MAX_NOTES_SIZE = 512 };
enum { MAX_COPIED_SYMBOLS = 8 << 20, MAX_COPIED_TABLES = 16 << 20, MAX_COPY_SPAN = 1 << 30 };

uint64_t image_fingerprint(struct pages *pages, uint64_t header)
{
    char bytes[FINGERPRINT_SIZE];
    if (!pages_read(pages, header, bytes, sizeof bytes))
        return 0;
    return hash_bytes(bytes, sizeof bytes, 0);
}

static Elf64_Phdr widen_segment(const char *bytes, bool is_64_bit)
{
    Elf64_Phdr segment;
    Elf32_Phdr elf32;
    if (is_64_bit)
        return *(Elf64_Phdr *)memcpy(&segment, bytes, sizeof segment);
    memcpy(&elf32, bytes, sizeof elf32);
    return (Elf64_Phdr){elf32.p_type,  elf32.p_flags,  elf32.p_offset, elf32.p_vaddr,
                        elf32.p_paddr, elf32.p_filesz, elf32.p_memsz,  elf32.p_align};
}

static bool read_segments(uint64_t header, struct image *image)
{
    union {
        char bytes[HEADERS_SIZE];
        Elf32_Ehdr elf32;
        Elf64_Ehdr elf64;
    } start;
    if (read_memory(image->tid, header, &start, sizeof start) != sizeof start ||
        memcmp(start.bytes, ELFMAG, SELFMAG) != 0)
        return false;

    image->is_64_bit = start.bytes[EI_CLASS] == ELFCLASS64;
    uint64_t offset = image->is_64_bit ? start.elf64.e_phoff : start.elf32.e_phoff;
    size_t size = image->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    size_t count = MIN(MAX_SEGMENTS, image->is_64_bit ? start.elf64.e_phnum : start.elf32.e_phnum);
    if (offset > sizeof start - count * size)
        return false;
    for (size_t i = 0; i < count; i++)
        image->segments.items[i] = widen_segment(start.bytes + offset + i * size, image->is_64_bit);
    image->segments.count = count;
    return true;
}

bool image_read(pid_t tid, uint64_t header, const struct mapping *code, struct image *image)
{
    *image = (struct image){.tid = tid, .start = UINT64_MAX};
    if (!read_segments(header, image))
        return false;
    bool found = false;
    uint64_t page_mask = ~((uint64_t)getpagesize() - 1);
    ARRAY_FOREACH (segment, &image->segments) {
        uint64_t end_offset = MAX(segment->p_offset, segment->p_offset + segment->p_filesz);
        if (segment->p_type != PT_LOAD)
            continue;
        image->start = MIN(image->start, segment->p_vaddr & -segment->p_align);
        image->end = MAX(image->end, segment->p_vaddr + segment->p_filesz);
        /* HEADER does not tell the bias: lld maps a small file's first page for each segment. */
        if (!found && (segment->p_flags & PF_X) &&
            code->offset >= (segment->p_offset & page_mask) && code->offset < end_offset) {
            image->bias = code->start - code->offset + segment->p_offset - segment->p_vaddr;
            image->starts_at_segment = code->offset == segment->p_offset;
            found = true;
        }
    }
    return found;
}

bool has_usual_format(const struct eh_frame_hdr *header)
{
    /* Version 1, and the encodings of the three fields and tables as four-byte numbers. */
    static const unsigned char usual_format[] = {1, 0x1b, 0x03, 0x3b};
    return memcmp(header->format, usual_format, sizeof usual_format) == 0;
}

uint64_t eh_frame_address(uint64_t address, const struct eh_frame_hdr *header)
{
    return address + offsetof(struct eh_frame_hdr, eh_frame) + header->eh_frame;
}

static uint64_t read_eh_frame_hdr(const struct image *image, struct eh_frame_hdr *header)
{
    ARRAY_FOREACH (segment, &image->segments) {
        if (segment->p_type == PT_GNU_EH_FRAME &&
            read_memory(image->tid, image->bias + segment->p_vaddr, header, sizeof *header) ==
                sizeof *header &&
            has_usual_format(header))
            return segment->p_vaddr;
    }
    return 0;
}

uint64_t image_eh_frame_hdr(const struct image *image)
{
    return read_eh_frame_hdr(image, &(struct eh_frame_hdr){0});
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
    ARRAY_FOREACH (segment, &image->segments) {
        char notes[MAX_NOTES_SIZE];
        if (segment->p_type != PT_NOTE || id.size > 0)
            continue;
        size_t size = read_memory(image->tid, image->bias + segment->p_vaddr, notes,
                                  MIN(sizeof notes, segment->p_filesz));
        find_build_id(notes, size, &id);
    }
    return id;
}

/* The start of the first segment holds the dynamic symbols. The unwind tables end a segment. */
static size_t list_parts_to_copy(const struct image *image, Elf64_Phdr *parts)
{
    struct eh_frame_hdr header = {0};
    uint64_t index = read_eh_frame_hdr(image, &header);
    uint64_t tables = MIN(index, eh_frame_address(index, &header));
    size_t count = 0;
    ARRAY_FOREACH (segment, &image->segments) {
        uint64_t skipped = tables - segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC ||
            (segment->p_type == PT_LOAD && segment->p_offset == 0)) {
            parts[count] = *segment;
            parts[count++].p_filesz = MIN(segment->p_filesz, MAX_COPIED_SYMBOLS);
        }
        if (index && segment->p_type == PT_LOAD && skipped < segment->p_filesz)
            parts[count++] =
                (Elf64_Phdr){.p_offset = segment->p_offset + skipped,
                             .p_vaddr = tables,
                             .p_filesz = MIN(segment->p_filesz - skipped, MAX_COPIED_TABLES)};
    }
    return count;
}

static void drop_section_headers(char *file, bool is_64_bit)
{
    if (is_64_bit) {
        Elf64_Ehdr *header = (Elf64_Ehdr *)file;
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    } else {
        Elf32_Ehdr *header = (Elf32_Ehdr *)file;
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    }
}

struct image_copy image_copy(const struct image *image, size_t limit)
{
    Elf64_Phdr parts[2 * MAX_SEGMENTS];
    size_t count = list_parts_to_copy(image, parts);
    struct image_copy copy = {.size = sizeof(Elf64_Ehdr)};
    for (const Elf64_Phdr *part = parts; part < parts + count; part++) {
        copy.filled += part->p_filesz;
        copy.size = MAX(copy.size, MIN(part->p_offset, MAX_COPY_SPAN + 1) + part->p_filesz);
    }
    if (copy.filled > limit || copy.size > MAX_COPY_SPAN || !(copy.bytes = calloc(1, copy.size)))
        return (struct image_copy){0};

    for (const Elf64_Phdr *part = parts; part < parts + count; part++)
        read_memory(image->tid, image->bias + part->p_vaddr, copy.bytes + part->p_offset,
                    part->p_filesz);
    drop_section_headers(copy.bytes, image->is_64_bit);
    return copy;
}
