liblattrace_a_SOURCES += \
	tracer/observer.h tracer/options.h \
	tracer/timeout.c tracer/timeout.h \
	tracer/tracer.c tracer/tracer.h \
	tracer/clock/calibrate.c tracer/clock/calibrate.h \
	tracer/clock/stopwatch.c tracer/clock/stopwatch.h \
	tracer/proc/borrow.c tracer/proc/borrow.h \
	tracer/proc/family.c tracer/proc/family.h \
	tracer/proc/maps.c tracer/proc/maps.h \
	tracer/proc/memory.c tracer/proc/memory.h \
	tracer/proc/proc.c tracer/proc/proc.h \
	tracer/ptrace/attach.c tracer/ptrace/attach.h \
	tracer/ptrace/budget.c tracer/ptrace/budget.h \
	tracer/ptrace/calls.c tracer/ptrace/calls.h \
	tracer/ptrace/doorbell.c tracer/ptrace/doorbell.h \
	tracer/ptrace/engine.c tracer/ptrace/engine.h \
	tracer/ptrace/estimate.c tracer/ptrace/estimate.h \
	tracer/ptrace/filter.c tracer/ptrace/filter.h \
	tracer/ptrace/hold.c tracer/ptrace/hold.h \
	tracer/ptrace/launch.c tracer/ptrace/launch.h \
	tracer/ptrace/leave.c tracer/ptrace/leave.h \
	tracer/ptrace/lifecycle.c tracer/ptrace/lifecycle.h \
	tracer/ptrace/own_filter.c tracer/ptrace/own_filter.h \
	tracer/ptrace/pause.c tracer/ptrace/pause.h \
	tracer/ptrace/poll.c tracer/ptrace/poll.h \
	tracer/ptrace/repair.c tracer/ptrace/repair.h \
	tracer/ptrace/socket_timeout.c tracer/ptrace/socket_timeout.h \
	tracer/ptrace/spans.c tracer/ptrace/spans.h \
	tracer/ptrace/stops.c tracer/ptrace/stops.h \
	tracer/ptrace/tasks.c tracer/ptrace/tasks.h \
	tracer/ptrace/transfer.c tracer/ptrace/transfer.h \
	tracer/ptrace/usage.c tracer/ptrace/usage.h \
	tracer/ptrace/wait.c tracer/ptrace/wait.h \
	tracer/ptrace/arch.h tracer/ptrace/signals.h
if X86_64
liblattrace_a_SOURCES += tracer/ptrace/arch_x86_64.c
else
liblattrace_a_SOURCES += tracer/ptrace/arch_aarch64.c
endif

CLI_TESTS += tests/cli/attach.test tests/cli/counts.test tests/cli/filter.test \
	tests/cli/harm.test tests/cli/launch.test tests/cli/torture.test \
	tests/cli/clocks.test tests/cli/soak.test
BENCHMARKS += bench/stops.sh bench/truth.sh bench/servers.sh
FIXTURES += tests/fixtures/fragile tests/fixtures/sandboxed tests/fixtures/torture \
	tests/fixtures/selftimed tests/fixtures/workload
EXTRA_DIST += tests/fixtures/Soak.java tests/fixtures/tasks.h

# Tests skip these where there is no 32-bit C library.
NARROW_FIXTURES = tests/fixtures/fragile32 tests/fixtures/workload32
OTHER_FIXTURES += $(NARROW_FIXTURES)
$(NARROW_FIXTURES): %32: %.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && { $(FIXTURE_CC) -m32 -static -o $@ $< 2>/dev/null || : >$@; }

.PHONY: soak torture
torture: all tests/fixtures/torture
	BUILD_DIR='$(abs_builddir)' TORTURE_ROUNDS=10000 $(srcdir)/tests/cli/torture.test

soak: all
	BUILD_DIR='$(abs_builddir)' SOAK_SECONDS=600 $(srcdir)/tests/cli/soak.test

dist_doc_DATA += NEWS README README.md docs/architecture.md docs/performance.md docs/safety.md
