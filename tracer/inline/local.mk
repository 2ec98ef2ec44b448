liblattrace_a_SOURCES += tracer/inline/inline.c
