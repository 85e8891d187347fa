/* The code that calibration times. probes.h declares it and says what each probe does.
 *
 * A probe is `void probe(uint64_t rounds, void *data)`, and a round is 96 of whatever it measures. */

#define ROUND 96
#define SPARE_GPRS rax, rcx, rdx, rbx, r8, r9, r10, r11
#define ZERO_TO_11 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11

    .section .rodata
    .p2align 4
/* Neither trivial, which dividers cut short, nor able to drift into the subnormals. */
near_one_double: .double 1.0000000001234567, 1.0000000001234567
near_one_single: .float 1.0000001, 1.0000001, 1.0000001, 1.0000001
full_double: .double 1.2345678912345678, 1.2345678912345678

.macro export name
    .globl \name
    .hidden \name
\name:
.endm

/* r12 holds 1 and xmm12 the same number as xmm0 to xmm11; xmm13 is zero. */
.macro begin name, constant=near_one_double
    .text
    .type zs_probe_\name, @function
    export zs_probe_\name
    push %rbx
    push %r12
    .irp r, SPARE_GPRS, r12
    mov $1, %\r
    .endr
    .irp x, ZERO_TO_11, 12
    movaps \constant(%rip), %xmm\x
    .endr
    pxor %xmm13, %xmm13
.endm

.macro rounds
    .p2align 6
9:
.endm

.macro end leave:vararg
    dec %rdi
    jnz 9b
    \leave
    pop %r12
    pop %rbx
    ret
.endm

/* `body` holds `each` of the things measured. */
.macro probe name, body, each=1, constant=near_one_double, leave=
    begin \name, \constant
    rounds
    .rept ROUND / \each
    \body
    .endr
    end \leave
.endm

/* For what a core learns about each instruction, which would not fit if there were 96 of them. */
.macro rolled name, body, each=1, copies=1
    begin \name
    imul $ROUND / (\each * \copies), %rdi, %rdi
    rounds
    .rept \copies
    \body
    .endr
    end
.endm

/* `op` is a macro that takes one register, which it both reads and writes. */
.macro across name, op, constant, leave, count, registers:vararg
    begin \name, \constant
    rounds
    .rept ROUND / \count
    .irp r, \registers
    \op \r
    .endr
    .endr
    end \leave
.endm

.macro integer_class name, op
    .macro apply_\name r
    \op %\r
    .endm
    across \name\()_latency, apply_\name, near_one_double, , 1, rax
    across \name\()_interval, apply_\name, near_one_double, , 8, SPARE_GPRS
.endm

.macro vector_class name, op, constant=near_one_double, kind=xmm, leave=
    .macro apply_\name r
    \op %\kind\r
    .endm
    across \name\()_latency, apply_\name, \constant, \leave, 1, 0
    across \name\()_interval, apply_\name, \constant, \leave, 12, ZERO_TO_11
.endm

.macro class name, chained, independent, each=1, constant=near_one_double, leave=
    probe \name\()_latency, "\chained", \each, \constant, \leave
    probe \name\()_interval, "\independent", \each, \constant, \leave
.endm

/* The clock is alu_latency. Its addend is a register, as some cores fold constants at rename. */
integer_class alu, "add %r12,"
integer_class shift, "rol $3,"
integer_class select, "cmovc %r12,"
integer_class multiply, "imul %r12,"
integer_class crc, "crc32 %r12,"
integer_class double_shift, "shld $3, %r12,"
class move, "mov %rax, %rcx; mov %rcx, %rax", "mov %r12, %rcx; mov %r12, %rax", 2
class address, "lea 1(%rax, %r12, 4), %rax", "lea 1(%r12, %rcx, 4), %rax"
class wide_multiply, "mul %r12; mov %rdx, %rax", "mov %r12, %rax; mul %r12"
class population, "popcnt %rax, %rax", "mov %r12, %rax; popcnt %rax, %rax"
class zero_count, "tzcnt %rax, %rax", "mov %r12, %rax; tzcnt %rax, %rax"
class bit_scan, "bsr %rax, %rax", "mov %r12, %rax; bsr %rax, %rax"
class deposit, "pdep %r12, %rax, %rax", "pdep %r12, %r12, %rax"
class branch, "test %r12, %r12; jz 9b", "test %r12, %r12; jz 9b"
class atomic, "lock xadd %rax, (%rsi)", "lock xadd %rax, (%rsi)"
class fence, mfence, mfence
class pause, pause, pause
class timestamp, rdtsc, rdtsc

/* The `or` that keeps the dividend large adds a cycle to the chain, which calibration takes off. */
class divide_32, "xor %edx, %edx; or $0x7654321, %eax; mov $1999, %ecx; div %ecx", \
    "xor %edx, %edx; mov $0x7654321, %eax; mov $1999, %ecx; div %ecx"
class divide_64, "xor %edx, %edx; bts $52, %rax; mov $1000003, %ecx; div %rcx", \
    "xor %edx, %edx; movabs $0x10000076543210, %rax; mov $1000003, %ecx; div %rcx"

vector_class vector_alu, "paddd %xmm12,"
vector_class vector_shift, "pslld $1,"
vector_class vector_multiply, "pmuludq %xmm12,"
vector_class float_add, "addpd %xmm12,"
vector_class float_multiply, "mulpd %xmm12,"
vector_class float_fused, "vfmadd231pd %xmm12, %xmm12,"
vector_class float_compare, "maxpd %xmm12,"
vector_class single_divide, "divss %xmm12,", near_one_single
vector_class double_divide, "divsd %xmm12,"
vector_class aes, "aesenc %xmm12,"
vector_class carryless, "pclmulqdq $0, %xmm12,"
vector_class wide_256, "vaddpd %ymm13, %ymm13,", kind=ymm, leave=vzeroupper
vector_class wide_512, "vaddpd %zmm13, %zmm13,", kind=zmm, leave=vzeroupper
class vector_move, "movaps %xmm0, %xmm1; movaps %xmm1, %xmm0", \
    "movaps %xmm12, %xmm1; movaps %xmm12, %xmm0", 2
class shuffle, "pshufd $27, %xmm0, %xmm0", "pshufd $27, %xmm12, %xmm0"
class permute, "vperm2f128 $1, %ymm0, %ymm0, %ymm0", "vperm2f128 $1, %ymm12, %ymm12, %ymm0", \
    leave=vzeroupper
class horizontal, "haddps %xmm13, %xmm13", "movaps %xmm13, %xmm0; haddps %xmm13, %xmm0"
/* Likewise the `orps` that keeps the radicand from settling at 1. */
class single_root, "orps %xmm12, %xmm0; sqrtss %xmm0, %xmm0", \
    "movaps %xmm12, %xmm0; sqrtss %xmm0, %xmm0", constant=near_one_single
class double_root, "orps %xmm12, %xmm0; sqrtsd %xmm0, %xmm0", \
    "movaps %xmm12, %xmm0; sqrtsd %xmm0, %xmm0", constant=full_double
class convert, "cvtdq2ps %xmm0, %xmm0", "cvtdq2ps %xmm12, %xmm0"
class transfer, "movq %rax, %xmm0; movq %xmm0, %rax", "movq %xmm12, %rcx; movq %xmm12, %rax", 2
class transfer_convert, "cvtsi2sd %rax, %xmm0; cvttsd2si %xmm0, %rax", \
    "cvttsd2si %xmm12, %rcx; cvttsd2si %xmm12, %rax", 2
/* The way back from the flags, a cmov and a transfer, is taken off too. */
class float_test, "ucomisd %xmm12, %xmm0; cmovp %r12, %rax; movq %rax, %xmm0", \
    "ucomisd %xmm12, %xmm0"
class string_compare, "pcmpistrm $0, %xmm12, %xmm0", "pcmpistrm $0, %xmm12, %xmm1"
class sha, "sha256rnds2 %xmm12, %xmm1", "movaps %xmm12, %xmm1; sha256rnds2 %xmm12, %xmm1"

/* The copies break the chains, which would be too few for four units. */
probe float_mixed, "movaps %xmm12, %xmm0; addpd %xmm12, %xmm0; addpd %xmm12, %xmm0; \
    addpd %xmm12, %xmm0; movaps %xmm12, %xmm1; mulpd %xmm12, %xmm1; mulpd %xmm12, %xmm1; \
    mulpd %xmm12, %xmm1", 6

probe add_then_multiply, "addpd %xmm13, %xmm0; mulpd %xmm12, %xmm0"
probe joined_select, "cmp %r12, %rax; cmovl %r12, %rax"

.macro gather index, result
    vpcmpeqd %ymm2, %ymm2, %ymm2
    vpxor %xmm\result, %xmm\result, %xmm\result
    vpgatherdd %ymm2, 512(%rsi, %ymm\index, 4), %ymm\result
.endm
class gather, "gather 13, 1; gather 1, 13", "gather 13, 1; gather 13, 3", 2, leave=vzeroupper

/* A mixture, since some cores dispatch pairs of nops as one and none has an adder for each slot. */
probe width, "add %r12, %rax; nop; mov %r12, %r8; add %r12, %rcx; mov 512(%rsi), %r9; \
    xor %edx, %edx; add %r12, %rbx; mov %r12, %r10", 8

.macro twelve_loads
    .irp n, ZERO_TO_11
    mov 8 * \n(%rsi), %rax
    .endr
.endm
.macro twelve_stores
    .irp n, ZERO_TO_11
    mov %rax, 8 * (\n % 2)(%rsi)
    .endr
.endm
rolled load, twelve_loads, 12
rolled store, twelve_stores, 12

.macro vector_ports bits, move, kind, leave=
    probe load_\bits, "\move (%rsi), %\kind\()0; \move \bits / 8(%rsi), %\kind\()1", 2, leave=\leave
    probe store_\bits, "\move %\kind\()0, (%rsi); \move %\kind\()0, \bits / 8(%rsi)", 2, leave=\leave
.endm
vector_ports 128, movaps, xmm
vector_ports 256, vmovaps, ymm, vzeroupper
vector_ports 512, vmovaps, zmm, vzeroupper

probe indexed_load, "mov 512(%rsi, %rax, 8), %rax"
probe vector_load_latency, "movq 512(%rsi, %rax, 8), %xmm0; movq %xmm0, %rax"

/* Each chain goes through memory and one `add`. */
rolled forward_same, "mov %rax, 8(%rsi); mov 8(%rsi), %rax; add %r12, %rax", copies=3
rolled forward_stack, "push %rax; pop %rax; add %r12, %rax", copies=3
rolled forward_other, "mov %rax, 7(%rsi, %r12); mov 8(%rsi), %rax; add %r12, %rax", copies=3
rolled forward_narrow, "mov %al, 8(%rsi); movzbl 8(%rsi), %eax; add %r12, %rax"
rolled forward_vector, "movaps %xmm0, (%rsi); movaps (%rsi), %xmm0; paddd %xmm12, %xmm0"
rolled forward_blocked, "mov %eax, 8(%rsi); mov 8(%rsi), %rax; add %r12, %rax"
/* The store's address hangs on the load before it, and no load reads what is stored. */
probe bypass, "mov 512(%rsi), %rax; imul %r12, %rax; imul %r12, %rax; imul %r12, %rax; \
    mov %r12, (%rsi, %rax)"

.macro copy bytes
    mov %rdi, %r8
    mov %rsi, %r9
    lea 6144(%rsi), %rdi
    mov $\bytes, %ecx
    rep movsb
    mov %r8, %rdi
    mov %r9, %rsi
.endm
probe short_string, "copy 256"
probe long_string, "copy 4352"

/* As a compiler copies a few words, here 1 to 32 of them at random, from any alignment. */
.macro copy_words
    mov %rdi, %r8
    mov %rsi, %r9
    imul $1664525, (%rsi), %ecx
    inc %ecx
    mov %ecx, (%rsi)
    shr $27, %ecx
    inc %ecx
    lea 6152(%rsi), %rdi
    lea 64(%rsi, %rcx), %rsi
    rep movsq
    mov %r8, %rdi
    mov %r9, %rsi
.endm
rolled varied_string, copy_words

/* Some cores take longer over a loop that is nearly empty than over one that fills their width. */
rolled taken, "nop; nop"
rolled padded_taken, "nop; nop; nop; nop; nop"

    .p2align 6
callee:
    add %r12, %rax
    ret
probe call, "call callee; .nops 11", 1

/* One indirect jump that goes to the next labels 1 and 2 in turn. */
.macro alternate
    imul $ROUND, %rdi, %rdi
    lea 1f(%rip), %rax
    lea 2f(%rip), %rcx
    xor %rax, %rcx
    rounds
    xor %rcx, %rax
    jmp *%rax
.endm

/* Each target has a branch back of its own. */
begin indirect
    alternate
    .p2align 6
1:  dec %rdi
    jnz 9b
    inc %rdi
    .p2align 6
2:
end

/* The same, but the two meet again at once, so that only the jump's own past can predict it. */
begin shared_indirect
    alternate
    .p2align 4
1:  jmp 3f
    .p2align 4
2:  jmp 3f
    .p2align 4
3:
end

/* Branches on the low bit of successive bytes, which are loaded well ahead. data: a cursor. */
begin coin
    mov (%rsi), %rdx
    mov (%rdx), %rcx
    imul $ROUND / 48, %rdi, %rdi
    rounds
    mov %rcx, %rax
    add $8, %rdx
    mov (%rdx), %rcx
    mov $48, %r8d
    .p2align 5
1:  shr $1, %rax
    jnc 2f
    add %r12, %rbx
2:  dec %r8d
    jnz 1b
end mov %rdx, (%rsi)

/* Jumps to one of eight places, by the low bits of successive bytes. data: a cursor. */
begin die
    mov (%rsi), %rdx
    lea 1f(%rip), %rcx
    imul $ROUND, %rdi, %rdi
    rounds
    movzbl (%rdx), %eax
    inc %rdx
    and $7, %eax
    shl $5, %eax
    add %rcx, %rax
    jmp *%rax
    .p2align 5
1:  .rept 8
    dec %rdi
    jnz 9b
    jmp 2f
    .p2align 5
    .endr
2:  inc %rdi
end mov %rdx, (%rsi)

/* A round is one whole inner loop, whose count waits for the end of the one before. data: the count. */
begin trips
    xor %eax, %eax
    rounds
    add (%rsi), %rax
    .p2align 5
1:  imul %r12, %rax
    sub $1, %rax
    jnz 1b
end

/* data: the place reached in a cycle of pointers. */
begin chase
    mov (%rsi), %rax
    rounds
    .rept ROUND
    mov (%rax), %rax
    .endr
end mov %rax, (%rsi)

/* data: a cursor into a list of addresses, which are loaded with no dependence on each other. */
begin scatter
    mov (%rsi), %rdx
    imul $ROUND, %rdi, %rdi
    rounds
    mov (%rdx), %rax
    add (%rax), %rcx
    add $8, %rdx
end mov %rdx, (%rsi)

begin scatter_write
    mov (%rsi), %rdx
    imul $ROUND, %rdi, %rdi
    rounds
    mov (%rdx), %rax
    mov %rcx, (%rax)
    add $8, %rdx
end mov %rdx, (%rsi)

/* data: two cursors. A round passes over 96 cache lines, and touches one word of each, so that the
 * lines set the pace and not the ports. One stream alone gets less than a level can give. */
.macro sweep name, first, second
    begin \name
    mov (%rsi), %rdx
    mov 8(%rsi), %rcx
    imul $ROUND / 2, %rdi, %rdi
    rounds
    \first
    \second
    add $64, %rdx
    add $64, %rcx
    end leave_cursors
.endm
.macro leave_cursors
    mov %rdx, (%rsi)
    mov %rcx, 8(%rsi)
.endm
sweep read, "mov (%rdx), %rax", "mov (%rcx), %rbx"
sweep write, "mov %rax, (%rdx)", "mov %rax, (%rcx)"

/* data: a cursor. One stream, with all of each line read, as a loop over an array does. */
begin stream
    mov (%rsi), %rdx
    imul $ROUND, %rdi, %rdi
    rounds
    .irp offset, 0, 16, 32, 48
    movaps \offset(%rdx), %xmm0
    .endr
    add $64, %rdx
end mov %rdx, (%rsi)

/* Pieces, which calibration strings together into probes of any length. Each starts with its size. */
.macro piece name, code
    .section .rodata
    export zs_piece_\name
    .byte 8f - 7f
7:  \code
8:
.endm

piece enter, "lea 6f(%rip), %r11; xorps %xmm0, %xmm0; xorps %xmm1, %xmm1; .nops 51; 6:"
piece repeat, "dec %rdi; jz 6f; jmp *%r11; 6: ret"
piece nop, ".nops 4"
piece long_nop, ".nops 8"
piece long_move, "movabs $0x0123456789abcdef, %rax"
piece jump, "jmp 6f; .fill 14, 1, 0xcc; 6:"

/* Two slow chains that share nothing, and leave their results in a register of each kind. */
piece slow_first, ".rept 12; sqrtsd %xmm0, %xmm0; .endr; movq %xmm0, %r8"
piece slow_second, ".rept 12; sqrtsd %xmm1, %xmm1; .endr; movq %xmm1, %r9"
piece fill_nop, "nop"
piece fill_integer, "lea 1(%rsi), %rcx"
piece fill_vector, "pshufd $0, %xmm3, %xmm2"
piece fill_load, "mov 8(%rsi), %ecx"
piece fill_store, "mov %esi, 8(%rsi)"
piece wait_integer_first, "lea 1(%r8), %rcx"
piece wait_integer_second, "lea 1(%r9), %rcx"
piece wait_vector_first, "pshufd $0, %xmm0, %xmm2"
piece wait_vector_second, "pshufd $0, %xmm1, %xmm2"

    .section .note.GNU-stack, "", @progbits
