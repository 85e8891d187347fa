/* A program so small that its trace makes a good seed: a loop, calls, data, and a crash at will. */
    .globl _start
    .type _start, @function
_start:
    mov $20, %ebx
1:  call step
    lea step(%rip), %rax
    call *%rax
    dec %ebx
    jnz 1b
    cmpq $1, (%rsp)
    je 2f
    ud2
2:  mov $60, %eax /* exit */
    xor %edi, %edi
    syscall
    .size _start, . - _start

    .type step, @function
step:
    lea -64(%rsp), %rdi
    mov %ebx, %ecx
    rep stosb
    test $1, %bl
    jz 1f
    push %rbx
    pop %rbx
1:  ret
    .size step, . - step

    .section .note.GNU-stack, "", @progbits
