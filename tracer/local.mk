liblattrace_a_SOURCES += \
	%D%/options.h \
	%D%/tracer.c %D%/tracer.h

include %D%/os/local.mk
include %D%/core/local.mk
include %D%/policy/local.mk
include %D%/backends/ptrace/local.mk
include %D%/backends/inline/local.mk
include %D%/observers/targets/local.mk
include %D%/observers/stacks/local.mk
include %D%/observers/cpu/local.mk
include %D%/observers/faults/local.mk
include %D%/observers/wakeups/local.mk
include %D%/doctor/local.mk

CLI_TESTS += tests/cli/attach.test tests/cli/counts.test tests/cli/filter.test \
	tests/cli/harm.test tests/cli/launch.test tests/cli/torture.test \
	tests/cli/clocks.test tests/cli/soak.test
BENCHMARKS += bench/stops.sh bench/truth.sh bench/servers.sh
FIXTURES += tests/fixtures/harm_checker tests/fixtures/sandboxed tests/fixtures/torture \
	tests/fixtures/selftimed tests/fixtures/workload
FIXTURES += tests/fixtures/fuse_server tests/fixtures/fuse_client
tests/fixtures/fuse_client: FIXTURE_LIBS = -ldl
CLI_TESTS += tests/cli/hung.test
EXTRA_DIST += tests/cli/fuse.sh tests/fixtures/Soak.java tests/fixtures/tasks.h \
	tests/fixtures/blocking_calls.h
tests/fixtures/harm_checker tests/fixtures/harm_checker32: tests/fixtures/blocking_calls.h

# Tests skip these where there is no 32-bit C library.
NARROW_FIXTURES = tests/fixtures/harm_checker32 tests/fixtures/workload32
OTHER_FIXTURES += $(NARROW_FIXTURES)
$(NARROW_FIXTURES): %32: %.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && { $(FIXTURE_CC) -m32 -static -o $@ $< 2>/dev/null || : >$@; }

.PHONY: soak torture
torture: all tests/fixtures/torture
	BUILD_DIR='$(abs_builddir)' TORTURE_ROUNDS=10000 $(srcdir)/tests/cli/torture.test

# SOAK_JOBS=1 runs the programs one at a time.
SOAK_JOBS = 0
soak: all tests/fixtures/cli_target
	grep -o '^test_[a-z_]*' $(srcdir)/tests/cli/soak.test | BUILD_DIR='$(abs_builddir)' \
	    SOAK_SECONDS=600 xargs -n 1 -P $(SOAK_JOBS) $(srcdir)/tests/cli/soak.test

dist_doc_DATA += NEWS README README.md docs/architecture.md docs/performance.md docs/safety.md
