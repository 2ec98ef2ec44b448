liblattrace_a_SOURCES += tracer/wakeups/census.c tracer/wakeups/census.h
liblattrace_a_SOURCES += tracer/wakeups/cgroup.c tracer/wakeups/cgroup.h
liblattrace_a_SOURCES += tracer/wakeups/deadline.c tracer/wakeups/deadline.h
liblattrace_a_SOURCES += tracer/wakeups/inquiry.c tracer/wakeups/inquiry.h
liblattrace_a_SOURCES += tracer/wakeups/sparing.c tracer/wakeups/sparing.h
liblattrace_a_SOURCES += tracer/wakeups/suspects.c tracer/wakeups/suspects.h
liblattrace_a_SOURCES += tracer/wakeups/switch_log.c tracer/wakeups/switch_log.h
liblattrace_a_SOURCES += tracer/wakeups/timerfd.c tracer/wakeups/timerfd.h
liblattrace_a_SOURCES += tracer/wakeups/waits.c tracer/wakeups/waits.h
liblattrace_a_SOURCES += tracer/wakeups/wakeups.c

FIXTURES += tests/fixtures/latecomer
UNIT_TESTS += tests/unit/suspects
CLI_TESTS += tests/cli/wakeups.test
BENCHMARKS += bench/wakeups.sh
