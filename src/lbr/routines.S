/* Code whose branches must be exactly these, whatever the compiler's options. */
    .text

/* See ladder.h. The branches are conditional, so that no filter leaves them out. */
    .type zs_lbr_ladder, @function
zs_lbr_ladder:
    .cfi_startproc
    .rept 63
    jrcxz 1f
    int3
1:
    .endr
    .globl zs_lbr_ladder_end
    .hidden zs_lbr_ladder_end
zs_lbr_ladder_end:
    ret
    .cfi_endproc
    .size zs_lbr_ladder, . - zs_lbr_ladder

/* Calls its seventh argument with the first six, from a known address. */
    .globl zs_lbr_call_known, zs_lbr_call_site, zs_lbr_call_return
    .hidden zs_lbr_call_known, zs_lbr_call_site, zs_lbr_call_return
    .type zs_lbr_call_known, @function
zs_lbr_call_known:
    .cfi_startproc
    mov 8(%rsp), %r11
    push %r11
    .cfi_adjust_cfa_offset 8
zs_lbr_call_site:
    call *%r11
zs_lbr_call_return:
    pop %r11
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
    .size zs_lbr_call_known, . - zs_lbr_call_known

    .section .note.GNU-stack, "", @progbits
