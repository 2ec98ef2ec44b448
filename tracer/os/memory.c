#include "tracer/os/memory.h"

#include "tracer/os/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

size_t read_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    struct iovec local = {buffer, size}, remote = {(void *)address, size};
    ssize_t length = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    if (length < 0 && (errno == ENOSYS || errno == EPERM)) {
        AUTO_CLOSE int descriptor = proc_open(tid, "mem", O_RDONLY);
        length = descriptor < 0 ? 0 : pread(descriptor, buffer, size, (off_t)address);
    }
    return MAX(length, 0);
}

bool read_string(pid_t tid, uint64_t address, char *buffer, size_t size)
{
    /* Most strings are short, and the page after one may be unmapped or costly to touch. */
    enum { CHUNK_SIZE = 256 };
    size_t length = 0;
    while (length < size - 1) {
        size_t wanted = MIN(size - 1 - length, CHUNK_SIZE - (address + length) % CHUNK_SIZE);
        if (read_memory(tid, address + length, buffer + length, wanted) != wanted)
            return false;
        if (memchr(buffer + length, '\0', wanted))
            return true;
        length += wanted;
    }
    buffer[length] = '\0';
    return true;
}
