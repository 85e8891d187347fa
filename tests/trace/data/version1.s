# The program that version1.trace and version2.trace recorded, with --memory, after `gcc -nostdlib -static`.
        .globl _start
        .type _start, @function
        .type fill, @function
_start: lea     stack(%rip), %rsp
        mov     $1000, %ebx
1:      call    fill
        dec     %ebx
        jnz     1b
        movb    $0, 16
        .size _start, . - _start

fill:   lea     buffer(%rip), %rdi
        mov     %ebx, %ecx
        rep stosb
        ret
        .size fill, . - fill

        .bss
buffer: .zero   1024
stack:  .zero   8
