/* Follows the pointer that a thread crashed on back to the memory that it came from. */
#ifndef ZS_ANALYSIS_BAD_POINTER_H
#define ZS_ANALYSIS_BAD_POINTER_H

#include "analysis/crash.h"
#include "analysis/history.h"

/* How far back it looks, in instructions. */
#define ZS_BAD_POINTER_REACH 2000000

enum zs_pointer_origin {
    ZS_POINTER_LOADED,   /* from the target */
    ZS_POINTER_COMPUTED, /* or loaded too long ago: the target is the faulting address itself */
    ZS_POINTER_FREED,    /* the thread died in free(), and the target is what it was given */
};

/* The way leads through registers, and through the slots of frames in which compilers keep them.
 * ZS_ERR_NOT_FOUND if the fault was not about a pointer. */
int zs_bad_pointer_follow(const struct zs_recording *recording, const struct zs_fault *fault,
                          struct zs_history_target *target, enum zs_pointer_origin *origin,
                          struct zs_error *error);

bool zs_may_be_address(uint64_t value);

#endif
