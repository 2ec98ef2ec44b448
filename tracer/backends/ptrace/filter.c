#include "tracer/backends/ptrace/filter.h"

#include "tracer/backends/ptrace/arch.h"
#include "tracer/backends/ptrace/interrupt.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

enum { OUR_MARK = 0x1a7 };
#define TRACE SCMP_ACT_TRACE(OUR_MARK)

bool filter_would_help(const struct trace *trace)
{
    /* --budget and --inline work by not stopping, which a filter would forbid for good. */
    const struct trace_options *options = trace->options;
    return trace->wants_calls && !options->no_seccomp && !options->in_process &&
           options->budget == 0 && !(options->calls && selection_is_everything(options->calls));
}

static bool is_wanted(const struct trace *trace, const struct syscall_info *call)
{
    const struct selection *selection = trace->options->calls;
    return trace->needed_calls[call->id] || (selection && selection_has(selection, call));
}

static bool must_stop(const struct trace *trace, const struct syscall_info *call)
{
    switch (call->id) {
    case SYSCALL_execve:
    case SYSCALL_clone3:
    case SYSCALL_seccomp:
    case SYSCALL_socketcall:
    case SYSCALL_ipc:
        return true;
    default:
        return is_wanted(trace, call) ||
               (!arch_remembers_interrupted_call && (call->traits & TRAIT_FALSE_EINTR));
    }
}

/* libseccomp takes native numbers, and its own pseudo numbers for calls that only other ABIs have.
 */
static int rule_number(const struct syscall_info *call, enum abi abi)
{
    return abi == NATIVE_ABI ? (int)syscall_number(abi, call->id)
                             : seccomp_syscall_resolve_name(call->name);
}

static int add_rule(scmp_filter_ctx filter, const struct trace *trace, enum abi abi,
                    const struct syscall_info *call, bool stops_by_default)
{
    int number = rule_number(call, abi);
    if (must_stop(trace, call))
        return stops_by_default ? 0 : seccomp_rule_add(filter, TRACE, number, 0);
    if (call->id == SYSCALL_clone)
        return seccomp_rule_add(
            filter, stops_by_default ? SCMP_ACT_ALLOW : TRACE, number, 1,
            SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_UNTRACED, stops_by_default ? 0 : CLONE_UNTRACED));
    if (call->id == SYSCALL_prctl)
        return stops_by_default
                   ? 0
                   : seccomp_rule_add(filter, TRACE, number, 1,
                                      SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, PR_SET_SECCOMP));
    return stops_by_default ? seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0) : 0;
}

/* An ABI with no part in the filter stops on every call. */
static scmp_filter_ctx build_for(const struct trace *trace, enum abi abi, uint32_t arch,
                                 bool stops_by_default)
{
    scmp_filter_ctx filter = seccomp_init(stops_by_default ? TRACE : SCMP_ACT_ALLOW);
    bool good = filter && seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, TRACE) == 0;
    if (good && abi != NATIVE_ABI)
        good = seccomp_arch_add(filter, arch) == 0 &&
               seccomp_arch_remove(filter, SCMP_ARCH_NATIVE) == 0;
    for (enum syscall_id id = SYSCALL_UNKNOWN + 1; good && id < SYSCALL_COUNT; id++) {
        if (syscall_number(abi, id) >= 0)
            good = add_rule(filter, trace, abi, syscall_by_id(id), stops_by_default) == 0;
    }
    if (good)
        return filter;
    seccomp_release(filter);
    return NULL;
}

void load_filter(const struct trace *trace)
{
    const struct selection *selection = trace->options->calls;
    bool stops_by_default =
        selection && (selection_has_unnamed(selection) || selection_names_numbers(selection));
    scmp_filter_ctx filter = build_for(trace, NATIVE_ABI, SCMP_ARCH_NATIVE, stops_by_default);
    if (!filter)
        return;
    if (seccomp_arch_native() == SCMP_ARCH_X86_64 && !stops_by_default) {
        scmp_filter_ctx narrow = build_for(trace, ABI_I386, SCMP_ARCH_X86, false);
        if (narrow && seccomp_merge(filter, narrow) != 0)
            seccomp_release(narrow);
    }
    /* Before Linux 5.16 a filter turns on costly speculation barriers unless told not to. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
    seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    /* no_new_privs would disarm setuid helpers, so set it only if the kernel insists. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0);
    if (seccomp_load(filter) == -EACCES) {
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 1);
        seccomp_load(filter);
    }
    seccomp_release(filter);
}

static void write_clone_word(pid_t tid, const struct clone_edit *edit, uint64_t value,
                             bool at_entry)
{
    if (edit->address)
        ptrace(PTRACE_POKEDATA, tid, edit->address, value);
    else
        arch_set_first_argument(tid, edit->abi, value, at_entry);
}

/* A child that escaped us would inherit the filter, and get ENOSYS from it. */
static void keep_clone_traced(struct tracee *tracee, const struct call *call)
{
    struct clone_edit edit = {.abi = call->abi,
                              .address = call->info->id == SYSCALL_clone3 ? call->arguments[0] : 0,
                              .original = call_clone_flags(tid_of(tracee), call)};
    if (edit.original & CLONE_UNTRACED) {
        tracee->clone_edit = edit;
        tracee->thread.stop_reasons |= STOP_TO_RESTORE_CLONE;
        write_clone_word(tid_of(tracee), &edit, edit.original & ~(uint64_t)CLONE_UNTRACED, true);
    }
}

void inherit_clone_edit(const struct tracee *creator, struct tracee *child, bool shares_memory)
{
    child->clone_edit = creator->clone_edit;
    if (!creator->clone_edit.address || !shares_memory)
        child->thread.stop_reasons |= creator->thread.stop_reasons & STOP_TO_RESTORE_CLONE;
}

void restore_clone_arguments(struct tracee *tracee)
{
    if (tracee->thread.stop_reasons & STOP_TO_RESTORE_CLONE)
        write_clone_word(tid_of(tracee), &tracee->clone_edit, tracee->clone_edit.original, false);
    set_stop_reason(&tracee->thread.stop_reasons, STOP_TO_RESTORE_CLONE, false);
}

static bool loads_filter(const struct call *call)
{
    /* Libraries probe for features with a null program. */
    if (call->info->id == SYSCALL_seccomp)
        return call->arguments[0] == SECCOMP_SET_MODE_FILTER && call->arguments[2];
    return call->info->id == SYSCALL_prctl && (int)call->arguments[0] == PR_SET_SECCOMP &&
           call->arguments[2];
}

void guard_filter(struct tracee *tracee, const struct call *call)
{
    struct process *process = tracee->thread.process;
    if (call->info->traits & TRAIT_CLONES) {
        keep_clone_traced(tracee, call);
    } else if (loads_filter(call) && !process->has_own_filter) {
        /* Its actions take precedence over ours, and would hide calls. So from now on all of them
         * stop. */
        process->has_own_filter = true;
        policy_review_process(process);
        seek_stops(process);
    }
}

bool refuse_foreign_trace(pid_t tid)
{
    unsigned long mark;
    bool foreign = ptrace(PTRACE_GETEVENTMSG, tid, 0, &mark) == 0 && mark != OUR_MARK;
    if (foreign)
        arch_replace_call(tid, -1);
    return foreign;
}
