liblattrace_a_SOURCES += \
	%D%/call.c %D%/call.h \
	%D%/call_stack.c %D%/call_stack.h \
	%D%/emit.c %D%/emit.h \
	%D%/hooks.c %D%/hooks.h \
	%D%/task.c %D%/task.h \
	%D%/timeout.c %D%/timeout.h \
	%D%/trace.c %D%/trace.h \
	%D%/usage.c %D%/usage.h
