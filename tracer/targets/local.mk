liblattrace_a_SOURCES += tracer/targets/targets.c tracer/targets/now.h
EXTRA_DIST += tests/cli/servers.sh
