/* Reads a tracee's memory, stopped or not. What cannot be had in time is unreadable: see worker.h.
 * So is a page that would have to come from a FUSE server or over the network. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns how many bytes could be read. */
size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size);

/* Reads several pieces of SIZE bytes for the price of one. A piece that would need a page fault, or
 * cannot be read, has its address set to 0. Returns false if they are not read in time. */
struct memory_piece {
    uint64_t address;
    void *buffer;
};
bool read_resident_pieces(pid_t tid, struct memory_piece *pieces, size_t count, size_t size);

/* Cuts a string that is longer than SIZE allows. False if it is unreadable. */
bool read_string(pid_t tid, uint64_t address, char *buffer, size_t size);

/* Call this when a tid may have come to mean another address space: at an exec, or a thread's end.
 */
void forget_address_spaces(void);

/* Promises, until the next call, that nothing holds or will take the lock on TID's address space
 * for long. Pages that are present are then read with no worker. 0 is for no thread. */
void set_unlocked_address_space(pid_t tid);
