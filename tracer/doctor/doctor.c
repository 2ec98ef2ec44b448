#include "tracer/doctor/doctor.h"

#include "base/memory.h"
#include "base/text.h"
#include "tracer/doctor/probes.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DIAGNOSIS_SIZE = 1024, PROBE_TIMEOUT_S = 20, LINE_WIDTH = 100, TEXT_COLUMN = 11 };

static const struct feature {
    const char *name;
    host_probe *probe;
    const char *use;
    const char *cost; /* of doing without */
    bool essential;
} features[] = {
    {"/proc", probe_proc, "finding and naming processes", "nothing can be traced", true},
    {"ptrace of a child", probe_launch, "lattrace COMMAND", "nothing can be traced", true},
    {"ptrace of other processes", probe_attach, "-p and -n",
     "a running process cannot be attached to", false},
    {"CAP_SYS_PTRACE", probe_other_users, "-p and -n on other users' processes",
     "other users' processes cannot be traced", false},
    {"/proc/PID/syscall", probe_proc_syscall, "--now, and calls under way at attach",
     "--now cannot say which call a thread is in", false},
    {"PTRACE_GET_SYSCALL_INFO", probe_syscall_info, "telling entries from exits",
     "a little speed; registers are read instead", false},
    {"seccomp filters", probe_seccomp, "a launched command stops only on selected calls",
     "with -e or --wakeups, a launched command stops on every call", false},
    {"process_vm_readv", probe_process_vm, "reading paths, timeouts and stacks",
     "a little speed; memory is read by slower means", false},
    {"schedstat", probe_schedstat, "time on a CPU, and waiting for one",
     "waiting for a CPU is not measured, and --wakeups cannot split lateness", false},
    {"perf context switches", probe_switch_records, "the most exact clock",
     "latencies of calls that sleep are less exact", false},
    {"perf page faults", probe_fault_events, "times and files for --faults",
     "--faults gives counts only", false},
    {"perf on whole CPUs", probe_cpu_wide_events, "--wakeups sees who had the CPU",
     "--wakeups infers its suspects from /proc", false},
    {"timerfds in /proc", probe_timerfd, "--wakeups on timerfd reads",
     "--wakeups leaves out timerfd reads", false},
    {"patching code", probe_inline, "--inline", "--inline cannot be used", false},
    {"libdw", probe_libdw, "function names for -k and --cpu", "frames are library+offset", false},
    {"libiberty", probe_libiberty, "C++ and Rust names", "those names stay mangled", false},
    {"ncurses", probe_ncurses, "--live", "--live cannot be used", false},
};

static pid_t start_idle_child(void)
{
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent)
        pause();
    _exit(0);
}

static void end_idle_child(pid_t child)
{
    if (child > 0 && kill(child, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

static void describe_fork_failure(char *diagnosis)
{
    snprintf(diagnosis, DIAGNOSIS_SIZE, "no process can be started to try it (%s); see ulimit -u",
             strerror(errno));
}

static void probe_and_exit(host_probe *probe, pid_t sibling, char *diagnosis)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    alarm(PROBE_TIMEOUT_S);
    struct idle_processes idle = {.child = start_idle_child(), .sibling = sibling};
    if (idle.child < 0)
        describe_fork_failure(diagnosis);
    else
        snprintf(diagnosis, DIAGNOSIS_SIZE, "%s", probe(idle) ?: "");
    end_idle_child(idle.child);
    _exit(0);
}

/* A seccomp filter may kill the caller, so each probe runs in a process of its own. */
static void run_probe(host_probe *probe, char *diagnosis)
{
    pid_t sibling = start_idle_child();
    pid_t prober = sibling < 0 ? -1 : fork();
    if (prober == 0)
        probe_and_exit(probe, sibling, diagnosis);
    int status = 0;
    if (prober < 0)
        describe_fork_failure(diagnosis);
    else
        TEMP_FAILURE_RETRY(waitpid(prober, &status, 0));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
        snprintf(diagnosis, DIAGNOSIS_SIZE,
                 "a seccomp policy kills whatever uses it; add SystemCallFilter=@debug to the "
                 "service, or start the container with --security-opt seccomp=unconfined");
    else if (WIFSIGNALED(status))
        snprintf(diagnosis, DIAGNOSIS_SIZE, "trying it ended in a signal: %s",
                 strsignal(WTERMSIG(status)));
    end_idle_child(sibling);
}

static void print_paragraph(FILE *output, const char *label, const char *raw_text)
{
    AUTO_FREE char *text = escape_text(raw_text);
    int column = fprintf(output, "%*s", TEXT_COLUMN - 1, label);
    for (char *rest = text, *word; (word = strsep(&rest, " "));) {
        if (column + 1 + strlen(word) > LINE_WIDTH)
            column = fprintf(output, "\n%*s", TEXT_COLUMN - 1, "") - 1;
        column += fprintf(output, " %s", word);
    }
    fputc('\n', output);
}

static void print_feature(FILE *output, const struct feature *feature, const char *diagnosis)
{
    fprintf(output, "%-4s %-26s %s\n", diagnosis[0] ? "NO" : "yes", feature->name, feature->use);
    if (diagnosis[0]) {
        print_paragraph(output, "cost:", feature->cost);
        print_paragraph(output, "cure:", diagnosis);
    }
}

bool run_doctor(FILE *output)
{
    struct utsname host;
    uname(&host);
    fprintf(output, "%s on %s %s %s, as user %u\n\n", PACKAGE_STRING, host.sysname, host.release,
            host.machine, getuid());

    char *diagnosis =
        mmap(NULL, DIAGNOSIS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    allocated(diagnosis == MAP_FAILED ? NULL : diagnosis);
    int missing = 0;
    bool can_trace = true;
    for (const struct feature *feature = features; feature < features + COUNT_OF(features);
         feature++) {
        run_probe(feature->probe, diagnosis);
        print_feature(output, feature, diagnosis);
        missing += diagnosis[0] != '\0';
        can_trace &= !(diagnosis[0] && feature->essential);
    }
    munmap(diagnosis, DIAGNOSIS_SIZE);

    if (!can_trace)
        fputs("\nlattrace cannot trace here.\n", output);
    else if (missing)
        fprintf(output, "\nlattrace can trace here, without %d feature%s.\n", missing,
                plural(missing));
    else
        fputs("\nEverything works.\n", output);
    return can_trace;
}
