/* Saving, loading and merging change nothing. */
#include "tests/unit/report_script.h"

static const char *const TARGETS[] = {NULL, "/var/log/a b", "/bad\xff\n\"\\", "10.0.0.1:80",
                                      "=1+1"};

static void play_at_random(struct script *script, uint64_t *seed, const struct stack *stack)
{
    const struct wakeup_detail detail = {
        1, "SCHED_RR", 5, 6, UNMEASURED, &(const struct suspect){"hog", false}, 1};
    become(script, 100 + (int)(next_random(seed) % 4), next_random(seed) % 2 ? "db\t" : "web");
    script->process.name[0] = script->process.pid % 2 ? 'x' : 'y';
    script->process.name[1] = '\0';
    script->thread.tid += script->process.pid % 2 * 10 * (int)(next_random(seed) % 3);
    enum span_kind kind =
        next_random(seed) % 3 ? SPAN_SYSCALL : next_random(seed) % SPAN_KIND_COUNT;
    uint64_t dice = next_random(seed);
    SPAN(script, syscall_by_id(1 + next_random(seed) % 8)->name,
         dice % 31 ? (int64_t)(dice >> (8 + dice % 29)) : UNMEASURED, .kind = kind,
         .cpu_ns = dice % 23 ? 7 : UNMEASURED, .bytes = (int64_t)(dice % 3),
         .error = dice % 7 ? 0 : (int)(dice % 600),
         .wait_class = next_random(seed) % WAIT_CLASS_COUNT, .partial = dice % 11 == 0,
         .weight = dice % 13 ? 0 : 9, .target = TARGETS[dice % 5],
         .stack = dice % 17 ? NULL : stack, .wakeup = kind == SPAN_WAKEUP ? &detail : NULL);
}

static struct profile *random_run(uint64_t seed, const char *host)
{
    struct script script = script_start((struct recorder_options){.host = host});
    AUTO_FREE struct stack *stack =
        STACK(FRAME("/lib/a\tb.so", "f\n<int>"), FRAME("/bin/app", "main"));
    for (int i = 0; i < 400; i++) {
        play_at_random(&script, &seed, stack);
        if (i % 150 == 0)
            script_take(&script);
    }
    struct usage usage = {NS_PER_S, MS, 2 * MS, UNMEASURED, 3, 400 * MS, 1.0 / 3, 1 << 20};
    struct in_flight call = {"flock",  TARGETS[2], "3",          "held by 1",
                             NS_PER_S, UNMEASURED, WAIT_BLOCKED, stack};
    play(&script, (struct event){EVENT_USAGE, .usage = &usage});
    play(&script,
         (struct event){EVENT_METHOD, .method = &(struct method){"inline", "tsc", 20, NULL}});
    play(&script, (struct event){EVENT_IN_FLIGHT, .in_flight = &call});
    play(&script, (struct event){EVENT_SAMPLE, .sample = &(struct sample){MS, stack}});
    play(&script, (struct event){EVENT_CAVEAT, .text = "a caveat"});
    play(&script, (struct event){EVENT_LOST, .lost = 2});
    return script_end(&script);
}

static struct profile *saved_and_loaded(const struct profile *profile)
{
    AUTO_FREE char *json = render(FORMAT_JSON, profile, (struct report_options){0});
    char *error = NULL;
    struct profile *loaded = saved_run_parse(json, strlen(json), &error);
    assert_string_equal(error ?: "", "");
    return loaded;
}

static void assert_same_reports(const struct profile *left, const struct profile *right)
{
    for (enum format format = 0; format < FORMAT_COUNT; format++) {
        for (enum grouping by = BY_DEFAULT; by <= BY_ALL; by++) {
            struct report_options options = {
                .by = by, .sort = (by + format) % (SORT_NAME + 1), .rank_idle = by % 2};
            AUTO_FREE char *ours = render(format, left, options);
            AUTO_FREE char *theirs = render(format, right, options);
            assert_string_equal(ours, theirs);
        }
    }
}

static void a_loaded_run_gives_the_same_reports(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        AUTO_PROFILE struct profile *live = random_run(seed, "db1");
        AUTO_PROFILE struct profile *loaded = saved_and_loaded(live);
        assert_same_reports(live, loaded);
    }
}

static void merging_is_exact_and_can_be_saved(void **state UNUSED)
{
    static const char *const hosts[] = {"db1", "db2", "db1"};
    AUTO_PROFILE struct profile *fleet = profile_new();
    struct stats expected = {0};
    for (uint64_t seed = 0; seed < COUNT_OF(hosts); seed++) {
        AUTO_PROFILE struct profile *run = random_run(seed, hosts[seed]);
        AUTO_TABLE struct table *whole = table_of_stats(run, &(struct query){0});
        if (seed != 1)
            stats_merge(&expected, &whole->rows.items[0].stats);
        profile_merge(fleet, saved_and_loaded(run));
    }
    AUTO_TABLE struct table *table = table_of_stats(fleet, &(struct query){.scope.host = "db1"});
    const struct stats *merged = &table->rows.items[0].stats;
    assert_memory_equal(merged, &expected, offsetof(struct stats, histogram.buckets));
    assert_memory_equal(merged->histogram.buckets, expected.histogram.buckets,
                        expected.histogram.used * sizeof(uint64_t));
    stats_clear(&expected);
    assert_int_equal(fleet->processes.count, 8);
    assert_int_equal(fleet->lost, 6);
    AUTO_PROFILE struct profile *again = saved_and_loaded(fleet);
    assert_same_reports(fleet, again);
}

static void a_reused_pid_stays_two_processes(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    for (int i = 0; i < 3; i++, script.process.serial++)
        SPAN(&script, "read", US);
    AUTO_PROFILE struct profile *live = script_end(&script);
    AUTO_PROFILE struct profile *loaded = saved_and_loaded(live);
    assert_int_equal(loaded->processes.count, 3);
}

static void every_truncation_is_called_one(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "read", US, .target = "caf\xc3\xa9\\");
    AUTO_PROFILE struct profile *profile = script_end(&script);
    AUTO_FREE char *json = render(FORMAT_JSON, profile, (struct report_options){0});
    for (size_t size = 1; size < strlen(json) - 1; size++) {
        AUTO_FREE char *error = NULL;
        assert_null(saved_run_parse(json, size, &error));
        assert_says(error, "truncated");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loaded_run_gives_the_same_reports),
        cmocka_unit_test(merging_is_exact_and_can_be_saved),
        cmocka_unit_test(a_reused_pid_stays_two_processes),
        cmocka_unit_test(every_truncation_is_called_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
