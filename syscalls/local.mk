liblattrace_a_SOURCES += syscalls/classes.c syscalls/classes.h syscalls/errors.c \
	syscalls/numbers.c syscalls/selection.c syscalls/selection.h syscalls/syscalls.h \
	syscalls/table.c syscalls/table.def
UNIT_TESTS += tests/unit/syscalls
