liblattrace_a_SOURCES += \
	%D%/by_perf.c %D%/by_perf.h \
	%D%/by_stop.c %D%/by_stop.h \
	%D%/cpu.c %D%/cpu.h \
	%D%/guard.c %D%/guard.h \
	%D%/presence.c %D%/presence.h \
	%D%/roster.c %D%/roster.h \
	%D%/sampler.h

FIXTURES += tests/fixtures/burner
CLI_TESTS += tests/cli/cpu.test
BENCHMARKS += bench/cpu.sh
