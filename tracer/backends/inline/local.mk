# Keeps config.h from including a C header in assembly code.
AM_CCASFLAGS = -DHAVE_C_STATIC_ASSERT

liblattrace_a_SOURCES += %D%/host.h

if HAVE_ZYDIS
liblattrace_a_SOURCES += \
	%D%/analysis.c %D%/analysis.h \
	%D%/closes.c %D%/closes.h \
	%D%/code_scan.c %D%/code_scan.h \
	%D%/eligibility.c %D%/eligibility.h \
	%D%/host.c \
	%D%/injection.h \
	%D%/inline.c \
	%D%/inline_process.c %D%/inline_process.h \
	%D%/install.c \
	%D%/layout.h \
	%D%/machine.h \
	%D%/new_code.c \
	%D%/object.c %D%/object.h \
	%D%/recorded_calls.c %D%/recorded_calls.h \
	%D%/patch_session.c %D%/patch_session.h \
	%D%/patch_set.c %D%/patch_set.h \
	%D%/reader.c %D%/reader.h \
	%D%/remove.c \
	%D%/ring.c %D%/ring.h \
	%D%/signals.c \
	%D%/stubs.c %D%/stubs.h \
	%D%/ticks.c %D%/ticks.h \
	%D%/x86_64/branch_targets.c \
	%D%/x86_64/disassembly.c %D%/x86_64/disassembly.h \
	%D%/x86_64/generate.c \
	%D%/x86_64/injection.c \
	%D%/x86_64/instruction.c %D%/x86_64/instruction.h \
	%D%/x86_64/plan.c %D%/x86_64/plan.h \
	%D%/x86_64/probes.S %D%/x86_64/probes.h \
	%D%/x86_64/registers.h \
	%D%/x86_64/threads.c

CLI_TESTS += tests/cli/inline.test
BENCHMARKS += bench/inline.sh
FIXTURES += tests/fixtures/inline_bench tests/fixtures/inline_target tests/fixtures/stub_checker
OTHER_FIXTURES += tests/fixtures/inline_target_static tests/fixtures/inline_library.so \
	tests/fixtures/awkward.so tests/fixtures/unpatchable.so tests/fixtures/kill_at_step.so
UNIT_TESTS += tests/unit/inline_plan tests/unit/inline_ring
else
liblattrace_a_SOURCES += %D%/unsupported.c
endif

dist_doc_DATA += docs/inline.md
# Also those that this configuration does not use.
EXTRA_DIST += bench/inline.sh tests/cli/inline.test tests/fixtures/inline_bench.c \
	tests/fixtures/inline_library.c tests/fixtures/inline_target.c \
	tests/fixtures/kill_at_step.c tests/fixtures/stub_checker.c

tests/fixtures/inline_target tests/fixtures/stub_checker: FIXTURE_LIBS = -ldl
tests/fixtures/stub_checker: FIXTURE_FLAGS = -fexceptions
tests/fixtures/inline_target_static: tests/fixtures/inline_target.c tests/fixtures/fixture.h \
		tests/fixtures/tasks.h
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FIXTURE_CC) -static -s -DNO_LOADER -o $@ $<
tests/fixtures/unpatchable.so: FIXTURE_FLAGS = -DUNPATCHABLE
tests/fixtures/awkward.so: FIXTURE_FLAGS = -DAWKWARD
tests/fixtures/inline_library.so tests/fixtures/awkward.so tests/fixtures/unpatchable.so: \
		tests/fixtures/inline_library.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FIXTURE_CC) -shared -fPIC -o $@ $<
tests/fixtures/kill_at_step.so: tests/fixtures/kill_at_step.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FIXTURE_CC) -shared -fPIC -o $@ $< -ldl
