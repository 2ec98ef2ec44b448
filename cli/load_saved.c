#include "cli/load_saved.h"

#include "report/report.h"

#include <pthread.h>
#include <unistd.h>

enum { BATCH_FILES = 64, BATCH_BYTES = 16 << 20, MAX_THREADS = 8 };

bool saved_batch_add(struct saved_batch *batch, const char *name, char *bytes, size_t size)
{
    ARRAY_PUSH(&batch->files, (struct saved_file){.name = name, .bytes = bytes, .size = size});
    batch->size += size;
    return batch->files.count >= BATCH_FILES || batch->size >= BATCH_BYTES;
}

static void *parse_files(void *argument)
{
    struct saved_batch *batch = argument;
    for (size_t index; (index = batch->next++) < batch->files.count;) {
        struct saved_file *file = &batch->files.items[index];
        file->profile = saved_run_parse(file->bytes, file->size, &file->error);
    }
    return NULL;
}

/* A single file starts no thread, so a baseline may be read before a command is forked. */
static void parse_on_all_cores(struct saved_batch *batch)
{
    pthread_t helpers[MAX_THREADS];
    long wanted = MIN(MIN(sysconf(_SC_NPROCESSORS_ONLN), (long)batch->files.count), MAX_THREADS);
    long started = 0;
    while (started + 1 < wanted && pthread_create(&helpers[started], NULL, parse_files, batch) == 0)
        started++;
    parse_files(batch);
    while (started)
        pthread_join(helpers[--started], NULL);
}

void merge_run(struct profile **total, struct profile *run)
{
    if (*total)
        profile_merge(*total, run);
    else
        *total = run;
}

bool saved_batch_merge(struct saved_batch *batch, struct profile **total, struct console *console)
{
    parse_on_all_cores(batch);
    bool merged = true;
    ARRAY_FOREACH (file, &batch->files) {
        if (file->profile)
            merge_run(total, file->profile);
        else if (merged)
            console_error(console, "%s: %s", file->name, file->error);
        merged &= file->profile != NULL;
    }
    saved_batch_clear(batch);
    return merged;
}

void saved_batch_clear(struct saved_batch *batch)
{
    ARRAY_FOREACH (file, &batch->files) {
        free(file->bytes);
        free(file->error);
    }
    free(batch->files.items);
    *batch = (struct saved_batch){0};
}
