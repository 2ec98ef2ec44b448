/* What --inline needs of the host, whatever the target. --doctor asks the same. */
#pragma once

/* Why no process can be patched here, or NULL. The text lasts until the next call. */
const char *inline_check_host(void);
