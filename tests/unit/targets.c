#include "tests/unit/unit.h"

#include "base/clock.h"
#include "tracer/observers/targets/decode.h"
#include "tracer/observers/targets/replay.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void paths_are_joined(void **state UNUSED)
{
    static const char *const cases[][4] = {
        {"/", "/a/b", "c", "/a/b/c"},
        {"/", "/", "c//d/./", "/c/d"},
        {"/", "/a/b", ".", "/a/b"},
        {"/", "/a/b", "../../../c", "/c"},
        {"/", "/a", "..", "/"},
        {"/", "/a", "link/../c", "/a/link/../c"},
        {"/", "/a", "/c", "/c"},
        {"/jail", "/jail/a", "/../c", "/jail/c"},
        {"/jail", "/jail/a", "../../c", "/jail/c"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        AUTO_FREE char *path = join_path(cases[index][0], cases[index][1], cases[index][2]);
        assert_string_equal(path, cases[index][3]);
    }
}

static void addresses_have_one_spelling(void **state UNUSED)
{
    struct sockaddr_in6 mapped = {.sin6_family = AF_INET6, .sin6_port = htons(80)}, any = mapped;
    inet_pton(AF_INET6, "::ffff:10.0.0.1", &mapped.sin6_addr);
    struct address local = address_from_bytes(&mapped, sizeof mapped);
    struct address listener = address_from_bytes(&any, sizeof any);
    struct address abstract = address_from_bytes(&(struct sockaddr_un){AF_UNIX, "\0name-junk"}, 7);
    AUTO_FREE char *first = address_text(&local), *second = address_text(&listener),
                   *third = address_text(&abstract);
    assert_string_equal(first, "10.0.0.1:80");
    assert_string_equal(second, "[::]:80");
    assert_string_equal(third, "unix:@name");
    assert_true(address_covers(&listener, &local));
    assert_false(address_covers(&local, &listener));
}

static void arguments_follow_the_abi(void **state UNUSED)
{
    static const struct {
        enum abi abi;
        enum syscall_id id;
        uint64_t arguments[SYSCALL_MAX_ARGUMENTS];
        const char *text;
    } cases[] = {
        {ABI_X86_64, SYSCALL_pread64, {3, 0, 1, 7, 9, 9}, "3, NULL, 1, 7"},
        {ABI_I386, SYSCALL_pread64, {3, 0, 1, 7, 1, 9}, "3, NULL, 1, 4294967303"},
        {ABI_ARM, SYSCALL_pread64, {3, 0, 1, 9, 7, 1}, "3, NULL, 1, 4294967303"},
        {ABI_X86_64, SYSCALL_preadv2, {3, 0, 1, 7, 9, 8}, "3, NULL, 1, 7, 0x8"},
        {ABI_I386, SYSCALL_lseek, {3, UINT32_MAX, SEEK_END}, "3, -1, SEEK_END"},
        {ABI_X86_64,
         SYSCALL_open,
         {0, O_WRONLY | O_SYNC | 1 << 30, 9},
         "NULL, O_WRONLY|O_SYNC|0x40000000"},
        {ABI_X86_64, SYSCALL_mprotect, {16, 1, PROT_NONE}, "0x10, 1, PROT_NONE"},
        {ABI_X86_64, SYSCALL_futex, {16, FUTEX_WAKE_PRIVATE, 1, 9}, "0x10, FUTEX_WAKE_PRIVATE, 1"},
        {ABI_X86_64, SYSCALL_fcntl, {3, 4242, 1}, "3, 0x1092, 0x1"},
        {ABI_X86_64, SYSCALL_faccessat2, {3, 0, X_OK, AT_EACCESS}, "3, NULL, X_OK, AT_EACCESS"},
        {ABI_X86_64, SYSCALL_kill, {UINT64_MAX, 34}, "-1, SIGRT_2"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct call call = {.info = syscall_by_id(cases[index].id), .abi = cases[index].abi};
        memcpy(call.arguments, cases[index].arguments, sizeof call.arguments);
        AUTO_FREE char *text =
            decode_arguments(&(struct call_state){0}, 0, &call, DECODE_UNFINISHED);
        assert_string_equal(text, cases[index].text);
    }
}

enum { ROUNDS = 2000, MAX_BATCH = 12, DESCRIPTOR = 100 };

/* Calls on one descriptor, which some of them give a new meaning. */
struct batch {
    struct later_closes closes;
    bool rebinds[MAX_BATCH];
    const char *truth[MAX_BATCH];
    int count, next;
};

static bool was_closed(const struct later_closes *closes, int descriptor UNUSED)
{
    const struct batch *batch = CONTAINER_OF(closes, struct batch, closes);
    return memchr(batch->rebinds + batch->next, true, batch->count - batch->next);
}

static void replay(struct thread *thread, struct batch *batch)
{
    for (batch->next = 0; batch->next < batch->count; batch->next++) {
        if (batch->rebinds[batch->next]) {
            replay_close(NULL, thread, (struct descriptor_range){DESCRIPTOR, DESCRIPTOR});
            continue;
        }
        struct call call = {.info = syscall_by_id(SYSCALL_fsync),
                            .arguments = {DESCRIPTOR},
                            .selected = true,
                            .end_ns = now_ns()};
        struct span span = {0};
        replay_call(NULL, thread, &call, &span, &batch->closes);
        if (span.target || !was_closed(&batch->closes, DESCRIPTOR))
            assert_string_equal(span.target ?: "no label", batch->truth[batch->next]);
    }
}

static void replay_random_batches(struct thread *thread)
{
    const char *const names[] = {"/dev/null", "/dev/zero"};
    AUTO_CLOSE int null = open(names[0], O_RDONLY), zero = open(names[1], O_RDONLY);
    AUTO_CLOSE int descriptor = dup3(null, DESCRIPTOR, 0);
    unsigned seed = 1;
    bool is_zero = false;
    for (int round = 0; round < ROUNDS; round++) {
        struct batch batch = {.closes = {was_closed}, .count = 1 + rand_r(&seed) % MAX_BATCH};
        for (int index = 0; index < batch.count; index++) {
            batch.rebinds[index] = rand_r(&seed) % 8 == 0;
            is_zero ^= batch.rebinds[index];
            batch.truth[index] = names[is_zero];
            dup3(is_zero ? zero : null, descriptor, 0);
        }
        replay(thread, &batch);
    }
}

static void a_past_label_is_never_wrong(void **state UNUSED)
{
    struct selection *calls = selection_new();
    struct trace trace = {.options = &(struct trace_options){.calls = calls}};
    struct process process = {.identity.pid = getpid(), .thread_count = 1};
    struct thread thread = {.identity.tid = getpid(), .process = &process};
    const struct origin origin = {.kind = ORIGIN_LAUNCHED};
    void *self = targets_observer.tasks.open(&trace, NULL);
    targets_observer.tasks.process_started(self, &process, &origin);
    targets_observer.tasks.thread_started(self, &thread, &origin);

    replay_random_batches(&thread);

    targets_observer.tasks.thread_ended(self, &thread);
    targets_observer.tasks.process_ended(self, &process);
    targets_observer.tasks.close(self);
    selection_free(calls);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_joined),
        cmocka_unit_test(addresses_have_one_spelling),
        cmocka_unit_test(arguments_follow_the_abi),
        cmocka_unit_test(a_past_label_is_never_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
