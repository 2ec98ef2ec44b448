liblattrace_a_SOURCES += \
	%D%/address.c %D%/address.h \
	%D%/channels.c %D%/channels.h \
	%D%/constants.c %D%/constants.h \
	%D%/decode.c %D%/decode.h \
	%D%/effects.c %D%/effects.h \
	%D%/holders.c %D%/holders.h \
	%D%/inspector.c %D%/inspector.h \
	%D%/links.c %D%/links.h \
	%D%/look.h \
	%D%/net_tables.c %D%/net_tables.h \
	%D%/notes.c %D%/notes.h \
	%D%/now.c %D%/now.h \
	%D%/places.c %D%/places.h \
	%D%/replay.c %D%/replay.h \
	%D%/sleep.c %D%/sleep.h \
	%D%/sockets.c %D%/sockets.h \
	%D%/targets.c %D%/targets.h \
	%D%/watched.c %D%/watched.h

EXTRA_DIST += tests/cli/servers.sh
FIXTURES += tests/fixtures/descriptors tests/fixtures/waits
CLI_TESTS += tests/cli/daemons.test tests/cli/targets.test tests/cli/waits.test
BENCHMARKS += bench/targets.sh
UNIT_TESTS += tests/unit/targets
dist_doc_DATA += docs/recipes.md docs/targets.md
