lattrace_SOURCES += cli/main.c
