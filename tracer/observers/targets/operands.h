/* A call's operands: the files and peers that its arguments name. */
#pragma once

#include "tracer/observers/targets/channel_cache.h"

struct operand {
    int argument;   /* the index of its descriptor, or else of its path */
    int descriptor; /* or negative */
    enum channel_kind kind;
    uint64_t inode;       /* of a socket or pipe, else 0 */
    char *fd_label;       /* the label of the descriptor, or NULL */
    char *path;           /* as the program gave it, or NULL */
    char *name;           /* what the call acts on, where that is not OPENED */
    char *deleted_path;   /* of a file that has been deleted */
    uint64_t unread_path; /* the address of a path that could not be read, or 0 */
};

struct operands {
    struct operand items[2];
    int count;
};

/* Call it while the thread is in CALL, and before the kernel acts on it if possible. */
void operands_capture(struct operands *operands, const struct fd_context *ctx,
                      const struct call *call);
/* At CALL's exit. By then the kernel has brought in a page that lattrace would not wait for. */
void operands_read_late_paths(struct operands *operands, const struct fd_context *ctx,
                              const struct call *call);
void operands_clear(struct operands *operands);

/* Fills in an empty OPERAND. USE_CACHE is as for links_read. */
void operand_describe(struct operand *operand, const struct fd_context *ctx, int descriptor,
                      bool use_cache);
void operand_clear(struct operand *operand);

/* Either is NULL if there is none, or it is not known. */
const char *operands_target(const struct operands *operands);
const char *operands_second_target(const struct operands *operands);

/* Resolves PATH against the canonical directory BASE, under ROOT. The caller frees it. */
char *join_path(const char *root, const char *base, const char *path);

/* The arguments of CALL, one for each shape: in a 32-bit ABI some take two registers. */
void unpack_arguments(const struct call *call, uint64_t values[SYSCALL_MAX_ARGUMENTS]);
