/* The controlling terminal, through ncurses. The contracts are those of live.h. */
#pragma once

#include "report/live/screen.h"

struct terminal;

struct terminal *terminal_open(char **error);
void terminal_close(struct terminal *terminal);
void terminal_resume(struct terminal *terminal);
void terminal_suspend(struct terminal *terminal);
/* -1 while suspended. */
int terminal_descriptor(const struct terminal *terminal);
bool terminal_is_gone(const struct terminal *terminal);

/* An empty screen of the size that the terminal has now. */
struct screen terminal_blank_screen(struct terminal *terminal);
void terminal_draw(const struct screen *screen);

/* A character, one of the KEY_ codes of ncurses, or ERR if none is waiting. */
int terminal_next_key(struct terminal *terminal);
