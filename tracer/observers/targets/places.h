/* The files and peers that a call's arguments name. */
#pragma once

#include "tracer/observers/targets/channels.h"

struct place {
    int argument;   /* the index of its descriptor, or else of its path */
    int descriptor; /* or negative */
    enum channel_kind kind;
    uint64_t inode;  /* of a socket or pipe, else 0 */
    char *opened;    /* the label of the descriptor, or NULL */
    char *path;      /* as the program gave it, or NULL */
    char *name;      /* what the call acts on, where that is not OPENED */
    char *last_name; /* of a file that has been deleted */
};

struct places {
    struct place items[2];
    int count;
};

/* Call it while the thread is in CALL, and before the kernel acts on it if possible. */
void places_capture(struct places *places, const struct look *look, const struct call *call);
void places_clear(struct places *places);

/* Fills in an empty PLACE. LINK may be NULL. */
void place_describe(struct place *place, const struct look *look, int descriptor, const char *link);
void place_clear(struct place *place);

/* Either is NULL if there is none, or it is not known. */
const char *places_target(const struct places *places);
const char *places_second_target(const struct places *places);

/* PATH as found from the directory BASE, which has no symbolic links in it, under ROOT. The caller
 * frees it. */
char *join_path(const char *root, const char *base, const char *path);

/* The arguments of CALL, one for each shape: in a 32-bit ABI some take two registers. */
void unpack_arguments(const struct call *call, uint64_t values[SYSCALL_MAX_ARGUMENTS]);
