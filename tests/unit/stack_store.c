#include "tests/unit/unit.h"

#include "tracer/observers/stacks/store.h"
#include "tracer/observers/stacks/waits.h"

#include <malloc.h>

struct fixture {
    struct modules *modules;
    struct store *store;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    fixture->modules = modules_new();
    fixture->store = store_new(fixture->modules);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    store_free(fixture->store);
    modules_free(fixture->modules);
    free(fixture);
    return 0;
}

static const char *name_of(const struct frame *frame)
{
    return frame->function(frame);
}

/* NAMES, innermost first, ends with NULL. */
static const struct stack *stack_of(struct store *store, const char *const *names)
{
    const struct frame *frames[MAX_STACK_DEPTH];
    size_t depth = 0;
    for (; names[depth]; depth++)
        frames[depth] = store_label(store, names[depth], names[depth]);
    return store_stack(store, frames, depth);
}

#define STACK(store, ...) stack_of(store, (const char *[]){__VA_ARGS__, NULL})

static void equal_stacks_share_an_address(void **state)
{
    struct store *store = ((struct fixture *)*state)->store;
    assert_ptr_equal(STACK(store, "a", "b"), STACK(store, "a", "b"));
    assert_ptr_not_equal(STACK(store, "a", "b"), STACK(store, "b", "a"));
    assert_ptr_not_equal(STACK(store, "a", "b"), STACK(store, "a"));
}

static void endless_new_stacks_keep_their_innermost_frames_in_bounded_memory(void **state)
{
    struct store *store = ((struct fixture *)*state)->store;
    const struct frame *turns[] = {store_label(store, "maze", "left"),
                                   store_label(store, "maze", "right")};
    const struct frame *frames[100];
    const struct stack *stack = NULL;
    size_t before = mallinfo2().uordblks;
    for (uint64_t path = 0; path < 100000; path++) {
        for (size_t i = 0; i < COUNT_OF(frames); i++)
            frames[i] = turns[(path >> (i % 32)) & 1];
        stack = store_stack(store, frames, COUNT_OF(frames));
        assert_memory_equal(stack->frames, frames, 4 * sizeof(void *));
    }
    assert_string_equal(name_of(stack->frames[stack->depth - 1]), "[too many stacks]");
    assert_in_range(mallinfo2().uordblks - before, 0, 16 << 20);
}

static void a_name_must_cover_the_whole_function(void **state)
{
    struct store *store = ((struct fixture *)*state)->store;
    struct module module = {.path = "/lib/libx.so",
                            .number = 999,
                            .has_file = true,
                            .symbols_task = TASK_DONE,
                            .symbols = symbols_new()};
    symbols_add(module.symbols, 0x100, 0x100, "__libc_read", 11, 0);
    symbols_add(module.symbols, 0x100, 0x100, "read", 4, 0);
    symbols_add(module.symbols, 0x100, 0x100, "rd", 2, 1);
    symbols_add(module.symbols, 0x400, 0x40, "first_of_several", 16, 0);
    symbols_sort(module.symbols);

    assert_string_equal(name_of(store_frame(store, &module, 0x150, 0x100, 0x200)), "read");
    assert_string_equal(name_of(store_frame(store, &module, 0x250, 0x200, 0x300)), "libx.so+0x200");
    assert_string_equal(name_of(store_frame(store, &module, 0x410, 0x400, 0x800)), "libx.so+0x400");
    assert_string_equal(name_of(store_frame(store, &module, 0x440, 0x440, 0x440)), "libx.so+0x440");
    symbols_free(module.symbols);
}

static void lookup_finds_just_the_symbols_that_cover_an_address(UNUSED void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    struct symbols *symbols = symbols_new();
    for (int i = 0; i < 200; i++)
        symbols_add(symbols, nrand48(seed) % 2000, nrand48(seed) % (i % 20 ? 10 : 300), "x", 1, 0);
    symbols_sort(symbols);

    for (uint64_t address = 0; address < 2400; address++) {
        size_t expected = 0;
        ARRAY_FOREACH (symbol, &symbols->list)
            expected += symbol->start <= address && address < symbol->end;
        for (const struct symbol *found = NULL; (found = symbols_covering(symbols, address, found));
             expected--)
            assert_in_range(address, found->start, found->end - 1);
        assert_int_equal(expected, 0);
    }
    symbols_free(symbols);
}

static void waits_are_judged_by_their_callers(void **state)
{
    struct store *store = ((struct fixture *)*state)->store;
    const char *wait = "pthread_cond_wait";
    assert_int_equal(judge_wait(STACK(store, wait, "os::PlatformEvent::park",
                                      "ObjectMonitor::EnterI", "ObjectMonitor::enter")),
                     WAIT_BLOCKED);
    assert_int_equal(judge_wait(STACK(store, wait, "take_gil", "start_thread")), WAIT_BLOCKED);
    assert_int_equal(judge_wait(STACK(store, wait, "pop", "worker", "start_thread", "clone")),
                     WAIT_IDLE);
    assert_int_equal(judge_wait(STACK(store, "syscall",
                                      "<std::sys::sync::mutex::futex::Mutex>::lock_contended")),
                     WAIT_BLOCKED);
    assert_int_equal(judge_wait(STACK(store, "runtime.futex", "runtime.stopm")), WAIT_IDLE);
    assert_int_equal(judge_wait(STACK(store, wait, "borrow_connection", "handle_request", "worker",
                                      "start_thread", "clone")),
                     WAIT_UNCLEAR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_stacks_share_an_address),
        cmocka_unit_test(a_name_must_cover_the_whole_function),
        cmocka_unit_test(lookup_finds_just_the_symbols_that_cover_an_address),
        cmocka_unit_test(waits_are_judged_by_their_callers),
        cmocka_unit_test(endless_new_stacks_keep_their_innermost_frames_in_bounded_memory),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
