/* The memory that the tracer shares with translated code. Included by C and by runtime.S.
 *
 * Translated code borrows three things from the program: the GS base, which points at the thread's
 * block; r11, the cursor, which points at the record being written; and r10, as scratch. The
 * program's own r10 and r11 wait in the block. Comparisons without flags need rcx, and spill it. */
#ifndef ZS_ENGINE_RECOMPILE_LAYOUT_H
#define ZS_ENGINE_RECOMPILE_LAYOUT_H

/* The block: what translated code uses. */
#define ZS_BLOCK_APP_R11 0x00
#define ZS_BLOCK_CURSOR 0x08 /* while r11 is the program's, or in the runtime */
#define ZS_BLOCK_SPILL_RCX 0x10
#define ZS_BLOCK_APP_R10 0x18
#define ZS_BLOCK_SPILL_BASE 0x20 /* stands in for rip in an operand that is out of reach */
#define ZS_BLOCK_LIMIT 0x28      /* the slot is full once the cursor gets here */
#define ZS_BLOCK_MINUS_LIMIT 0x30
#define ZS_BLOCK_LAST_ID 0x38 /* of the record before a call or return, if values follow it */
/* Addresses, which the tracer sets once. */
#define ZS_BLOCK_CALLOUT 0x40
#define ZS_BLOCK_RETURN_ELSEWHERE 0x48
#define ZS_BLOCK_TABLE 0x50 /* divided by 8 */
#define ZS_BLOCK_CONTROL 0x58
#define ZS_BLOCK_SELF 0x60
#define ZS_BLOCK_ASK_FROM 0x68 /* 32 bits: system calls from this number on go to the tracer */
#define ZS_BLOCK_GROUP 0x6c    /* 32 bits: its bit in the doorbell */
/* The runtime's frame. */
#define ZS_BLOCK_RAX 0x80
#define ZS_BLOCK_RDX 0x88
#define ZS_BLOCK_RSI 0x90
#define ZS_BLOCK_RDI 0x98
#define ZS_BLOCK_R8 0xa0
#define ZS_BLOCK_R9 0xa8
#define ZS_BLOCK_R10 0xb0
#define ZS_BLOCK_FLAGS 0xb8 /* ax after lahf and seto */
#define ZS_BLOCK_CALL 0xc0  /* the address of the call being answered */
#define ZS_BLOCK_INDIRECT_CALL 0xd0
/* The mailbox, which the tracer polls, has cache lines of its own. */
#define ZS_BLOCK_REQUEST 0x100 /* 32 bits each */
#define ZS_BLOCK_KIND 0x104
#define ZS_BLOCK_WAITING 0x108
#define ZS_BLOCK_PRODUCED 0x10c /* slots filled so far */
#define ZS_BLOCK_PC 0x110
#define ZS_BLOCK_RESUME 0x118
#define ZS_BLOCK_ENDS 0x120     /* by slot: the cursor at which it was left */
#define ZS_BLOCK_CPU 0x140      /* 32 bits: where the thread last rang */
#define ZS_BLOCK_RELEASED 0x180 /* by slot, 32 bits: the value of PRODUCED that may use it */
/* Switches of stacks. */
#define ZS_BLOCK_SEQUENCE 0x1c0  /* of the one that is being recorded */
#define ZS_BLOCK_SWITCH_ID 0x1c8 /* 32 bits: one more than the id of its instruction */
#define ZS_BLOCK_SWITCHED 0x1d0  /* the cursor after the latest in this slot, or 0 */
/* By the low byte of a return address, for the latest call with that byte: that address, and where
 * the translation goes on. */
#define ZS_BLOCK_EXPECTED 0x200
#define ZS_BLOCK_RETURNS 0xa00
#define ZS_RETURN_COUNT 256
#define ZS_BLOCK_SLOTS 0x2000

/* A ring of slots takes the records. Code checks the limit only now and then, and the slack covers
 * the most that it can write between checks: a record for each byte of a page, or a path's values.
 */
#define ZS_SLOT_COUNT 4
#define ZS_SLOT_SIZE 0x100000
#define ZS_SLOT_SLACK 0x8000
#define ZS_SLOT_STRIDE (ZS_SLOT_SIZE + ZS_SLOT_SLACK)
#define ZS_BLOCK_SIZE (ZS_BLOCK_SLOTS + ZS_SLOT_COUNT * ZS_SLOT_STRIDE)

#define ZS_REQUEST_NONE 0
#define ZS_REQUEST_POSTED 1
#define ZS_REQUEST_TAKEN 2 /* the answer is a ptrace stop */

/* A call: what translated code wants of the runtime. */
#define ZS_CALL_PC 0       /* the program's address */
#define ZS_CALL_RESUME 8   /* 32 bits: where to go on, from the call's own address */
#define ZS_CALL_KIND 12    /* 32 bits */
#define ZS_KIND_MISS 0     /* pc has no translation */
#define ZS_KIND_INDIRECT 1 /* or is not in the table */
#define ZS_KIND_STALE 2    /* the bytes of the translation at resume have changed */
#define ZS_KIND_START 3    /* the tracer has let the thread go on */
#define ZS_KIND_RETURNED 4 /* from the system call whose record is the latest */
#define ZS_KIND_ENTERED 5  /* pc is the entry of the chosen function */
#define ZS_KIND_ROSE 6     /* an indirect branch to pc has left rsp above the ceiling */
#define ZS_KIND_FULL 7     /* from here on, a record is under way */
#define ZS_KIND_SYSCALL 8
#define ZS_KIND_RESOLVED 9 /* rax is an address of the chosen function */
#define ZS_KIND_SWITCH 15  /* take the next number among the switches of stacks */

/* By the low 16 bits of a target: the first of a chain of pads that each recognise one target. */
#define ZS_TABLE_COUNT 0x10000
#define ZS_TABLE_SIZE (ZS_TABLE_COUNT * 8)

/* The control area, one for each address space. */
#define ZS_CONTROL_DOORBELL 0x00
#define ZS_CONTROL_SPINS 0x08 /* 32 bits each */
#define ZS_CONTROL_WATCH_COUNT 0x0c
#define ZS_CONTROL_LIMITED 0x10  /* calls that enlarge the address space go to the tracer */
#define ZS_CONTROL_SWITCHES 0x38 /* how many there have been */
#define ZS_CONTROL_SPARE_DOORBELL 0x40
#define ZS_CONTROL_WATCHED 0x80 /* start and end of each range whose remapping we must see */
#define ZS_WATCH_CAPACITY 1000
#define ZS_CONTROL_SIZE 0x4000
/* A robust mutex that the tracer holds. Its list pointers fall outside the shared memory. */
#define ZS_CONTROL_TRACER (ZS_CONTROL_SIZE - 24)

#endif
