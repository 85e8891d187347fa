#ifndef ZS_BASE_SIGNAL_BIT_H
#define ZS_BASE_SIGNAL_BIT_H

#include <stdint.h>

/* A signal in the kernel's form of a set. */
static inline uint64_t zs_signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

#endif
