/* Reads a tracee's memory, stopped or not. What cannot be had in time is unreadable: see worker.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns how many bytes could be read. */
size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size);

/* Cuts a string that is longer than SIZE allows. False if it is unreadable. */
bool read_string(pid_t tid, uint64_t address, char *buffer, size_t size);

/* Call this when a tid may have come to mean another address space: at an exec, or a thread's end.
 */
void forget_address_spaces(void);
