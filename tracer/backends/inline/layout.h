/* The ring that a process's probes append to. Assembly code includes this too. */
#pragma once

/* The header. Fields that different parties write are in different cache lines. */
#define RING_READER 0         /* u32: a robust futex, so the kernel clears it if lattrace dies */
#define RING_THREADED 4       /* u8: the process has had more than one thread */
#define RING_TAIL 8           /* u64: the oldest cell that has not been read */
#define RING_HEAD 128         /* u64: the next cell to be reserved */
#define RING_DROPS 256        /* u32: records dropped because the ring was full */
#define RING_LOST_ENTRIES 264 /* u64: of selected calls */
#define RING_WANTED 1024      /* u8 for each call number, and one for all that are higher */
#define RING_ALWAYS (RING_WANTED + CALL_NUMBERS + 1) /* u8: 1 */
#define RING_CELLS 4096

#define WANTED_SELECTED 1
#define WANTED_UNSELECTED 2

#define READER_ALIVE 0x3fffffff
#define CALL_NUMBERS 1024

#define CELL_SHIFT 6
#define CELL_COUNT (1 << 19)
/* The check for space and the reservation are not atomic, so leave some slack. */
#define CELL_LIMIT (CELL_COUNT - 32768)
#define RING_SIZE (RING_CELLS + (CELL_COUNT << CELL_SHIFT))

/* A cell, as in struct record. */
#define CELL_KIND 0
#define CELL_DROPS 2
#define CELL_NUMBER 4
#define CELL_TICKS 8
#define CELL_THREAD 16
#define CELL_VALUES 24
#define CELL_FIFTH 56
#define CELL_STACK 60

#define RECORD_ENTRY 1
#define RECORD_EXIT 2
#define RECORD_VOID 3
/* lattrace adds these at a stop, so that they take effect in order once the reader gets there. */
#define RECORD_SIGNAL 4
#define RECORD_UNPATCHED 5
#define RECORD_VFORK 6
