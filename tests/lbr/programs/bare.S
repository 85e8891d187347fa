/* A whole program that is short enough for the branch stack. */
    .globl _start
_start:
#ifdef FORKS
    mov $57, %eax
    syscall
#endif
    mov $25, %ecx
1:  call 2f
    dec %ecx
    jnz 1b
    mov $60, %eax
    mov $7, %edi
    syscall
2:  ret
    .section .note.GNU-stack, "", @progbits
