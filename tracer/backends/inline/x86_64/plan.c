#include "tracer/backends/inline/x86_64/plan.h"

#include "tracer/backends/inline/x86_64/disassembly.h"
#include "tracer/backends/inline/x86_64/registers.h"

#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/user.h>

enum {
    LONGEST_INSTRUCTION = 15,
    LONGEST_WINDOW = 6,
    SHORT_REACH = 127,
    MAX_INSTRUCTIONS_TO_EXIT = 3
};

struct planner {
    struct plan *plan;
    struct disassembly disassembly;
    ARRAY_OF(struct instruction *) needed; /* must be moved */
    uint8_t *claimed;                      /* for each instruction, how many of its bytes */
};

static struct instruction *first_decoded(const struct planner *planner)
{
    return planner->disassembly.instructions.items;
}

/* The instruction that starts where INSTRUCTION ends, or NULL. */
static struct instruction *next_of(const struct planner *planner, struct instruction *instruction)
{
    struct instruction *next = instruction + 1;
    bool decoded = next < first_decoded(planner) + planner->disassembly.instructions.count;
    return decoded && next->address == instruction_end(instruction) ? next : NULL;
}

static uint8_t *claim_on(const struct planner *planner, const struct instruction *instruction)
{
    return &planner->claimed[instruction - first_decoded(planner)];
}

/* A write to /proc/PID/mem can be cut short by SIGKILL between two pages, but not within one. */
static bool is_within_page(uint64_t address, size_t size)
{
    return address % PAGE_SIZE + size <= PAGE_SIZE;
}

/* How many bytes moving COUNT instructions would free, with the padding after them. */
static size_t freed_bytes(const struct planner *planner, struct instruction *first, size_t count)
{
    struct instruction *at = first;
    size_t freed = 0;
    for (size_t i = 0; i < count; i++, at = next_of(planner, at)) {
        if (!at || at->kind >= INSTRUCTION_CALL || at->is_padding || *claim_on(planner, at) ||
            (i > 0 && (at->is_target || !instruction_falls_through(at - 1))))
            return 0;
        freed += at->length;
    }
    for (; at && at->is_padding && !*claim_on(planner, at); at = next_of(planner, at))
        freed += at->length;
    return freed;
}

static void claim_bytes(struct planner *planner, struct instruction *at, uint64_t end)
{
    for (; at && at->address < end; at = next_of(planner, at))
        *claim_on(planner, at) = MIN(at->length, end - at->address);
}

static void add_window(struct planner *planner, struct instruction *first, size_t count,
                       size_t overwritten, uint64_t trampoline)
{
    struct plan *plan = planner->plan;
    ARRAY_PUSH(&plan->windows, (struct window){.first = plan->instructions.count,
                                               .count = count,
                                               .trampoline = trampoline});
    for (size_t i = 0; i < count; i++) {
        first[i].can_repeat = instructions_can_repeat(first, i + 1);
        ARRAY_PUSH(&plan->instructions, first[i]);
    }
    claim_bytes(planner, first,
                MAX(first->address + overwritten, instruction_end(first + count - 1)));
}

/* The shortest window around NEEDED with room for a jump of SIZE. Returns its count, or 0. */
static size_t find_window(const struct planner *planner, struct instruction *needed, size_t size,
                          size_t most, struct instruction **first)
{
    for (size_t count = 1; count <= most; count++) {
        for (size_t back = 0; back < count && needed >= first_decoded(planner) + back; back++) {
            *first = needed - back;
            if (freed_bytes(planner, *first, count) >= size &&
                is_within_page((*first)->address, size))
                return count;
        }
    }
    return 0;
}

/* MADV_DONTNEED restores whole pages, and must not leave a jump without its trampoline. */
static bool can_place_trampoline(uint64_t from, uint64_t trampoline)
{
    return trampoline + SHORT_REACH >= from && trampoline <= from + SHORT_REACH &&
           trampoline / PAGE_SIZE == from / PAGE_SIZE && is_within_page(trampoline, JUMP_SIZE);
}

static uint64_t trampoline_in_padding(struct planner *planner, struct instruction *at,
                                      uint64_t from)
{
    uint64_t trampoline = at->address + *claim_on(planner, at), end = trampoline;
    if (!at->is_padding || trampoline == instruction_end(at))
        return 0;
    for (struct instruction *run = at; run && run->is_padding; run = next_of(planner, run)) {
        if (run != at && *claim_on(planner, run))
            break;
        end = instruction_end(run);
    }
    if (end < trampoline + JUMP_SIZE || !can_place_trampoline(from, trampoline))
        return 0;
    claim_bytes(planner, at, trampoline + JUMP_SIZE);
    return trampoline;
}

/* Moves unrelated instructions to a stub, and uses the bytes left over after the jump to it. */
static uint64_t trampoline_by_eviction(struct planner *planner, struct instruction *at,
                                       uint64_t from)
{
    uint64_t trampoline = at->address + JUMP_SIZE;
    if (!can_place_trampoline(from, trampoline) || !is_within_page(at->address, 2 * JUMP_SIZE))
        return 0;
    for (size_t count = 1; count <= LONGEST_WINDOW; count++) {
        if (freed_bytes(planner, at, count) >= 2 * JUMP_SIZE) {
            add_window(planner, at, count, 2 * JUMP_SIZE, 0);
            return trampoline;
        }
    }
    return 0;
}

static uint64_t find_trampoline(struct planner *planner, struct instruction *from,
                                uint64_t (*make)(struct planner *, struct instruction *, uint64_t))
{
    ptrdiff_t index = from - first_decoded(planner);
    for (ptrdiff_t step = 2; step <= 2 * SHORT_REACH; step++) {
        ptrdiff_t near = index + (step % 2 ? -step / 2 : step / 2);
        if (near < 0 || (size_t)near >= planner->disassembly.instructions.count)
            continue;
        uint64_t trampoline = make(planner, first_decoded(planner) + near, from->address);
        if (trampoline)
            return trampoline;
    }
    return 0;
}

static void move_with_long_jumps(struct planner *planner, size_t most)
{
    ARRAY_FOREACH (needed, &planner->needed) {
        struct instruction *first;
        size_t count = find_window(planner, *needed, JUMP_SIZE, most, &first);
        if (count > 0)
            add_window(planner, first, count, JUMP_SIZE, 0);
    }
}

static bool move_with_short_jump(struct planner *planner, struct instruction *needed)
{
    struct instruction *first;
    size_t count = find_window(planner, needed, SHORT_JUMP_SIZE, LONGEST_WINDOW, &first);
    if (count == 0)
        return false;
    claim_bytes(planner, first, first->address + SHORT_JUMP_SIZE);
    claim_bytes(planner, first + count - 1, instruction_end(first + count - 1));
    uint64_t trampoline = find_trampoline(planner, first, trampoline_in_padding);
    if (!trampoline)
        trampoline = find_trampoline(planner, first, trampoline_by_eviction);
    if (trampoline)
        add_window(planner, first, count, SHORT_JUMP_SIZE, trampoline);
    return trampoline;
}

/* musl's detached threads unmap their own stack, where a probe would save registers, and exit. */
static bool leads_to_exit(const struct planner *planner, struct instruction *at)
{
    for (int i = 0; i < MAX_INSTRUCTIONS_TO_EXIT && (at = next_of(planner, at)); i++)
        if (at->kind != INSTRUCTION_PLAIN)
            return at->kind == INSTRUCTION_SYSCALL &&
                   constant_in_rax(first_decoded(planner), at) == SYS_exit;
    return false;
}

/* A syscall instruction may move to a stub if it could not be unwound anyway, or never blocks. */
static bool may_move(const struct instruction *at, long number)
{
    return at->kind == INSTRUCTION_SYSCALL &&
           (!at->can_unwind ||
            (number >= 0 && syscall_by_number(machine_abi, number)->sets & SET_PURE));
}

static bool can_redirect_call(const struct planner *planner, const struct instruction *call)
{
    return call->kind == INSTRUCTION_CALL && call->length == JUMP_SIZE && call->target &&
           !call->displacement_offset && call->target != planner->disassembly.syscall_cp &&
           is_within_page(call->address, JUMP_SIZE);
}

static bool has_space_around(const struct planner *planner, struct instruction *at, bool returns)
{
    struct instruction *first, *next = next_of(planner, at);
    if (at->is_entry_point ||
        (at > first_decoded(planner) && instruction_follows(at - 1, at) &&
         !find_window(planner, at - 1, SHORT_JUMP_SIZE, LONGEST_WINDOW, &first)))
        return false;
    return !returns ||
           (next && ((at->kind == INSTRUCTION_SYSCALL && can_redirect_call(planner, next)) ||
                     find_window(planner, next, SHORT_JUMP_SIZE, LONGEST_WINDOW, &first)));
}

static void need_neighbours(struct planner *planner, struct instruction *at, bool returns)
{
    if (at > first_decoded(planner) && instruction_follows(at - 1, at))
        ARRAY_PUSH(&planner->needed, at - 1);
    if (at->is_target)
        ARRAY_FOREACH (source, &planner->disassembly.instructions)
            if (source->target == at->address)
                ARRAY_PUSH(&planner->needed, source);
    if (returns && at[1].kind == INSTRUCTION_CALL)
        add_window(planner, at + 1, 1, JUMP_SIZE, 0);
    else if (returns)
        ARRAY_PUSH(&planner->needed, at + 1);
}

static bool add_site(struct planner *planner, struct instruction *at, long number)
{
    struct instruction *next = next_of(planner, at);
    struct syscall_site site = {
        .address = at->address,
        .end = instruction_end(at),
        .number = number,
        .calls_syscall_cp = at->kind == INSTRUCTION_CALL,
        .returns = !(next && next->kind == INSTRUCTION_TRAP) &&
                   !(number == SYS_munmap && leads_to_exit(planner, at)),
    };
    site.moves = !has_space_around(planner, at, site.returns);
    if (site.moves && !may_move(at, number))
        return false;
    if (site.moves)
        ARRAY_PUSH(&planner->needed, at);
    else
        need_neighbours(planner, at, site.returns);
    ARRAY_PUSH(&planner->plan->sites, site);
    return true;
}

bool may_notify_before(long number)
{
    return number < 0 || number == SYS_seccomp || number == SYS_prctl || number == SYS_arch_prctl;
}

/* Returns the address of a site that cannot be covered, or 0. */
static uint64_t find_sites(struct planner *planner, const struct wanted_calls *wanted)
{
    const struct disassembly *disassembly = &planner->disassembly;
    ARRAY_FOREACH (at, &disassembly->instructions) {
        long number = -1;
        if (at->kind == INSTRUCTION_SYSCALL_32)
            return at->address;
        if (disassembly->syscall_cp && at->target == disassembly->syscall_cp &&
            !at->displacement_offset) {
            if (at->kind != INSTRUCTION_CALL)
                return at->address;
        } else if (at->kind == INSTRUCTION_SYSCALL && at->address != disassembly->cp_syscall) {
            number = constant_in_rax(first_decoded(planner), at);
        } else {
            continue;
        }
        bool probed =
            may_notify_before(number) || number == SYS_mmap || interest_in(wanted, number);
        if (probed && !add_site(planner, at, number))
            return at->address;
    }
    return 0;
}

/* Windows of one instruction come first: no thread or signal frame can point into those. */
static uint64_t find_windows(struct planner *planner)
{
    ARRAY_FOREACH (site, &planner->plan->sites)
        if (site->moves)
            disassembly_find(&planner->disassembly, site->address)->kind =
                INSTRUCTION_MOVABLE_SYSCALL;
    move_with_long_jumps(planner, 1);
    move_with_long_jumps(planner, LONGEST_WINDOW);
    ARRAY_FOREACH (needed, &planner->needed)
        if (!*claim_on(planner, *needed) && !move_with_short_jump(planner, *needed))
            return (*needed)->address;
    return 0;
}

static void copy_original(uint8_t *copy, const struct object *object, uint64_t address)
{
    const struct section *code = object_section(object, address);
    memcpy(copy, code->bytes + (address - code->start), MIN(JUMP_SIZE, code->end - address));
}

/* A file that stayed mapped would keep its file system busy. */
static void copy_code(struct plan *plan, const struct object *object)
{
    ARRAY_FOREACH (window, &plan->windows) {
        copy_original(window->original, object, plan->instructions.items[window->first].address);
        if (window->trampoline)
            copy_original(window->trampoline_original, object, window->trampoline);
    }
    uint8_t *next = plan->code =
        allocated(calloc(plan->instructions.count + 1, LONGEST_INSTRUCTION));
    ARRAY_FOREACH (instruction, &plan->instructions) {
        instruction->bytes = memcpy(next, instruction->bytes, instruction->length);
        next += instruction->length;
    }
}

struct plan *plan_make(const struct object *object, const struct wanted_calls *wanted,
                       char **fallback_reason)
{
    struct planner planner = {.plan = NEW(struct plan), .disassembly = disassembly_make(object)};
    planner.claimed = allocated(calloc(planner.disassembly.instructions.count + 1, 1));
    planner.plan->cp_syscall = planner.disassembly.cp_syscall;

    uint64_t unpatchable = find_sites(&planner, wanted);
    if (!unpatchable)
        unpatchable = find_windows(&planner);
    if (planner.disassembly.ambiguous_syscall)
        *fallback_reason = format_text("has code at %#" PRIx64 " that cannot be told from data",
                                       planner.disassembly.ambiguous_syscall);
    else if (unpatchable)
        *fallback_reason =
            format_text("has a system call near %#" PRIx64 " that cannot be patched", unpatchable);
    else if (planner.plan->sites.count > 0 && object->has_text_relocations)
        *fallback_reason = copy_text("has code that is rewritten as it is loaded");

    free(planner.disassembly.instructions.items);
    free(planner.needed.items);
    free(planner.claimed);
    if (planner.plan->sites.count == 0 || *fallback_reason) {
        plan_free(planner.plan);
        return NULL;
    }
    copy_code(planner.plan, object);
    free(plan_generate(planner.plan, (struct placement){0}, &planner.plan->stubs_size));
    return planner.plan;
}

size_t plan_stubs_size(const struct plan *plan)
{
    return plan->stubs_size;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    free(plan->sites.items);
    free(plan->windows.items);
    free(plan->instructions.items);
    free(plan->code);
    free(plan);
}

static int compare_with_site(const void *key, const void *element)
{
    const uint64_t *address = key;
    const struct syscall_site *site = element;
    return (*address >= site->end) - (*address < site->address);
}

const struct syscall_site *site_at(const struct plan *plan, uint64_t address)
{
    return bsearch(&address, plan->sites.items, plan->sites.count, sizeof(struct syscall_site),
                   compare_with_site);
}

struct call_position plan_position(const struct plan *plan, uint64_t address)
{
    if (plan->cp_syscall && address == plan->cp_syscall)
        return (struct call_position){PHASE_BEFORE_CALL, sizeof(uint64_t)};
    if (plan->cp_syscall && address == plan->cp_syscall + SYSCALL_SIZE)
        return (struct call_position){PHASE_AFTER_CALL, sizeof(uint64_t)};
    const struct syscall_site *site = site_at(plan, address);
    if (site && !site->calls_syscall_cp && !site->moves)
        return (struct call_position){.phase = PHASE_BEFORE_CALL};
    return (struct call_position){.phase = site_at(plan, address - 1) ? PHASE_AFTER_CALL
                                                                      : PHASE_ELSEWHERE};
}
