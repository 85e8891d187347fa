/* Decides how to make sure that a callee inside a path returns to its caller. */
#ifndef ZS_ENGINE_RECOMPILE_INLINED_H
#define ZS_ENGINE_RECOMPILE_INLINED_H

#include "engine/recompile/select.h"

struct zs_return_check {
    /* The return address is compared before this instruction: the return itself, or one that
     * overwrites the flags and has no store after it. SIZE_MAX if nothing can have changed it. */
    size_t at;
    int64_t offset; /* of its slot from rsp, there */
};

/* `call` is the index of a call whose return is in the path. */
struct zs_return_check zs_inlined_plan_return(const struct zs_path *path, size_t call);

#endif
