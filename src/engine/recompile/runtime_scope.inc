/* The part of runtime.S that scope_layout.h describes. It has the registers that runtime_stamps.inc has. */

.Lentered:
    mov rax, BLOCK(NOT_CEILING)
    not rax
    mov BLOCK(OUTER_CEILING), rax
    cmp rax, rsp
    cmova rax, rsp
    not rax
    mov BLOCK(NOT_CEILING), rax
    mov BLOCK(ENTRY_SP), rsp
    mov rax, rsp
    not rax
    mov BLOCK(NOT_NESTED), rax
    mov dword ptr BLOCK(PLACE_HEADER), ZS_HEADER_ENTERED
    jmp .Lplace

.Lrose:
    lea rax, [rip + .Llook_up]
    mov BLOCK(RESUME), rax
    mov rax, r10                    /* a branch to what is not an address is taken back */
    shl rax, 16
    sar rax, 16
    cmp rax, r10
    jne .Ldone
    mov qword ptr BLOCK(NOT_NESTED), -1
    mov rax, BLOCK(NOT_CEILING)
    not rax
    lea rdx, [rsp - 8]
    cmp rdx, BLOCK(ENTRY_SP)
    jne 1f
    mov rax, BLOCK(OUTER_CEILING)
1:  mov rdx, rsp
    sub rdx, rax
    cmp rdx, ZS_MAX_RISE
    cmovb rax, rsp
    not rax
    mov BLOCK(NOT_CEILING), rax
    mov dword ptr BLOCK(PLACE_HEADER), ZS_HEADER_ROSE

.Lplace:
    xor r8d, r8d
    lea r9, [rip + 1f]
    jmp .Lbegin_event
1:  mov BLOCK(PLACE), rax
    mov gs:[ZS_BLOCK_PLACE + 8], rsp
    jmp .Lput_events

/* rsp has just been loaded. */
.Lforget_scope:
    cmp qword ptr BLOCK(LOOKUP), 0
    je .Ldone
    lea rax, [rsp - 8]
    not rax
    mov BLOCK(NOT_CEILING), rax
    mov qword ptr BLOCK(NOT_NESTED), -1
    mov qword ptr BLOCK(ENTRY_SP), 0
    read_clock
    mov BLOCK(SWITCH_TIME), rax
    jmp .Ldone
