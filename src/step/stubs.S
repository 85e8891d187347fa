/* Signal handlers that differ only in their address: see handlers.h. */
#include "step/handlers.h"

.intel_syntax noprefix

    .text
    .globl zs_handler_stubs
    .hidden zs_handler_stubs, zs_step_on_signal
    .balign ZS_STUB_BYTES
zs_handler_stubs:
    .cfi_startproc
    .rept ZS_STUB_COUNT
1:  lea rcx, [rip + 1b]
    jmp .Lcommon
    .balign ZS_STUB_BYTES
    .endr
.Lcommon:
    lea r8, [rsp + 8]
    jmp zs_step_on_signal
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
