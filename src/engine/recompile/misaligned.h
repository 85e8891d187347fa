/* A program may turn on alignment checking, as Java does for a moment when it starts. Two kinds of
 * instruction that translations add are not aligned: the stores of values, and the loads that check
 * changeable code. When one of them faults, the tracer does its work instead. */
#ifndef ZS_ENGINE_RECOMPILE_MISALIGNED_H
#define ZS_ENGINE_RECOMPILE_MISALIGNED_H

#include "engine/recompile/cache.h"

/* If the instruction at rip is one of those, does it and moves `registers` past it. */
bool zs_misaligned_emulate(struct zs_code_cache *cache, struct user_regs_struct *registers);

#endif
