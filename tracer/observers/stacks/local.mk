liblattrace_a_SOURCES += \
	%D%/address_space.c %D%/address_space.h \
	%D%/by_guess.c %D%/by_libunwind.c %D%/step.h \
	%D%/debug_file.h %D%/elf_file.h %D%/elf_symbols.h \
	%D%/image.c %D%/image.h \
	%D%/module.c %D%/module.h \
	%D%/pages.c %D%/pages.h \
	%D%/perf_map.c %D%/perf_map.h \
	%D%/registers.c %D%/registers.h \
	%D%/stacks.c \
	%D%/store.c %D%/store.h \
	%D%/symbols.c %D%/symbols.h \
	%D%/unwinder.c %D%/unwinder.h \
	%D%/upt_handle.c %D%/upt_handle.h \
	%D%/waits.c %D%/waits.h
if HAVE_LIBDW
liblattrace_a_SOURCES += %D%/by_libdw.c %D%/debug_file.c %D%/elf_symbols.c %D%/go_symbols.c
else
liblattrace_a_SOURCES += %D%/without_libdw.c
endif

FIXTURES += tests/fixtures/callers
tests/fixtures/callers: FIXTURE_LIBS = -ldl
OTHER_FIXTURES += tests/fixtures/plugin-red.so tests/fixtures/plugin-tan.so
tests/fixtures/plugin-%.so: tests/fixtures/plugin.c
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && \
	$(FIXTURE_CC) -shared -fPIC -Wl,--build-id -DHIDDEN=$*_work -o $@ $<
EXTRA_DIST += tests/fixtures/plugin.c

CLI_TESTS += tests/cli/stacks.test
UNIT_TESTS += tests/unit/stack_store
BENCHMARKS += bench/stacks.sh
dist_doc_DATA += docs/stacks.md
