/* Putting things into a profile, for the recorder, the loader and merging. Text must be escaped. */
#pragma once

#include "report/profile/profile.h"

/* Both find or create. */
struct process_profile *profile_process(struct profile *profile, const char *host, uint64_t id);
struct stats *process_stats(struct process_profile *process, const struct row_key *key);

struct process_profile *profile_find_process(const struct profile *profile, const char *host,
                                             uint64_t id);
struct row *process_find_row(const struct process_profile *process, const struct row_key *key);
void process_free(struct process_profile *process);
void row_free(struct row *row);

/* An entry of thread_names. */
struct thread_name {
    uint64_t tid;
    char *name;
    int64_t weight; /* scratch for trimming */
};

void process_name_thread(struct process_profile *process, pid_t tid, const char *name);
/* "pool-12-worker-3" gives "pool-*-worker-*". The caller frees it. */
char *name_less_digits(const char *name);

/* Adds the rows and usage of FROM. */
void process_add(struct process_profile *into, const struct process_profile *from);
void waiting_call_clear(struct waiting_call *call);
void process_clear_in_flight(struct process_profile *process);
void usage_add(struct usage *into, const struct usage *from);

/* Keeps each sentence once, and no more than a report could show. */
void profile_add_caveat(struct profile *profile, const char *text);

/* Whether a span this long would be kept. */
bool profile_wants_outlier(const struct profile *profile, enum span_kind kind, int64_t duration_ns);
/* Takes over what OUTLIER points to. */
void profile_add_outlier(struct profile *profile, enum span_kind kind, struct outlier *outlier);
void outlier_clear(struct outlier *outlier);

/* Frees *FIELD and gives it TEXT, which it then owns. */
void replace_text(char **field, char *text);
