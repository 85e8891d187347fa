/* Where an injected system call is made, if the thread may outlive its tracer. Normally the tracer
 * takes the thread back at the call's exit. If it has died, the thread runs on through this, into
 * the state that follows the code: struct rescue_state in inject.c. */
#include <asm/unistd.h>

#define SIG_SETMASK 2

.intel_syntax noprefix

    .section .rodata
    .globl zs_rescue_start, zs_rescue_end
    .hidden zs_rescue_start, zs_rescue_end
zs_rescue_start:
    syscall
    mov eax, __NR_rt_sigprocmask
    mov edi, SIG_SETMASK
    lea rsi, [rip + .Lstate]
    mov edx, 0                      /* xor would change the flags */
    mov r10d, 8
    syscall
    .set field, 8
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov \register, [rip + .Lstate + field]
    .set field, field + 8
    .endr
    jmp [rip + .Lstate + field]
.Lstate:
zs_rescue_end:

    .section .note.GNU-stack, "", @progbits
