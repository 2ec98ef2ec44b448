# Each directory's local.mk adds its sources, tests, benchmarks and documents to these lists.
noinst_LIBRARIES = liblattrace.a
liblattrace_a_SOURCES =
bin_PROGRAMS = lattrace
lattrace_SOURCES =
UNIT_TESTS =
CLI_TESTS =
# FIXTURES are built from the .c file of the same name; OTHER_FIXTURES bring their own rule.
FIXTURES =
OTHER_FIXTURES =
BENCHMARKS =
dist_doc_DATA =
BUILT_SOURCES =
EXTRA_DIST = bootstrap .clang-format
CLEANFILES =
DISTCLEANFILES =
MAINTAINERCLEANFILES =
MOSTLYCLEANDIRS =
MOSTLYCLEANFILES =
noinst_HEADERS =
SUFFIXES =

# WERROR=-Werror reaches our code only, not gnulib's.
WARNINGS = -Wall -Wextra $(WERROR)
AM_CPPFLAGS = -include config.h -I$(top_srcdir) -isystem gnulib -isystem $(top_srcdir)/gnulib \
	$(REQUIRED_CFLAGS) $(LIBDW_CFLAGS) $(NCURSES_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS)
PRODUCT_LIBS = liblattrace.a gnulib/libgnu.a $(REQUIRED_LIBS) $(LIBDW_LIBS) $(LIBIBERTY_LIBS) \
	$(NCURSES_LIBS) $(ZYDIS_LIBS) -lm
lattrace_LDADD = $(PRODUCT_LIBS)

include gnulib/gnulib.mk
gnulib_libgnu_a_CFLAGS += -w

include base/local.mk
include syscalls/local.mk
include tracer/local.mk
include report/local.mk
include report/load/local.mk
include report/visual/local.mk
include cli/local.mk
include tests/local.mk
include tests/fuzz/local.mk
include tests/vm/local.mk
include bench/local.mk
include packaging/local.mk
