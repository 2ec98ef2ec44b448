/* What the text report says of scripted runs. */
#include "tests/unit/report_script.h"

#include "report/views/summary.h"

static char *text_of(struct script *script, struct report_options options)
{
    AUTO_PROFILE struct profile *profile = script_end(script);
    return render(FORMAT_TEXT, profile, options);
}

static void repeat(struct script *script, int count, struct span span)
{
    while (count-- > 0)
        play_span(script, span);
}

#define SPANS(script, count, name, ...) \
    repeat(script, count, (struct span){.operation = (name), .duration_ns = __VA_ARGS__})

static void assert_before(const char *text, const char *first, const char *second)
{
    assert_says(text, first);
    assert_says(text, second);
    assert_true(strstr(text, first) < strstr(text, second));
}

static void idle_time_is_shown_apart(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPANS(&script, 30, "futex", NS_PER_S, .wait_class = WAIT_IDLE);
    SPANS(&script, 2, "futex", US);
    SPANS(&script, 3, "fsync", 20 * MS, .wait_class = WAIT_BLOCKED, .target = "/db/log");
    SPANS(&script, 4, "read", US, .error = EAGAIN);
    SPAN(&script, "read", US, .error = EIO);
    AUTO_PROFILE struct profile *profile = script_end(&script);
    AUTO_FREE char *text = render(FORMAT_TEXT, profile, (struct report_options){0});
    assert_says(text, "MOSTLY ON\nfsync 3 60.0ms 20.0ms 20.0ms 20.0ms /db/log\nread 5 1 5.0us");
    assert_says(text, "\nfutex 2 2.0us");
    assert_says(text, "errors: read EIO 1\nnot ready yet: read EAGAIN 4\n");
    assert_says(text, "idle, not ranked: futex 30.0 s in 30 calls\n");
    assert_says(text, "16ms - 32ms 3 |####");
    assert_says(text, "20.0ms 22:13:50.000002 100 fsync /db/log\n");
    AUTO_FREE char *ranked =
        render(FORMAT_TEXT, profile, (struct report_options){.rank_idle = true, .top = 1});
    assert_says(ranked, "\nfutex 32 30.0 s");
    assert_says(ranked, "\n(2 more) 8 1 60.0ms");
    AUTO_FREE char *by_calls =
        render(FORMAT_TEXT, profile, (struct report_options){.sort = SORT_CALLS});
    assert_before(by_calls, "\nread", "\nfsync");
}

static void unclear_futex_waits_lead_only_if_there_is_no_work(void **state UNUSED)
{
    for (int works = 0; works <= 1; works++) {
        struct script script = script_start((struct recorder_options){0});
        SPAN(&script, "futex", NS_PER_S, .wait_class = WAIT_UNCLEAR);
        SPAN(&script, "pwrite64", works ? 50 * MS : 50 * US);
        AUTO_FREE char *text = text_of(&script, (struct report_options){0});
        assert_says(text, "futex 1 1.00 s? ");
        assert_says(text, "? unclear");
        assert_before(text, works ? "\npwrite64" : "\nfutex", works ? "\nfutex" : "\npwrite64");
    }
}

static void many_files_are_named_by_their_directory(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "read", MS, .target = "/srv/share/a/1");
    SPAN(&script, "read", MS, .target = "/srv/share/b/2");
    SPAN(&script, "read", MS, .target = "/srv/share/c/3");
    SPAN(&script, "read", MS - 1, .target = "/etc/passwd");
    AUTO_FREE char *text = text_of(&script, (struct report_options){0});
    assert_says(text, " /srv/share/* 75%\n");
}

static void slow_peers_come_first(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "recvfrom", 23 * US);
    SPAN(&script, "reply", MS, .kind = SPAN_REPLY, .target = "10.0.0.1:80");
    SPAN(&script, "reply", 207 * MS, .kind = SPAN_REPLY, .target = "10.0.0.2:80");
    AUTO_FREE char *text = text_of(&script, (struct report_options){0});
    assert_says(text, "MAX\n10.0.0.2:80 1 207ms");
    assert_before(text, "10.0.0.1:80", "recvfrom");
}

static void brief_idle_times_are_marked_as_estimates(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "futex", NS_PER_S, .wait_class = WAIT_IDLE, .weight = 30);
    AUTO_PROFILE struct profile *profile = script_end(&script);
    text_list items = summary_idle(profile, &(struct scope){0}, true);
    assert_int_equal(items.count, 1);
    assert_string_equal(items.items[0], "futex ~30.0 s");
    text_list_clear(&items);
}

static void doubts_are_marked(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    struct method method = {"ptrace", "schedstat", 2 * US, "it is a Go program"};
    play(&script, (struct event){EVENT_METHOD, .method = &method});
    play(&script, (struct event){EVENT_LOST, .lost = 12});
    SPAN(&script, "getpid", 100, .weight = 1000);
    AUTO_PROFILE struct profile *profile = script_end(&script);
    AUTO_FREE char *text = render(FORMAT_TEXT, profile, (struct report_options){0});
    assert_says(text, "about 1,000 calls");
    assert_says(text, "getpid ~1,000 ~100us <2.0us <2.0us <2.0us\n");
    assert_says(text, "lost 12 events");
    assert_says(text, "server 100 traced with stops, not inline: it is a Go program");
    assert_says(text, "clock: schedstat, resolution 2.0us; ~ estimated; < below resolution");
    static const char *const labels[] = {[FORMAT_JSON] = "\"estimated\":true",
                                         [FORMAT_CSV] = ",true\n",
                                         [FORMAT_PROMETHEUS] = "\nlattrace_estimated 1\n"};
    for (size_t format = 0; format < COUNT_OF(labels); format++) {
        AUTO_FREE char *output = render(format, profile, (struct report_options){0});
        assert_says(output, labels[format] ?: "");
    }
}

static void time_is_accounted_for(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    SPAN(&script, "fsync", 250 * MS, .cpu_ns = 50 * MS, .wait_class = WAIT_BLOCKED);
    SPAN(&script, "accept", 300 * MS, .wait_class = WAIT_IDLE);
    /* 100 ms of the wait for a CPU was at stops. */
    struct usage usage = {NS_PER_S, 100 * MS, 50 * MS, 250 * MS, 0, 200 * MS, 0.2, 0};
    play(&script, (struct event){EVENT_USAGE, .usage = &usage});
    AUTO_FREE char *text = text_of(&script, (struct report_options){0});
    assert_says(text, "time: user CPU 10%, kernel CPU 5%, waiting for a CPU 15%, blocked 20%, "
                      "idle 30%, tracing 20%\n");
    assert_says(text, "tracing took 20% of the busiest thread's time: try --inline");
}

static void like_threads_in_flight_are_folded(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    AUTO_FREE struct stack *stack = STACK(FRAME("libc.so.6", "flock"), FRAME("app", "run_job"));
    struct in_flight stuck = {"flock",   "/run/job.lock", NULL,         "held by 7",
                              3000 * MS, 5500 * MS,       WAIT_BLOCKED, stack};
    struct in_flight idle = {"futex", .elapsed_ns = 9000 * MS, .wait_class = WAIT_IDLE};
    SPAN(&script, "read", US);
    play(&script, (struct event){EVENT_IN_FLIGHT, .in_flight = &stuck});
    script_take(&script);
    play(&script, (struct event){.kind = EVENT_FLUSH});
    for (int i = 0; i < 33; i++) {
        script.thread.tid = 200 + i;
        snprintf(script.thread.name, TASK_NAME_SIZE, "job-%d", i);
        play(&script, (struct event){EVENT_IN_FLIGHT, .in_flight = i < 30 ? &idle : &stuck});
    }
    AUTO_FREE char *text = text_of(&script, (struct report_options){0});
    assert_says(text, "STILL IN job-* 230 and 2 more: flock(/run/job.lock) for up to 3.00 s,");
    assert_says(text, "about 5.50 s before;");
    assert_says(text, "held by 7; from run_job\n 30 idle in futex for up to 9.00 s\n");
}

static void stacks_are_charged_to_the_caller_once(void **state UNUSED)
{
    struct script script = script_start((struct recorder_options){0});
    const struct frame *walk = FRAME("/opt/libtree.so", "walk"), *outer = FRAME("/bin/app", "main");
    const struct frame *wrapper = FRAME("/lib/libc.so.6", "read"),
                       *start = FRAME("/bin/app", "_start");
    AUTO_FREE struct stack *deep = STACK(wrapper, walk, walk, outer, start);
    AUTO_FREE struct stack *shallow = STACK(wrapper, outer, start);
    SPAN(&script, "read", 3 * MS, .stack = deep);
    SPAN(&script, "read", MS, .stack = shallow);
    AUTO_FREE char *text = text_of(&script, (struct report_options){0});
    assert_says(text, "3.0ms 75% 3.0ms 75% libtree.so\n1.0ms 25% 4.0ms 100% app\n");
    assert_says(text, "3.0ms 75% 3.0ms 75% libtree.so walk\n");
    assert_says(text, "3.0ms read < walk < walk < main\n");
}

static char *wakeups_with(int period, uint64_t seed)
{
    struct script script = script_start((struct recorder_options){0});
    struct wakeup_detail detail = {1, "SCHED_RR", 0, 0, 12 * MS, &(struct suspect){"hog 9", true},
                                   1};
    for (int beat = 1; beat <= 6000; beat++) {
        bool late = period ? beat % period == 0 : next_random(&seed) % 150 == 0;
        int64_t lateness = late ? 12 * MS : 50 * US;
        script.now_ns = 100 * MS * beat;
        SPAN(&script, "nanosleep",
             beat == 777 ? 90 * MS : lateness + (int64_t)next_random(&seed) % (lateness / 10),
             .kind = SPAN_WAKEUP, .wakeup = &detail);
    }
    return text_of(&script, (struct report_options){0});
}

static void only_a_steady_period_is_pointed_out(void **state UNUSED)
{
    AUTO_FREE char *rare = wakeups_with(600, 1);
    assert_says(rare, "steady period: every 60.0 s");
    assert_says(rare, "90.0ms 22:14:37.700000 100 server 1 SCHED_RR 0 0 12.0ms\n seen: hog 9\n");
    AUTO_FREE char *more_than_are_kept = wakeups_with(20, 1);
    assert_says(more_than_are_kept, "steady period: every 2.00 s");
    for (uint64_t seed = 0; seed < 30; seed++) {
        AUTO_FREE char *random = wakeups_with(0, seed);
        assert_omits(random, "steady period");
    }
}

static struct profile *directory_reader(int calls, int64_t close_ns, int64_t getpid_ns)
{
    struct script script = script_start((struct recorder_options){0});
    play(&script,
         (struct event){EVENT_METHOD, .method = &(struct method){"ptrace", "c", US, NULL}});
    SPANS(&script, calls, "getdents64", 10 * US, .bytes = 320000 / calls);
    SPANS(&script, 10, "close", close_ns);
    SPANS(&script, 10, "getpid", getpid_ns);
    SPAN(&script, calls > 10 ? "mmap" : "brk", US);
    struct usage usage = {MS, 0, 0, 0, 0, 0, 0, calls > 10 ? 1 << 20 : 2 << 20};
    play(&script, (struct event){EVENT_USAGE, .usage = &usage});
    return script_end(&script);
}

static void a_baseline_tells_change_from_noise(void **state UNUSED)
{
    AUTO_PROFILE struct profile *before = directory_reader(10, 50 * US, 100);
    AUTO_PROFILE struct profile *after = directory_reader(320, 52 * US, 300);
    AUTO_FREE char *text = render(FORMAT_TEXT, after, (struct report_options){.baseline = before});
    assert_says(
        text,
        "NOW\ngetdents64 x32 10 320 32,000 1,000 100us 3.2ms 10us 10us 10us 10us\nclose noise ");
    assert_says(text, "\ngetpid <clock ");
    assert_says(text, "\nbrk gone 1 0 ");
    assert_says(text, "\nmmap new 0 1 ");
    assert_says(text, "peak memory -50% 2.0 MiB 1.0 MiB\n");
}

static void assert_fits(const char *text, size_t width, size_t height)
{
    AUTO_FREE char *copy = copy_text(text);
    size_t lines = 0;
    for (char *rest = copy; *rest; lines++)
        assert_in_range(text_width(strsep(&rest, "\n")), 0, width);
    assert_in_range(lines, 1, height);
}

static void any_run_fits_the_screen(void **state UNUSED)
{
    uint64_t seed = 4;
    for (int round = 1; round <= 12; round++) {
        struct script script = script_start((struct recorder_options){0});
        for (int i = 0; i < round * 100; i++) {
            uint64_t dice = next_random(&seed);
            AUTO_FREE char *target =
                format_text("/%0*d/\xe6\x97\xa5\033[2J/%d", round * 20, 0, (int)(dice % 7));
            become(&script, 4000000 + (int)(next_random(&seed) % round), "a-very-longname");
            memset(script.process.title, 't', TITLE_SIZE - 1);
            SPAN(&script, syscall_by_id(1 + next_random(&seed) % 60)->name,
                 (int64_t)(dice >> dice % 37), .error = dice % 5 ? 0 : (int)(dice % 99),
                 .cpu_ns = 1, .target = target, .wait_class = dice % 4,
                 .weight = round % 2 * 100000);
        }
        AUTO_PROFILE struct profile *profile = script_end(&script);
        for (enum grouping by = BY_DEFAULT; by <= BY_ALL; by++) {
            AUTO_FREE char *text = render(FORMAT_TEXT, profile, (struct report_options){.by = by});
            assert_fits(text, 100, by == BY_DEFAULT ? 40 : SIZE_MAX);
            assert_null(strchr(text, '\033'));
            AUTO_FREE char *narrow =
                render(FORMAT_TEXT, profile, (struct report_options){.by = by, .width = 80});
            assert_fits(narrow, 80, SIZE_MAX);
        }
        AUTO_FREE char *changes =
            render(FORMAT_TEXT, profile, (struct report_options){.baseline = profile});
        assert_fits(changes, 100, SIZE_MAX);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_time_is_shown_apart),
        cmocka_unit_test(unclear_futex_waits_lead_only_if_there_is_no_work),
        cmocka_unit_test(many_files_are_named_by_their_directory),
        cmocka_unit_test(slow_peers_come_first),
        cmocka_unit_test(brief_idle_times_are_marked_as_estimates),
        cmocka_unit_test(doubts_are_marked),
        cmocka_unit_test(time_is_accounted_for),
        cmocka_unit_test(like_threads_in_flight_are_folded),
        cmocka_unit_test(stacks_are_charged_to_the_caller_once),
        cmocka_unit_test(only_a_steady_period_is_pointed_out),
        cmocka_unit_test(a_baseline_tells_change_from_noise),
        cmocka_unit_test(any_run_fits_the_screen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
