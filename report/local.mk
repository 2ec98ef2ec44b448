liblattrace_a_SOURCES += \
	report/report.c report/report.h \
	report/profile/capped.h \
	report/profile/histogram.c report/profile/histogram.h \
	report/profile/merge.c \
	report/profile/process.c \
	report/profile/profile.c report/profile/profile.h \
	report/profile/series.c report/profile/series.h \
	report/profile/stats.c report/profile/stats.h \
	report/profile/trim.c report/profile/trim.h \
	report/views/breakdown.c \
	report/views/changes.c \
	report/views/columns.def \
	report/views/groups.c \
	report/views/in_flight.c \
	report/views/mostly.c \
	report/views/options.h \
	report/views/periods.c \
	report/views/processes.c \
	report/views/rows.c report/views/rows.h \
	report/views/slowest.c \
	report/views/stack_tree.h \
	report/views/stacks.c \
	report/views/stats_table.c \
	report/views/summary.c report/views/summary.h \
	report/views/table.c report/views/table.h \
	report/views/views.h \
	report/sections/baseline.c \
	report/sections/code.c \
	report/sections/faults.c \
	report/sections/in_flight.c \
	report/sections/no_events.c \
	report/sections/processes.c \
	report/sections/replies.c \
	report/sections/section.c report/sections/section.h \
	report/sections/sections.def \
	report/sections/slowest.c \
	report/sections/syscalls.c \
	report/sections/targets.c \
	report/sections/text_parts.c report/sections/text_parts.h \
	report/sections/wakeups.c \
	report/formats/csv.c \
	report/formats/folded.c \
	report/formats/formats.h \
	report/formats/html.c \
	report/formats/json.c report/formats/json.h \
	report/formats/prometheus.c \
	report/formats/save.c \
	report/formats/svg.c \
	report/formats/text.c \
	report/record/aggregator.c report/record/aggregator.h \
	report/record/lines.c report/record/lines.h \
	report/record/paths.c report/record/paths.h \
	report/record/recorder.c report/record/recorder.h

UNIT_TESTS += \
	tests/unit/report_numbers \
	tests/unit/report_recorder \
	tests/unit/report_saved \
	tests/unit/report_views
EXTRA_DIST += tests/unit/report_script.h
CLI_TESTS += tests/cli/report.test
EXTRA_DIST += tests/cli/version-1.json
BENCHMARKS += bench/merge.sh
dist_doc_DATA += docs/formats.md docs/report.md

include report/live/local.mk
