/* The controlling terminal, through ncurses. The contracts are those of live.h. */
#pragma once

#include "report/visual/screen.h"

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

/* Past the characters. */
enum {
    PRESSED_NOTHING = -1,
    PRESSED_UP = 0x1000,
    PRESSED_DOWN,
    PRESSED_LEFT,
    PRESSED_RIGHT,
    PRESSED_PAGE_UP,
    PRESSED_PAGE_DOWN,
    PRESSED_HOME,
    PRESSED_END,
    PRESSED_ENTER,
    PRESSED_BACK,
};

/* A character, or one of the above. It does not wait. */
int terminal_next_key(struct terminal *terminal);
