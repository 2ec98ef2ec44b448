/* Turns a plan into stubs for one address. */
#include "tracer/backends/inline/x86_64/plan.h"
#include "tracer/backends/inline/x86_64/probes.h"

#include <string.h>
#include <sys/syscall.h>

enum {
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    OPCODE_BRANCH = 0x80,
    OPCODE_TRAP = 0xcc
};
enum { STUB_ALIGNMENT = 16 };

struct generator {
    const struct plan *plan;
    struct placement placement;
    ARRAY_OF(uint8_t) image;
    ARRAY_OF(struct stub_point) points;
    ARRAY_OF(struct patch) patches;
    bool out_of_reach;
    /* The window being generated: */
    const struct instruction *first;
    bool can_restart; /* what has run of it so far may run again */
};

static size_t append(struct generator *generator, const void *bytes, size_t size)
{
    size_t offset = generator->image.count;
    while (generator->image.capacity < offset + size)
        generator->image.items = grow_array(generator->image.items, generator->image.capacity,
                                            &generator->image.capacity, 1);
    memcpy(generator->image.items + offset, bytes, size);
    generator->image.count += size;
    return offset;
}

static void align(struct generator *generator)
{
    while (generator->image.count % STUB_ALIGNMENT)
        append(generator, &(uint8_t){OPCODE_TRAP}, 1);
}

static uint64_t here(const struct generator *generator)
{
    return generator->placement.stubs + generator->image.count;
}

static void put_displacement(struct generator *generator, uint8_t *at, uint64_t from, uint64_t to)
{
    int32_t displacement = (int32_t)(to - from);
    generator->out_of_reach |= from + displacement != to;
    memcpy(at, &displacement, sizeof displacement);
}

/* Appends an instruction, and relocates the displacement at OFFSET in it to the object's TARGET. */
static void append_relocated(struct generator *generator, const uint8_t *bytes, size_t size,
                             size_t offset, uint64_t target)
{
    size_t start = append(generator, bytes, size);
    put_displacement(generator, generator->image.items + start + offset, here(generator),
                     target + generator->placement.bias);
}

/* For an original address that no patch covers, or where one starts. */
static void add_point(struct generator *generator, uint64_t original, enum probe_id probe)
{
    ARRAY_PUSH(&generator->points,
               (struct stub_point){.original = original + generator->placement.bias,
                                   .offset = generator->image.count,
                                   .can_rewind = true,
                                   .probe = probe});
}

static struct stub_point *last_point(struct generator *generator)
{
    return &generator->points.items[generator->points.count - 1];
}

/* For an address inside a window. While that is patched, a thread must rewind to its start. */
static void add_inner_point(struct generator *generator, uint64_t original, enum probe_id probe)
{
    add_point(generator, original, probe);
    int64_t rewind = (int64_t)(generator->first->address - original);
    last_point(generator)->rewind = (int8_t)rewind;
    last_point(generator)->can_rewind = generator->can_restart && rewind == (int8_t)rewind;
}

static void append_probe(struct generator *generator, enum probe_id id,
                         const struct syscall_site *site, uint64_t return_address)
{
    const struct probe *probe = &probes[id];
    size_t start = append(generator, probe_code + probe->code, probe->size);
    uint8_t *code = generator->image.items + start;
    uint64_t ring = generator->placement.ring;
    uint32_t wanted =
        site->number < 0 ? RING_ALWAYS : RING_WANTED + MIN(site->number, CALL_NUMBERS);
    memcpy(code + probe->ring_operand - sizeof ring, &ring, sizeof ring);
    if (probe->return_operand)
        memcpy(code + probe->return_operand - sizeof return_address, &return_address,
               sizeof return_address);
    if (probe->wanted_operand)
        memcpy(code + probe->wanted_operand - sizeof wanted, &wanted, sizeof wanted);
}

static void append_entry_probes(struct generator *generator, const struct syscall_site *site)
{
    if (!site->calls_syscall_cp && may_notify_before(site->number)) {
        add_inner_point(generator, site->address, PROBE_NOTIFY_BEFORE);
        append_probe(generator, PROBE_NOTIFY_BEFORE, site, 0);
    }
    enum probe_id id = site->calls_syscall_cp ? PROBE_CP_ENTRY : PROBE_ENTRY;
    add_point(generator, site->address, id);
    last_point(generator)->can_rewind = !site->moves;
    append_probe(generator, id, site, 0);
}

static void append_exit_probes(struct generator *generator, const struct syscall_site *site)
{
    uint64_t return_address = site->moves ? here(generator) : site->end + generator->placement.bias;
    bool may_get_eintr =
        !site->moves && (site->number < 0 ||
                         can_fail_with_false_eintr(syscall_by_number(machine_abi, site->number)));
    enum probe_id ids[] = {
        !may_get_eintr           ? PROBE_NONE
        : site->calls_syscall_cp ? PROBE_CP_NOTIFY_AFTER_EINTR
                                 : PROBE_NOTIFY_AFTER_EINTR,
        site->calls_syscall_cp ? PROBE_CP_EXIT : PROBE_EXIT,
        site->number == SYS_mmap ? PROBE_NOTIFY_AFTER_MMAP : PROBE_NONE,
    };
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        if (ids[i] == PROBE_NONE)
            continue;
        add_point(generator, site->end, ids[i]);
        last_point(generator)->can_rewind = !site->moves;
        append_probe(generator, ids[i], site, return_address);
    }
}

static const struct syscall_site *fixed_site_at(const struct generator *generator, uint64_t address)
{
    const struct syscall_site *site = site_at(generator->plan, address);
    return site && !site->moves ? site : NULL;
}

static void append_jump(struct generator *generator, uint64_t target)
{
    const struct syscall_site *site = fixed_site_at(generator, target);
    if (site)
        append_entry_probes(generator, site);
    add_point(generator, target, PROBE_NONE);
    append_relocated(generator, (uint8_t[JUMP_SIZE]){OPCODE_JUMP}, JUMP_SIZE, 1, target);
}

/* Emits the inverted branch around a jump, since the jump may need a probe before it. */
static void append_branch(struct generator *generator, const struct instruction *branch)
{
    uint8_t opposite[6] = {0x0f, OPCODE_BRANCH | (branch->condition ^ 1)};
    size_t start = append(generator, opposite, sizeof opposite);
    uint64_t from = here(generator);
    append_jump(generator, branch->target);
    put_displacement(generator, generator->image.items + start + 2, from, here(generator));
}

static void append_moved(struct generator *generator, const struct instruction *instruction)
{
    const struct syscall_site *site = site_at(generator->plan, instruction->address);
    if (site) {
        append_entry_probes(generator, site);
        generator->can_restart = false;
    }
    add_inner_point(generator, instruction->address, PROBE_NONE);
    last_point(generator)->is_interior = instruction != generator->first;
    generator->can_restart &= instruction->can_repeat;

    if (instruction->kind == INSTRUCTION_JUMP) {
        append_jump(generator, instruction->target);
    } else if (instruction->kind == INSTRUCTION_BRANCH) {
        append_branch(generator, instruction);
    } else if (instruction->displacement_offset) {
        append_relocated(generator, instruction->bytes, instruction->length,
                         instruction->displacement_offset, instruction->target);
    } else {
        append(generator, instruction->bytes, instruction->length);
    }
    if (site && site->returns)
        append_exit_probes(generator, site);
}

static void add_patch(struct generator *generator, uint64_t address, const uint8_t *original,
                      uint64_t target, size_t size, uint64_t trampoline_from)
{
    uint64_t bias = generator->placement.bias;
    struct patch patch = {.address = address + bias,
                          .trampoline_from = trampoline_from ? trampoline_from + bias : 0,
                          .size = size};
    memcpy(patch.original, original, size);
    patch.patched[0] = size == JUMP_SIZE ? OPCODE_JUMP : OPCODE_SHORT_JUMP;
    put_displacement(generator, patch.patched + 1, patch.address + size, target);
    ARRAY_PUSH(&generator->patches, patch);
}

/* For a redirected call instruction. A thread in this stub has pushed the return address, so it can
 * only be moved on to the callee. */
static void append_called_stub(struct generator *generator, const struct instruction *call)
{
    const struct syscall_site *site = site_at(generator->plan, call->address - 1);
    generator->patches.items[generator->patches.count - 1].patched[0] = OPCODE_CALL;
    enum probe_id ids[] = {PROBE_CALLED_EXIT, PROBE_NOTIFY_AFTER_MMAP};
    for (int i = 0; i < (site->number == SYS_mmap ? 2 : 1); i++) {
        add_point(generator, call->target, ids[i]);
        last_point(generator)->can_rewind = site->number != SYS_mmap;
        append_probe(generator, ids[i], site, site->end + generator->placement.bias);
    }
    append_jump(generator, call->target);
}

static void append_stub(struct generator *generator, const struct window *window)
{
    const struct instruction *first = &generator->plan->instructions.items[window->first];
    const struct instruction *last = first + window->count - 1;
    align(generator);
    if (window->trampoline) {
        add_patch(generator, window->trampoline, window->trampoline_original, here(generator),
                  JUMP_SIZE, first->address);
        add_patch(generator, first->address, window->original,
                  window->trampoline + generator->placement.bias, SHORT_JUMP_SIZE, 0);
    } else {
        add_patch(generator, first->address, window->original, here(generator), JUMP_SIZE, 0);
    }

    if (first->kind == INSTRUCTION_CALL) {
        append_called_stub(generator, first);
        return;
    }
    generator->first = first;
    generator->can_restart = true;
    const struct syscall_site *before = fixed_site_at(generator, first->address - 1);
    if (before && before->returns)
        append_exit_probes(generator, before);
    for (const struct instruction *instruction = first; instruction <= last; instruction++)
        append_moved(generator, instruction);
    if (instruction_falls_through(last))
        append_jump(generator, instruction_end(last));
}

uint8_t *plan_generate(const struct plan *plan, struct placement placement, size_t *size)
{
    struct generator generator = {.plan = plan, .placement = placement};
    struct stubs_header header = {.magic = STUBS_MAGIC};
    append(&generator, &header, sizeof header);
    ARRAY_FOREACH (window, &plan->windows)
        append_stub(&generator, window);
    align(&generator);

    header.code_end = generator.image.count;
    header.point_count = generator.points.count;
    header.patch_count = generator.patches.count;
    memcpy(generator.image.items, &header, sizeof header);
    append(&generator, generator.points.items, header.point_count * sizeof(struct stub_point));
    append(&generator, generator.patches.items, header.patch_count * sizeof(struct patch));
    free(generator.points.items);
    free(generator.patches.items);

    *size = generator.image.count;
    if (!generator.out_of_reach)
        return generator.image.items;
    free(generator.image.items);
    return NULL;
}
