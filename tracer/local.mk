liblattrace_a_SOURCES += \
	tracer/observer.h tracer/options.h tracer/tracer.h \
	tracer/timeout.c tracer/timeout.h \
	tracer/proc/family.c tracer/proc/family.h \
	tracer/proc/maps.c tracer/proc/maps.h \
	tracer/proc/memory.c tracer/proc/memory.h \
	tracer/proc/proc.c tracer/proc/proc.h
