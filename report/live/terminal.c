#include "report/live/terminal.h"

#include "base/tty.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

#undef lines /* term.h has a macro for each capability */

enum { ESCAPE_WAIT_MS = 25, ACCENT_PAIR = 1 };

/* ncurses keeps its state in globals, so there is only one terminal. */
static FILE *tty;
static SCREEN *curses;
static volatile sig_atomic_t shown;
/* A signal handler may not call ncurses, so it restores the terminal from these. */
static struct termios saved_modes;
static char reset_sequence[256];

static void restore_and_die(int signal)
{
    if (shown) {
        tcsetattr(fileno(tty), TCSANOW, &saved_modes);
        UNUSED ssize_t written = write(fileno(tty), reset_sequence, strlen(reset_sequence));
    }
    raise(signal);
}

static const char *capability(const char *name)
{
    const char *sequence = tigetstr(name);
    return sequence ? sequence : "";
}

static void prepare_restore(void)
{
    static const int fatal[] = {SIGQUIT, SIGABRT, SIGSEGV, SIGBUS,  SIGILL,
                                SIGFPE,  SIGALRM, SIGUSR2, SIGXCPU, SIGSYS};
    snprintf(reset_sequence, sizeof reset_sequence, "%s%s%s%s", capability("op"),
             capability("cnorm"), capability("rmkx"), capability("rmcup"));
    const struct sigaction handler = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction old;
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &handler, NULL);
    }
}

static void do_nothing(UNUSED int signal)
{
}

/* A server often lacks the terminfo entry of an ssh client. Returns NULL and sets *ADVICE if no
 * entry can move the cursor. */
static const char *drawable_type(const char **advice)
{
    const char *const types[] = {getenv("TERM"), "xterm", "vt100"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        int status;
        if (!types[i] || setupterm(types[i], fileno(tty), &status) != OK)
            continue;
        bool places_cursor = *capability("cup");
        del_curterm(cur_term);
        *advice = "set TERM";
        return places_cursor ? types[i] : NULL;
    }
    *advice = "install ncurses-base, set TERMINFO";
    return NULL;
}

/* ncurses takes over these signals unless it finds them handled. */
static void start_curses(const char *type)
{
    static const int owned_by_caller[] = {SIGINT, SIGTERM, SIGTSTP, SIGWINCH};
    struct sigaction saved[COUNT_OF(owned_by_caller)];
    for (size_t i = 0; i < COUNT_OF(owned_by_caller); i++)
        sigaction(owned_by_caller[i], &(struct sigaction){.sa_handler = do_nothing}, &saved[i]);
    curses = newterm(type, tty, tty);
    for (size_t i = 0; i < COUNT_OF(owned_by_caller); i++)
        sigaction(owned_by_caller[i], &saved[i], NULL);
}

static void configure_curses(void)
{
    cbreak();
    noecho();
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_WAIT_MS);
    typeahead(-1);
    curs_set(0);
    if (colour_is_allowed() && start_color() == OK && use_default_colors() == OK)
        init_pair(ACCENT_PAIR, COLOR_CYAN, -1);
}

char *terminal_open(void)
{
    if (!(tty = fopen("/dev/tty", "r+e")))
        return copy_text("--live needs a terminal: use ssh -t, or --every 1s in its place");
    setlocale(LC_CTYPE, "");
    const char *advice, *type = drawable_type(&advice);
    if (type)
        start_curses(type);
    if (!type || !curses) {
        fclose(tty);
        return format_text("--live cannot draw on a terminal of type '%s': %s, or use --every 1s",
                           getenv("TERM") ?: "", advice);
    }
    configure_curses();
    endwin();
    return NULL;
}

void terminal_close(void)
{
    terminal_suspend();
    delscreen(curses);
    fclose(tty);
}

void terminal_resume(void)
{
    if (!is_in_foreground(fileno(tty))) {
        shown = false;
        return;
    }
    if (!shown) {
        prepare_restore();
        tcgetattr(fileno(tty), &saved_modes);
        shown = true;
    }
    /* After a SIGSTOP the shell has had the terminal, though the view was never suspended. */
    reset_prog_mode();
    keypad(stdscr, TRUE);
    clearok(curscr, TRUE);
}

void terminal_suspend(void)
{
    if (shown)
        endwin();
    shown = false;
}

int terminal_descriptor(void)
{
    return shown ? fileno(tty) : -1;
}

bool terminal_is_gone(void)
{
    struct pollfd state = {.fd = fileno(tty)};
    return poll(&state, 1, 0) > 0;
}

struct screen terminal_blank_screen(void)
{
    struct winsize size;
    if (ioctl(fileno(tty), TIOCGWINSZ, &size) == 0 && is_term_resized(size.ws_row, size.ws_col)) {
        resize_term(size.ws_row, size.ws_col);
        clearok(curscr, TRUE);
    }
    return (struct screen){.width = COLS, .height = LINES};
}

static void draw_line(int y, const struct screen_line *line)
{
    static const attr_t attributes[] = {[SCREEN_PLAIN] = A_NORMAL,
                                        [SCREEN_STRONG] = A_BOLD,
                                        [SCREEN_FAINT] = A_DIM,
                                        [SCREEN_HEADING] = A_BOLD,
                                        [SCREEN_SELECTED] = A_REVERSE};
    move(y, 0);
    /* A line that wraps spills into the next, which is drawn after it. */
    clrtoeol();
    addstr(line->text);
    mvchgat(y, 0, -1, attributes[line->style], line->style == SCREEN_HEADING ? ACCENT_PAIR : 0,
            NULL);
    if (line->mark_width)
        mvchgat(y, line->mark_column, line->mark_width, A_REVERSE, ACCENT_PAIR, NULL);
}

void terminal_draw(const struct screen *screen)
{
    erase();
    for (size_t y = 0; y < MIN(screen->lines.count, screen->height); y++)
        draw_line(y, &screen->lines.items[y]);
    refresh();
}
