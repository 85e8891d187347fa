/* Copies of the program's instructions that cannot be taken as they are. */
#ifndef ZS_ENGINE_RECOMPILE_REWRITE_H
#define ZS_ENGINE_RECOMPILE_REWRITE_H

#include "engine/recompile/emit.h"

/* A branch with a 16-bit operand, which AMD and Intel execute differently. */
bool zs_insn_is_narrow_branch(const struct zs_insn *insn);
/* The condition of a jcc, or ZS_ALWAYS for loop and jrcxz, which have no long or negated form. */
unsigned zs_insn_condition(const struct zs_insn *insn);
/* The bytes that a return pops beyond its address. */
uint16_t zs_insn_popped_bytes(const struct zs_insn *insn);
bool zs_insn_pushes_register(const struct zs_insn *insn);
/* False unless it adds a known constant to rsp, which may be 0. */
bool zs_insn_stack_change(const struct zs_insn *insn, int64_t *change);

/* The instruction itself. Its RIP-relative operand, if any, must be within reach. */
void zs_rewrite_near(struct zs_code *code, const struct zs_insn *insn);
/* The same, with the operand at the address in `base`, which zs_insn_spare_base() chose. */
void zs_rewrite_far(struct zs_code *code, const struct zs_insn *insn, unsigned base);
unsigned zs_insn_spare_base(const struct zs_insn *insn);
/* A loop or jrcxz; returns its displacement field. */
struct zs_code zs_rewrite_short_branch(struct zs_code *code, const struct zs_insn *insn);

/* Makes `load`: an instruction that moves the target of an indirect jump or call to `reg`. */
void zs_insn_as_load(const struct zs_insn *branch, unsigned reg, struct zs_insn *load);

#endif
