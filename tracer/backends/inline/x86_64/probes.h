/* The machine code that lattrace copies into processes, from probes.S. */
#pragma once

/* Where a probe saves registers, below the red zone. */
#define RED_ZONE 128
#define FRAME_RAX 0
#define FRAME_RCX 8
#define FRAME_RDX 16
#define FRAME_R11 24
#define FRAME_FLAGS 32 /* as lahf and seto leave them in ax */
#define FRAME_RDI 40
#define FRAME_RSI 48
#define FRAME_R10 56
#define FRAME_MASK 64
#define FRAME_NOTIFY_MASK 72
#define FRAME_SIZE (80 + RED_ZONE)

/* What the injected routine restores the thread from, as in struct recovery. */
#define RECOVERY_DESCRIPTOR 0
#define RECOVERY_HOW 8
#define RECOVERY_MASK 16
#define RECOVERY_REGISTERS 64

#ifndef __ASSEMBLER__
#include <stdint.h>

enum probe_id {
    PROBE_NONE,
    PROBE_ENTRY,
    PROBE_CP_ENTRY,
    PROBE_EXIT,
    PROBE_CP_EXIT,
    PROBE_CALLED_EXIT,   /* with a return address pushed since the entry */
    PROBE_NOTIFY_BEFORE, /* this and all later ones notify */
    PROBE_NOTIFY_AFTER_MMAP,
    PROBE_NOTIFY_AFTER_EINTR,
    PROBE_CP_NOTIFY_AFTER_EINTR,
    PROBE_COUNT
};

/* Offsets into a probe's code, in the order that it reaches them. */
struct probe {
    uint32_t code; /* from probe_code */
    uint32_t registers_saved, flags_saved;
    /* Each just past its operand, or 0: the ring's address, the site's end, and the offset in the
     * ring of the byte that says whether to record. */
    uint32_t ring_operand, return_operand, wanted_operand;
    /* It has reserved the cell whose number is in rcx or, to notify, changed the signal mask. */
    uint32_t begun;
    uint32_t done; /* it has filled the cell, or sent the signal */
    uint32_t restoring, size;
};

extern const uint8_t probe_code[];
extern const struct probe probes[PROBE_COUNT];

/* The routine ends with the eight bytes of the address that it returns to. */
extern const uint8_t injected_routine[], injected_close[], injected_routine_end[];
#endif
