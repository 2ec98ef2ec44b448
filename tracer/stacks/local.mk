liblattrace_a_SOURCES += tracer/stacks/stacks.c
liblattrace_a_SOURCES += tracer/stacks/cpu.c
liblattrace_a_SOURCES += tracer/stacks/cpu.h
