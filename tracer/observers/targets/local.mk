liblattrace_a_SOURCES += \
	%D%/address.c %D%/address.h \
	%D%/call_state.c %D%/call_state.h \
	%D%/channel_cache.c %D%/channel_cache.h \
	%D%/constants.c %D%/constants.h \
	%D%/decode.c %D%/decode.h \
	%D%/effects.c %D%/effects.h \
	%D%/fd_context.h \
	%D%/holders.c %D%/holders.h \
	%D%/links.c %D%/links.h \
	%D%/net_tables.c %D%/net_tables.h \
	%D%/now.c %D%/now.h \
	%D%/operands.c %D%/operands.h \
	%D%/poll_set.c %D%/poll_set.h \
	%D%/replay.c %D%/replay.h \
	%D%/sockets.c %D%/sockets.h \
	%D%/target_caches.c %D%/target_caches.h \
	%D%/targets.c %D%/targets.h

EXTRA_DIST += tests/cli/servers.sh
FIXTURES += tests/fixtures/descriptors tests/fixtures/waits
CLI_TESTS += tests/cli/daemons.test tests/cli/targets.test tests/cli/waits.test
BENCHMARKS += bench/targets.sh
UNIT_TESTS += tests/unit/targets
dist_doc_DATA += docs/recipes.md docs/targets.md
