liblattrace_a_SOURCES += tracer/perf/ring.c tracer/perf/ring.h
liblattrace_a_SOURCES += tracer/perf/faults.c
liblattrace_a_SOURCES += tracer/perf/wakeups.c
