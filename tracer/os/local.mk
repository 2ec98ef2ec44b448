liblattrace_a_SOURCES += \
	%D%/descriptor.c %D%/descriptor.h \
	%D%/family.c %D%/family.h \
	%D%/host_facts.c %D%/host_facts.h \
	%D%/interruptible.c %D%/interruptible.h \
	%D%/last_run.c %D%/last_run.h \
	%D%/maps.c %D%/maps.h \
	%D%/memory.c %D%/memory.h \
	%D%/perf_ring.c %D%/perf_ring.h \
	%D%/proc.c %D%/proc.h \
	%D%/range_map.c %D%/range_map.h \
	%D%/refusal.c %D%/refusal.h \
	%D%/shortage.c %D%/shortage.h \
	%D%/signals.h \
	%D%/target_file.c %D%/target_file.h \
	%D%/worker.c %D%/worker.h

UNIT_TESTS += tests/unit/refusal
CLI_TESTS += tests/cli/limits.test tests/cli/refusals.test
