liblattrace_a_SOURCES += tracer/host/doctor.c tracer/host/doctor.h
liblattrace_a_SOURCES += tracer/host/facts.c tracer/host/facts.h
liblattrace_a_SOURCES += tracer/host/probes.c tracer/host/probes.h
liblattrace_a_SOURCES += tracer/host/refusal.c tracer/host/refusal.h

FIXTURES += tests/fixtures/without
FIXTURES += tests/fixtures/guarded
CLI_TESTS += tests/cli/refusals.test
CLI_TESTS += tests/cli/doctor.test
UNIT_TESTS += tests/unit/refusal
dist_doc_DATA += docs/hosts.md
