/* Where to put a thread's four breakpoints, so that snapshots cover the calls of a region. */
#ifndef ZS_LBR_EXITS_H
#define ZS_LBR_EXITS_H

#include "lbr/code.h"

#define ZS_LBR_DEBUG_REGISTERS 4

struct zs_lbr_breakpoints {
    uint64_t base, size;
    /* For a capture of one call: the instruction that makes it, and the one after. Else 0. */
    uint64_t call_site, return_address;
    uint64_t return_slot; /* if not 0, watch this, where the return address is kept */

    bool watches_entry, watches_return;
    uint64_t exits[ZS_LBR_DEBUG_REGISTERS]; /* returns, and jumps out of the region */
    size_t exit_count;
};

/* Completes `breakpoints`, given its first four fields. False if a call of the region could begin
 * and end without hitting any. */
bool zs_lbr_place_breakpoints(struct zs_lbr_code *code, struct zs_lbr_breakpoints *breakpoints);

static inline bool zs_lbr_is_exit(const struct zs_lbr_breakpoints *breakpoints, uint64_t address)
{
    for (size_t i = 0; i < breakpoints->exit_count; i++)
        if (breakpoints->exits[i] == address)
            return true;
    return false;
}

#endif
