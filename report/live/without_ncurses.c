/* Stubs for a build without ncurses. */
#include "base/memory.h"
#include "report/live/live.h"

struct live_view *live_open(UNUSED const struct report_options *options, char **error)
{
    *error = copy_text("--live needs a lattrace built with ncursesw; use --every 1s in its place");
    return NULL;
}

void live_close(UNUSED struct live_view *live)
{
}

void live_resume(UNUSED struct live_view *live)
{
}

void live_suspend(UNUSED struct live_view *live)
{
}

int live_descriptor(UNUSED const struct live_view *live)
{
    return -1;
}

bool live_handle_input(UNUSED struct live_view *live)
{
    return false;
}

void live_show(UNUSED struct live_view *live, UNUSED struct profile *interval)
{
}
