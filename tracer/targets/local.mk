liblattrace_a_SOURCES += tracer/targets/targets.c
