/* Has a held thread make system calls for lattrace. At every instruction the thread is able to
 * finish alone: it closes the descriptor, takes back its signal mask and registers, and goes on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { CAVE_SIZE = 96 };

/* Executable bytes that nothing uses, past the end of some object's code. */
struct cave {
    uint64_t address;
    uint8_t original[CAVE_SIZE];
};

/* Whether an earlier lattrace died with its routine in CAVE. MEMORY is the process's mem file. */
bool cave_is_dirty(const struct cave *cave, int memory);
bool cave_clean(const struct cave *cave, int memory);

/* Whether the thread's own settings make any injected call fatal. */
bool dispatches_own_calls(pid_t tid);

struct injection;

/* NULL if this thread cannot be used just now. */
struct injection *injection_begin(pid_t tid, int memory, const struct cave *cave);

/* Returns the call's result or -errno; -EINTR from the moment that something else has befallen the
 * thread. ARGUMENTS are six. */
long inject(struct injection *injection, long number, const uint64_t *arguments);
#define INJECT(injection, number, ...) inject(injection, number, (uint64_t[6]){__VA_ARGS__})

/* The address of a few bytes in the process for a call's use. */
uint64_t injection_scratch(const struct injection *injection);

/* One memfd may be open at a time. */
long inject_memfd(struct injection *injection, const char *name);
void inject_close(struct injection *injection);

/* Returns false if the thread is not back in its former stop, and must be waited for anew. */
bool injection_end(struct injection *injection);
