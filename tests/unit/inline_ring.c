/* The reader's side of a ring, with this program playing the probes. */
#include "tests/unit/unit.h"
#include "tracer/backends/inline/ring.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static struct rings rings;
static struct ring *ring;
static char *shared;
static ARRAY_OF(uint64_t) seen;

#define WORD(offset) (*(uint64_t *)(shared + (offset)))

static int open_ring(void **state UNUSED)
{
    AUTO_CLOSE int descriptor = memfd_create("ring", MFD_ALLOW_SEALING);
    ring = ring_open(&rings, descriptor, &(struct wanted_calls){0});
    shared = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    seen.count = 0;
    return !ring || shared == MAP_FAILED || ftruncate(descriptor, 0) == 0;
}

static int close_ring(void **state UNUSED)
{
    ring_close(&rings, ring);
    return munmap(shared, RING_SIZE);
}

static void fill(uint64_t position, uint64_t value)
{
    struct record *cells = (struct record *)(shared + RING_CELLS);
    cells[position % CELL_COUNT] = (struct record){.kind = RECORD_EXIT, .values = {value}};
}

static void note(void *context UNUSED, const struct record *record, uint64_t position UNUSED)
{
    ARRAY_PUSH(&seen, record->values[0]);
}

static void drain(void)
{
    ring_drain(ring, CELL_COUNT, note, NULL);
}

static void a_preempted_writer_holds_up_no_other(void **state UNUSED)
{
    uint64_t slow = WORD(RING_HEAD)++;
    fill(WORD(RING_HEAD)++, 1);
    drain();
    assert_int_equal(seen.count, 1);
    assert_int_equal(WORD(RING_TAIL), slow);

    fill(slow, 2);
    fill(WORD(RING_HEAD)++, 3);
    drain();
    assert_memory_equal(seen.items, ((uint64_t[]){1, 2, 3}), 3 * sizeof(uint64_t));
    assert_int_equal(WORD(RING_TAIL), WORD(RING_HEAD));
}

static void only_the_backlog_takes_memory(void **state UNUSED)
{
    for (uint64_t value = 0; value < CELL_COUNT; value++) {
        assert_true(WORD(RING_HEAD) % CELL_COUNT < 2000);
        fill(WORD(RING_HEAD)++, value);
        if (value % 100 == 99)
            drain();
    }
    drain();
    assert_int_equal(seen.count, CELL_COUNT);
    for (uint64_t value = 0; value < CELL_COUNT; value++)
        assert_true(seen.items[value] == value);
}

static void a_wild_head_is_not_followed(void **state UNUSED)
{
    WORD(RING_HEAD) = UINT64_MAX / 3;
    assert_int_equal(ring_drain(ring, CELL_COUNT, note, NULL), 0);
}

static void *open_and_die(void *failed)
{
    *(int *)failed = open_ring(NULL) || !(WORD(RING_READER) & READER_ALIVE);
    return NULL;
}

static void probes_fall_silent_when_the_reader_dies(void **state UNUSED)
{
    pthread_t thread;
    int failed = 1;
    pthread_create(&thread, NULL, open_and_die, &failed);
    pthread_join(thread, NULL);
    assert_false(failed);
    assert_int_equal(WORD(RING_READER) & READER_ALIVE, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_preempted_writer_holds_up_no_other, open_ring,
                                        close_ring),
        cmocka_unit_test_setup_teardown(only_the_backlog_takes_memory, open_ring, close_ring),
        cmocka_unit_test_setup_teardown(a_wild_head_is_not_followed, open_ring, close_ring),
        cmocka_unit_test(probes_fall_silent_when_the_reader_dies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
