AM_DEFAULT_SOURCE_EXT = .c
LDADD = $(PRODUCT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS = $(UNIT_TESTS)
check_DATA = $(FIXTURES) $(OTHER_FIXTURES)

TESTS = $(UNIT_TESTS) $(CLI_TESTS)
TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
LOG_DRIVER = $(TAP_DRIVER)
TEST_LOG_DRIVER = $(TAP_DRIVER)
AM_TESTS_ENVIRONMENT = export CMOCKA_MESSAGE_OUTPUT=TAP BUILD_DIR='$(abs_builddir)';

FIXTURES += tests/fixtures/host_has

# Fixtures stand for other people's programs: no gnulib, no sanitizers.
FIXTURE_CC = $(CC) -std=gnu11 -D_GNU_SOURCE -O2 -g -pthread $(WARNINGS) $(FIXTURE_FLAGS)
$(FIXTURES): %: %.c tests/fixtures/fixture.h
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(FIXTURE_CC) -o $@ $< $(FIXTURE_LIBS)

EXTRA_DIST += $(CLI_TESTS) $(FIXTURES:=.c) tests/cli/lib.sh tests/fixtures/fixture.h tests/unit/unit.h
CLEANFILES += $(FIXTURES) $(OTHER_FIXTURES)
