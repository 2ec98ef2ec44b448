/* Tells a wait for a lock from a wait for work, by the functions that led to a futex call. */
#pragma once

#include "tracer/observers/stacks/unwinder.h"

/* WAIT_BLOCKED, WAIT_IDLE or WAIT_UNCLEAR. Names the frames, which can take long. */
enum wait_class judge_wait(const struct stack *stack);

/* Runs judge_wait on a thread of its own, and caches the results for the engine's thread. */
struct wait_judge;

struct wait_judge *wait_judge_new(void);
/* Does not wait for the thread. It takes over UNWINDER, whose stacks that may still be naming. */
void wait_judge_end(struct wait_judge *judge, struct unwinder *unwinder);

/* Never waits: a stack is WAIT_UNCLEAR until it has been judged, so ask when a wait begins too. */
enum wait_class wait_judge_ask(struct wait_judge *judge, const struct stack *stack);
