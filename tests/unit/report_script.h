/* A scripted source of events, which drives report/ with no tracer. */
#pragma once

#include "base/clock.h"
#include "base/text.h"
#include "report/record/recorder.h"
#include "report/report.h"
#include "report/views/views.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

#define US NS_PER_US
#define MS NS_PER_MS
#define SCRIPT_UNIX_NS (INT64_C(1700000000) * NS_PER_S) /* 22:13:20 UTC */

struct script {
    struct recorder *recorder;
    struct profile *total;
    struct process_identity process;
    struct thread_identity thread;
    int64_t now_ns;
};

/* Events come from this process's main thread from now on. */
static inline void become(struct script *script, pid_t pid, const char *name)
{
    script->process = (struct process_identity){.serial = pid, .pid = pid, .ppid = 1};
    script->thread = (struct thread_identity){.tid = pid};
    snprintf(script->process.name, TASK_NAME_SIZE, "%s", name);
    snprintf(script->thread.name, TASK_NAME_SIZE, "%s", name);
}

static inline struct script script_start(struct recorder_options options)
{
    setenv("TZ", "UTC", 1);
    options.host = options.host ?: "db1";
    struct script script = {.recorder = recorder_new(&options), .total = profile_new()};
    recorder_set_start(script.recorder, 0, SCRIPT_UNIX_NS);
    become(&script, 100, "server");
    return script;
}

static inline void script_take(struct script *script)
{
    struct profile *take = recorder_take(script->recorder, script->now_ns);
    profile_append(script->total, take);
    profile_free(take);
}

static inline struct profile *script_end(struct script *script)
{
    script_take(script);
    recorder_free(script->recorder);
    return script->total;
}

static inline void play(struct script *script, struct event event)
{
    struct event_sink sink = recorder_sink(script->recorder);
    event.process = &script->process;
    event.thread = &script->thread;
    emit(&sink, &event);
}

static inline void play_span(struct script *script, struct span span)
{
    span.start_ns = script->now_ns;
    span.cpu_ns = span.cpu_ns ?: UNMEASURED;
    script->now_ns += MAX(span.duration_ns, 0);
    play(script, (struct event){EVENT_SPAN, .span = &span});
}

#define SPAN(script, name, ...) \
    play_span(script, (struct span){.operation = (name), .duration_ns = __VA_ARGS__})

static inline void free_profile_at_scope_end(struct profile **profile)
{
    profile_free(*profile);
}

#define AUTO_PROFILE __attribute__((cleanup(free_profile_at_scope_end)))

static inline char *render(enum format format, const struct profile *profile,
                           struct report_options options)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    report_write(out, format, profile, &options);
    assert_int_equal(fclose(out), 0);
    return text;
}

/* Runs of spaces in TEXT match one in WANTED. */
static inline bool says(const char *text, const char *wanted)
{
    AUTO_FREE char *squeezed = copy_text(text);
    char *out = squeezed;
    for (; *text; text++) {
        if (text[0] != ' ' || text[1] != ' ')
            *out++ = *text;
    }
    *out = '\0';
    return strstr(squeezed, wanted);
}

#define assert_says(text, wanted) \
    (says(text, wanted) ? (void)0 : (print_error("no \"%s\" in\n%s\n", wanted, text), fail()))
#define assert_omits(text, unwanted) \
    (says(text, unwanted) ? (print_error("\"%s\" in\n%s\n", unwanted, text), fail()) : (void)0)

/* A figure of the syscalls that QUERY selects, all together. */
static inline int64_t figure_of(const struct profile *profile, struct query query, const char *key)
{
    AUTO_TABLE struct table *table = table_of_stats(profile, &query);
    ARRAY_FOREACH (column, &table->columns) {
        if (strcmp(column->name, key) != 0)
            continue;
        int64_t sum = 0;
        ARRAY_FOREACH (row, &table->rows)
            sum += row_cell(row, column->id)->number;
        return sum;
    }
    fail_msg("no column is named %s", key);
    return 0;
}

#define FIGURE(profile, key, ...) figure_of(profile, (struct query){__VA_ARGS__}, key)

static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return *state >> 24;
}

struct scripted_frame {
    struct frame frame;
    const char *name;
};

static inline const char *scripted_function(const struct frame *frame)
{
    return ((const struct scripted_frame *)frame)->name;
}

#define FRAME(library, name) (&(struct scripted_frame){{library, scripted_function}, name}.frame)

/* FRAMES are innermost first, and end with NULL. */
static inline struct stack *stack_of(const struct frame *const *frames)
{
    size_t depth = 0;
    while (frames[depth])
        depth++;
    struct stack *stack = allocated(malloc(sizeof *stack + depth * sizeof(struct frame *)));
    stack->depth = depth;
    memcpy(stack->frames, frames, depth * sizeof(struct frame *));
    return stack;
}

#define STACK(...) stack_of((const struct frame *[]){__VA_ARGS__, NULL})
