liblattrace_a_SOURCES += \
	tracer/stacks/by_perf.c \
	tracer/stacks/by_perf.h \
	tracer/stacks/by_stop.c \
	tracer/stacks/by_stop.h \
	tracer/stacks/cpu.c \
	tracer/stacks/cpu.h \
	tracer/stacks/debug_file.h \
	tracer/stacks/demangle.c \
	tracer/stacks/demangle.h \
	tracer/stacks/elf_file.h \
	tracer/stacks/elf_symbols.h \
	tracer/stacks/epilogue.c \
	tracer/stacks/epilogue.h \
	tracer/stacks/file_table.h \
	tracer/stacks/files.h \
	tracer/stacks/go_symbols.h \
	tracer/stacks/guard.c \
	tracer/stacks/guard.h \
	tracer/stacks/image.c \
	tracer/stacks/image.h \
	tracer/stacks/loaded_table.c \
	tracer/stacks/loaded_table.h \
	tracer/stacks/module.c \
	tracer/stacks/module.h \
	tracer/stacks/pages.c \
	tracer/stacks/pages.h \
	tracer/stacks/perf_map.c \
	tracer/stacks/perf_map.h \
	tracer/stacks/presence.c \
	tracer/stacks/presence.h \
	tracer/stacks/registers.c \
	tracer/stacks/registers.h \
	tracer/stacks/roster.c \
	tracer/stacks/roster.h \
	tracer/stacks/rule.c \
	tracer/stacks/rule.h \
	tracer/stacks/sampler.h \
	tracer/stacks/space.c \
	tracer/stacks/space.h \
	tracer/stacks/stacks.c \
	tracer/stacks/store.c \
	tracer/stacks/store.h \
	tracer/stacks/symbols.c \
	tracer/stacks/symbols.h \
	tracer/stacks/unwinder.c \
	tracer/stacks/unwinder.h \
	tracer/stacks/waits.c \
	tracer/stacks/waits.h
if HAVE_LIBDW
liblattrace_a_SOURCES += \
	tracer/stacks/debug_file.c \
	tracer/stacks/elf_symbols.c \
	tracer/stacks/file_table.c \
	tracer/stacks/go_symbols.c
else
liblattrace_a_SOURCES += tracer/stacks/without_libdw.c
endif

FIXTURES += tests/fixtures/burner tests/fixtures/callers
tests/fixtures/callers: FIXTURE_LIBS = -ldl
OTHER_FIXTURES += tests/fixtures/plugin-red.so tests/fixtures/plugin-tan.so
tests/fixtures/plugin-%.so: tests/fixtures/plugin.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && \
	$(FIXTURE_CC) -shared -fPIC -Wl,--build-id -DHIDDEN=$*_work -o $@ $<
EXTRA_DIST += tests/fixtures/plugin.c

CLI_TESTS += tests/cli/cpu.test tests/cli/stacks.test
UNIT_TESTS += tests/unit/stack_store
BENCHMARKS += bench/cpu.sh bench/stacks.sh
dist_doc_DATA += docs/stacks.md
