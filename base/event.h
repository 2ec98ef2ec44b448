/* What a source of measurements tells the report. The only link between tracer/ and report/. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* In place of a time or size that could not be measured. */
#define UNMEASURED INT64_C(-1)

enum { TASK_NAME_SIZE = 16, TITLE_SIZE = 128 };

struct process_identity {
    uint64_t serial; /* never reused, as pids are */
    pid_t pid;
    pid_t ppid;
    char name[TASK_NAME_SIZE];
    char title[TITLE_SIZE];
};

struct thread_identity {
    pid_t tid;
    char name[TASK_NAME_SIZE];
};

/* Frames and stacks are interned: equal ones share an address for as long as their source lives. */
struct frame {
    const char *library;
    /* The first call reads symbol tables, so a sink must defer it to the reporting thread. */
    const char *(*function)(const struct frame *frame);
};

struct stack {
    size_t depth;
    const struct frame *frames[]; /* innermost first */
};

enum span_kind { SPAN_SYSCALL, SPAN_REPLY, SPAN_FAULT, SPAN_WAKEUP };

enum wait_class { WAIT_WORK, WAIT_BLOCKED, WAIT_IDLE, WAIT_UNCLEAR };

struct suspect {
    const char *description;
    bool seen; /* observed directly, not inferred */
};

struct wakeup_detail {
    int cpu;
    const char *policy;
    int64_t timer_slack_ns;
    int64_t timer_wait_ns; /* with cpu_wait_ns, the parts of the lateness */
    int64_t cpu_wait_ns;
    const struct suspect *suspects;
    size_t suspect_count;
};

/* Something that took time. For a wake-up, the time is the lateness. */
struct span {
    enum span_kind kind;
    const char *operation; /* the pointer stays valid for the whole run */
    int64_t start_ns;      /* CLOCK_MONOTONIC */
    int64_t duration_ns;
    int64_t cpu_ns; /* or UNMEASURED */
    int64_t bytes;  /* moved; 0 for a call that moves none */
    int64_t result;
    int error; /* errno, or 0 */
    enum wait_class wait_class;
    bool partial;              /* cut by the start or end of the trace */
    bool unfinished;           /* partial, and has no result */
    uint32_t weight;           /* 0 if observed. Else it is an estimate of this many spans. */
    const char *target;        /* file or peer, or NULL */
    const char *second_target; /* rename's and sendfile's other one, or NULL */
    const char *arguments;     /* decoded, without brackets; NULL unless a line was asked for */
    const char *result_text;   /* NULL for a plain number */
    const struct stack *stack;
    const struct wakeup_detail *wakeup;
};

/* A thread found on a CPU. */
struct sample {
    int64_t cpu_ns; /* the CPU time that the sample represents */
    const struct stack *stack;
};

/* A call that has not returned. Each batch replaces the one before. */
struct in_flight {
    const char *operation;
    const char *target;
    const char *arguments;
    const char *holder; /* who has the lock or the pipe's other end, or NULL */
    int64_t elapsed_ns;
    int64_t slept_before_ns; /* before the trace began, or UNMEASURED */
    enum wait_class wait_class;
    const struct stack *stack; /* or NULL */
};

/* What a process used since its previous usage event. Any figure may be UNMEASURED. */
struct usage {
    int64_t thread_time_ns; /* time traced, summed over threads */
    int64_t user_ns;
    int64_t kernel_ns;
    int64_t cpu_wait_ns;
    int64_t major_faults;
    int64_t tracing_ns; /* what stops took, summed over threads */
    /* These two cover the whole trace so far. */
    double busiest_tracing_share; /* 0 to 1, of the thread that tracing slowed most */
    int64_t peak_rss_bytes;
};

/* How a process's calls are timed from now on. */
struct method {
    const char *engine; /* "ptrace" or "inline" */
    const char *clock;
    int64_t resolution_ns;
    const char *fallback_reason; /* why not the engine asked for, or NULL */
};

enum event_kind {
    EVENT_SPAN,
    EVENT_SAMPLE,
    EVENT_FLUSH, /* the calls in flight that follow replace all before; has no process */
    EVENT_IN_FLIGHT,
    EVENT_USAGE,
    EVENT_METHOD,
    EVENT_PROCESS_NAMED, /* it started, or has a new image or title */
    EVENT_PROCESS_ENDED,
    EVENT_LOST,    /* process may be NULL */
    EVENT_CAVEAT,  /* a sentence that belongs in the report; process may be NULL */
    EVENT_WARNING, /* a caveat that the user should also see at once */
};

/* Text is raw bytes from the target. Unless noted, pointers are valid only during delivery. */
struct event {
    enum event_kind kind;
    const struct process_identity *process;
    const struct thread_identity *thread; /* for spans, samples and calls in flight */
    union {
        const struct span *span;
        const struct sample *sample;
        const struct in_flight *in_flight;
        const struct usage *usage;
        const struct method *method;
        uint64_t lost;
        const char *text;
    };
};

/* Any thread may deliver. Delivery never waits for I/O: a tracee may be waiting for the caller. */
struct event_sink {
    void (*deliver)(void *receiver, const struct event *event);
    void *receiver;
};

static inline void emit(const struct event_sink *sink, const struct event *event)
{
    sink->deliver(sink->receiver, event);
}
