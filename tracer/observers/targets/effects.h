/* Updates the caches of descriptors and sockets for what a call does. */
#pragma once

#include "tracer/observers/targets/call_state.h"

/* Call it at both entry and exit, as another thread may refill the cache in between. */
void forget_changed_links(struct links *links, const struct call *call);

/* Whether it can change what an epoll descriptor watches. */
bool may_edit_epoll(const struct call *call);

/* After CALL has returned, and before any descriptor that it made can be closed. With FOLLOW, a
 * process's children are traced. */
void learn_from_call(struct call_state *state, const struct fd_context *ctx,
                     const struct call *call, bool follow);

/* After a receive, while the thread is stopped: the sender is in its memory. */
void learn_sender(struct call_state *state, const struct fd_context *ctx, const struct call *call);

/* Before a send. */
void learn_recipient(const struct call_state *state, const struct fd_context *ctx,
                     const struct call *call);
