liblattrace_a_SOURCES += \
	report/options.h \
	report/recorder.h \
	report/report.h \
	report/profile/histogram.h \
	report/profile/profile.h \
	report/profile/series.h \
	report/profile/stats.h \
	report/views/stack_tree.h \
	report/views/summary.h \
	report/views/table.h \
	report/views/views.h
