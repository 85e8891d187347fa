/* A small seeded generator, for work that must be irregular yet repeatable. */
#ifndef ZS_BASE_RANDOM_H
#define ZS_BASE_RANDOM_H

#include <stdint.h>

/* Two rounds of multiplying and folding over a counter. Any state is a valid seed. */
static inline uint64_t zs_random(uint64_t *state)
{
    const uint64_t odd = UINT64_C(0xd6e8feb86659fd93);
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    for (int round = 0; round < 2; round++)
        bits = (bits ^ bits >> 32) * odd;
    return bits ^ bits >> 32;
}

#endif
