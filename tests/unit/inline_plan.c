/* Plans for real C libraries, and for the awkward code in tests/fixtures/inline_library.c. */
#include "tests/unit/unit.h"
#include "tracer/backends/inline/x86_64/plan.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

struct planned {
    struct object object;
    struct plan *plan;
};

static void plan_file(struct planned *planned, const char *path, const char *calls)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY);
    if (descriptor < 0) {
        print_message("%s is not installed\n", path);
        skip();
    }
    struct selection *selection = selection_new();
    assert_null(selection_add(selection, calls));
    struct wanted_calls wanted = wanted_calls_of(selection);
    selection_free(selection);
    char *fallback_reason = NULL;
    planned->object = object_read(elf_begin(descriptor, ELF_C_READ_MMAP, NULL));
    planned->plan = plan_make(&planned->object, &wanted, &fallback_reason);
    assert_string_equal(fallback_reason ? fallback_reason : "", "");
    assert_non_null(planned->plan);
}

static void free_planned(struct planned *planned)
{
    plan_free(planned->plan);
    object_free(&planned->object);
}

static int compare_patches(const void *left, const void *right)
{
    const struct patch *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void assert_patches_are_safe(const struct plan *plan)
{
    size_t size;
    AUTO_FREE uint8_t *image = plan_generate(plan, (struct placement){.stubs = 1 << 30}, &size);
    assert_int_equal(size, plan_stubs_size(plan));
    const struct stubs_header *header = (const void *)image;
    struct patch *patches = (void *)(image + size - header->patch_count * sizeof *patches);
    assert_int_equal(patches[0].size, JUMP_SIZE);
    for (size_t i = 0; i < header->patch_count; i++)
        if (patches[i].size == SHORT_JUMP_SIZE)
            assert_int_equal(patches[i].address + 2 + (int8_t)patches[i].patched[1],
                             patches[i - 1].address);

    qsort(patches, header->patch_count, sizeof *patches, compare_patches);
    for (size_t i = 0; i < header->patch_count; i++) {
        uint64_t end = patches[i].address + patches[i].size;
        assert_true(i + 1 == header->patch_count || end <= patches[i + 1].address);
        assert_int_equal(patches[i].address / 4096, (end - 1) / 4096);
        for (uint64_t at = patches[i].address; at < end; at++)
            assert_true(!site_at(plan, at) || site_at(plan, at)->moves);
    }
}

/* By a sweep that knows nothing of functions. */
static size_t count_uncovered(const struct planned *planned)
{
    size_t uncovered = 0;
    ARRAY_FOREACH (section, &planned->object.sections) {
        struct instruction found = {0};
        for (uint64_t at = section->start; section->executable && at < section->end;
             at += found.length) {
            assert_true(instruction_decode(section->bytes + (at - section->start),
                                           section->end - at, at, &found));
            uncovered +=
                found.kind == INSTRUCTION_SYSCALL &&
                plan_position(planned->plan, instruction_end(&found)).phase != PHASE_AFTER_CALL;
        }
    }
    return uncovered;
}

static void assert_covers(const char *path, size_t least_sites)
{
    enum { SITES_THAT_NEVER_RETURN = 10 };
    struct planned planned;
    plan_file(&planned, path, "all");
    assert_true(planned.plan->sites.count >= least_sites);
    assert_in_range(count_uncovered(&planned), 0, SITES_THAT_NEVER_RETURN);
    assert_patches_are_safe(planned.plan);
    size_t all = planned.plan->sites.count;
    free_planned(&planned);

    plan_file(&planned, path, "fsync");
    assert_true(planned.plan->sites.count < all / 2);
    assert_patches_are_safe(planned.plan);
    free_planned(&planned);
}

static void covers_glibc(void **state UNUSED)
{
    assert_covers("/lib/x86_64-linux-gnu/libc.so.6", 300);
}

static void covers_glibcs_loader(void **state UNUSED)
{
    assert_covers("/lib64/ld-linux-x86-64.so.2", 20);
}

static void covers_musl(void **state UNUSED)
{
    assert_covers("/lib/ld-musl-x86_64.so.1", 300);
}

static void reads_awkward_code(void **state UNUSED)
{
    const char *build = getenv("BUILD_DIR");
    AUTO_FREE char *path = format_text("%s/tests/fixtures/awkward.so", build ? build : ".");
    struct planned planned;
    plan_file(&planned, path, "all");
    void *library = dlopen(path, RTLD_NOW);
    struct link_map *loaded = NULL;
    assert_int_equal(dlinfo(library, RTLD_DI_LINKMAP, &loaded), 0);
    const struct {
        int table, constant, varying;
    } *places = dlsym(library, "places");
    const struct plan *plan = planned.plan;
    uint64_t start = (uint64_t)dlsym(library, "awkward") - loaded->l_addr;
    assert_null(site_at(plan, start + 1));
    assert_null(site_at(plan, start + places->table));
    assert_int_equal(site_at(plan, start + places->constant)->number, 39);
    assert_int_equal(site_at(plan, start + places->varying)->number, -1);

    /* Only the switch's table tells that the next instruction must be left alone. */
    const struct window *after = NULL;
    ARRAY_FOREACH (window, &plan->windows)
        if (plan->instructions.items[window->first].address == start + places->varying + 2)
            after = window;
    assert_true(after && after->count == 1 && after->trampoline);
    dlclose(library);
    free_planned(&planned);
}

static bool can_repeat(const char *bytes)
{
    struct instruction instructions[4];
    size_t count = 0;
    for (size_t at = 0; bytes[at]; at += instructions[count++].length)
        assert_true(instruction_decode((const uint8_t *)bytes + at, strlen(bytes + at), at,
                                       &instructions[count]));
    return instructions_can_repeat(instructions, count);
}

static void knows_what_can_run_twice(void **state UNUSED)
{
    assert_true(can_repeat("\x44\x89\xc7"));             /* mov %r8d, %edi */
    assert_true(can_repeat("\x31\xf6\x85\xc0\x74\x10")); /* xor %esi, %esi; test; je */
    assert_true(can_repeat("\x48\x89\x44\x24\x08"));     /* mov %rax, 8(%rsp) */
    assert_false(can_repeat("\x5b"));                    /* pop %rbx */
    assert_false(can_repeat("\x89\xc7\x89\xd0"));        /* mov %eax, %edi; mov %edx, %eax */
    assert_false(can_repeat("\x89\x07"));                /* mov %eax, (%rdi) */
    assert_false(can_repeat("\x74\x10\x85\xc0"));        /* je; test */
}

int main(void)
{
    elf_version(EV_CURRENT);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(covers_glibc),
        cmocka_unit_test(covers_glibcs_loader),
        cmocka_unit_test(covers_musl),
        cmocka_unit_test(reads_awkward_code),
        cmocka_unit_test(knows_what_can_run_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
