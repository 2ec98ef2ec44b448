#include "cli/values.h"
#include "base/clock.h"
#include "tests/unit/unit.h"

static void times_take_any_unit(UNUSED void **state)
{
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {
        {"10", 10 * NS_PER_S},
        {"10s", 10 * NS_PER_S},
        {"1.5m", 90 * NS_PER_S},
        {"250ms", 250000000},
        {".5", 500000000},
        {"0.1us", 100},
        {"3\u00b5s", 3000},
        {"7ns", 7},
        {"2h", 7200 * NS_PER_S},
        {"1m30s", 90 * NS_PER_S},
        {" 10 S ", 10 * NS_PER_S},
        {"1e-3", 1000000},
        {"0", 0},
        {"0.29", 290000000},
        {"2min", 120 * NS_PER_S},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t ns = -1;
        assert_true(parse_time(cases[i].text, &ns));
        assert_int_equal(ns, cases[i].ns);
    }
}

static void what_is_no_time_is_refused(UNUSED void **state)
{
    static const char *const texts[] = {"",    "s",   "-1",   "+1",    "1x",  "1m30",  "1,5s", ".",
                                        "inf", "nan", "0x10", "1e999", "1 2", "1.2.3", "1ss"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (parse_time(texts[i], &(int64_t){0}))
            fail_msg("took '%s'", texts[i]);
    }
}

static void pids_come_as_pidof_and_pgrep_print_them(UNUSED void **state)
{
    pid_list pids = {0};
    assert_true(parse_pids("30 20,10\r\n40\t20,\n", &pids));
    assert_int_equal(pids.count, 4);
    assert_memory_equal(pids.items, ((pid_t[]){30, 20, 10, 40}), 4 * sizeof(pid_t));

    static const char *const texts[] = {"", " \n", "0", "-1", "1x", "1.5", "4294967297", "nginx"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (parse_pids(texts[i], &pids))
            fail_msg("took '%s'", texts[i]);
    }
    free(pids.items);
}

static void percentages_may_have_their_sign(UNUSED void **state)
{
    double share;
    assert_true(parse_percentage("25", &share) && share == 0.25);
    assert_true(parse_percentage("12.5%", &share) && share == 0.125);
    assert_false(parse_percentage("5%%", &share));
    assert_false(parse_percentage("-5", &share));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_take_any_unit),
        cmocka_unit_test(what_is_no_time_is_refused),
        cmocka_unit_test(pids_come_as_pidof_and_pgrep_print_them),
        cmocka_unit_test(percentages_may_have_their_sign),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
