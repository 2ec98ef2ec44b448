/* What lattrace says on stderr, apart from reports. Messages are raw text, and are escaped here. */
#pragma once

#include "base/memory.h"
#include "cli/stream.h"

/* The line that print_error would print. */
char *format_error(const char *format, ...) PRINTF_LIKE(1);
/* Blocks on stderr, so use it only while no process is traced. */
void print_error(const char *format, ...) PRINTF_LIKE(1);

/* The console functions never block. */
struct console {
    struct stream *stream;
    bool quiet;
    bool shows_status;
    bool holding;
    ARRAY_OF(char *) held;
};

/* Left out under -q. */
void console_notice(struct console *console, const char *format, ...) PRINTF_LIKE(2);
void console_error(struct console *console, const char *format, ...) PRINTF_LIKE(2);
/* TEXT has been escaped already. */
void console_warning(struct console *console, const char *text);

/* One line that is rewritten in place, if stderr is a terminal. */
void console_show_status(struct console *console, const char *text);
void console_clear_status(struct console *console);

/* Between these two, messages are queued, since the live view has the screen. */
void console_hold(struct console *console);
void console_release(struct console *console);
