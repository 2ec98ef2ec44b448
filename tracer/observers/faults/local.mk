liblattrace_a_SOURCES += \
	%D%/fault_feed.c %D%/fault_feed.h \
	%D%/faults.c \
	%D%/regions.c %D%/regions.h

FIXTURES += tests/fixtures/faulter
CLI_TESTS += tests/cli/faults.test
UNIT_TESTS += tests/unit/regions
BENCHMARKS += bench/faults.sh
dist_doc_DATA += docs/faults-and-wakeups.md
