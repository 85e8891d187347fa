/* Measures how late the sampling interrupt comes, and whether the branch stack waits for it. Only a
 * trial tells: the CPU may be able to freeze the stack and the kernel not ask it to. */
#ifndef ZS_LBR_SKID_H
#define ZS_LBR_SKID_H

#include "host/host.h"

struct zs_lbr_skid {
    unsigned samples;
    uint64_t least, median, most; /* taken branches from an overflow to its interrupt */
    bool frozen;                  /* the stack was seen to miss them */
};

/* On the calling thread, from about `samples` interrupts; at most 32 are used. */
int zs_lbr_measure_skid(const struct zs_host *host, unsigned samples, struct zs_lbr_skid *skid,
                        struct zs_error *error);

#endif
