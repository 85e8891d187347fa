/* Records changes of stack in translated code. An instruction that may make one is a path of its
 * own, and its event follows its record. One move of the cursor commits them both. */
#ifndef ZS_ENGINE_RECOMPILE_SWITCH_H
#define ZS_ENGINE_RECOMPILE_SWITCH_H

#include "engine/recompile/fragment.h"
#include "follow/switches.h"

/* Before and after the instruction, with the record's slot settled. The second completes the
 * record. */
void zs_switch_begin(struct zs_fragment *fragment, enum zs_switch_kind kind);
void zs_switch_end(struct zs_fragment *fragment);

/* For a thread that has stopped after the last instruction of record `id`, which starts at
 * `cursor`. If that was a switch, completes the record and its event, and returns their end; else
 * 0. */
uint64_t zs_switch_complete(struct zs_code_cache *cache, const struct zs_window *block, uint32_t id,
                            uint64_t cursor, const struct user_regs_struct *registers);

#endif
