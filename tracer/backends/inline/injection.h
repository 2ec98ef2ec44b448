/* Injects system calls into a ptrace-stopped thread. If lattrace dies at any point, the injected
 * routine finishes by itself: it closes the memfd, restores the signal mask and the registers, and
 * resumes the program. */
#pragma once

#include "tracer/backends/inline/object.h"

#include <sys/types.h>

/* Unused executable bytes between the end of an object's code and the end of its last page. */
struct code_cave {
    uint64_t address;
    uint8_t original[CAVE_SIZE];
};

/* Whether an earlier lattrace died with its routine in CAVE. MEMORY is the process's mem file. */
bool cave_is_dirty(const struct code_cave *cave, int memory);
bool cave_clean(const struct code_cave *cave, int memory);

/* Why syscall user dispatch might answer an injected call with SIGSYS, or NULL. */
const char *find_syscall_user_dispatch(pid_t tid, bool catches_sigsys);
/* After injected code, the kernel would not abort an rseq critical section that was interrupted. */
bool may_be_in_restartable_sequence(pid_t tid);

struct injection;

/* NULL if this thread cannot be used just now. */
struct injection *injection_begin(pid_t tid, int memory, const struct code_cave *cave);

/* Returns the call's result or -errno. Once the thread has entered an unexpected ptrace-stop or has
 * died, every call returns -EINTR. One that is intercepted returns -ENOSYS. ARGUMENTS has six
 * elements. */
long inject(struct injection *injection, long number, const uint64_t *arguments);
#define INJECT(injection, number, ...) inject(injection, number, (uint64_t[6]){__VA_ARGS__})

/* The address of a small buffer in the process, for a call's pointer argument. */
uint64_t injection_scratch(const struct injection *injection);

/* One memfd may be open at a time. */
long inject_memfd(struct injection *injection, const char *name);
void inject_close(struct injection *injection);

/* Returns false if the thread is not back in its former stop, and must be waited for anew. */
bool injection_end(struct injection *injection);
