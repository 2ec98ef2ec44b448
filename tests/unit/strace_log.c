/* Logs that strace writes only by chance, or that were damaged on their way. */
#include "report/load/strace_log.h"
#include "base/clock.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

static struct profile *profile;

static void load_in_pieces(const char *text, size_t piece)
{
    struct recorder *recorder = recorder_new(&(struct recorder_options){.host = ""});
    struct strace_log *log = strace_log_new(recorder, NULL, NEVER);
    strace_log_begin_file(log, 0);
    for (size_t done = 0, size = strlen(text); done < size; done += piece)
        assert_true(strace_log_feed(log, text + done, MIN(piece, size - done)));
    assert_null(strace_log_end_file(log));
    assert_true(strace_log_finish(log));
    profile_free(profile);
    profile = recorder_take(recorder, strace_log_time(log));
    recorder_free(recorder);
    strace_log_free(log);
}

static void load(const char *text)
{
    load_in_pieces(text, 7);
}

static const struct process_profile *process(pid_t pid)
{
    ARRAY_FOREACH (candidate, &profile->processes) {
        if ((*candidate)->pid == pid)
            return *candidate;
    }
    fail_msg("no process %d", pid);
    abort();
}

/* TARGET is NULL for the call's own row. */
static const struct row *row(pid_t pid, const char *call, const char *target)
{
    ARRAY_FOREACH (candidate, &process(pid)->rows) {
        const struct row_key *key = &(*candidate)->key;
        if (key->kind == (target ? ROW_TARGET : ROW_SYSCALL) && strcmp(key->operation, call) == 0 &&
            (!target || strcmp(key->label, target) == 0))
            return *candidate;
    }
    fail_msg("no row for %s in process %d", call, pid);
    abort();
}

static bool has_caveat(const char *words)
{
    ARRAY_FOREACH (caveat, &profile->caveats) {
        if (strstr(*caveat, words))
            return true;
    }
    return false;
}

static void children_that_speak_first_find_their_own_parents(UNUSED void **state)
{
    load("10 clone(child_stack=0x1, flags=CLONE_VM|CLONE_THREAD <unfinished ...>\n"
         "20 vfork( <unfinished ...>\n"
         "11 getuid() = 0 <0.000001>\n"
         "21 execve(\"/bin/ls\", [\"ls\", \"-l\"], 0x1 /* 3 vars */) = 0 <0.000300>\n"
         "20 <... vfork resumed>) = 21 <0.000400>\n"
         "10 <... clone resumed>, tls=0x2) = 11 <0.000050>\n");
    assert_int_equal(profile->processes.count, 3);
    assert_int_equal(row(10, "getuid", NULL)->stats.calls, 1);
    assert_int_equal(process(21)->ppid, 20);
    assert_string_equal(process(21)->title, "ls -l");
}

static void an_exec_from_a_thread_takes_over_the_process(UNUSED void **state)
{
    load("10 clone3({flags=CLONE_THREAD}, 88) = 11 <0.000050>\n"
         "10 pause( <unfinished ...>\n"
         "11 execve(\"/bin/true\", [\"true\"], 0x1 <pid changed to 10 ...>\n"
         "10 +++ superseded by execve in pid 11 +++\n"
         "10 <... execve resumed>) = 0 <0.000700>\n");
    assert_int_equal(profile->processes.count, 1);
    assert_string_equal(process(10)->name, "true");
    assert_int_equal(row(10, "execve", NULL)->stats.total_ns, 700000);
    assert_int_equal(row(10, "pause", NULL)->stats.partial, 1);
}

static void an_attached_process_keeps_its_threads_and_calls_in_flight(UNUSED void **state)
{
    load("strace: Process 10 attached with 3 threads\n"
         "[pid    12] 23:59:59.000000 flock(3</run/lock>, LOCK_EX <unfinished ...>\n"
         "[pid    11] 23:59:59.500000 restart_syscall(<... resuming interrupted poll ...>) = 0 "
         "<1.000000>\n"
         "[pid    10] 00:00:02.000000 read(0, strace: Process 10 detached\n"
         " <detached ...>\n");
    assert_int_equal(profile->processes.count, 1);
    assert_int_equal(profile->duration_ns, 3 * NS_PER_S);
    assert_int_equal(row(10, "flock", "/run/lock")->stats.total_ns, 3 * NS_PER_S);
    assert_int_equal(row(10, "poll", NULL)->stats.partial, 1);
    assert_int_equal(process(10)->in_flight.count, 2);
    assert_false(has_caveat("could not be read"));
}

static void a_handler_may_run_before_a_restart(UNUSED void **state)
{
    load("10 read(0, 0x1, 9) = ? ERESTARTSYS (To be restarted if SA_RESTART is set) <2.000000>\n"
         "10 --- SIGALRM {si_signo=SIGALRM, si_code=SI_KERNEL} ---\n"
         "10 getuid() = 0 <0.000001>\n"
         "10 rt_sigreturn({mask=[]}) = 0 <0.000001>\n"
         "10 read(0, \") = 5 <9.0>\", 9) = 3 <1.000000>\n");
    const struct stats *read = &row(10, "read", NULL)->stats;
    assert_int_equal(read->calls, 1);
    assert_int_equal(stats_errors(read), 0);
    assert_int_equal(read->total_ns, 3 * NS_PER_S);
    assert_int_equal(read->bytes, 3);
}

static void sockets_are_named_by_peer_or_listener(UNUSED void **state)
{
    load("1 accept(3<TCP:[0.0.0.0:80]>, NULL, NULL) = 4<TCP:[10.0.0.1:80->10.0.0.9:555]> <0.1>\n"
         "1 connect(5<TCPv6:[7]>, {sa_family=AF_INET6, sin6_port=htons(5432), "
         "inet_pton(AF_INET6, \"::1\", &sin6_addr)}, 28) = 0 <0.1>\n"
         "1 write(5<TCPv6:[[::1]:999->[::1]:5432]>, \"q\", 1) = 1 <0.1>\n"
         "1 read(5<TCPv6:[[::1]:999->[::1]:5432]>, \"a\", 1) = 1 <0.1>\n"
         "1 write(4<TCP:[10.0.0.1:80->10.0.0.9:555]>, \"a\", 1) = 1 <0.1>\n"
         "1 read(4<TCP:[10.0.0.1:80->10.0.0.9:555]>, \"q\", 1) = 1 <0.1>\n"
         "1 write(7<TCP:[10.0.0.1:443->10.0.0.9:50000]>, \"a\", 1) = 1 <0.1>\n"
         "1 renameat(6</srv>, \"a\", AT_FDCWD</>, \"b\") = -1 ENOENT (No such file) <0.1>\n"
         "1 futex(0x1, FUTEX_WAIT_PRIVATE, 2, NULL) = 0 <0.1>\n"
         "1 epoll_wait(8<anon_inode:[eventpoll]>,  <detached ...>\n");
    assert_int_equal(row(1, "epoll_wait", "eventpoll")->key.wait_class, WAIT_IDLE);
    assert_int_equal(row(1, "write", "clients of 10.0.0.1:443")->stats.calls, 1);
    assert_int_equal(row(1, "connect", "[::1]:5432")->stats.calls, 1);
    assert_int_equal(row(1, "read", "[::1]:5432")->key.wait_class, WAIT_BLOCKED);
    assert_int_equal(row(1, "read", "clients of 10.0.0.1:80")->key.wait_class, WAIT_IDLE);
    assert_int_equal(row(1, "renameat", "/srv/a")->stats.errors[0].error, ENOENT);
    assert_int_equal(row(1, "futex", NULL)->key.wait_class, WAIT_BLOCKED);
}

static void damage_is_counted_and_spoils_nothing(UNUSED void **state)
{
    load("10 <... read resumed>\"x\", 1) = 1 <0.000002>\n"
         "Here is the log that you asked for (sorry)\n"
         "10 call_from_the_future(1) = -1 ENEWFANGLED (Who knows) <0.000003>\n"
         "10 read(0, \"x\", 1) = 1 <0.00");
    assert_int_equal(row(10, "read", NULL)->stats.calls, 1);
    assert_int_equal(stats_errors(&row(10, "call_from_the_future", NULL)->stats), 1);
    assert_true(has_caveat("2 lines of the log could not be read; the first is line 2"));
}

static void colours_and_pasted_spaces_do_not_matter(UNUSED void **state)
{
    load("10\u00a0 \033[1;33mread\033[0m(0, \"x\", 1)\u00a0= \033[32m1\033[m <0.000002>\n");
    assert_int_equal(row(10, "read", NULL)->stats.bytes, 1);
}

static void a_line_may_be_longer_than_any_piece(UNUSED void **state)
{
    AUTO_FREE char *text = format_text("7 write(1</x>, \"%*s\", 9) = 9 <0.5>\n", 1 << 20, "");
    load_in_pieces(text, 4096);
    assert_int_equal(row(7, "write", "/x")->stats.bytes, 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(children_that_speak_first_find_their_own_parents),
        cmocka_unit_test(an_exec_from_a_thread_takes_over_the_process),
        cmocka_unit_test(an_attached_process_keeps_its_threads_and_calls_in_flight),
        cmocka_unit_test(a_handler_may_run_before_a_restart),
        cmocka_unit_test(sockets_are_named_by_peer_or_listener),
        cmocka_unit_test(damage_is_counted_and_spoils_nothing),
        cmocka_unit_test(colours_and_pasted_spaces_do_not_matter),
        cmocka_unit_test(a_line_may_be_longer_than_any_piece),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    profile_free(profile);
    return failures;
}
