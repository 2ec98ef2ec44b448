#pragma once

#include "report/live/screen.h"
#include "report/live/state.h"

/* Fills SCREEN, which has a size and no lines, and scrolls STATE to keep its cursor in sight. */
void live_layout(struct screen *screen, struct live_state *state);
