/* Translates the instructions of one path. */
#ifndef ZS_ENGINE_RECOMPILE_BODY_H
#define ZS_ENGINE_RECOMPILE_BODY_H

#include "engine/recompile/fragment.h"

enum zs_detour_kind {
    ZS_DETOUR_EXIT,  /* the path is left for `state.pc`, and its record has yet to be completed */
    ZS_DETOUR_STALE, /* the same, because the code there has changed */
    ZS_DETOUR_TRANSFER,  /* `insn` does not go where the path does */
    ZS_DETOUR_DEPARTURE, /* an indirect call that returns to `state.pc` */
};

/* A branch to code that is written later, once there is a place that no code runs into. */
struct zs_detour {
    struct zs_code field;
    struct zs_fragment fragment; /* as it was at the branch */
    struct zs_insn insn;
    enum zs_detour_kind kind;
    bool owes_check; /* of the limit */
    bool is_rare;
};

#define ZS_BODY_MAX_DETOURS (3 * ZS_PATH_MAX_INSNS)

struct zs_detours {
    struct zs_detour *items;
    size_t count;
};

/* How a fragment ends. If it is `open`, its code runs on into whatever is written next, which must
 * go on at `open_pc`. `call` is the field of a direct call, to be aimed at the threshold of
 * `callee`. */
struct zs_ending {
    bool open;
    uint64_t open_pc, callee;
    struct zs_code call;
    bool is_noted; /* as ZS_CALL_NOTED */
};

/* Writes the fragment from the point where its record is open. With `checks_first`, it checks the
 * limit before any exit. */
struct zs_ending zs_body_emit(struct zs_fragment *fragment, bool checks_first,
                              struct zs_detours *detours);
void zs_body_emit_detour(const struct zs_detour *detour, struct zs_section *section);

#endif
