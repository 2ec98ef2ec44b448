#include "base/tty.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool is_capable_terminal(int descriptor)
{
    const char *type = getenv("TERM");
    return isatty(descriptor) && !(type && strcmp(type, "dumb") == 0);
}

int terminal_columns(int descriptor)
{
    struct winsize size = {0};
    ioctl(descriptor, TIOCGWINSZ, &size);
    return size.ws_col;
}

bool is_in_foreground(int descriptor)
{
    return tcgetpgrp(descriptor) == getpgrp();
}

bool colour_is_allowed(void)
{
    return !*(getenv("NO_COLOR") ?: "");
}
