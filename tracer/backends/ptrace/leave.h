/* The end of a trace. */
#pragma once

#include "tracer/backends/ptrace/engine.h"

/* Gives observers their last word and delivers the last events. If FOR_NOW, attach() will take up
 * the same processes again. */
void stop_counting(struct engine *engine, bool for_now);

/* Brings tracees to where it is safe to let go. The engine's thread must exit straight after: that
 * is the one way to detach that leaves blocked calls undisturbed. */
void prepare_to_let_go(struct engine *engine);

/* Frees what is known of tracees. Any thread may, once the engine's has ended. */
void forget_tracees(struct engine *engine);
