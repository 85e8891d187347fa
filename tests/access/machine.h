/* Registers, and the accesses that a plan yields when its captures are taken from them. */
#ifndef ZS_TESTS_ACCESS_MACHINE_H
#define ZS_TESTS_ACCESS_MACHINE_H

#include "check.h"
#include "code/access.h"

struct machine {
    uint64_t gprs[16], fs_base, gs_base, masks[8], vectors[32][8];
};

/* The accesses of instruction `index`. `states` are the registers before each instruction of the
 * plan, and after the last. */
size_t accesses_of(const struct zs_access_plan *plan, const struct machine *states, size_t index,
                   struct zs_access accesses[ZS_ACCESS_MAX]);
/* As "r1000:8 w2000:4 rw3000:1", addresses in hexadecimal. */
void describe_accesses(const struct zs_access *accesses, size_t count, char text[1024]);

#endif
