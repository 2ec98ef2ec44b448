liblattrace_a_SOURCES += tracer/perf/fault_feed.c tracer/perf/fault_feed.h
liblattrace_a_SOURCES += tracer/perf/faults.c
liblattrace_a_SOURCES += tracer/perf/regions.c tracer/perf/regions.h
liblattrace_a_SOURCES += tracer/perf/ring.c tracer/perf/ring.h

FIXTURES += tests/fixtures/faulter
CLI_TESTS += tests/cli/faults.test
UNIT_TESTS += tests/unit/regions
BENCHMARKS += bench/faults.sh
dist_doc_DATA += docs/faults-and-wakeups.md

include tracer/wakeups/local.mk
