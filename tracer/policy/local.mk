liblattrace_a_SOURCES += \
	%D%/budget.c %D%/budget.h \
	%D%/estimate.c %D%/estimate.h \
	%D%/interruption.c %D%/interruption.h \
	%D%/observer_stops.c %D%/observer_stops.h \
	%D%/policy.c %D%/policy.h \
	%D%/safe_interrupt.c %D%/safe_interrupt.h \
	%D%/sample_guard.c %D%/sample_guard.h \
	%D%/sockets.c %D%/sockets.h \
	%D%/state.h \
	%D%/transfer.c %D%/transfer.h
