liblattrace_a_SOURCES += \
	%D%/arch.h \
	%D%/attach.c %D%/attach.h \
	%D%/backend.c %D%/backend.h \
	%D%/calibrate.c %D%/calibrate.h \
	%D%/calls.c %D%/calls.h \
	%D%/detach.c %D%/detach.h \
	%D%/filter.c %D%/filter.h \
	%D%/hold.c %D%/hold.h \
	%D%/interrupt.c %D%/interrupt.h \
	%D%/launch.c %D%/launch.h \
	%D%/lifecycle.c %D%/lifecycle.h \
	%D%/loop.c %D%/loop.h \
	%D%/own_filter.c %D%/own_filter.h \
	%D%/restart.c %D%/restart.h \
	%D%/spans.c %D%/spans.h \
	%D%/spin.c %D%/spin.h \
	%D%/state.c %D%/state.h \
	%D%/stops.c %D%/stops.h \
	%D%/stopwatch.c %D%/stopwatch.h \
	%D%/tasks.c %D%/tasks.h \
	%D%/tracee.h \
	%D%/wait.c %D%/wait.h
if X86_64
liblattrace_a_SOURCES += %D%/arch_x86_64.c
else
liblattrace_a_SOURCES += %D%/arch_aarch64.c
endif
