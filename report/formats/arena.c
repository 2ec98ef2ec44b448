#include "report/formats/arena.h"

#include "base/memory.h"

#include <jansson.h>
#include <obstack.h>
#include <pthread.h>

enum { CHUNK_SIZE = 64 << 10 };

static _Thread_local struct obstack *arena;

static void *obstack_chunk_alloc(size_t size)
{
    return allocated(malloc(size));
}

static void obstack_chunk_free(void *chunk)
{
    free(chunk);
}

static void *allocate(size_t size)
{
    return arena ? obstack_alloc(arena, size) : malloc(size);
}

static void release(void *pointer)
{
    if (!arena)
        free(pointer);
}

static void install(void)
{
    json_set_alloc_funcs(allocate, release);
    /* jansson would do this on first use, which may be on two threads at once. */
    json_object_seed(0);
}

void arena_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    arena = NEW(struct obstack);
    obstack_begin(arena, CHUNK_SIZE);
}

void arena_end(void)
{
    obstack_free(arena, NULL);
    free(arena);
    arena = NULL;
}
