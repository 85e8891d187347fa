/* The part of a thread's block that keeps its time. Included by C and by runtime_stamps.inc. */
#ifndef ZS_ENGINE_RECOMPILE_STAMPS_LAYOUT_H
#define ZS_ENGINE_RECOMPILE_STAMPS_LAYOUT_H

/* What the tracer sets before the thread goes on. */
#define ZS_BLOCK_START_CALL 0x1e00
#define ZS_BLOCK_ENTRY 0x1e10     /* where to go after that call */
#define ZS_BLOCK_SLOT_END 0x1e18  /* the limit moves towards it, a tick at a time */
#define ZS_BLOCK_RATE 0x1e20      /* of the clock in a nanosecond, shifted up by ZS_RATE_BITS */
#define ZS_BLOCK_READS_TSC 0x1e28 /* 32 bits each */
#define ZS_BLOCK_SYSCALL_HEADER 0x1e2c
#define ZS_BLOCK_FUTEX_HEADER 0x1e30
/* The latest look at the CPU time that the thread has had. */
#define ZS_BLOCK_LOOKED_AT 0x1e38
#define ZS_BLOCK_CPU_NS 0x1e40
#define ZS_BLOCK_WAITED 0x1e48 /* since then, in system calls and pauses */
#define ZS_BLOCK_TIMESPEC 0x1e50
/* Two events that are not in the slot yet: one under way, and a preemption that came before it.
 * Each header has 32 bits, and is 0 if there is no such event. */
#define ZS_BLOCK_EVENT_HEADER 0x1e60
#define ZS_BLOCK_PREEMPTION_HEADER 0x1e64
#define ZS_BLOCK_PREEMPTION 0x1e68
#define ZS_BLOCK_EVENT_PC 0x1e78 /* of a system call */
#define ZS_BLOCK_EVENT 0x1e80
#define ZS_BLOCK_SWITCH_TIME 0x1ed0 /* of the latest change of stack, if a function is chosen */

#define ZS_RATE_BITS 16
#define ZS_TICK_BYTES 0x8000     /* of records between ticks: some tens of microseconds */
#define ZS_LOOK_INTERVAL 0x80000 /* by the clock: about 0.2 ms of the time-stamp counter */
#define ZS_MIN_PREEMPTION 0x20000

/* As zs_event_word() makes them. */
#define ZS_HEADER_TIME 0xc0000101
#define ZS_HEADER_PAUSE 0xc0000302
#define ZS_HEADER_PREEMPTED 0xc0000402
#define ZS_HEADER_TICK 0xc0000501

#endif
