#include "tracer/observers/faults/regions.h"

#include "tests/unit/unit.h"

#include <stdio.h>

static const char *name_at(const range_map *regions, uint64_t address)
{
    const struct mapping *region = range_map_find(regions, address);
    return region ? region->path : "";
}

static void the_latest_mapping_of_each_address_wins(void **state UNUSED)
{
    enum { ADDRESSES = 200, MAPPINGS = 1000 };
    char expected[ADDRESSES][16] = {""};
    range_map regions = {0};
    unsigned seed = 1;
    for (int i = 0; i < MAPPINGS; i++) {
        uint64_t start = rand_r(&seed) % ADDRESSES, end = start + 1 + rand_r(&seed) % 20;
        end = MIN(end, ADDRESSES);
        for (uint64_t address = start; address < end; address++)
            snprintf(expected[address], sizeof expected[0], "/%d", i);
        regions_add(&regions, (struct mapping){start, end, .path = expected[start]}, 0);
        for (uint64_t address = 0; address < ADDRESSES; address++)
            assert_string_equal(name_at(&regions, address), expected[address]);
    }
    range_map_clear(&regions);
}

static void maps_replace_only_what_is_older(void **state UNUSED)
{
    range_map regions = {0};
    regions_add(&regions, (struct mapping){0x1000, 0x2000, .inode = 1, .path = "/unmapped"}, 10);
    regions_add(&regions,
                (struct mapping){0x2000, 0x3000, .inode = 2, .path = "/as-perf-spells-it"}, 10);
    regions_add(&regions, (struct mapping){0x3000, 0x4000, .inode = 3, .path = "/newer"}, 30);
    struct maps maps = maps_parse(copy_text("2000-3000 r--p 0 fe:00 2 /jail/as-proc-spells-it\n"
                                            "3000-5000 rw-p 0 00:00 0 \n"));
    regions_replace(&regions, &maps, 20);
    assert_string_equal(name_at(&regions, 0x1000), "");
    assert_string_equal(name_at(&regions, 0x2000), "/as-perf-spells-it");
    assert_string_equal(name_at(&regions, 0x3000), "/newer");
    assert_string_equal(name_at(&regions, 0x4000), "[anonymous]");
    maps_free(&maps);
    range_map_clear(&regions);
}

static void each_backing_has_one_name(void **state UNUSED)
{
    static const char *const names[][2] = {
        {"", "[anonymous]"},
        {"//anon", "[anonymous]"},
        {"[anon:arena]", "[anonymous]"},
        {"[heap]", "[heap]"},
        {"/a b (deleted)", "/a b"},
        {"/dev/zero (deleted)", "[shared anonymous]"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *name = name_backing(names[i][0]);
        assert_string_equal(name, names[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_latest_mapping_of_each_address_wins),
        cmocka_unit_test(maps_replace_only_what_is_older),
        cmocka_unit_test(each_backing_has_one_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
