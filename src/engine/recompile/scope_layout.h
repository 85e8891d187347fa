/* How translated code finds the places at which a call of the chosen function may begin or end.
 * Included by C and by runtime.S.
 *
 * A call ends at a return or an indirect jump that leaves rsp above its return address. A thread
 * keeps a ceiling that is no higher than that, and puts an event in its slot whenever it passes it.
 * The tracer, which knows the real scope, judges those events later; more than it needs do no harm.
 * After a switch of stacks the thread cannot know the call, so the ceiling follows rsp upwards. */
#ifndef ZS_ENGINE_RECOMPILE_SCOPE_LAYOUT_H
#define ZS_ENGINE_RECOMPILE_SCOPE_LAYOUT_H

/* These two are complements, to which rsp can be added to see whether it is above them. */
#define ZS_BLOCK_NOT_CEILING 0x70
#define ZS_BLOCK_NOT_NESTED 0x78 /* an entry at or below this is inside a call; 0 if unknown */

#define ZS_BLOCK_LOOKUP 0x1d8   /* the runtime's, which minds the ceiling; 0 without a function */
#define ZS_BLOCK_ENTRY_SP 0x1e0 /* at the latest entry that had an event */
#define ZS_BLOCK_OUTER_CEILING 0x1e8 /* before that */
#define ZS_BLOCK_ROSE_CALL 0x1dc0
#define ZS_BLOCK_PLACE_HEADER                                                                      \
    0x1dd0 /* 32 bits: of an event that has yet to go to the slot, or 0                            \
            */
#define ZS_BLOCK_PLACE 0x1dd8

#define ZS_NO_CEILING 0x7fffffffffffff
/* A longer step may lead to another stack, so the ceiling stays behind. */
#define ZS_MAX_RISE 0x8000

/* Events that never reach a trace. Their values are the time and rsp. */
#define ZS_HEADER_ENTERED 0xc0003e02
#define ZS_HEADER_ROSE 0xc0003f02

#endif
