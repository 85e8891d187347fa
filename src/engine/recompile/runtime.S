/* The only code of ours in a traced process, besides translations. It is position-independent, uses
 * no stack, and can be abandoned at any instruction: recover.c knows by its labels where the
 * program's registers are. */
#include <asm/unistd.h>

#include "engine/recompile/layout.h"
#include "engine/recompile/scope_layout.h"
#include "engine/recompile/stamps_layout.h"

#define FUTEX_WAIT 0
#define FUTEX_WAKE 1
#define FUTEX_OWNER_DIED 0x40000000
#define PROT_EXEC 4
#define MAP_FIXED 0x10
#define MAP_FIXED_NOREPLACE 0x100000
#define MREMAP_FIXED 2
#define RLIMIT_AS 9
#define PR_SET_SECCOMP 22
#define PR_SET_TSC 26
#define PR_SET_SYSCALL_USER_DISPATCH 59
#define SYSCALL_VALUES_WITH_MEMORY 10 /* ZS_SYSCALL_MAX_VALUES, in the low byte of the header */
#define ARCH_SET_GS 0x1001
#define DOORBELL_RINGS 0
#define DOORBELL_SLEEPING 4
#define DOORBELL_GROUPS 8
#define DOORBELL_TRACER_CPU 64
#define DOORBELL_CALLER_CPU 68
#define CPU_SEGMENT 0x7b /* its limit is the number of the CPU, as the vdso knows */
#define CPU_MASK 0xfff
#define ARCH_SET_FS 0x1002
#define RED_ZONE 128
#define ROUNDS 100

#define BLOCK(field) gs:[ZS_BLOCK_##field]

.intel_syntax noprefix

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

.macro restore_flags_and_registers
    mov ax, BLOCK(FLAGS)
    add al, 0x7f                    /* overflows if OF was set */
    sahf
    mov rax, BLOCK(RAX)
    mov rdx, BLOCK(RDX)
    mov rsi, BLOCK(RSI)
    mov rdi, BLOCK(RDI)
    mov r8, BLOCK(R8)
    mov r9, BLOCK(R9)
    mov r10, BLOCK(R10)
    mov rcx, BLOCK(SPILL_RCX)
.endm

.macro escape_if_tracer_died
    mov rax, BLOCK(CONTROL)
    test dword ptr [rax + ZS_CONTROL_TRACER], FUTEX_OWNER_DIED
    jnz .Lescape
.endm

/* The next call out comes after a tick's worth of records, or at the end of the slot. */
.macro set_limit
    mov rax, BLOCK(CURSOR)
    add rax, ZS_TICK_BYTES
    cmp rax, BLOCK(SLOT_END)
    cmova rax, BLOCK(SLOT_END)
    mov BLOCK(LIMIT), rax
    neg rax
    mov BLOCK(MINUS_LIMIT), rax
.endm

.macro on_syscall target, numbers:vararg
    .irp number, \numbers
    cmp eax, \number
    je \target
    .endr
.endm

    .section .rodata
label zs_runtime_start

/* Indirect branches have their target in r10. A return that is not the expected one still makes a
 * real return, to keep the processor's predictor in step. */
label zs_runtime_return_elsewhere
    lea rcx, [rip + zs_runtime_return_miss]
    push rcx
label zs_runtime_return_pushed
    mov rcx, BLOCK(SPILL_RCX)
    ret
label zs_runtime_return_miss
    mov [rsp - 8], r10
    mov BLOCK(SPILL_RCX), rcx
label zs_runtime_lookup
    mov rcx, BLOCK(NOT_CEILING)
    lea rcx, [rcx + rsp]
    bswap rcx
    movzx ecx, cl
    jrcxz .Labove_ceiling
.Llook_up:
    mov rcx, BLOCK(TABLE)
    mov cx, r10w
    jmp [rcx * 8]
.Labove_ceiling:
    mov gs:[ZS_BLOCK_ROSE_CALL + ZS_CALL_PC], r10
    mov rcx, BLOCK(SELF)
    lea rcx, [rcx + ZS_BLOCK_ROSE_CALL]
    jmp zs_runtime_callout
label zs_runtime_lookup_miss
    mov gs:[ZS_BLOCK_INDIRECT_CALL + ZS_CALL_PC], r10
    mov rcx, BLOCK(SELF)
    lea rcx, [rcx + ZS_BLOCK_INDIRECT_CALL]

/* rcx is spilled and points at a call. */
label zs_runtime_callout
    mov BLOCK(CALL), rcx
    mov BLOCK(CURSOR), r11
    mov BLOCK(RAX), rax
    mov BLOCK(RDX), rdx
    mov BLOCK(RSI), rsi
    mov BLOCK(RDI), rdi
    mov BLOCK(R8), r8
    mov BLOCK(R9), r9
    mov BLOCK(R10), r10
label zs_runtime_registers_saved
    lahf
    seto al
    mov BLOCK(FLAGS), ax
label zs_runtime_flags_saved
    movsxd rax, dword ptr [rcx + ZS_CALL_RESUME]
    add rax, rcx
    mov BLOCK(RESUME), rax
    mov rax, [rcx + ZS_CALL_PC]
    mov BLOCK(PC), rax
    mov eax, [rcx + ZS_CALL_KIND]
    mov BLOCK(KIND), eax
    cmp eax, ZS_KIND_FULL
    je .Lat_limit
    cmp eax, ZS_KIND_RETURNED
    je .Lreturned
    cmp eax, ZS_KIND_ENTERED
    je .Lentered
    cmp eax, ZS_KIND_ROSE
    je .Lrose
    cmp eax, ZS_KIND_START
    je .Lstart
    cmp eax, ZS_KIND_SWITCH
    je .Lswitch
    cmp eax, ZS_KIND_SYSCALL
    jne .Lask

    /* Most system calls are no business of the tracer's. */
    escape_if_tracer_died
    mov eax, BLOCK(RAX)
    cmp eax, BLOCK(ASK_FROM)
    jae .Lask
    cmp eax, __NR_mmap
    jb .Lbegin_syscall
    on_syscall .Lask, __NR_rt_sigreturn, __NR_clone, __NR_clone3, __NR_fork, __NR_vfork
    on_syscall .Lask, __NR_execve, __NR_execveat, __NR_exit, __NR_exit_group, __NR_ptrace
    on_syscall .Lask, __NR_seccomp, __NR_shmat, __NR_shmdt, __NR_mlockall
    on_syscall .Lgrowth, __NR_mmap, __NR_mremap, __NR_brk
    on_syscall .Lsetrlimit, __NR_setrlimit
    on_syscall .Lprlimit, __NR_prlimit64
    on_syscall .Lmprotect, __NR_mprotect, __NR_pkey_mprotect
    on_syscall .Lrange, __NR_munmap, __NR_madvise, __NR_remap_file_pages
    on_syscall .Larch_prctl, __NR_arch_prctl
    on_syscall .Lscatter, __NR_readv, __NR_preadv, __NR_preadv2, __NR_process_vm_readv
    on_syscall .Lscatter, __NR_recvmsg, __NR_recvmmsg
    cmp eax, __NR_prctl
    jne .Lbegin_syscall
    cmp edi, PR_SET_TSC
    je .Lask
    cmp edi, PR_SET_SECCOMP
    je .Lask
    cmp edi, PR_SET_SYSCALL_USER_DISPATCH
    je .Lask
    jmp .Lbegin_syscall
.Lscatter:
    cmp byte ptr BLOCK(SYSCALL_HEADER), SYSCALL_VALUES_WITH_MEMORY
    je .Lask
    jmp .Lbegin_syscall
.Larch_prctl:
    cmp edi, ARCH_SET_FS
    jne .Lask
    jmp .Lbegin_syscall
.Lprlimit:
    test rdx, rdx
    jz .Lbegin_syscall
    mov edi, esi
.Lsetrlimit:
    cmp edi, RLIMIT_AS
    je .Lask
    jmp .Lbegin_syscall
.Lgrowth:
    mov r8, BLOCK(CONTROL)
    cmp dword ptr [r8 + ZS_CONTROL_LIMITED], 0
    jne .Lask
    on_syscall .Lbegin_syscall, __NR_brk
    on_syscall .Lmmap, __NR_mmap
    test r10d, MREMAP_FIXED
    jnz .Lask
    jmp .Lrange
.Lmmap:
    test r10d, MAP_FIXED | MAP_FIXED_NOREPLACE
    jnz .Lmprotect
    test edx, PROT_EXEC
    jz .Lbegin_syscall
.Lmprotect:
    test edx, PROT_EXEC
    jnz .Lask
.Lrange:                            /* rdi and rsi are an address and a length */
    add rsi, rdi
    mov r8, BLOCK(CONTROL)
    mov edx, [r8 + ZS_CONTROL_WATCH_COUNT]
    shl edx, 4
1:  sub edx, 16
    jb .Lbegin_syscall
    cmp rdi, [r8 + rdx + ZS_CONTROL_WATCHED + 8]
    jae 1b
    cmp rsi, [r8 + rdx + ZS_CONTROL_WATCHED]
    jbe 1b

.Lask:
    lea r9, [rip + .Lpost]
    jmp .Lbegin_pause
.Lpost:
    mov dword ptr BLOCK(REQUEST), ZS_REQUEST_POSTED
    mov r8, BLOCK(SELF)
    add r8, ZS_BLOCK_REQUEST
    mov r9d, ZS_REQUEST_NONE
    jmp .Lring

.Lswitch:
    mov rdx, BLOCK(CONTROL)
    mov eax, 1
    lock xadd [rdx + ZS_CONTROL_SWITCHES], rax
    inc rax
    mov BLOCK(SEQUENCE), rax
    jmp .Lforget_scope

.Lat_limit:
    cmp r11, BLOCK(SLOT_END)
    jb .Ltick
    lea r9, [rip + .Lnext_slot]
    jmp .Lbegin_pause
.Lnext_slot:
    mov qword ptr BLOCK(SWITCHED), 0
    mov r11, BLOCK(CURSOR)
    mov r9d, BLOCK(PRODUCED)
    mov eax, r9d
    and eax, ZS_SLOT_COUNT - 1
    mov gs:[ZS_BLOCK_ENDS + rax * 8], r11
    inc r9d
    mov BLOCK(PRODUCED), r9d        /* this one store hands the slot over */
    mov eax, r9d
    and eax, ZS_SLOT_COUNT - 1
    mov rdx, BLOCK(SELF)
    lea r8, [rdx + rax * 4 + ZS_BLOCK_RELEASED]
    imul rax, rax, ZS_SLOT_STRIDE
    lea rax, [rdx + rax + ZS_BLOCK_SLOTS]
    mov BLOCK(CURSOR), rax
    add rax, ZS_SLOT_SIZE
    mov BLOCK(SLOT_END), rax
    set_limit

/* Rings the doorbell, then waits for the word at r8 to be r9d: spinning while the tracer is on another
 * core, yielding while it is on this one, and in the end asleep. */
.Lring:
    mov rdi, BLOCK(CONTROL)
    mov rdi, [rdi + ZS_CONTROL_DOORBELL]
    mov r10d, CPU_SEGMENT
    lsl r10d, r10d
    and r10d, CPU_MASK
    mov BLOCK(CPU), r10d
    inc r10d
    mov [rdi + DOORBELL_CALLER_CPU], r10d
    mov eax, BLOCK(GROUP)
    lock bts [rdi + DOORBELL_GROUPS], eax
    lock inc dword ptr [rdi + DOORBELL_RINGS]
    cmp dword ptr [rdi + DOORBELL_SLEEPING], 0
    je 1f
    mov esi, FUTEX_WAKE
    mov edx, 1
    mov eax, __NR_futex
    syscall
1:  mov edx, ROUNDS
2:  mov rsi, BLOCK(CONTROL)
    mov esi, [rsi + ZS_CONTROL_SPINS]
    cmp [r8], r9d
    je .Lend_event
    test esi, esi
    jz .Lyield
    cmp [rdi + DOORBELL_TRACER_CPU], r10d
    jne 3f
.Lyield:
    mov eax, __NR_sched_yield
    syscall
    xor esi, esi
3:  cmp [r8], r9d
    je .Lend_event
    pause
    dec esi
    jg 3b
    dec edx
    jg 2b
    mov eax, 1
    xchg BLOCK(WAITING), eax
4:  mov edx, [r8]
    cmp edx, r9d
    je 5f
    escape_if_tracer_died
    mov rdi, r8
    mov esi, FUTEX_WAIT
    lea r10, [rip + .Lnap]
    mov eax, __NR_futex
    syscall
    jmp 4b
5:  mov dword ptr BLOCK(WAITING), 0
    jmp .Lend_event

#include "engine/recompile/runtime_stamps.inc"
#include "engine/recompile/runtime_scope.inc"

.Ldone:
    restore_flags_and_registers
    mov r11, BLOCK(CURSOR)
    jmp BLOCK(RESUME)

/* The tracer has died, so go on in the program's own code. The stack below the red zone carries
 * what is needed once the GS base is given back. */
.Lescape:
    restore_flags_and_registers
    mov r10, BLOCK(APP_R10)
    lea rsp, [rsp - RED_ZONE]
    push BLOCK(PC)
    push BLOCK(APP_R11)
    push rcx
    push rax
    push rsi
    push rdi
    mov edi, ARCH_SET_GS
    mov esi, 0
    mov eax, __NR_arch_prctl
    syscall
    pop rdi
    pop rsi
    pop rax
    pop rcx
    pop r11
    ret RED_ZONE

    .balign 8
.Lnap:
    .quad 0, 50000000
label zs_runtime_end

    .section .note.GNU-stack, "", @progbits
