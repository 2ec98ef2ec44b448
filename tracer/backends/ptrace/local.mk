liblattrace_a_SOURCES += \
	%D%/arch.h \
	%D%/attach.c %D%/attach.h \
	%D%/budget.c %D%/budget.h \
	%D%/calibrate.c %D%/calibrate.h \
	%D%/calls.c %D%/calls.h \
	%D%/doorbell.c %D%/doorbell.h \
	%D%/engine.c %D%/engine.h \
	%D%/estimate.c %D%/estimate.h \
	%D%/filter.c %D%/filter.h \
	%D%/hold.c %D%/hold.h \
	%D%/launch.c %D%/launch.h \
	%D%/leave.c %D%/leave.h \
	%D%/lifecycle.c %D%/lifecycle.h \
	%D%/own_filter.c %D%/own_filter.h \
	%D%/pause.c %D%/pause.h \
	%D%/poll.c %D%/poll.h \
	%D%/repair.c %D%/repair.h \
	%D%/signals.h \
	%D%/socket_timeout.c %D%/socket_timeout.h \
	%D%/spans.c %D%/spans.h \
	%D%/stops.c %D%/stops.h \
	%D%/stopwatch.c %D%/stopwatch.h \
	%D%/tasks.c %D%/tasks.h \
	%D%/transfer.c %D%/transfer.h \
	%D%/usage.c %D%/usage.h \
	%D%/wait.c %D%/wait.h
if X86_64
liblattrace_a_SOURCES += %D%/arch_x86_64.c
else
liblattrace_a_SOURCES += %D%/arch_aarch64.c
endif
