/* Code that a translator is likely to get wrong. awkward() returns a checksum of all that it saw. */
    .intel_syntax noprefix

/* Folds a value into rbx without touching the flags. */
.macro fold value
    lea rbx, [rbx + rbx * 8]
    lea rbx, [rbx + \value]
.endm

/* Makes rcx, r10, r11, the flags and the red zone matter. A call itself uses the first slot. */
.macro arm seed
    mov ecx, \seed
    lea r10, [rcx + 1000]
    lea r11, [rcx + 2000]
    .irp slot, 16, 24, 64, 128
    mov [rsp - \slot], r11
    .endr
    mov al, (\seed * 37) & 255
    add al, 100
.endm

.macro check
    lahf
    seto al
    movzx eax, ax
    fold rax
    fold rcx
    fold r10
    fold r11
    .irp slot, 16, 24, 64, 128
    mov rax, [rsp - \slot]
    fold rax
    .endr
.endm

    .text
leaf:
    ret
prefixed_leaf:
    rep ret
popping_leaf:
    ret 24
skipping_leaf:
    add qword ptr [rsp], 2
    ret
redirecting_leaf:
    mov [rsp], rdx
    ret
tail_caller:
    jmp leaf
returns_by_jump:
    pop rdx
    jmp rdx
returns_twice_over:
    add rsp, 8
    ret
calls_that:
    call returns_twice_over
    ud2
descends:
    dec edi
    jz 1f
    call descends
1:  ret

branches:
    arm 1
    jmp 1f
1:  check
    arm 2
    call leaf
    check
    lea rdx, [rip + 2f]     /* the return address stays below the stack */
    call prefixed_leaf
2:  sub rdx, [rsp - 8]
    fold rdx
    .irp register, rax, rcx, rdx, r10, r11, r12
    arm 3
    lea \register, [rip + 1f]
    jmp \register
1:  mov \register, 7
    check
    arm 4
    lea \register, [rip + tail_caller]
    call \register
    mov \register, 8
    check
    arm 5
    lea \register, [rip + pointers]
    call [\register]
    mov \register, 9
    check
    .endr
    arm 6
    call [rip + pointers]
    check
    arm 7
    notrack jmp [rip + pointers + 8]
through_pointer:
    check
    lea rax, [rip + leaf]
    mov [rsp - 8], rax
    call [rsp - 8]
    push rax
    call [rsp]
    pop rax
    .irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g
    .irp seed, 1, 2, 5
    arm \seed
    j\condition 1f
    fold 1
1:  check
    .endr
    .endr
    ret

counted:
    mov ecx, 5
1:  fold rcx
    loop 1b
    jrcxz 2f
    ud2
2:  mov rcx, 0x100000000
    jrcxz 3f
    jecxz 4f
3:  ud2
4:  mov ecx, 9
    mov r11d, 3
5:  dec r11d
    loopne 5b
    fold rcx
    xor eax, eax
6:  loope 6b
    mov rcx, 0x100000002
7:  addr32 loop 7b
    fold rcx
    mov ecx, 37         /* carry lives across a back edge */
    stc
8:  adc rbx, rcx
    lea rcx, [rcx - 1]
    jrcxz 9f
    jmp 8b
9:  mov r11d, 21
1:  add rbx, r11
    dec r11
    jnz 1b
    ret

strings:
    lea rdi, [rip + buffer]
    mov ecx, 100
    mov al, 'x'
    rep stosb
    xor ecx, ecx
    rep movsb
    lea rsi, [rip + buffer]
    mov ecx, 5
    rep movsq
    lea rdi, [rip + buffer + 200]
    mov ecx, 200
    std
    repne scasb
    cld
    fold rcx
    lea rsi, [rip + buffer]
    lea rdi, [rip + buffer + 1]
    mov ecx, 200
    repe cmpsb
    fold rcx
    ret

relative:
    mov rax, [rip + number]
    fold rax
    mov dword ptr [rip + buffer], 0x12345678
    add word ptr [rip + buffer], 0x1111
    xor byte ptr [rip + buffer], 0x55
    imul rax, [rip + buffer], 77
    fold rax
    mov r11, [rip + number]
    lock xadd [rip + buffer], r11
    cmp qword ptr [rip + number], 1
    push [rip + number]
    pop [rip + buffer + 8]
    pshufd xmm0, [rip + buffer], 0x1b
    movq rax, xmm0
    fold rax
    fild dword ptr [rip + number]
    fistp dword ptr [rip + buffer]
    push rbx
    lock cmpxchg16b [rip + buffer]
    pop rbx
    fold rax
    lea rax, [rip + number]
    lea edx, [eip + number]
    sub edx, eax
    fold rdx
    prefetcht0 [rip + number]
    nop dword ptr [rip + 0x7ffffff0]
    lea rsi, [rip + 0x7ffffff0]
1:  lea rdi, [rip - 0x7ffffff0]
    lea rax, [rip + 1b]
    sub rsi, rax
    sub rdi, rax
    fold rsi
    fold rdi
    ret

returns:
    call 1f
1:  pop rax
    lea rdx, [rip + 1b]
    sub rax, rdx
    fold rax
    sub rsp, 24
    call popping_leaf
    call skipping_leaf
    ud2
    lea rdx, [rip + 2f]
    call redirecting_leaf
    ud2
2:  lea rax, [rip + 3f]
    push rax
    ret
3:  call returns_by_jump
    call calls_that
    mov edi, 300
    call descends
    ret

overlapping:
    mov edx, 2
1:  mov eax, 0x90c3ff48     /* from its second byte: inc rbx; nop */
    dec edx
    jnz 1b + 1
    test edx, edx
    jz 2f + 1               /* past the prefix */
2:  lock inc dword ptr [rip + buffer]
    ret

system:
    arm 8
    mov eax, 39             /* getpid */
    syscall
1:  lea rdx, [rip + 1b]
    sub rcx, rdx
    and r11d, 0x8d5
    fold rcx
    fold r11
    push 0x8d7
    popf
    ret

    .globl awkward
    .type awkward, @function
awkward:
    push rbx
    push r12
    xor ebx, ebx
    .irp part, branches, counted, strings, relative, returns, overlapping, system
    call \part
    .endr
    mov rax, rbx
    pop r12
    pop rbx
    ret
    .size awkward, . - awkward

    .globl main
main:
    push rax
    call awkward
    mov rsi, rax
    pushf                   /* no trap flag may show */
    pop rdx
    and edx, 0x100
    lea rdi, [rip + format]
    xor eax, eax
    call printf@plt
    pop rax
    xor eax, eax
    ret

    .data
    .balign 16
buffer:
    .zero 256
number:
    .quad 0x0123456789abcdef
pointers:
    .quad leaf, through_pointer
format:
    .asciz "%lx %x\n"

    .section .note.GNU-stack, "", @progbits
