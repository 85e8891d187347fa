/* Translates the instructions of one path. */
#ifndef ZS_ENGINE_RECOMPILE_BODY_H
#define ZS_ENGINE_RECOMPILE_BODY_H

#include "engine/recompile/fragment.h"

/* A branch to code that is written later, once there is a place that no code runs into. */
struct zs_detour {
    enum {
        ZS_DETOUR_EXIT,      /* the record has yet to be completed; `state` is where that starts */
        ZS_DETOUR_DEPARTURE, /* an indirect call that returns to `state.pc` */
    } kind;
    struct zs_code field;
    struct zs_mark state;
    uint32_t owner;
    bool r11_changed;
};

struct zs_detours {
    struct zs_detour *items; /* with room for one for each instruction */
    size_t count;
};

/* Writes the fragment from the point where its record is open. With `checks_first`, it checks the
 * limit before any exit. A path that ends in a call leaves the code open where that returns; if the
 * call is direct, its field is the result, to be aimed at the callee's threshold. */
struct zs_code zs_body_emit(struct zs_fragment *fragment, bool checks_first,
                            struct zs_detours *detours);
void zs_body_emit_detour(struct zs_fragment *fragment, const struct zs_detour *detour);

#endif
