liblattrace_a_SOURCES += report/live/live.h

if HAVE_NCURSES
liblattrace_a_SOURCES += \
	report/live/layout.c report/live/layout.h \
	report/live/live.c \
	report/live/screen.c report/live/screen.h \
	report/live/state.c report/live/state.h \
	report/live/terminal.c report/live/terminal.h
else
liblattrace_a_SOURCES += report/live/without_ncurses.c
endif

CLI_TESTS += tests/cli/live.test
