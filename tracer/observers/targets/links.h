/* What a thread's descriptors are open on, as /proc shows it. Reading a link never touches the
 * file behind it, so a hung file system cannot hang lattrace. */
#pragma once

#include "base/clock.h"
#include "tracer/observers/targets/fd_context.h"
#include "tracer/os/descriptor.h"

#include <fcntl.h>

/* These can be passed in place of a descriptor. */
enum { LINK_CWD = AT_FDCWD, LINK_ROOT = AT_FDCWD - 1 };

/* An untraced process can rename or delete a file at any time. */
#define LINK_LIFETIME_NS (20 * NS_PER_MS)

struct links *links_new(void);
void links_free(struct links *links);

/* NULL if it is not open. The text lasts until the next call. With USE_CACHE the caller promises
 * that links_forget is told of every change. */
const char *links_read(const struct fd_context *ctx, int descriptor, bool use_cache);

/* For all threads of all processes, so that it does not matter which of them share a table. */
void links_forget(struct links *links, int descriptor);
void links_forget_all(struct links *links);

/* The number in "socket:[N]" or "pipe:[N]", else 0. */
uint64_t link_inode(const char *link);
