/* The controlling terminal, through ncurses. The contracts are those of live.h. */
#pragma once

#include "report/live/screen.h"

/* Returns NULL, or an error for the caller to free. */
char *terminal_open(void);
void terminal_close(void);
void terminal_resume(void);
void terminal_suspend(void);
/* -1 while suspended. */
int terminal_descriptor(void);
bool terminal_is_gone(void);

/* An empty screen of the size that the terminal has now. */
struct screen terminal_blank_screen(void);
void terminal_draw(const struct screen *screen);
