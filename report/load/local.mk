liblattrace_a_SOURCES += \
	report/load/json_reader.c report/load/json_reader.h \
	report/load/line_buffer.c report/load/line_buffer.h \
	report/load/saved_rows.c \
	report/load/saved_run.c report/load/saved_run.h \
	report/load/slice.h \
	report/load/strace_arguments.c report/load/strace_arguments.h \
	report/load/strace_calls.c report/load/strace_calls.h \
	report/load/strace_clock.c report/load/strace_clock.h \
	report/load/strace_line.c report/load/strace_line.h \
	report/load/strace_log.c report/load/strace_log.h \
	report/load/strace_targets.c report/load/strace_targets.h \
	report/load/strace_tasks.c report/load/strace_tasks.h \
	report/load/strace_tids.c report/load/strace_tids.h

UNIT_TESTS += tests/unit/strace_log
CLI_TESTS += tests/cli/strace_log.test
BENCHMARKS += bench/strace_log.sh
