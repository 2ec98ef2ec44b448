/* From events to a profile: figures, filters, lines and limits. */
#include "report/profile/trim.h"
#include "tests/unit/report_script.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t count_rows(const struct profile *profile, enum row_kind kind)
{
    size_t count = 0;
    ARRAY_FOREACH (process, &profile->processes) {
        ARRAY_FOREACH (row, &(*process)->rows)
            count += (*row)->key.kind == kind;
    }
    return count;
}

static bool is_ringing(const struct script *script)
{
    return poll(&(struct pollfd){recorder_descriptor(script->recorder), POLLIN, 0}, 1, 0) == 1;
}

static char *lines_of(struct script *script, struct line_style style)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    recorder_write_lines(script->recorder, style, out);
    fclose(out);
    return text;
}

static void figures_are_exact_across_takes(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "read", 1001, .bytes = 10, .cpu_ns = 900, .target = "/a");
    script_take(&script);
    SPAN(&script, "read", 70003, .error = EIO, .cpu_ns = 100, .target = "/b");
    SPAN(&script, "read", 500, .error = EAGAIN, .cpu_ns = 500);
    SPAN(&script, "read", 9 * MS, .partial = true, .error = EINTR, .wait_class = WAIT_IDLE);
    assert_int_equal(recorder_calls(script.recorder), 3);
    AUTO_PROFILE struct profile *profile = script_end(&script);
    AUTO_FREE char *json = render(FORMAT_JSON, profile, (struct report_options){0});
    assert_says(json, "{\"name\":\"read\",\"calls\":3,\"partial\":1,\"total_ns\":9071504,"
                      "\"idle_ns\":9000000,\"cpu_ns\":1500,\"cpu_calls\":3,\"errors\":2,"
                      "\"errnos\":{\"EIO\":1,\"EAGAIN\":1},\"bytes\":10,\"min_ns\":500,");
    assert_says(json, "\"max_ns\":70003,");
    assert_int_equal(FIGURE(profile, "total_ns", .scope.target = "/a"), 1001);
    assert_int_equal(profile->duration_ns, 9071504);
}

static void what_was_not_measured_is_null(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "fault", UNMEASURED, .kind = SPAN_FAULT, .weight = 7);
    AUTO_PROFILE struct profile *profile = script_end(&script);
    AUTO_FREE char *json = render(FORMAT_JSON, profile, (struct report_options){0});
    assert_says(json,
                "\"calls\":7,\"partial\":0,\"total_ns\":null,\"idle_ns\":null,\"cpu_ns\":null");
    assert_says(json,
                "\"min_ns\":null,\"p50_ns\":null,\"p90_ns\":null,\"p99_ns\":null,\"max_ns\":null");
    assert_says(json, "\"peak_rss_bytes\":null");
    assert_says(json, "\"estimated\":false");
    assert_says(json, "\"syscalls\":[],\n \"targets\":[],\n \"threads\":[],\n \"replies\":[]");
}

static void a_process_is_named_after_its_last_image(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "execve", US);
    script_take(&script);
    become(&script, 100, "ls");
    play(&script, (struct event){.kind = EVENT_PROCESS_ENDED});
    script_take(&script);
    become(&script, 100, "stale");
    SPAN(&script, "nanosleep", US, .kind = SPAN_WAKEUP);
    script.process.serial++;
    SPAN(&script, "read", US);
    AUTO_PROFILE struct profile *profile = script_end(&script);
    assert_int_equal(profile->processes.count, 2);
    assert_string_equal(profile->processes.items[0]->name, "ls");
}

static void outcome_filters(void **state UNUSED)
{
    for (int failed = 0; failed <= 1; failed++) {
        struct script script = script_start(
            (struct recorder_options){.outcome = failed ? OUTCOME_FAILED : OUTCOME_SUCCESSFUL});
        SPAN(&script, "read", 1);
        SPAN(&script, "read", 2, .error = EIO);
        SPAN(&script, "read", 4, .partial = true, .unfinished = true);
        AUTO_PROFILE struct profile *profile = script_end(&script);
        assert_int_equal(FIGURE(profile, "total_ns", 0), 1 + failed);
    }
}

static void paths_match_in_any_spelling(void **state UNUSED)
{
    char scratch[] = "/tmp/lattrace-paths-XXXXXX";
    AUTO_FREE char *home = getcwd(NULL, 0);
    AUTO_FREE char *root = realpath(mkdtemp(scratch), NULL);
    assert_int_equal(chdir(root) | mkdir("real", 0700) | symlink("real", "link"), 0);
    AUTO_FREE char *file = format_text("%s/real/new", root);
    AUTO_FREE char *deleted = format_text("%s (deleted)", file);
    AUTO_FREE char *longer = format_text("%s.1", file);
    const char *spellings[] = {file, "real/new", "./link//new", "real/../link/new/"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct script script =
            script_start((struct recorder_options){.paths = &spellings[i], .path_count = 1});
        SPAN(&script, "write", 1, .target = file);
        SPAN(&script, "write", 2, .target = deleted);
        SPAN(&script, "rename", 4, .target = longer, .second_target = file);
        SPAN(&script, "write", 8, .target = longer);
        SPAN(&script, "getpid", 16);
        AUTO_PROFILE struct profile *profile = script_end(&script);
        assert_int_equal(FIGURE(profile, "total_ns", 0), 7);
    }
    struct script script =
        script_start((struct recorder_options){.paths = &(const char *){"link/"}, .path_count = 1});
    AUTO_FREE char *beside = format_text("%s/really", root);
    SPAN(&script, "write", 1, .target = file);
    SPAN(&script, "write", 2, .target = beside);
    AUTO_PROFILE struct profile *under = script_end(&script);
    assert_int_equal(FIGURE(under, "total_ns", 0), 1);
    assert_int_equal(unlink("link") | rmdir("real") | chdir(home) | rmdir(root), 0);
}

static void slow_calls_get_a_whole_line(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){.lines = true, .slow_ns = MS});
    SPAN(&script, "fsync", MS, .arguments = "3</a\nb>");
    SPAN(&script, "read", MS - 1);
    script.thread.tid = 101;
    SPAN(&script, "openat", 2 * MS, .arguments = "\"x\"", .result = -ENOENT, .error = ENOENT);
    AUTO_FREE char *text = lines_of(&script, (struct line_style){0});
    assert_string_equal(text, "22:13:20.000000 100 fsync(3</a\\x0ab>) = 0 <1.0ms>\n"
                              "22:13:20.001999 100/101 openat(\"x\") = -1 ENOENT <2.0ms>\n");
    SPAN(&script, "flock", MS, .partial = true, .unfinished = true, .arguments = "3");
    AUTO_FREE char *cut = lines_of(&script, (struct line_style){TIME_UNIX, false});
    assert_string_equal(cut, "1700000000.003999 100/101 flock(3) = ? <at least 1.0ms>\n");
    SPAN(&script, "read", MS, .result = 5, .target = "/\"q\"");
    AUTO_FREE char *json = lines_of(&script, (struct line_style){.json = true});
    assert_says(json,
                "\"target\":\"/\\\"q\\\"\",\"result\":5,\"errno\":null,\"duration_ns\":1000000,");
    profile_free(script_end(&script));
}

static void lines_that_do_not_fit_are_counted(void **state UNUSED)
{
    enum { CALLS = 600 };
    static char arguments[1 << 16];
    memset(arguments, 'x', sizeof arguments - 1);
    struct script script = script_start((struct recorder_options){.lines = true});
    for (int i = 0; i < CALLS; i++) {
        SPAN(&script, "read", US, .arguments = arguments);
        if (i == CALLS / 2) {
            assert_true(is_ringing(&script));
            script_take(&script);
        }
    }
    assert_false(is_ringing(&script));
    AUTO_FREE char *text = lines_of(&script, (struct line_style){0});
    int64_t written = 0;
    for (const char *end = text; (end = rawmemchr(end, '\n')), written++, *++end;)
        continue;
    AUTO_PROFILE struct profile *profile = script_end(&script);
    assert_in_range(written, 1, CALLS - 1);
    assert_int_equal(written + profile->dropped_lines, CALLS);
    assert_int_equal(FIGURE(profile, "calls", 0), CALLS);
}

static void warnings_are_handed_over_and_kept_once(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    play(&script, (struct event){EVENT_CAVEAT, .text = "late\033"});
    assert_false(is_ringing(&script));
    play(&script, (struct event){EVENT_WARNING, .text = "late\033"});
    assert_true(is_ringing(&script));
    AUTO_FREE char *warning = recorder_next_warning(script.recorder);
    assert_string_equal(warning, "late\\x1b");
    assert_null(recorder_next_warning(script.recorder));
    AUTO_PROFILE struct profile *profile = script_end(&script);
    assert_int_equal(profile->caveats.count, 1);
}

enum { SOURCES = 3, CALLS_A_SOURCE = 100000 };

static atomic_int sources_done;

static void *deliver_many(void *shared)
{
    struct script script = *(const struct script *)shared;
    for (int i = 0; i < CALLS_A_SOURCE; i++)
        SPAN(&script, "read", i % 1000);
    sources_done++;
    return NULL;
}

static void nothing_is_lost_between_threads(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    pthread_t threads[SOURCES];
    for (int i = 0; i < SOURCES; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, deliver_many, &script), 0);
    while (sources_done < SOURCES)
        script_take(&script);
    for (int i = 0; i < SOURCES; i++)
        pthread_join(threads[i], NULL);
    AUTO_PROFILE struct profile *profile = script_end(&script);
    assert_int_equal(FIGURE(profile, "calls", 0), SOURCES * CALLS_A_SOURCE);
}

static void take_if_filling(struct script *script)
{
    if (recorder_is_filling(script->recorder))
        script_take(script);
}

static void rare_targets_and_threads_are_folded(void **state UNUSED)
{
    enum { CALLS = 50000 };
    for (int keeps_up = 0; keeps_up <= 1; keeps_up++) {
        struct script script = script_start((struct recorder_options){0});
        SPAN(&script, "read", MS, .target = "/data/hot");
        for (int i = 1; i < CALLS; i++) {
            AUTO_FREE char *target = format_text("/data/%d/%d", i / 2, i);
            script.thread = (struct thread_identity){1000 + i, "pool-7"};
            SPAN(&script, "read", US, .target = target);
            if (keeps_up)
                take_if_filling(&script);
        }
        AUTO_PROFILE struct profile *profile = script_end(&script);
        assert_in_range(count_rows(profile, ROW_TARGET), 1, MAX_TARGET_ROWS + 1);
        assert_in_range(count_rows(profile, ROW_THREAD), 1, MAX_THREAD_ROWS + 1);
        assert_in_range(hash_get_n_entries(profile->processes.items[0]->thread_names), 1,
                        MAX_THREAD_ROWS);
        assert_int_equal(FIGURE(profile, "calls", .keys = KEY_TARGET), CALLS);
        assert_int_equal(FIGURE(profile, "calls", .keys = KEY_THREAD), CALLS);
        assert_int_equal(FIGURE(profile, "total_ns", .scope.target = "/data/hot"), MS);
        assert_int_equal(FIGURE(profile, "total_ns", .scope.tid = 100), MS);
        assert_true(FIGURE(profile, "calls", .scope.thread = "pool-*") > 0);
        assert_true(FIGURE(profile, "calls", .scope.target = keeps_up ? "/data/*" : OTHER_TARGETS) >
                    CALLS / 4);
    }
}

static void exited_processes_are_folded_by_name(void **state UNUSED)
{
    enum { CHILDREN = 5000 };
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "read", 1);
    for (int i = 0; i < CHILDREN; i++) {
        AUTO_FREE char *unique = format_text("job%d", i);
        become(&script, 1000 + i, i % 2 ? unique : "cc1");
        SPAN(&script, "read", US);
        play(&script, (struct event){.kind = EVENT_PROCESS_ENDED});
        take_if_filling(&script);
    }
    AUTO_PROFILE struct profile *profile = script_end(&script);
    assert_in_range(profile->processes.count, 1, MAX_EXITED_PROCESSES + MAX_FOLDED_NAMES + 2);
    assert_int_equal(profile->processes.items[0]->pid, 100);
    assert_int_equal(FIGURE(profile, "calls", .scope.name = "cc1"), CHILDREN / 2);
    AUTO_FREE char *text = render(FORMAT_TEXT, profile, (struct report_options){0});
    assert_says(text, "5,001 processes, 5.0ms, 5,001 calls");
}

static void rare_stacks_keep_their_innermost_frame(void **state UNUSED)
{
    enum { SAMPLES = 300 };
    static char long_name[1 << 16];
    memset(long_name, 'x', sizeof long_name - 1);
    struct script script = script_start((struct recorder_options){0});
    for (int i = 0; i < SAMPLES; i++) {
        AUTO_FREE char *caller = format_text("caller%d", i);
        AUTO_FREE struct stack *stack =
            STACK(FRAME("app", "hot"), FRAME("app", caller), FRAME("app", long_name));
        play(&script, (struct event){EVENT_SAMPLE, .sample = &(struct sample){MS, stack}});
        script_take(&script);
    }
    AUTO_PROFILE struct profile *profile = script_end(&script);
    assert_in_range(count_rows(profile, ROW_SAMPLE), 2, MAX_STACK_BYTES / sizeof long_name + 1);
    AUTO_FREE char *text = render(FORMAT_TEXT, profile, (struct report_options){0});
    assert_says(text, "300ms 100% 300ms 100% app hot\n");
}

static void play_in_flight(struct script *script)
{
    struct in_flight call = {.operation = "flock", .elapsed_ns = NS_PER_S};
    script->thread.tid++;
    play(script, (struct event){EVENT_IN_FLIGHT, .in_flight = &call});
}

static size_t take_and_count_in_flight(struct script *script)
{
    script_take(script);
    return script->total->processes.items[0]->in_flight.count;
}

static void only_a_flush_replaces_calls_in_flight(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    play_in_flight(&script);
    assert_int_equal(take_and_count_in_flight(&script), 1);
    play_in_flight(&script);
    assert_int_equal(take_and_count_in_flight(&script), 2);
    assert_int_equal(take_and_count_in_flight(&script), 2);
    play_in_flight(&script);
    play(&script, (struct event){.kind = EVENT_FLUSH});
    play_in_flight(&script);
    assert_int_equal(take_and_count_in_flight(&script), 1);
    play(&script, (struct event){.kind = EVENT_FLUSH});
    assert_int_equal(take_and_count_in_flight(&script), 0);
    profile_free(script_end(&script));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_are_exact_across_takes),
        cmocka_unit_test(what_was_not_measured_is_null),
        cmocka_unit_test(a_process_is_named_after_its_last_image),
        cmocka_unit_test(outcome_filters),
        cmocka_unit_test(paths_match_in_any_spelling),
        cmocka_unit_test(slow_calls_get_a_whole_line),
        cmocka_unit_test(lines_that_do_not_fit_are_counted),
        cmocka_unit_test(warnings_are_handed_over_and_kept_once),
        cmocka_unit_test(nothing_is_lost_between_threads),
        cmocka_unit_test(rare_targets_and_threads_are_folded),
        cmocka_unit_test(exited_processes_are_folded_by_name),
        cmocka_unit_test(rare_stacks_keep_their_innermost_frame),
        cmocka_unit_test(only_a_flush_replaces_calls_in_flight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
