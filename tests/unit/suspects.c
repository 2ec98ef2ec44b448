/* Causes of lateness that a test cannot bring about. */
#include "tracer/observers/wakeups/suspects.h"

#include "base/clock.h"
#include "tests/unit/unit.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { TEXT_SIZE = 1000 };

/* CPU 1 is offline. */
static const struct proc_snapshot before = {
    .interrupts = "      CPU0   CPU2\n"
                  " 24:     5     10  PCI-MSI 1-edge  eth0-rx\n"
                  " 25:     0      0  PCI-MSI 2-edge  nvme0q1\n"
                  "LOC:     0      0  Local timer interrupts\n",
    .cpu_times = "cpu  0 0 0 0 0 0 0 0\ncpu0 9 9 9 9 9 1 1 1\ncpu2 9 9 9 9 9 1 1 1\n",
};
static const struct proc_snapshot after = {
    .ended_ns = NS_PER_S,
    .interrupts = "      CPU0   CPU2\n"
                  " 24:    95  80010  PCI-MSI 1-edge  eth0-rx\n"
                  " 25:    70  20000  PCI-MSI 2-edge  nvme0q1\n"
                  "LOC: 99999  99999  Local timer interrupts\n",
    .cpu_times = "cpu  0 0 0 0 0 0 0 0\ncpu0 9 9 9 9 9 1 1 4\ncpu2 9 9 9 9 9 3 5 1\n",
};

static void list_suspects(void *text, const struct event *event)
{
    const struct wakeup_detail *detail = event->span->wakeup;
    for (size_t i = 0; i < detail->suspect_count; i++) {
        assert_false(detail->suspects[i].seen);
        size_t length = strlen(text);
        snprintf((char *)text + length, TEXT_SIZE - length, "%s\n",
                 detail->suspects[i].description);
    }
}

static void assert_suspects(int cpu, int64_t throttled_ns, const char *expected)
{
    char text[TEXT_SIZE] = "";
    struct late_wakeup wakeup = {
        .span.duration_ns = 12 * NS_PER_MS,
        .has_detail = true,
        .detail = {.cpu = cpu, .timer_wait_ns = 12 * NS_PER_MS},
        .cgroup = "/job",
    };
    struct evidence evidence = {.before = &before, .after = &after, .throttled_ns = throttled_ns};
    deliver_wakeup(&(struct event_sink){list_suspects, text}, &wakeup, &evidence);
    assert_string_equal(text, expected);
}

static void interrupts_are_blamed_on_their_own_cpu(void **state UNUSED)
{
    assert_suspects(
        2, 0,
        "interrupts took 60.0ms of the surrounding 1.00 s on CPU 2\n"
        "interrupt 24 (eth0-rx) fired 80,000 times on CPU 2 in the surrounding 1.00 s\n");
}

static void stolen_time_is_blamed_on_the_hypervisor(void **state UNUSED)
{
    assert_suspects(0, 0, "the hypervisor took 30.0ms of the surrounding 1.00 s from CPU 0\n");
}

static void throttling_is_blamed_only_if_long_enough(void **state UNUSED)
{
    assert_suspects(1, NS_PER_MS, "");
    assert_suspects(1, 20 * NS_PER_MS,
                    "cgroup /job was throttled for 20.0ms, having used up its CPU quota\n");
}

static void a_realtime_task_that_has_gone_is_remembered(void **state UNUSED)
{
    struct realtime_task tasks[] = {
        {{7, 7, 0}, {.name = "hog", .policy = SCHED_FIFO, .realtime_priority = 50}},
        {{8, 8, 0}, {.name = "lowly", .policy = SCHED_FIFO, .realtime_priority = 5}},
    };
    struct proc_snapshot with_tasks = {.realtime = {tasks, COUNT_OF(tasks), 0}}, without = {0};
    struct late_wakeup wakeup = {
        .span.duration_ns = 12 * NS_PER_MS,
        .has_detail = true,
        .detail.cpu_wait_ns = 12 * NS_PER_MS,
        .stat = {.policy = SCHED_RR, .realtime_priority = 10},
    };
    char text[TEXT_SIZE] = "";
    deliver_wakeup(&(struct event_sink){list_suspects, text}, &wakeup,
                   &(struct evidence){.before = &with_tasks, .after = &without});
    assert_string_equal(text, "hog (pid 7, SCHED_FIFO 50) has exited since, last seen on CPU 0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interrupts_are_blamed_on_their_own_cpu),
        cmocka_unit_test(stolen_time_is_blamed_on_the_hypervisor),
        cmocka_unit_test(throttling_is_blamed_only_if_long_enough),
        cmocka_unit_test(a_realtime_task_that_has_gone_is_remembered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
