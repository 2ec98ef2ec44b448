liblattrace_a_SOURCES += \
	%D%/doctor.c %D%/doctor.h \
	%D%/probes.c %D%/probes.h

FIXTURES += tests/fixtures/untraceable tests/fixtures/fail_syscalls
CLI_TESTS += tests/cli/doctor.test
dist_doc_DATA += docs/hosts.md
