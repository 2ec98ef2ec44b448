# Keeps config.h from including a C header in assembly code.
AM_CCASFLAGS = -DHAVE_C_STATIC_ASSERT

if HAVE_ZYDIS
liblattrace_a_SOURCES += \
	tracer/inline/closes.c tracer/inline/closes.h \
	tracer/inline/injection.h \
	tracer/inline/inline.c \
	tracer/inline/install.c \
	tracer/inline/layout.h \
	tracer/inline/machine.h \
	tracer/inline/object.c tracer/inline/object.h \
	tracer/inline/obstacles.c tracer/inline/obstacles.h \
	tracer/inline/pairing.c tracer/inline/pairing.h \
	tracer/inline/patching.c tracer/inline/patching.h \
	tracer/inline/reader.c tracer/inline/reader.h \
	tracer/inline/remove.c \
	tracer/inline/ring.c tracer/inline/ring.h \
	tracer/inline/signals.c \
	tracer/inline/stubs.c tracer/inline/stubs.h \
	tracer/inline/subject.c tracer/inline/subject.h \
	tracer/inline/survey.c tracer/inline/survey.h \
	tracer/inline/ticks.c tracer/inline/ticks.h \
	tracer/inline/worksite.c tracer/inline/worksite.h \
	tracer/inline/x86_64/entrances.c \
	tracer/inline/x86_64/generate.c \
	tracer/inline/x86_64/injection.c \
	tracer/inline/x86_64/instruction.c tracer/inline/x86_64/instruction.h \
	tracer/inline/x86_64/listing.c tracer/inline/x86_64/listing.h \
	tracer/inline/x86_64/plan.c tracer/inline/x86_64/plan.h \
	tracer/inline/x86_64/probes.S tracer/inline/x86_64/probes.h \
	tracer/inline/x86_64/registers.h \
	tracer/inline/x86_64/threads.c

CLI_TESTS += tests/cli/inline.test
BENCHMARKS += bench/inline.sh
FIXTURES += tests/fixtures/probed tests/fixtures/stopwatch tests/fixtures/vigilant
OTHER_FIXTURES += tests/fixtures/probed_static tests/fixtures/probed_library.so \
	tests/fixtures/awkward.so tests/fixtures/unpatchable.so tests/fixtures/fuse.so
UNIT_TESTS += tests/unit/inline_plan tests/unit/inline_ring
else
liblattrace_a_SOURCES += tracer/inline/unsupported.c
endif

dist_doc_DATA += docs/inline.md
# Also those that this configuration does not use.
EXTRA_DIST += bench/inline.sh tests/cli/inline.test tests/fixtures/fuse.c tests/fixtures/probed.c \
	tests/fixtures/probed_library.c tests/fixtures/stopwatch.c tests/fixtures/vigilant.c

tests/fixtures/probed tests/fixtures/vigilant: FIXTURE_LIBS = -ldl
tests/fixtures/vigilant: FIXTURE_FLAGS = -fexceptions
tests/fixtures/probed_static: tests/fixtures/probed.c tests/fixtures/fixture.h
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FIXTURE_CC) -static -s -DNO_LOADER -o $@ $<
tests/fixtures/unpatchable.so: FIXTURE_FLAGS = -DUNPATCHABLE
tests/fixtures/awkward.so: FIXTURE_FLAGS = -DAWKWARD
tests/fixtures/probed_library.so tests/fixtures/awkward.so tests/fixtures/unpatchable.so: \
		tests/fixtures/probed_library.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FIXTURE_CC) -shared -fPIC -o $@ $<
tests/fixtures/fuse.so: tests/fixtures/fuse.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FIXTURE_CC) -shared -fPIC -o $@ $< -ldl
