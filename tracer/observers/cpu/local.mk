liblattrace_a_SOURCES += \
	%D%/busy_threads.c %D%/busy_threads.h \
	%D%/by_perf.c %D%/by_perf.h \
	%D%/by_stop.c %D%/by_stop.h \
	%D%/cpu.c %D%/cpu.h \
	%D%/oncpu_state.c %D%/oncpu_state.h \
	%D%/sampler.h

FIXTURES += tests/fixtures/burner
CLI_TESTS += tests/cli/cpu.test
BENCHMARKS += bench/cpu.sh
