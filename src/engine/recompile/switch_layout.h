/* The part of the shared memory that records switches of stacks. See layout.h. */
#ifndef ZS_ENGINE_RECOMPILE_SWITCH_LAYOUT_H
#define ZS_ENGINE_RECOMPILE_SWITCH_LAYOUT_H

#define ZS_BLOCK_SEQUENCE 0x1c0  /* of the switch that is being recorded */
#define ZS_BLOCK_SWITCH_ID 0x1c8 /* 32 bits: one more than the id of its instruction */
#define ZS_BLOCK_SWITCHED 0x1d0  /* the cursor after the latest switch in this slot, or 0 */
#define ZS_KIND_SWITCH 15        /* take the next number among the switches */
#define ZS_CONTROL_SWITCHES 0x38

#endif
