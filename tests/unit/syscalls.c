#include "tests/unit/unit.h"

#include "base/memory.h"
#include "syscalls/classes.h"
#include "syscalls/selection.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/wait.h>

enum { X32_BIT = 0x40000000 };

static void every_name_is_found(void **state UNUSED)
{
    for (int id = 1; id < SYSCALL_COUNT; id++)
        assert_ptr_equal(syscall_by_name(syscall_by_id(id)->name), syscall_by_id(id));
    assert_null(syscall_by_name("unknown"));
}

static void each_abi_has_its_own_numbers(void **state UNUSED)
{
    assert_string_equal(syscall_by_number(ABI_X86_64, 0)->name, "read");
    assert_string_equal(syscall_by_number(ABI_I386, 3)->name, "read");
    assert_string_equal(syscall_by_number(ABI_AARCH64, 63)->name, "read");
    assert_string_equal(syscall_by_number(ABI_ARM, 291)->name, "recv");
    assert_string_equal(syscall_by_number(ABI_ARM, 0xf0005)->name, "set_tls");
    assert_string_equal(syscall_by_number(ABI_X86_64, X32_BIT + 515)->name, "readv");
    assert_string_equal(syscall_by_number(ABI_I386, 362)->name, "connect");
    assert_string_equal(syscall_by_number(ABI_AARCH64, 462)->name, "mseal");
    assert_string_equal(syscall_by_number(ABI_X86_64, 335)->name, "uretprobe");
    assert_string_equal(syscall_by_number(ABI_X86_64, 999)->name, "syscall_999");
    assert_string_equal(syscall_by_number(ABI_X86_64, -1)->name, "syscall_-1");
    assert_true(syscall_number(ABI_AARCH64, SYSCALL_open) < 0);
    assert_string_equal(syscall_subcall(syscall_by_id(SYSCALL_socketcall), 3)->name, "connect");
}

static void numbers_and_names_agree(void **state UNUSED)
{
    for (int abi = 0; abi < ABI_COUNT; abi++) {
        for (long index = 0; index < 600; index++) {
            long number = abi == ABI_X32 ? X32_BIT + index : index;
            const struct syscall_info *call = syscall_by_number(abi, number);
            if (call->id != SYSCALL_UNKNOWN && syscall_number(abi, call->id) != number)
                fail_msg("%s is %ld in ABI %d", call->name, number, abi);
        }
    }
}

static void errors_have_names(void **state UNUSED)
{
    assert_string_equal(errno_name(EAGAIN), "EAGAIN");
    assert_string_equal(errno_name(524), "ENOTSUPP");
    assert_null(errno_name(0));
    assert_null(errno_name(4000));
    assert_int_equal(errno_by_name("ERESTART_RESTARTBLOCK"), 516);
}

static bool selects(const char *first, const char *second, const char *name)
{
    struct selection *selection = selection_new();
    assert_null(selection_add(selection, first));
    assert_null(selection_add(selection, second));
    const struct syscall_info *call = syscall_by_name(name);
    bool has = selection_has(selection,
                             call ? call : syscall_by_number(ABI_X86_64, strtol(name, NULL, 10)));
    selection_free(selection);
    return has;
}

static void expressions_select(void **state UNUSED)
{
    static const struct {
        const char *first, *second, *in, *out;
    } cases[] = {
        {"trace=read,write", "none", "write", "readv"},
        {"t=READ, write,", "none", "read", "close"},
        {"!read,write", "none", "999", "write"},
        {"!!read", "none", "read", "write"},
        {"%file", "none", "openat", "read"},
        {"network", "none", "connect", "read"},
        {"signal", "none", "kill", "read"},
        {"sync", "none", "sync", "fsync"},
        {"%sync", "none", "fdatasync", "write"},
        {"%wait", "none", "futex", "read"},
        {"%%stat", "none", "statx", "statfs"},
        {"/^p?read", "?nothing,?/nothing", "pread64", "write"},
        {"syscall_999", "998", "999", "997"},
        {"!999,998", "998", "998", "999"},
        {"!read,close", "read", "read", "close"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_true(selects(cases[index].first, cases[index].second, cases[index].in));
        assert_false(selects(cases[index].first, cases[index].second, cases[index].out));
    }
}

static void mistakes_are_explained(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"raed", "mean 'read'"},         {"fdatasynk", "mean 'fdatasync'"},
        {"%fiel", "mean '%file'"},       {"pread", "mean 'pread64'"},
        {"/(", "bad pattern"},           {"/nothing", "no system call matches"},
        {"", "no system call is named"}, {"inject=read", "only trace="},
    };
    struct selection *selection = selection_new();
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        AUTO_FREE char *error = selection_add(selection, cases[index][0]);
        if (!error || !strstr(error, cases[index][1]))
            fail_msg("%s: %s", cases[index][0], error ? error : "accepted");
    }
    assert_false(selection_is_everything(selection));
    assert_null(selection_add(selection, "all"));
    assert_true(selection_is_everything(selection));
    selection_free(selection);
}

#define ARGUMENTS(...)                                   \
    .arguments = (const uint64_t[SYSCALL_MAX_ARGUMENTS]) \
    {                                                    \
        __VA_ARGS__                                      \
    }
#define ASSERT_CLASS(class, name, ...) \
    assert_int_equal(                  \
        classify_wait(syscall_by_id(SYSCALL_##name), &(struct wait_evidence){__VA_ARGS__}), class)

static void waits_are_classed(void **state UNUSED)
{
    ASSERT_CLASS(WAIT_WORK, getpid, 0);
    ASSERT_CLASS(WAIT_BLOCKED, fdatasync, 0);
    ASSERT_CLASS(WAIT_BLOCKED, fcntl, ARGUMENTS(3, F_SETLKW));
    ASSERT_CLASS(WAIT_WORK, fcntl, ARGUMENTS(3, F_GETFL));
    ASSERT_CLASS(WAIT_IDLE, accept4, 0);
    ASSERT_CLASS(WAIT_BLOCKED, read, .channel = channel_kind_of_link("/etc/passwd"));
    ASSERT_CLASS(WAIT_IDLE, read, .channel = channel_kind_of_link("/dev/pts/3"));
    ASSERT_CLASS(WAIT_BLOCKED, read, .channel = CHANNEL_OUTBOUND, .wrote_last = true);
    ASSERT_CLASS(WAIT_IDLE, read, .channel = CHANNEL_ACCEPTED, .wrote_last = true);
    ASSERT_CLASS(WAIT_WORK, read, .channel = CHANNEL_ACCEPTED, .nonblocking = true);
    ASSERT_CLASS(WAIT_IDLE, epoll_wait, .watches_clients = true, .watches_reply = true);
    ASSERT_CLASS(WAIT_BLOCKED, epoll_wait, .owes_answer = true);
    ASSERT_CLASS(WAIT_BLOCKED, futex, ARGUMENTS(0, FUTEX_WAIT_PRIVATE, 2));
    ASSERT_CLASS(WAIT_UNCLEAR, futex, ARGUMENTS(0, FUTEX_WAIT_BITSET_PRIVATE, 0));
    ASSERT_CLASS(WAIT_IDLE, futex, ARGUMENTS(0, FUTEX_WAIT_PRIVATE, 0), .error = ETIMEDOUT);
    ASSERT_CLASS(WAIT_WORK, futex, ARGUMENTS(0, FUTEX_WAKE_PRIVATE, 2));
    ASSERT_CLASS(WAIT_IDLE, futex, .thread_name = "GC Thread#3");
    ASSERT_CLASS(WAIT_IDLE, futex, .unfinished = true);
    ASSERT_CLASS(WAIT_UNCLEAR, futex, .unfinished = true, .owes_answer = true);
    ASSERT_CLASS(WAIT_BLOCKED, futex, ARGUMENTS(0, FUTEX_WAIT_BITSET, 0), .owes_answer = true);
    ASSERT_CLASS(WAIT_WORK, wait4, ARGUMENTS(0, 0, WNOHANG));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_name_is_found),     cmocka_unit_test(each_abi_has_its_own_numbers),
        cmocka_unit_test(numbers_and_names_agree), cmocka_unit_test(errors_have_names),
        cmocka_unit_test(expressions_select),      cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(waits_are_classed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
