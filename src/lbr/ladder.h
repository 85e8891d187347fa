/* Taken branches that all differ, to fill the branch stack with entries that nothing else makes. */
#ifndef ZS_LBR_LADDER_H
#define ZS_LBR_LADDER_H

#include <stdint.h>

#define ZS_LBR_RUNG_SIZE UINT64_C(3)

/* The return that follows the last rung. */
__attribute__((visibility("hidden"))) extern const char zs_lbr_ladder_end[];

/* Takes `rungs` branches, at most ZS_LBR_MAX_DEPTH. Each is a `jrcxz`, so the fourth argument is 0.
 */
static inline void zs_lbr_ladder_run(unsigned rungs)
{
    uintptr_t first = (uintptr_t)zs_lbr_ladder_end - rungs * ZS_LBR_RUNG_SIZE;
    __asm__("" : "+r"(first));
    ((void (*)(long, long, long, long))first)(0, 0, 0, 0);
}

#endif
