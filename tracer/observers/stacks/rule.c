#include "tracer/observers/stacks/rule.h"

#include <string.h>

struct formula formula_of_slot(enum slot slot)
{
    return (struct formula){.slot = slot};
}

struct formula formula_plus(struct formula formula, int64_t offset)
{
    int32_t *last = &formula.offsets[formula.loads];
    return __builtin_add_overflow(*last, offset, last) ? formula_of_slot(SLOT_COUNT) : formula;
}

struct formula formula_load(struct formula address)
{
    return address.loads++ < FORMULA_MAX_LOADS ? address : formula_of_slot(SLOT_COUNT);
}

bool formula_equals(const struct formula *left, const struct formula *right)
{
    return left->slot == right->slot && left->loads == right->loads &&
           memcmp(left->offsets, right->offsets, sizeof left->offsets) == 0;
}

struct rule rule_of_outermost_frame(void)
{
    struct rule rule = {.guessed = true};
    for (enum slot slot = SLOT_IP; slot < SLOT_COUNT; slot++)
        rule.caller[slot] = formula_of_slot(SLOT_COUNT);
    return rule;
}

struct rule rule_of_frame_pointer(const struct architecture *architecture)
{
    struct formula frame = formula_of_slot(SLOT_FP);
    struct rule rule = rule_of_outermost_frame();
    rule.caller[SLOT_IP] = formula_load(formula_plus(frame, architecture->word_size));
    rule.caller[SLOT_SP] = formula_plus(frame, 2 * architecture->word_size);
    rule.caller[SLOT_FP] = formula_load(frame);
    return rule;
}

static uint64_t evaluate(const struct formula *formula, const struct registers *registers,
                         struct pages *pages)
{
    if (formula->slot == SLOT_COUNT)
        return 0;
    uint64_t value = registers->values[formula->slot] + formula->offsets[0];
    for (unsigned load = 1; load <= formula->loads; load++) {
        uint64_t word = 0;
        if (!pages_read_stack(pages, value, &word, registers->architecture->word_size))
            return 0;
        value = word + formula->offsets[load];
    }
    return value;
}

/* Tables go on listing a register as saved after an epilogue has popped it, at a place that is now
 * below the stack pointer and so missing from a copy. */
static bool is_already_restored(const struct formula *formula, const struct pages *pages)
{
    return pages->stack.bytes && formula->slot == SLOT_SP && formula->loads == 1 &&
           formula->offsets[0] < 0;
}

struct registers rule_apply(const struct rule *rule, const struct registers *registers,
                            struct pages *pages)
{
    struct registers caller = {.architecture = registers->architecture, .call_number = -1};
    for (enum slot slot = SLOT_IP; slot < SLOT_COUNT; slot++)
        caller.values[slot] = is_already_restored(&rule->caller[slot], pages)
                                  ? registers->values[slot]
                                  : evaluate(&rule->caller[slot], registers, pages);
    caller.values[SLOT_IP] &= caller.architecture->code_address_mask;
    return caller;
}
