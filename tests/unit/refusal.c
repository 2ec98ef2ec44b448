/* Hosts that a test cannot set up. tests/cli/refusals.test has those that it can. */
#include "base/memory.h"
#include "tests/unit/unit.h"
#include "tracer/os/host_facts.h"

#include <errno.h>
#include <string.h>

static const struct host_facts plain_host = {.pid = 10, .uid = 1000, .yama_scope = SETTING_ABSENT};
static const struct target_facts own_process = {.exists = true,
                                                .visible = true,
                                                .process = 20,
                                                .parent = 1,
                                                .has_one_user = true,
                                                .dumpable = true};

static void assert_says(const struct host_facts *host, const struct target_facts *target, int error,
                        const char *wanted, const char *unwanted)
{
    AUTO_FREE char *line = diagnose_refusal(host, target, error);
    if (!strstr(line, wanted) || strstr(line, unwanted))
        fail_msg("wanted '%s' and no '%s' in: %s", wanted, unwanted, line);
}

static void each_yama_scope_has_its_own_cure(void **state UNUSED)
{
    struct host_facts host = plain_host;
    host.yama_scope = 1;
    assert_says(&host, &own_process, EPERM, "lattrace COMMAND", "reboot");
    host.yama_scope = 2;
    assert_says(&host, &own_process, EPERM, "with sudo", "lattrace COMMAND");
    host.yama_scope = 3;
    assert_says(&host, &own_process, EPERM, "reboot", "sudo");
}

static void yama_is_not_blamed_where_it_allows(void **state UNUSED)
{
    struct host_facts host = plain_host;
    struct target_facts child = own_process;
    child.parent = host.pid;
    host.yama_scope = 1;
    assert_says(&host, &child, EPERM, "security module", "Yama");
    host.yama_scope = 2;
    host.has_ptrace_capability = true;
    assert_says(&host, &own_process, EPERM, "security module", "Yama");
}

static void becoming_the_owner_is_advised_only_if_it_would_work(void **state UNUSED)
{
    struct host_facts host = plain_host;
    struct target_facts target = own_process;
    strcpy(target.owner, "postgres");
    assert_says(&host, &target, EPERM, "sudo -u 'postgres'", "Yama");
    target.dumpable = false;
    assert_says(&host, &target, EPERM, "user postgres", "sudo -u");
    target.dumpable = true;
    target.has_one_user = false;
    assert_says(&host, &target, EPERM, "setuid", "sudo -u");
    target.has_one_user = true;
    host.yama_scope = 1;
    assert_says(&host, &target, EPERM, "user postgres", "sudo -u");
}

static void security_modules_are_named(void **state UNUSED)
{
    struct host_facts host = plain_host;
    strcpy(host.module_label, "confined");
    host.module = MODULE_SELINUX;
    assert_says(&host, &own_process, EACCES, "deny_ptrace", "AppArmor");
    host.module = MODULE_APPARMOR;
    assert_says(&host, &own_process, EACCES, "profile confined", "SELinux");
    host.module = MODULE_SMACK;
    assert_says(&host, &own_process, EACCES, "smackfs", "SELinux");
    assert_says(&host, &own_process, ENOMEM, strerror(ENOMEM), "security module");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_yama_scope_has_its_own_cure),
        cmocka_unit_test(yama_is_not_blamed_where_it_allows),
        cmocka_unit_test(becoming_the_owner_is_advised_only_if_it_would_work),
        cmocka_unit_test(security_modules_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
