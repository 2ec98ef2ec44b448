/* Folded stacks, flame graphs and heat maps of scripted runs, where every figure is known. */
#include "base/clock.h"
#include "report/formats/formats.h"
#include "report/record/recorder.h"
#include "report/visual/markup.h"
#include "tests/unit/unit.h"

#include <string.h>

struct named_frame {
    struct frame frame;
    char name[32];
};

static const struct process_identity process = {.serial = 1, .pid = 7, .name = "shop"};
static const struct thread_identity thread = {.tid = 7, .name = "shop"};

static const char *name_of(const struct frame *frame)
{
    return ((const struct named_frame *)frame)->name;
}

static const struct named_frame outer = {{"/bin/shop", name_of}, "main"},
                                saving = {{"/bin/shop", name_of}, "save<[u8; 4]>"},
                                waiting = {{"/lib/libc.so", name_of}, "wait"};

static struct stack *stack_in(const struct named_frame *inner)
{
    struct stack *stack = allocated(malloc(sizeof *stack + 2 * sizeof(struct frame *)));
    stack->depth = 2;
    stack->frames[0] = &inner->frame;
    stack->frames[1] = &outer.frame;
    return stack;
}

static struct recorder *start_run(void)
{
    struct recorder *recorder = recorder_new(&(struct recorder_options){.host = "db1"});
    recorder_set_start(recorder, 0, UNMEASURED);
    return recorder;
}

static void deliver(struct recorder *recorder, struct event event)
{
    struct event_sink sink = recorder_sink(recorder);
    event.process = &process;
    event.thread = &thread;
    emit(&sink, &event);
}

static void call(struct recorder *recorder, struct span span)
{
    span.cpu_ns = UNMEASURED;
    deliver(recorder, (struct event){.kind = EVENT_SPAN, .span = &span});
}

typedef void writer(FILE *, const struct profile *, const struct report_options *);

static char *render(writer *write, const struct profile *profile, struct report_options options)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    write(out, profile, &options);
    fclose(out);
    return text;
}

static struct profile *end_run(struct recorder *recorder, int64_t end_ns)
{
    struct profile *profile = recorder_take(recorder, end_ns);
    recorder_free(recorder);
    return profile;
}

enum { WORK = 1, IDLE = 2, SAMPLES = 4 };

static char *render_stacks(writer *write, unsigned parts, struct report_options options)
{
    AUTO_FREE struct stack *in_save = stack_in(&saving), *in_wait = stack_in(&waiting);
    struct recorder *recorder = start_run();
    for (int i = 0; i < 3 && parts & WORK; i++)
        call(recorder, (struct span){.operation = "fsync", .duration_ns = 1000, .stack = in_save});
    if (parts & IDLE)
        call(recorder, (struct span){.operation = "accept",
                                     .duration_ns = 9000,
                                     .stack = in_wait,
                                     .wait_class = WAIT_IDLE});
    if (parts & SAMPLES)
        deliver(recorder,
                (struct event){.kind = EVENT_SAMPLE, .sample = &(struct sample){500, in_wait}});
    struct profile *profile = end_run(recorder, NS_PER_S);
    char *text = render(write, profile, options);
    profile_free(profile);
    return text;
}

static void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no '%s' in %s", part, text);
}

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0, length = strlen(part);
    for (; *text; text++)
        count += *text == *part && strncmp(text, part, length) == 0;
    return count;
}

static void folded_stacks_leave_out_idle_time_unless_asked_or_alone(UNUSED void **state)
{
    AUTO_FREE char *plain = render_stacks(write_folded, WORK | IDLE, (struct report_options){0});
    assert_string_equal(plain, "shop;main;save<[u8: 4]>;fsync 3000\n");
    AUTO_FREE char *all =
        render_stacks(write_folded, WORK | IDLE, (struct report_options){.rank_idle = true});
    assert_string_equal(all, "shop;main;save<[u8: 4]>;fsync 3000\nshop;main;wait;accept 9000\n");
    AUTO_FREE char *alone = render_stacks(write_folded, IDLE, (struct report_options){0});
    assert_string_equal(alone, "shop;main;wait;accept 9000\n");
}

static void calls_and_samples_stay_apart(UNUSED void **state)
{
    AUTO_FREE char *both = render_stacks(write_folded, WORK | SAMPLES, (struct report_options){0});
    assert_string_equal(both,
                        "syscalls;shop;main;save<[u8: 4]>;fsync 3000\ncpu;shop;main;wait 500\n");
    AUTO_FREE char *image = render_stacks(write_svg, WORK | SAMPLES, (struct report_options){0});
    assert_int_equal(occurrences(image, "<svg class=\"flame\""), 2);
}

static void frames_are_as_wide_as_their_time(UNUSED void **state)
{
    AUTO_FREE char *image =
        render_stacks(write_svg, WORK | IDLE, (struct report_options){.rank_idle = true});
    assert_holds(image,
                 "x=\"0.000000%\" y=\"129\" width=\"25.000000%\" height=\"19\"><title>save&#60;");
    assert_holds(image,
                 "x=\"25.000000%\" y=\"129\" width=\"75.000000%\" height=\"19\"><title>wait");
    assert_holds(image, "<title>fsync: 3.0us, 25%, 3 calls</title>");
}

static void a_flame_graph_of_many_stacks_stays_small(UNUSED void **state)
{
    enum { STACKS = 8000 };
    AUTO_FREE struct named_frame *frames = allocated(calloc(STACKS, sizeof *frames));
    struct stack *stacks[STACKS];
    struct recorder *recorder = start_run();
    struct profile *total = profile_new();
    for (int i = 0; i < STACKS; i++) {
        frames[i] = outer;
        snprintf(frames[i].name, sizeof frames[i].name, "step%d", i);
        stacks[i] = stack_in(&frames[i]);
        call(recorder,
             (struct span){.operation = "read", .duration_ns = 1 + i, .stack = stacks[i]});
    }
    profile_merge(total, end_run(recorder, NS_PER_S));
    AUTO_FREE char *image = render(write_svg, total, (struct report_options){0});
    assert_in_range(occurrences(image, "<svg class=\"frame"), 1000, 10000);
    assert_holds(image, ">step7999<");
    profile_free(total);
    for (int i = 0; i < STACKS; i++)
        free(stacks[i]);
}

static void an_empty_run_says_how_to_get_stacks(UNUSED void **state)
{
    AUTO_FREE char *image = render_stacks(write_svg, 0, (struct report_options){0});
    assert_holds(image, "no stacks");
    AUTO_FREE char *page = render_stacks(write_html, 0, (struct report_options){0});
    assert_int_equal(occurrences(page, "<table"), 0);
}

static void a_heat_map_spans_the_run_in_bounded_columns(UNUSED void **state)
{
    struct recorder *recorder = start_run();
    for (int64_t second = 0; second < 40000; second++)
        call(
            recorder,
            (struct span){.operation = "read", .start_ns = second * NS_PER_S, .duration_ns = 3000});
    call(recorder, (struct span){.operation = "read", .duration_ns = 3 * NS_PER_MS});
    struct profile *profile = end_run(recorder, 80000 * NS_PER_S);
    AUTO_FREE char *page = render(write_html, profile, (struct report_options){0});
    /* Columns of 2^40 ns: 73 in the run, and calls in the first 37. */
    assert_holds(page, "viewBox=\"0 0 73 11\"");
    assert_int_equal(occurrences(page, "<path class=\"shade"), 37 + 1);
    assert_holds(page, "<path class=\"shade0\" d=\"M0 0h1v1h-1z\">");
    assert_holds(page, ": 1 took 2");
    profile_free(profile);
}

static void text_cannot_become_markup(UNUSED void **state)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    markup_element(out, "p class=\"a\"", "<&>\"' \xef\xbc\xa1\xef\xbf\xbe");
    fclose(out);
    assert_string_equal(text,
                        "<p class=\"a\">&#60;&#38;&#62;&#34;&#39; \xef\xbc\xa1\\xef\\xbf\\xbe</p>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folded_stacks_leave_out_idle_time_unless_asked_or_alone),
        cmocka_unit_test(calls_and_samples_stay_apart),
        cmocka_unit_test(frames_are_as_wide_as_their_time),
        cmocka_unit_test(a_flame_graph_of_many_stacks_stays_small),
        cmocka_unit_test(an_empty_run_says_how_to_get_stacks),
        cmocka_unit_test(a_heat_map_spans_the_run_in_bounded_columns),
        cmocka_unit_test(text_cannot_become_markup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
