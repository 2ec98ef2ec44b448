#include "tracer/backends/inline/host.h"

#include "tracer/backends/inline/machine.h"
#include "tracer/os/proc.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A guest prefers its hypervisor's clock, which says nothing against the cycle counter. Any other
 * choice means that the kernel distrusts the counter. */
static const char *check_clock(void)
{
    static char reason[160];
    AUTO_FREE char *source =
        read_whole_file("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    const char *name = source ? strsep(&(char *){source}, "\n") : "unknown";
    bool is_neutral = !source || strcmp(name, "kvm-clock") == 0 || strcmp(name, "xen") == 0 ||
                      strncmp(name, "hyperv_", strlen("hyperv_")) == 0;
    if (strcmp(name, "tsc") == 0 || (is_neutral && machine_ticks_are_invariant()))
        return NULL;
    snprintf(reason, sizeof reason, "the clock source is %.32s%s; --inline needs tsc", name,
             is_neutral ? ", and the CPU has no invariant cycle counter" : "");
    return reason;
}

const char *inline_check_host(void)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOWAIT | WNOHANG | __WALL) != 0 && errno == EINVAL)
        return "--inline needs Linux 4.7 or later";
    if (syscall(SYS_kcmp, getpid(), getpid(), KCMP_VM, 0, 0) != 0)
        return "--inline needs the kcmp call (CONFIG_KCMP), which fails here";
    return check_clock();
}
