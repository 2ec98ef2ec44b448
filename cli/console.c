#include "cli/console.h"

#include "base/text.h"
#include "base/tty.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ERASE_TO_END_OF_LINE "\033[K"

static char *format_message(const char *format, va_list arguments)
{
    AUTO_FREE char *raw = vformat_text(format, arguments);
    AUTO_FREE char *escaped = escape_text(raw);
    return format_text("lattrace: %s\n", escaped);
}

char *format_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = format_message(format, arguments);
    va_end(arguments);
    return message;
}

void print_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = format_message(format, arguments);
    va_end(arguments);
    fputs(message, stderr);
}

static void put(struct console *console, char *text)
{
    stream_write(console->stream, text, strlen(text));
}

static void queue_message(struct console *console, char *message)
{
    console_clear_status(console);
    if (console->holding)
        ARRAY_PUSH(&console->held, message);
    else
        put(console, message);
}

void console_notice(struct console *console, const char *format, ...)
{
    if (console->quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    queue_message(console, format_message(format, arguments));
    va_end(arguments);
}

void console_error(struct console *console, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    queue_message(console, format_message(format, arguments));
    va_end(arguments);
}

void console_warning(struct console *console, const char *text)
{
    queue_message(console, format_text("lattrace: %s\n", text));
}

void console_show_status(struct console *console, const char *text)
{
    if (console->quiet || console->holding || !is_capable_terminal(STDERR_FILENO) ||
        !is_in_foreground(STDERR_FILENO) || stream_status(console->stream).backlog)
        return;
    /* A line that wraps cannot be rewritten. Two columns are left for the echo of Ctrl-C. */
    int columns = terminal_columns(STDERR_FILENO);
    int width = (columns ? MAX(columns, 3) : 80) - 3;
    put(console, format_text("\r%.*s" ERASE_TO_END_OF_LINE, width, text));
    console->shows_status = true;
}

void console_clear_status(struct console *console)
{
    if (console->shows_status)
        put(console, copy_text("\r" ERASE_TO_END_OF_LINE));
    console->shows_status = false;
}

void console_hold(struct console *console)
{
    console->holding = true;
}

void console_release(struct console *console)
{
    console->holding = false;
    ARRAY_FOREACH (message, &console->held)
        put(console, *message);
    free(console->held.items);
    memset(&console->held, 0, sizeof console->held);
}
