/* Rules for x86 code that has no unwind tables, such as musl, Go and stubs in assembly, from
 * following its instructions to a return. */
#pragma once

#include "tracer/observers/stacks/rule.h"

/* Always false without Zydis. IN_CALLEE says that IP is a return address. */
bool epilogue_find(struct pages *pages, const struct architecture *architecture, uint64_t ip,
                   bool in_callee, struct rule *rule);
