VISUAL_ASSETS = report/visual/assets/flame.css report/visual/assets/flame.js \
	report/visual/assets/page.css report/visual/assets/page.js

liblattrace_a_SOURCES += \
	report/visual/assets.c \
	report/visual/flame.c report/visual/flame.h \
	report/visual/heat_map.c report/visual/heat_map.h \
	report/visual/html_histogram.c report/visual/html_histogram.h \
	report/visual/html_table.c report/visual/html_table.h \
	report/visual/markup.c report/visual/markup.h \
	report/visual/text_page.c report/visual/text_page.h

# Neither dependency tracking nor link-time optimization sees into .incbin.
report/visual/assets.$(OBJEXT): $(VISUAL_ASSETS)
report/visual/assets.$(OBJEXT): override CFLAGS += -fno-lto

EXTRA_DIST += $(VISUAL_ASSETS)
UNIT_TESTS += tests/unit/pictures
FIXTURES += tests/fixtures/file_writer
CLI_TESTS += tests/cli/page.test
BENCHMARKS += bench/views.sh
dist_doc_DATA += docs/views.md docs/report.png
