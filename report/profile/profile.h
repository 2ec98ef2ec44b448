/* All that is known of a run, of an interval, or of several runs. Every text in it has been through
 * escape_text, so it is valid UTF-8 with no control characters. */
#pragma once

#include "base/lookup.h"
#include "report/profile/series.h"
#include "report/profile/stats.h"
#include "syscalls/selection.h"

/* The first three are the same syscalls, divided in three ways. */
enum row_kind {
    ROW_SYSCALL, /* by operation */
    ROW_TARGET,  /* by operation and target, for those that have one */
    ROW_THREAD,  /* by operation and thread */
    ROW_REPLY,   /* by target */
    ROW_FAULT,   /* by target */
    ROW_WAKEUP,  /* by thread */
    ROW_STACK,   /* by operation and stack; only calls and total_ns are kept */
    ROW_SAMPLE,  /* CPU samples by stack; only calls and total_ns are kept */
    ROW_KIND_COUNT
};

extern const enum row_kind SPAN_ROW_KINDS[SPAN_KIND_COUNT];

/* A stack as text is "function\tlibrary\n" for each frame, outermost first. */
struct row_key {
    enum row_kind kind;
    enum wait_class wait_class;
    pid_t tid;             /* 0 unless it is one thread's */
    const char *operation; /* "" if the kind has none */
    const char *label;     /* the target, the stack, the name of folded threads, or "" */
};

struct row {
    struct row_key key;
    struct stats stats;
};

#define OTHER_TARGETS "(other targets)"
#define OTHER_THREADS "(other threads)"
#define OTHER_PROCESSES "(other names)"
#define OTHER_STACKS "(other stacks)\t(other stacks)\n"

struct waiting_call {
    pid_t tid;
    char *thread, *operation;
    char *target, *arguments, *holder, *stack; /* each may be NULL */
    int64_t elapsed_ns;
    int64_t slept_before_ns; /* or UNMEASURED */
    enum wait_class wait_class;
};

struct process_profile {
    uint64_t id; /* unique among the processes of its host */
    char *host;
    pid_t pid, ppid; /* 0 in the sum of exited processes of one name */
    int64_t members; /* how many processes it sums */
    char *name, *title;
    bool ended;
    char *engine, *clock, *fallback_reason; /* each may be NULL */
    int64_t resolution_ns;                  /* 0 if unknown */
    struct usage usage;
    ARRAY_OF(struct row *) rows;
    ARRAY_OF(struct waiting_call) in_flight;
    Hash_table *row_index, *thread_names;
};

/* One of the slowest spans. */
struct outlier {
    int64_t unix_us; /* when it began, or UNMEASURED */
    int64_t duration_ns;
    pid_t pid, tid;
    char *host, *thread, *operation;
    char *target, *arguments; /* each may be NULL */
    int error;
    bool unclear;
    /* For wake-ups; else NULL, UNMEASURED or empty. */
    char *policy;
    int64_t cpu, timer_slack_ns, timer_wait_ns, cpu_wait_ns;
    ARRAY_OF(struct suspect) suspects; /* it owns their descriptions */
};

typedef ARRAY_OF(struct outlier) outlier_list;

struct profile {
    /* For an interval: its calls in flight replace those before it, and do not add to them. */
    bool replaces_in_flight;
    char *host;            /* "" if unknown, or if there are several */
    int64_t runs;          /* how many were merged */
    int64_t start_unix_us; /* the earliest, or UNMEASURED */
    int64_t duration_ns;   /* summed over runs */
    int64_t lost;
    int64_t dropped_lines;
    ARRAY_OF(struct process_profile *) processes;
    text_list caveats;
    /* These two leave out idle and partial spans. */
    outlier_list slowest[SPAN_KIND_COUNT];  /* slowest first */
    struct series *series[SPAN_KIND_COUNT]; /* NULL if there were none */
    Hash_table *process_index;
};

struct profile *profile_new(void);
void profile_free(struct profile *profile); /* takes NULL */

/* Forgets the calls in flight, as will any profile that this one is appended to. */
void profile_replace_in_flight(struct profile *profile);
/* Adds the next interval of the same run. Past the limits of trim.h, rare rows are folded together;
 * totals stay exact. */
void profile_append(struct profile *total, const struct profile *interval);
/* The same, but it frees INTERVAL, and so can move rows instead of copying them. */
void profile_absorb(struct profile *total, struct profile *interval);
/* Adds another run, exactly, and frees it. */
void profile_merge(struct profile *total, struct profile *run);

/* Removes all data about syscalls that are not in CALLS. */
void profile_keep_calls(struct profile *profile, const struct selection *calls);
/* Whether CALLS selects the syscall NAME, which may be unknown to this version. */
bool selection_has_name(const struct selection *calls, const char *name);

bool profile_has(const struct profile *profile, enum row_kind kind);
bool profile_is_estimated(const struct profile *profile);
/* The process whose engine and clock are reported for the whole run: the one with the coarsest
 * clock, preferring those timed inline. NULL if none has a method. */
const struct process_profile *profile_typical_method(const struct profile *profile);
/* What its processes used together. */
struct usage profile_usage(const struct profile *profile);
/* The name of the thread or threads in a ROW_THREAD or ROW_WAKEUP. */
const char *row_thread_name(const struct process_profile *process, const struct row *row);

/* The rest builds a profile, for the recorder, the loader and merging. Text must be escaped. */

/* These two find the entry, or create it. */
struct process_profile *profile_process(struct profile *profile, const char *host, uint64_t id);
struct stats *process_stats(struct process_profile *process, const struct row_key *key);

struct process_profile *profile_find_process(const struct profile *profile, const char *host,
                                             uint64_t id);
void process_free(struct process_profile *process);
void row_free(struct row *row);

/* An entry of thread_names. */
struct thread_name {
    uint64_t tid;
    char *name;
    int64_t weight; /* scratch for trimming */
};

void thread_name_free(void *entry);
void process_name_thread(struct process_profile *process, pid_t tid, const char *name);
/* "pool-12-worker-3" gives "pool-*-worker-*". The caller frees it. */
char *mask_digits(const char *name);

/* Adds the rows and usage of FROM. */
void process_add(struct process_profile *into, const struct process_profile *from);
void waiting_call_clear(struct waiting_call *call);
void process_clear_in_flight(struct process_profile *process);
void usage_add(struct usage *into, const struct usage *from);

/* Ignores duplicates, and keeps at most 100. */
void profile_add_caveat(struct profile *profile, const char *text);

/* Whether a span this long would be kept. */
bool profile_wants_outlier(const struct profile *profile, enum span_kind kind, int64_t duration_ns);
/* Takes over what OUTLIER points to. */
void profile_add_outlier(struct profile *profile, enum span_kind kind, struct outlier *outlier);
void outlier_clear(struct outlier *outlier);
