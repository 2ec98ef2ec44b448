/* What PTRACE_INTERRUPT does to a call that is under way. An ignored signal does the same, since it
 * wakes a thread that is traced. */
#pragma once

#include "tracer/policy/state.h"

/* From least to most harm. */
enum interrupt_effect {
    EFFECT_UNKNOWN, /* not yet worked out */
    EFFECT_NONE,    /* the kernel or restart.c runs it again, and nothing shows */
    /* Likewise, but its timeout begins again. lattrace can make up for that only while it stays. */
    EFFECT_RENEWS_TIMEOUT,
    EFFECT_FAILS_REQUEST, /* a file system or a driver may give up, with EINTR */
    EFFECT_CUTS_SHORT,    /* it returns early, with what it has so far */
};

struct interruption {
    enum interrupt_effect effect;
    int64_t timeout_ns; /* if relative: 0 for none; or UNMEASURED */
    int64_t timeout_result;
    int64_t whole_result; /* for EFFECT_CUTS_SHORT: a smaller one is short; or 0 if not known */
};

struct interruption interruption_of(const struct thread *thread, const struct call *call);

/* The effect on the thread's current call, which it must have. */
enum interrupt_effect current_interrupt_effect(const struct thread *thread);

/* Whether the thread is known to be in a call that must be left alone just now. */
bool interrupt_would_harm(const struct thread *thread);
