/* The part of runtime.S that keeps a thread's time. It runs with every register but rsp and those
 * that calls preserve at its disposal.
 *
 * An event is begun in the block, and moves to the slot when it ends. If the thread is stopped in
 * between, stamps.c ends it. */

#define CLOCK_MONOTONIC 1
#define CLOCK_THREAD_CPUTIME_ID 3
#define IN_NS_BIT 63
#define VALUE_COUNT_MASK 15
#define EVENT(index) gs:[ZS_BLOCK_EVENT + 8 * (index)]
#define START 0
#define DURATION 1
#define NUMBER 2
#define RESULT 3
#define ARGUMENTS 4

/* Both leave their answer in rax, and keep r8, r9 and r10. */
.macro ask_clock id
    mov edi, \id
    mov rsi, BLOCK(SELF)
    add rsi, ZS_BLOCK_TIMESPEC
    mov eax, __NR_clock_gettime
    syscall
    imul rax, BLOCK(TIMESPEC), 1000000000
    add rax, gs:[ZS_BLOCK_TIMESPEC + 8]
.endm

.macro read_clock
    cmp dword ptr BLOCK(READS_TSC), 0
    jne .Lcounter\@
    ask_clock CLOCK_MONOTONIC
    bts rax, IN_NS_BIT
    jmp .Lread\@
.Lcounter\@:
    rdtsc
    shl rdx, 32
    or rax, rdx
.Lread\@:
.endm

/* Appends an event at rdi, if there is one. Words go singly, as the program may check alignment. */
.macro put_event header, values
    mov eax, gs:[\header]
    test eax, eax
    jz .Lput\@
    mov [rdi], eax
    and eax, VALUE_COUNT_MASK
    xor ecx, ecx
.Lword\@:
    mov edx, gs:[\values + rcx * 8]
    mov [rdi + rcx * 8 + 4], edx
    mov edx, gs:[\values + rcx * 8 + 4]
    mov [rdi + rcx * 8 + 8], edx
    inc ecx
    cmp ecx, eax
    jb .Lword\@
    lea rdi, [rdi + rcx * 8 + 4]
.Lput\@:
.endm

.Lstart:
    mov rax, BLOCK(ENTRY)
    mov BLOCK(RESUME), rax
    set_limit
    jmp .Lend_event

.Ltick:
    set_limit
    mov r8d, ZS_HEADER_TICK
    lea r9, [rip + .Lput_events]
    jmp .Lbegin_event

.Lbegin_syscall:
    movsxd rax, dword ptr BLOCK(RAX)
    mov EVENT(NUMBER), rax
    mov r8d, BLOCK(SYSCALL_HEADER)
    cmp eax, __NR_futex
    cmove r8d, BLOCK(FUTEX_HEADER)
    index = ARGUMENTS
    .irp argument, ZS_BLOCK_RDI, ZS_BLOCK_RSI, ZS_BLOCK_RDX, ZS_BLOCK_R10, ZS_BLOCK_R8, ZS_BLOCK_R9
    mov rax, gs:[\argument]
    mov EVENT(index), rax
    index = index + 1
    .endr
    mov rax, BLOCK(PC)
    mov BLOCK(EVENT_PC), rax
    lea r9, [rip + .Ldone]
    jmp .Lbegin_event

.Lbegin_pause:
    mov r8d, ZS_HEADER_PAUSE

/* r8d is its header, and r9 where to go next, with the time in rax. Time that the thread has spent neither on a CPU nor
 * in an event was taken from it. */
.Lbegin_event:
    read_clock
    mov rdx, rax
    sub rdx, BLOCK(LOOKED_AT)
    cmp rdx, ZS_LOOK_INTERVAL
    jb 1f
    ask_clock CLOCK_THREAD_CPUTIME_ID
    mov r10, rax
    read_clock                      /* again, since the kernel likes to preempt at that call */
    mov rcx, r10
    sub rcx, BLOCK(CPU_NS)
    imul rcx, BLOCK(RATE)
    shr rcx, ZS_RATE_BITS
    mov rdx, rax
    sub rdx, BLOCK(LOOKED_AT)
    sub rdx, BLOCK(WAITED)
    sub rdx, rcx
    mov BLOCK(LOOKED_AT), rax
    mov BLOCK(CPU_NS), r10
    mov qword ptr BLOCK(WAITED), 0
    cmp rdx, ZS_MIN_PREEMPTION
    jl 1f
    mov rcx, rax
    sub rcx, rdx
    mov BLOCK(PREEMPTION), rcx
    mov gs:[ZS_BLOCK_PREEMPTION + 8], rdx
    mov dword ptr BLOCK(PREEMPTION_HEADER), ZS_HEADER_PREEMPTED
1:  mov EVENT(START), rax
    mov BLOCK(EVENT_HEADER), r8d
    jmp r9

.Lreturned:
    mov rax, BLOCK(RAX)
    mov EVENT(RESULT), rax

.Lend_event:
    read_clock
    mov r10, rax
    sub rax, EVENT(START)
    mov EVENT(DURATION), rax
    add BLOCK(WAITED), rax
    cmp dword ptr BLOCK(KIND), ZS_KIND_START
    je 1f
    cmp rax, ZS_LOOK_INTERVAL
    jb .Lput_events
1:  ask_clock CLOCK_THREAD_CPUTIME_ID
    mov BLOCK(LOOKED_AT), r10
    mov BLOCK(CPU_NS), rax
    mov qword ptr BLOCK(WAITED), 0

/* They go after the latest record, or before the one that is about to begin. A record that has
 * values already leaves them no place. */
.Lput_events:
    mov rdi, BLOCK(CURSOR)
    xor esi, esi
    cmp dword ptr BLOCK(KIND), ZS_KIND_FULL
    ja zs_runtime_events_put
    je 1f
    mov esi, 4
    lea rax, [rdi - ZS_SLOT_SLACK / 4]
    cmp rax, BLOCK(SLOT_END)
    jb 1f
    mov dword ptr BLOCK(KIND), ZS_KIND_RETURNED /* no room, so have the tracer stop the thread */
    jmp .Lpost
1:  add rdi, rsi
    put_event ZS_BLOCK_PREEMPTION_HEADER, ZS_BLOCK_PREEMPTION
    put_event ZS_BLOCK_EVENT_HEADER, ZS_BLOCK_EVENT
    put_event ZS_BLOCK_PLACE_HEADER, ZS_BLOCK_PLACE
    sub rdi, rsi
    mov BLOCK(CURSOR), rdi
label zs_runtime_events_put
    mov qword ptr BLOCK(EVENT_HEADER), 0 /* both headers */
    mov dword ptr BLOCK(PLACE_HEADER), 0
    jmp .Ldone
