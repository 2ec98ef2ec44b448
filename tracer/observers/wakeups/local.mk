liblattrace_a_SOURCES += \
	%D%/cause_worker.c %D%/cause_worker.h \
	%D%/cgroup.c %D%/cgroup.h \
	%D%/deadline.c %D%/deadline.h \
	%D%/proc_snapshot.c %D%/proc_snapshot.h \
	%D%/suspects.c %D%/suspects.h \
	%D%/switch_log.c %D%/switch_log.h \
	%D%/timerfd.c %D%/timerfd.h \
	%D%/waits.c %D%/waits.h \
	%D%/wakeups.c

FIXTURES += tests/fixtures/timed_waits
UNIT_TESTS += tests/unit/suspects
CLI_TESTS += tests/cli/wakeups.test
BENCHMARKS += bench/wakeups.sh
