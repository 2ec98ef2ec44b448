/* Reads a tracee's memory, stopped or not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns how many bytes could be read. */
size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size);

/* Cuts a string that is longer than SIZE allows. False if it is unreadable. */
bool read_string(pid_t tid, uint64_t address, char *buffer, size_t size);
