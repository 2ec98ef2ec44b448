/* Histograms, series and the text of numbers. */
#include "tests/unit/report_script.h"

enum { SAMPLE_SIZE = 5000 };

static int ascending(const void *left, const void *right)
{
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

static int64_t random_duration(uint64_t *seed, int bits)
{
    uint64_t shift = next_random(seed) % bits;
    return (int64_t)(next_random(seed) % (UINT64_C(2) << shift));
}

static void percentiles_are_within_two_percent(void **state UNUSED)
{
    for (uint64_t round = 0, seed = 1; round < 39; round++) {
        static int64_t durations[SAMPLE_SIZE];
        struct histogram histogram = {0};
        for (size_t i = 0; i < SAMPLE_SIZE; i++)
            histogram_add(&histogram, durations[i] = random_duration(&seed, (int)round + 1), 1);
        qsort(durations, SAMPLE_SIZE, sizeof *durations, ascending);
        assert_int_equal(histogram_percentile(&histogram, 0), durations[0]);
        assert_int_equal(histogram_percentile(&histogram, 1), durations[SAMPLE_SIZE - 1]);
        for (int percent = 1; percent < 100; percent++) {
            int64_t truth = durations[SAMPLE_SIZE / 100 * percent - 1];
            int64_t error = llabs(histogram_percentile(&histogram, percent / 100.0) - truth);
            assert_true(error * 60 <= truth);
        }
        histogram_clear(&histogram);
    }
}

static void merging_equals_adding(void **state UNUSED)
{
    struct histogram whole = {0}, merged = {0};
    uint64_t seed = 2;
    for (int round = 0; round < 200; round++) {
        struct histogram part = {0};
        for (int i = 0; i < round % 20; i++) {
            int64_t ns = random_duration(&seed, 30);
            histogram_add(&whole, ns, i + 1);
            histogram_add(&part, ns, i + 1);
        }
        histogram_merge(&merged, &part);
        histogram_clear(&part);
    }
    assert_int_equal(merged.count, whole.count);
    assert_int_equal(merged.min_ns, whole.min_ns);
    assert_int_equal(merged.max_ns, whole.max_ns);
    assert_int_equal(merged.used, whole.used);
    assert_memory_equal(merged.buckets, whole.buckets, whole.used * sizeof *whole.buckets);
    histogram_clear(&whole);
    histogram_clear(&merged);
}

static void extremes_do_not_overflow(void **state UNUSED)
{
    struct histogram histogram = {0};
    assert_int_equal(histogram_percentile(&histogram, 0.5), UNMEASURED);
    histogram_add(&histogram, 0, 1);
    histogram_add(&histogram, INT64_MAX, 3);
    assert_true(histogram_percentile(&histogram, 0.5) > INT64_MAX / 100 * 98);
    assert_int_equal(histogram_octaves(&histogram).counts[OCTAVE_COUNT - 1], 3);
    histogram_clear(&histogram);
}

static void a_round_sleep_is_at_the_start_of_its_octave(void **state UNUSED)
{
    for (size_t octave = 0; octave < OCTAVE_COUNT; octave++) {
        int64_t low = octave_low_ns(octave), high = octave_low_ns(octave + 1);
        assert_int_equal(octave_of(low), octave);
        assert_int_equal(octave_of(histogram_floor(low)), octave);
        assert_int_equal(octave_of(high - 1 - high / 50), octave);
    }
    assert_int_equal(octave_low_ns(octave_of(NS_PER_S + 50 * US)), NS_PER_S);
}

static void a_series_is_the_same_in_any_order(void **state UNUSED)
{
    struct series *whole = NULL, *merged = NULL;
    uint64_t seed = 3;
    for (int round = 0; round < 40; round++) {
        struct series *part = NULL;
        for (int i = 0; i < 50; i++) {
            int64_t offset = random_duration(&seed, 1 + round * 7 % 40);
            series_add(&whole, offset, i % OCTAVE_COUNT, 1);
            series_add(&part, offset, i % OCTAVE_COUNT, 1);
        }
        series_merge(&merged, part);
        free(part);
    }
    assert_in_range(whole->columns, SERIES_COLUMNS / 2, SERIES_COLUMNS);
    assert_memory_equal(whole, merged, sizeof *whole);
    free(whole);
    free(merged);
}

static void numbers_read_well(void **state UNUSED)
{
    static const struct {
        int64_t ns;
        const char *text;
    } durations[] = {{UNMEASURED, "-"},      {0, "0"},
                     {999, "999ns"},         {5149, "5.1us"},
                     {9950, "10us"},         {999499, "999us"},
                     {999500, "1.0ms"},      {20 * MS, "20.0ms"},
                     {209 * MS, "209ms"},    {999600 * US, "1.00 s"},
                     {600000 * MS, "600 s"}, {INT64_MAX, "106752.0 d"}};
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        assert_string_equal(format_duration(durations[i].ns).text, durations[i].text);
    assert_string_equal(format_count(999).text, "999");
    assert_string_equal(format_count(INT64_MAX).text, "9,223,372,036,854,775,807");
    assert_string_equal(format_bytes(1536).text, "1.5 KiB");
    assert_string_equal(format_bytes(1048575).text, "1.0 MiB");
    assert_string_equal(format_bytes(INT64_MAX).text, "8.0 EiB");
    assert_string_equal(format_share(0.003).text, "0.3%");
}

static void untrusted_bytes_stay_text(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xe6\x97\xa5", "caf\xc3\xa9 \xe6\x97\xa5"},
        {"a\\b\n\033[2J", "a\\\\b\\x0a\\x1b[2J"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* CSI */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},          /* line separator */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past the last */
        {"cut\xe6\x97", "cut\\xe6\\x97"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *escaped = escape_text(cases[i][0]);
        AUTO_FREE char *again = sanitize_text(escaped);
        assert_string_equal(escaped, cases[i][1]);
        assert_string_equal(again, escaped);
    }
}

static void cut_text_fits(void **state UNUSED)
{
    const char *text = "/\xe6\x97\xa5\xe6\x9c\xac/caf\xc3\xa9.log";
    assert_int_equal(text_width(text), 14);
    for (size_t width = 0; width < 16; width++) {
        AUTO_FREE char *start = cut_end(text, width);
        AUTO_FREE char *end = cut_start(text, width);
        assert_in_range(text_width(start) + 1, MIN(width, 14), width + 1);
        assert_in_range(text_width(end) + 1, MIN(width, 14), width + 1);
    }
}

static void widths_are_those_of_a_terminal(void **state UNUSED)
{
    assert_int_equal(text_width("\u2705"), 2);             /* an emoji below U+1F300 */
    assert_int_equal(text_width("\U0001f680"), 2);         /* rocket */
    assert_int_equal(text_width("\U0001f321"), 1);         /* thermometer, narrow among wide ones */
    assert_int_equal(text_width("e\u0301"), 1);            /* a combining accent */
    assert_int_equal(text_width("\u0e17\u0e35\u0e48"), 1); /* Thai, with a vowel and a tone mark */
    assert_int_equal(text_width("\u304b\u3099"), 2);       /* kana with a combining voicing mark */
    assert_int_equal(text_width("a\u200db\ufe0f"), 2);     /* a joiner and a variation selector */
    AUTO_FREE char *cut = cut_end("\u2705\u2705\u2705\u2705", 7);
    assert_string_equal(cut, "\u2705\u2705...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_within_two_percent),
        cmocka_unit_test(merging_equals_adding),
        cmocka_unit_test(extremes_do_not_overflow),
        cmocka_unit_test(a_round_sleep_is_at_the_start_of_its_octave),
        cmocka_unit_test(a_series_is_the_same_in_any_order),
        cmocka_unit_test(numbers_read_well),
        cmocka_unit_test(untrusted_bytes_stay_text),
        cmocka_unit_test(cut_text_fits),
        cmocka_unit_test(widths_are_those_of_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
