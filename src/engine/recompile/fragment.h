/* A fragment while it is being written, and the steps that its parts share.
 *
 * Every step keeps `state` true and marks each change of it, so that a thread can be stopped at any
 * instruction. Code that leaves the state as it is needs no mark. */
#ifndef ZS_ENGINE_RECOMPILE_FRAGMENT_H
#define ZS_ENGINE_RECOMPILE_FRAGMENT_H

#include "engine/recompile/cache.h"

struct zs_fragment {
    struct zs_code_cache *cache;
    struct zs_arena *arena;
    struct zs_unit *unit;
    struct zs_section *section;
    struct zs_code *code; /* the section's */
    const struct zs_path *path;
    const struct zs_access_plan *plan; /* or NULL */
    uint32_t target;                   /* in the cache, or ZS_NONE */
    uint64_t entry;

    struct zs_mark state;
    bool r11_changed;  /* since it was loaded from the block */
    bool r10_loaded;   /* it holds the program's value */
    bool cursor_saved; /* the block has the cursor already */
    size_t stored; /* the record's id says that so many instructions ran; 0 if it has none yet */
    size_t next_capture, next_value;
    size_t depth; /* of calls that the path has entered without making them */
    uint64_t returns[ZS_PATH_MAX_DEPTH];

    bool owes_check;        /* of the limit, for the last instruction to make */
    struct zs_code if_full; /* that check's short branch, until it has somewhere to go */
    struct zs_mark at_check;
    uint64_t after_check;
};

static inline void zs_fragment_mark(struct zs_fragment *fragment)
{
    zs_section_add_mark(fragment->section, &fragment->state, &fragment->unit->origin);
}

static inline bool zs_fragment_is_hot(const struct zs_fragment *fragment)
{
    return fragment->section == &fragment->arena->sections[ZS_HOT];
}

static inline uint64_t zs_fragment_add_stub(struct zs_fragment *fragment, unsigned kind,
                                            uint64_t pc, uint64_t resume)
{
    return zs_unit_add_stub(fragment->unit, fragment->arena, kind, pc, resume);
}

/* fragment.c */
/* Loads an address of the program's. */
void zs_fragment_load_address(struct zs_fragment *fragment, unsigned reg, uint64_t address);
/* Moves the state past the next instruction, to `pc`. */
void zs_fragment_advance(struct zs_fragment *fragment, uint64_t pc);
void zs_fragment_use_cursor(struct zs_fragment *fragment);
/* Each does nothing if it is so already. */
void zs_fragment_load_r10(struct zs_fragment *fragment);
void zs_fragment_save_r10(struct zs_fragment *fragment);
void zs_fragment_borrow_r10(struct zs_fragment *fragment);
void zs_fragment_spill_rcx(struct zs_fragment *fragment);
void zs_fragment_restore_rcx(struct zs_fragment *fragment);
/* For one other register at a time. */
void zs_fragment_spill(struct zs_fragment *fragment, unsigned base);
void zs_fragment_unspill(struct zs_fragment *fragment);
/* That register is rax for these two. The second does nothing unless they are saved. */
void zs_fragment_save_flags(struct zs_fragment *fragment);
void zs_fragment_restore_flags(struct zs_fragment *fragment);
/* Comparisons without flags, which use up rcx. Each returns a short branch that is taken unless rcx
 * is ~r10, or unless r10 is `value`. */
struct zs_code zs_fragment_unless_complement(struct zs_fragment *fragment);
struct zs_code zs_fragment_unless_r10_is(struct zs_fragment *fragment, uint64_t value);
/* Copies an instruction that is not a branch, and advances past it if it is the program's own. */
void zs_fragment_copy(struct zs_fragment *fragment, const struct zs_insn *insn, bool advance);
/* Leaves a record without values as it would be after `executed` instructions. */
void zs_fragment_store_id(struct zs_fragment *fragment, size_t executed);
/* Completes the record of the first `executed` instructions. The caller sets the phase and marks.
 */
void zs_fragment_close(struct zs_fragment *fragment, size_t executed);
/* Branches to the translation of `pc`, with the record complete. */
void zs_fragment_link(struct zs_fragment *fragment, unsigned condition, uint64_t pc);
/* Completes the record, or takes it back if nothing has run. */
void zs_fragment_finish(struct zs_fragment *fragment);
/* The same, and leaves for `state.pc`. */
void zs_fragment_leave(struct zs_fragment *fragment);
/* Has the runtime answer a call, and goes on. */
void zs_fragment_call_out(struct zs_fragment *fragment, unsigned kind);

/* The runtime may move the cursor. */
static inline void zs_fragment_forget_cursor(struct zs_fragment *fragment)
{
    fragment->cursor_saved = false;
    fragment->stored = 0;
}

/* guard.c: checks of the limit, of the scope, and of code that can change. */
void zs_guard_with_flags(struct zs_fragment *fragment);
void zs_guard_without_flags(struct zs_fragment *fragment);
/* The cheaper form for the last instruction, if it owes one. It leaves rcx spilled, and
 * zs_guard_land() must follow soon, at a place that no code runs into. */
void zs_guard_last(struct zs_fragment *fragment);
void zs_guard_land(struct zs_fragment *fragment);
/* See scope_layout.h. The second returns a short branch that is taken, with rcx spilled, if rsp is
 * above the ceiling; or none, if no function is chosen. */
void zs_guard_entry(struct zs_fragment *fragment);
struct zs_code zs_guard_ceiling(struct zs_fragment *fragment);
/* Compares the changeable bytes from instruction `from` up to `*to`, which it sets. Returns the
 * field of a branch that is taken, with the flags still saved, if they differ; or none. */
struct zs_code zs_guard_bytes(struct zs_fragment *fragment, size_t from, size_t *to);

/* transfer.c: calls, returns and indirect jumps. */
void zs_transfer_emit_leave(struct zs_fragment *fragment, const struct zs_insn *insn);
/* A noted call is a direct one that makes its own entry in the table of returns. */
enum zs_call_way { ZS_CALL_INDIRECT, ZS_CALL_DIRECT, ZS_CALL_NOTED };
/* Returns the field of the call, which is to lead to a threshold if it is direct and else to a
 * departure. Leaves the code open at the point where it returns. */
struct zs_code zs_transfer_emit_call(struct zs_fragment *fragment, const struct zs_insn *insn,
                                     enum zs_call_way way);
/* Returns the field of a branch that is taken, with rcx still spilled, unless an indirect branch or
 * a return is about to go to `target`. */
struct zs_code zs_transfer_expect(struct zs_fragment *fragment, const struct zs_insn *insn,
                                  uint64_t target);
/* The same for the innermost return address, `offset` above rsp. It changes the flags, and not rcx.
 */
struct zs_code zs_transfer_expect_return(struct zs_fragment *fragment, int64_t offset);
/* Does to the stack what a transfer within the path does. */
void zs_transfer_pass(struct zs_fragment *fragment, const struct zs_insn *insn, uint64_t target);
/* Before an exit: makes up for the calls that the path has entered without making them. */
void zs_transfer_catch_up(struct zs_fragment *fragment);
/* Where a direct call goes, with the return address in r10: swaps the slot, and is left open.
 * Returns where a noted one goes. */
uint64_t zs_transfer_emit_threshold(struct zs_fragment *fragment, uint64_t callee);
/* Where an indirect call goes: swaps the slot, and looks up the callee. */
void zs_transfer_emit_departure(struct zs_fragment *fragment, uint64_t back);
/* Returns the address of code that recognises `pc` among indirect targets, and is left open. It
 * passes any other on to the address in `next_pad`. */
uint64_t zs_transfer_emit_pad(struct zs_fragment *fragment, uint64_t pc,
                              struct zs_operand next_pad);

/* values.c: the captures of an access plan. */
void zs_values_before(struct zs_fragment *fragment, size_t index);
void zs_values_after(struct zs_fragment *fragment, size_t index);

/* Where the record's value number `index` goes. */
static inline struct zs_operand zs_value_operand(size_t index)
{
    return zs_at(ZS_R11, (int64_t)(sizeof(uint32_t) + index * sizeof(uint64_t)));
}

#endif
