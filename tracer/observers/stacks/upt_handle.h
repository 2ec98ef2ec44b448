/* Handles of libunwind-ptrace that are safe to use on the tracer thread.
 *
 * A handle from _UPT_create remembers where one library's unwind table is. To learn that, it reads
 * /proc/PID/maps, maps whatever is at the file's path, and trusts its headers. So each module has
 * its own, for each address that it is loaded at, and the first use is made in a child process. */
#pragma once

#include "tracer/observers/stacks/step.h"

enum { MAX_UPT_HANDLES = 32 };

/* All zeros to begin with. */
struct upt_handles {
    struct upt_handle {
        const struct module *module;
        uint64_t bias;
        uint64_t start, end; /* of the code for which it touches no file again */
        void *upt;           /* NULL if the file is of no use to TID */
        pid_t tid;
    } items[MAX_UPT_HANDLES];
    size_t oldest;
};

void upt_handles_free(struct upt_handles *handles);

/* One for the instruction at IP, or NULL. */
void *upt_handle_find(struct upt_handles *handles, const struct callee *callee, uint64_t ip);
