lattrace_SOURCES += \
	cli/collector.c cli/collector.h \
	cli/conflicts.c \
	cli/console.c cli/console.h \
	cli/destination.c cli/destination.h \
	cli/job.c cli/job.h \
	cli/load.c cli/load.h \
	cli/main.c \
	cli/option_table.c cli/option_table.h \
	cli/options.c cli/options.h \
	cli/output_file.c cli/output_file.h \
	cli/outputs.c cli/outputs.h \
	cli/session.c cli/session.h \
	cli/shutdown.c \
	cli/stream.c cli/stream.h \
	cli/trace.c

# Unit tests and fuzzers link these too.
liblattrace_a_SOURCES += cli/values.c cli/values.h

dist_man_MANS = cli/lattrace.1

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = cli/completion/lattrace

UNIT_TESTS += tests/unit/values
CLI_TESTS += tests/cli/options.test tests/cli/outputs.test tests/cli/job.test tests/cli/manual.test
FIXTURES += tests/fixtures/cli_target tests/fixtures/on_terminal
tests/fixtures/on_terminal: FIXTURE_LIBS = -lutil
