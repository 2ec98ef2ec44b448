liblattrace_a_SOURCES += \
	report/formats/arena.c \
	report/formats/arena.h \
	report/formats/csv.c \
	report/formats/formats.h \
	report/formats/json.c \
	report/formats/json.h \
	report/formats/load.c \
	report/formats/load_rows.c \
	report/formats/page.c \
	report/formats/page.h \
	report/formats/prometheus.c \
	report/formats/reader.c \
	report/formats/reader.h \
	report/formats/save.c \
	report/formats/sections.h \
	report/formats/text.c \
	report/formats/text_beyond.c \
	report/formats/text_calls.c \
	report/formats/text_waiting.c \
	report/lines.c \
	report/lines.h \
	report/options.h \
	report/paths.c \
	report/paths.h \
	report/profile/build.h \
	report/profile/histogram.c \
	report/profile/histogram.h \
	report/profile/merge.c \
	report/profile/process.c \
	report/profile/profile.c \
	report/profile/profile.h \
	report/profile/series.c \
	report/profile/series.h \
	report/profile/stats.c \
	report/profile/stats.h \
	report/profile/tally.c \
	report/profile/tally.h \
	report/profile/trim.c \
	report/profile/trim.h \
	report/recorder.c \
	report/recorder.h \
	report/report.c \
	report/report.h \
	report/views/changes.c \
	report/views/groups.c \
	report/views/moments.c \
	report/views/mostly.c \
	report/views/periods.c \
	report/views/processes.c \
	report/views/rows.c \
	report/views/rows.h \
	report/views/stack_tree.h \
	report/views/stacks.c \
	report/views/stats_table.c \
	report/views/summary.c \
	report/views/summary.h \
	report/views/table.c \
	report/views/table.h \
	report/views/views.h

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
