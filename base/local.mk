liblattrace_a_SOURCES += \
	base/clock.h \
	base/event.h \
	base/lookup.c base/lookup.h \
	base/memory.c base/memory.h \
	base/text.c base/text.h \
	base/tty.c base/tty.h
