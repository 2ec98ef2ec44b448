liblattrace_a_SOURCES += \
	tracer/targets/address.c tracer/targets/address.h tracer/targets/channels.c \
	tracer/targets/channels.h tracer/targets/constants.c tracer/targets/constants.h \
	tracer/targets/decode.c tracer/targets/decode.h tracer/targets/effects.c \
	tracer/targets/effects.h tracer/targets/holders.c tracer/targets/holders.h \
	tracer/targets/inspector.c tracer/targets/inspector.h tracer/targets/links.c \
	tracer/targets/links.h tracer/targets/look.h tracer/targets/net_tables.c \
	tracer/targets/net_tables.h tracer/targets/notes.c tracer/targets/notes.h \
	tracer/targets/now.c tracer/targets/now.h tracer/targets/replay.c tracer/targets/replay.h \
	tracer/targets/places.c tracer/targets/places.h tracer/targets/sleep.c \
	tracer/targets/sleep.h tracer/targets/sockets.c tracer/targets/sockets.h \
	tracer/targets/targets.c tracer/targets/targets.h tracer/targets/watched.c \
	tracer/targets/watched.h
EXTRA_DIST += tests/cli/servers.sh
FIXTURES += tests/fixtures/descriptors tests/fixtures/waits
CLI_TESTS += tests/cli/daemons.test tests/cli/targets.test tests/cli/waits.test
BENCHMARKS += bench/targets.sh
UNIT_TESTS += tests/unit/targets
dist_doc_DATA += docs/recipes.md docs/targets.md
