/* One process's part of a profile. */
#include "report/profile/profile.h"

#include <ctype.h>
#include <string.h>

static size_t hash_row(const void *entry, size_t bucket_count)
{
    const struct row_key *key = entry;
    uint64_t hash = (uint64_t)key->tid << 8 | key->kind << 2 | key->wait_class;
    hash = hash_bytes(&hash, sizeof hash, 0);
    hash = hash_bytes(key->operation, strlen(key->operation), hash);
    return hash_bytes(key->label, strlen(key->label), hash) % bucket_count;
}

static bool same_row(const void *left_entry, const void *right_entry)
{
    const struct row_key *left = left_entry, *right = right_entry;
    return left->kind == right->kind && left->wait_class == right->wait_class &&
           left->tid == right->tid && strcmp(left->operation, right->operation) == 0 &&
           strcmp(left->label, right->label) == 0;
}

struct stats *process_stats(struct process_profile *process, const struct row_key *key)
{
    struct row *row = process->row_index ? hash_lookup(process->row_index, key) : NULL;
    if (row)
        return &row->stats;
    size_t operation_size = strlen(key->operation) + 1, label_size = strlen(key->label) + 1;
    row = allocated(malloc(sizeof *row + operation_size + label_size));
    *row = (struct row){.key = *key};
    char *text = (char *)(row + 1);
    row->key.operation = memcpy(text, key->operation, operation_size);
    row->key.label = memcpy(text + operation_size, key->label, label_size);
    if (!process->row_index)
        process->row_index = allocated(hash_initialize(0, NULL, hash_row, same_row, NULL));
    lookup_add(process->row_index, row);
    ARRAY_PUSH(&process->rows, row);
    return &row->stats;
}

void row_free(struct row *row)
{
    stats_clear(&row->stats);
    free(row);
}

void thread_name_free(void *entry)
{
    free(((struct thread_name *)entry)->name);
    free(entry);
}

void process_name_thread(struct process_profile *process, pid_t tid, const char *name)
{
    if (!process->thread_names)
        process->thread_names = lookup_by_id_new(thread_name_free);
    struct thread_name *entry = lookup_id(process->thread_names, tid);
    if (!entry) {
        entry = NEW(struct thread_name);
        entry->tid = tid;
        lookup_add(process->thread_names, entry);
    }
    if (!entry->name || strcmp(entry->name, name) != 0)
        replace_text(&entry->name, copy_text(name));
}

const char *row_thread_name(const struct process_profile *process, const struct row *row)
{
    if (row->key.tid == 0)
        return row->key.label;
    return ((struct thread_name *)lookup_id(process->thread_names, row->key.tid))->name;
}

char *mask_digits(const char *name)
{
    char *masked = copy_text(name), *out = masked;
    for (const char *in = name; *in; in++) {
        if (!isdigit((unsigned char)*in))
            *out++ = *in;
        else if (!isdigit((unsigned char)in[1]))
            *out++ = '*';
    }
    *out = '\0';
    return masked;
}

static void add_measured(int64_t *sum, int64_t more)
{
    if (more >= 0)
        *sum = capped_sum(MAX(*sum, 0), more);
}

void usage_add(struct usage *into, const struct usage *from)
{
    add_measured(&into->thread_time_ns, from->thread_time_ns);
    add_measured(&into->user_ns, from->user_ns);
    add_measured(&into->kernel_ns, from->kernel_ns);
    add_measured(&into->cpu_wait_ns, from->cpu_wait_ns);
    add_measured(&into->major_faults, from->major_faults);
    add_measured(&into->tracing_ns, from->tracing_ns);
    into->busiest_tracing_share = MAX(into->busiest_tracing_share, from->busiest_tracing_share);
    into->peak_rss_bytes = MAX(into->peak_rss_bytes, from->peak_rss_bytes);
}

void process_add(struct process_profile *into, const struct process_profile *from)
{
    usage_add(&into->usage, &from->usage);
    ARRAY_FOREACH (entry, &from->rows) {
        const struct row *row = *entry;
        if (row->key.tid)
            process_name_thread(into, row->key.tid, row_thread_name(from, row));
        stats_merge(process_stats(into, &row->key), &row->stats);
    }
}

void waiting_call_clear(struct waiting_call *call)
{
    free(call->thread);
    free(call->operation);
    free(call->target);
    free(call->arguments);
    free(call->holder);
    free(call->stack);
}

void process_clear_in_flight(struct process_profile *process)
{
    ARRAY_FOREACH (call, &process->in_flight)
        waiting_call_clear(call);
    process->in_flight.count = 0;
}

void process_free(struct process_profile *process)
{
    ARRAY_FOREACH (row, &process->rows)
        row_free(*row);
    free(process->rows.items);
    process_clear_in_flight(process);
    free(process->in_flight.items);
    if (process->row_index)
        hash_free(process->row_index);
    if (process->thread_names)
        hash_free(process->thread_names);
    free(process->host);
    free(process->name);
    free(process->title);
    free(process->engine);
    free(process->clock);
    free(process->fallback_reason);
    free(process);
}
