/* Files that hold one whole document. Readers see the old one or the new, and a failed write loses
 * neither, except where a file can only be rewritten in place. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* PATH names no symbolic link. False with errno on failure. */
bool replace_file(const char *path, unsigned new_file_mode, const char *bytes, size_t size);
