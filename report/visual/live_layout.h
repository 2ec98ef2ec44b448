#pragma once

#include "report/visual/live_state.h"
#include "report/visual/screen.h"

/* Fills SCREEN, which has a size and no lines, and scrolls STATE to keep its cursor in sight. */
void live_layout(struct screen *screen, struct live_state *state);
