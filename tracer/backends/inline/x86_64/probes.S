/* Templates, never run in lattrace. They make no call and no return, so a shadow stack stays as it
 * is. They move the stack pointer once each way, so a tracer can undo them from any instruction. */
#include "tracer/backends/inline/layout.h"
#include "tracer/backends/inline/x86_64/probes.h"

#include <asm/errno.h>
#include <asm/prctl.h>
#include <asm/unistd.h>
#include <linux/mman.h>

#define SIG_SETMASK 2
#define SIGURG 23
#define SECCOMP_SET_MODE_FILTER 1
#define PR_SET_SECCOMP 22
#define PR_SET_TSC 26
#define PR_SET_SYSCALL_USER_DISPATCH 59

.macro begin name, notifies=0
\name:
	lea	-FRAME_SIZE(%rsp), %rsp
	mov	%rax, FRAME_RAX(%rsp)
	mov	%rcx, FRAME_RCX(%rsp)
	mov	%rdx, FRAME_RDX(%rsp)
	mov	%r11, FRAME_R11(%rsp)
.if \notifies
	mov	%rdi, FRAME_RDI(%rsp)
	mov	%rsi, FRAME_RSI(%rsp)
	mov	%r10, FRAME_R10(%rsp)
.endif
\name\()_registers_saved:
	lahf
	seto	%al
	mov	%eax, FRAME_FLAGS(%rsp)
\name\()_flags_saved:
	movabs	$0, %r11
\name\()_ring_operand:
	testl	$READER_ALIVE, RING_READER(%r11)
	jz	\name\()_restoring
.endm

.macro end name, notifies=0
\name\()_restoring:
	mov	FRAME_FLAGS(%rsp), %eax
	add	$127, %al
	sahf
.if \notifies
	mov	FRAME_RDI(%rsp), %rdi
	mov	FRAME_RSI(%rsp), %rsi
	mov	FRAME_R10(%rsp), %r10
.endif
	mov	FRAME_RAX(%rsp), %rax
	mov	FRAME_RCX(%rsp), %rcx
	mov	FRAME_RDX(%rsp), %rdx
	mov	FRAME_R11(%rsp), %r11
	lea	FRAME_SIZE(%rsp), %rsp
\name\()_end:
.endm

/* Leaves r11 at a new cell with its common fields filled, and keeps rdx. For an entry, eax says
 * how the call is wanted. */
.macro reserve name, is_entry, depth=0
	mov	RING_HEAD(%r11), %rcx
	sub	RING_TAIL(%r11), %rcx
	cmp	$CELL_LIMIT, %rcx
	jl	1f
	lock incl RING_DROPS(%r11)
.if \is_entry
	and	$WANTED_SELECTED, %eax
	lock add %rax, RING_LOST_ENTRIES(%r11)
.endif
	jmp	\name\()_restoring
1:	mov	$1, %ecx
	lock xadd %rcx, RING_HEAD(%r11)
\name\()_begun:
	mov	%ecx, %eax
	and	$CELL_COUNT - 1, %eax
	shl	$CELL_SHIFT, %eax
	lea	RING_CELLS(%r11, %rax), %rax
	mov	RING_DROPS(%r11), %r11d
	xchg	%rax, %r11
	mov	%ax, CELL_DROPS(%r11)
	prefetchw 4 << CELL_SHIFT(%r11)
	mov	%fs:0, %rax
	mov	%rax, CELL_THREAD(%r11)
	lea	FRAME_SIZE + \depth(%rsp), %eax
	mov	%eax, CELL_STACK(%r11)
.endm

.macro store source, field
	mov	\source, %rax
	mov	%rax, \field(%r11)
.endm

.macro entry_probe name, number, first, second, third, fourth, fifth
	begin	\name
	mov	\number, %edx
	mov	$CALL_NUMBERS, %eax
	cmp	%eax, %edx
	cmovb	%edx, %eax
	movzbl	RING_WANTED(%r11, %rax), %eax
	test	%eax, %eax
	jz	\name\()_restoring
	reserve	\name, 1
	mov	%edx, CELL_NUMBER(%r11)
	store	\first, CELL_VALUES
	store	\second, CELL_VALUES+8
	store	\third, CELL_VALUES+16
	store	\fourth, CELL_VALUES+24
	mov	\fifth, %eax
	mov	%eax, CELL_FIFTH(%r11)
	rdtsc
	mov	%eax, CELL_TICKS(%r11)
	mov	%edx, CELL_TICKS+4(%r11)
	movw	$RECORD_ENTRY, CELL_KIND(%r11)
\name\()_done:
	end	\name
.endm

/* Branches may lead to the same place. The syscall instruction leaves its own end in rcx. */
.macro require_syscall name
	movabs	$0, %rax
\name\()_return_operand:
	cmp	%rax, %rcx
	jne	\name\()_restoring
.endm

.macro exit_probe name, after_syscall, depth=0
	begin	\name
.if \after_syscall
	require_syscall \name
	movzbl	RING_ALWAYS(%r11), %eax
\name\()_wanted_operand:
	test	%eax, %eax
	jz	\name\()_restoring
.endif
	rdtsc
	shl	$32, %rdx
	or	%rax, %rdx
	reserve	\name, 0, \depth
	mov	%rdx, CELL_TICKS(%r11)
	store	FRAME_RAX(%rsp), CELL_VALUES
	movw	$RECORD_EXIT, CELL_KIND(%r11)
\name\()_done:
	end	\name
.endm

/* Sends SIGURG with all other signals blocked, so the thread stops here and no handler runs. */
.macro send_notify name
	movq	$~(1 << (SIGURG - 1)), FRAME_NOTIFY_MASK(%rsp)
	mov	$__NR_rt_sigprocmask, %eax
	mov	$SIG_SETMASK, %edi
	lea	FRAME_NOTIFY_MASK(%rsp), %rsi
	lea	FRAME_MASK(%rsp), %rdx
	mov	$8, %r10d
	syscall
\name\()_begun:
	mov	$__NR_gettid, %eax
	syscall
	mov	%eax, %edi
	mov	$SIGURG, %esi
	mov	$__NR_tkill, %eax
	syscall
\name\()_done:
	mov	$__NR_rt_sigprocmask, %eax
	mov	$SIG_SETMASK, %edi
	lea	FRAME_MASK(%rsp), %rsi
	xor	%edx, %edx
	syscall
.endm

.macro eintr_notifier name, after_syscall
	begin	\name, 1
	cmpq	$-EINTR, FRAME_RAX(%rsp)
	jne	\name\()_restoring
	cmpb	$0, RING_THREADED(%r11)
	je	\name\()_restoring
.if \after_syscall
	require_syscall \name
.endif
	send_notify \name
	end	\name, 1
.endm

	.section .rodata
	.globl	probe_code, probes, injected_routine, injected_close, injected_routine_end
probe_code:
	entry_probe entry, FRAME_RAX(%rsp), %rdi, %rsi, FRAME_RDX(%rsp), %r10, %r8d
	entry_probe cp_entry, %esi, FRAME_RDX(%rsp), FRAME_RCX(%rsp), %r8, %r9, FRAME_SIZE(%rsp)
	exit_probe exit, 1
	exit_probe cp_exit, 0
	exit_probe called_exit, 1, 8

/* Notifies before a call that would make probes unsafe or change the thread's key. */
	begin	notify_before, 1
	mov	FRAME_RAX(%rsp), %eax
	cmp	$__NR_seccomp, %eax
	jne	1f
	cmp	$SECCOMP_SET_MODE_FILTER, %edi
	jbe	3f
1:	cmp	$__NR_arch_prctl, %eax
	jne	2f
	cmp	$ARCH_SET_FS, %edi
	je	3f
2:	cmp	$__NR_prctl, %eax
	jne	notify_before_restoring
	cmp	$PR_SET_SECCOMP, %edi
	je	3f
	cmp	$PR_SET_TSC, %edi
	je	3f
	cmp	$PR_SET_SYSCALL_USER_DISPATCH, %edi
	jne	notify_before_restoring
3:	send_notify notify_before
	end	notify_before, 1

/* Notifies after a file has been mapped executable. */
	begin	notify_after, 1
	require_syscall notify_after
	test	$PROT_EXEC, %dl
	jz	notify_after_restoring
	test	$MAP_ANONYMOUS, %r10b
	jnz	notify_after_restoring
	send_notify notify_after
	end	notify_after, 1

	eintr_notifier notify_eintr, 1
	eintr_notifier cp_notify_eintr, 0

/* Makes the call that the tracer has set up, and is stopped at its exit. If the tracer has died,
 * the thread runs on and restores its own state. Nothing here changes the flags. */
injected_routine:
	syscall
	mov	%rax, (%rbx)
injected_close:
	mov	$__NR_close, %eax
	mov	RECOVERY_DESCRIPTOR(%rsp), %edi
	syscall
	mov	$__NR_rt_sigprocmask, %eax
	mov	RECOVERY_HOW(%rsp), %edi
	lea	RECOVERY_MASK(%rsp), %rsi
	mov	$0, %edx
	mov	$8, %r10d
	syscall
	lea	RECOVERY_REGISTERS(%rsp), %rsp
.irp register, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	pop	%\register
.endr
	lea	RED_ZONE(%rsp), %rsp
	jmp	*1f(%rip)
1:	.quad	0
injected_routine_end:

.macro offset_if_any label, start
.ifdef \label
	.long	\label - \start
.else
	.long	0
.endif
.endm

.macro describe name
	.long	\name - probe_code
	.long	\name\()_registers_saved - \name, \name\()_flags_saved - \name
	.long	\name\()_ring_operand - \name
	offset_if_any \name\()_return_operand, \name
	offset_if_any \name\()_wanted_operand, \name
	.long	\name\()_begun - \name, \name\()_done - \name
	.long	\name\()_restoring - \name, \name\()_end - \name
.endm

	.balign	4
probes:
	.fill	10, 4, 0
.irp name, entry, cp_entry, exit, cp_exit, called_exit
	describe \name
.endr
.irp name, notify_before, notify_after, notify_eintr, cp_notify_eintr
	describe \name
.endr

	.section .note.GNU-stack, "", @progbits
