/* What a call changes in what is remembered of descriptors and sockets. */
#pragma once

#include "tracer/observers/targets/notes.h"

/* Call it both before and after: other threads may look while the kernel works. */
void forget_changed_links(struct links *links, const struct call *call);

/* Whether it can change what an epoll descriptor watches. */
bool may_edit_epoll(const struct call *call);

/* After CALL has returned, and before any descriptor that it made can be closed. With FOLLOW, a
 * process's children are traced. */
void learn_from_call(struct notes *notes, const struct look *look, const struct call *call,
                     bool follow);

/* After a receive, while the thread is stopped: the sender is in its memory. */
void learn_sender(struct notes *notes, const struct look *look, const struct call *call);

/* Before a send. */
void learn_recipient(const struct notes *notes, const struct look *look, const struct call *call);
