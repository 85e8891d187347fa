/* The checks in a fragment. Where the program's flags are live, they test with jrcxz. */
#include "engine/recompile/fragment.h"

#include <string.h>

#include "base/util.h"

/* The cursor moves to another slot, so a copy of it that was saved before is no good. */
static uint64_t add_full_stub(struct zs_fragment *fragment, uint64_t pc, uint64_t resume)
{
    fragment->cursor_saved = false;
    return zs_arena_add_stub(fragment->arena, ZS_KIND_FULL, pc, resume);
}

/* The slot was last read on the packer's core. A store that has to fetch its line from there holds
 * up all later stores, which can double a program's time. */
static void prefetch(struct zs_fragment *fragment)
{
    enum { DISTANCE = 1024 };
    zs_emit_prefetch_for_write(fragment->code, zs_at(ZS_R11, DISTANCE));
}

void zs_guard_with_flags(struct zs_fragment *fragment)
{
    prefetch(fragment);
    zs_emit_compare(fragment->code, ZS_R11, zs_block(ZS_BLOCK_LIMIT));
    struct zs_code field = zs_emit_branch(fragment->code, ZS_IF_NOT_BELOW);
    zs_aim(field, add_full_stub(fragment, fragment->state.pc, fragment->code->address));
}

/* Leaves rcx zero if the slot is full, or with `negate` if it is not: the top byte of the cursor's
 * distance past the limit is all zeros or all ones. */
static void test_limit(struct zs_fragment *fragment, bool negate)
{
    zs_fragment_use_cursor(fragment);
    prefetch(fragment);
    zs_fragment_spill_rcx(fragment);
    zs_emit_load(fragment->code, ZS_RCX, zs_block(ZS_BLOCK_MINUS_LIMIT), sizeof(uint64_t));
    zs_emit_lea(fragment->code, ZS_RCX, zs_sum(ZS_RCX, ZS_R11));
    if (negate)
        zs_emit_not(fragment->code, ZS_RCX);
    zs_emit_byte_swap(fragment->code, ZS_RCX);
    zs_emit_low_byte(fragment->code, ZS_RCX, ZS_RCX);
}

void zs_guard_without_flags(struct zs_fragment *fragment)
{
    test_limit(fragment, true);
    struct zs_code if_room = zs_emit_jump_if_rcx_zero(fragment->code);
    struct zs_code field = zs_emit_branch(fragment->code, ZS_ALWAYS);
    zs_aim(field,
           add_full_stub(fragment, fragment->state.pc, fragment->code->address) + ZS_STUB_SPILLED);
    zs_aim_short(if_room, fragment->code->address);
    zs_fragment_restore_rcx(fragment);
}

void zs_guard_last(struct zs_fragment *fragment)
{
    if (!fragment->owes_check)
        return;
    test_limit(fragment, false);
    fragment->if_full = zs_emit_jump_if_rcx_zero(fragment->code);
    fragment->at_check = fragment->state;
    fragment->after_check = fragment->code->address;
    fragment->cursor_saved = false;
}

void zs_guard_land(struct zs_fragment *fragment)
{
    if (!fragment->owes_check)
        return;
    fragment->owes_check = false;
    zs_arena_add_mark(fragment->arena, fragment->at_check);
    zs_aim_short(fragment->if_full, fragment->code->address);
    zs_aim(zs_emit_branch(fragment->code, ZS_ALWAYS),
           add_full_stub(fragment, fragment->at_check.pc, fragment->after_check) + ZS_STUB_SPILLED);
}

/* Returns a short branch that is taken unless the program's memory still holds these bytes. */
static struct zs_code test_bytes(struct zs_fragment *fragment, uint64_t address,
                                 const uint8_t *bytes, size_t size)
{
    struct zs_code *code = fragment->code;
    uint64_t expected = 0;
    memcpy(&expected, bytes, size);
    bool near = zs_reaches(code->address, address);
    if (!near)
        zs_emit_constant(code, ZS_R10, address);
    zs_emit_load(code, ZS_R10, near ? zs_at(ZS_RIP, (int64_t)address) : zs_at(ZS_R10, 0), size);
    zs_emit_constant(code, ZS_RCX, ~expected);
    return zs_fragment_unless_complement(fragment);
}

void zs_guard_bytes(struct zs_fragment *fragment)
{
    enum { GROUP = 3 }; /* tests within a short branch of their way out */
    const struct zs_path *path = fragment->path;
    struct zs_code *code = fragment->code;
    uint64_t pc = fragment->state.pc;
    size_t size = zs_insn_end(&path->insns[path->count - 1]) - pc, width = sizeof(uint64_t);
    uint8_t bytes[ZS_PATH_MAX_INSNS * ZS_INSN_MAX_LENGTH];
    for (size_t i = 0; i < path->count; i++)
        memcpy(bytes + (path->insns[i].address - pc), path->insns[i].bytes, path->insns[i].length);
    uint64_t stub = zs_arena_add_stub(fragment->arena, ZS_KIND_STALE, pc, code->address);
    while (width > size)
        width /= 2;

    zs_fragment_spill_rcx(fragment);
    for (size_t done = 0; done < size;) {
        struct zs_code if_changed[GROUP];
        size_t tests = 0;
        for (; tests < GROUP && done < size; done += width) {
            size_t offset = ZS_MIN(done, size - width);
            if_changed[tests++] = test_bytes(fragment, pc + offset, bytes + offset, width);
        }
        struct zs_code onward = zs_emit_short_jump(code);
        while (tests > 0)
            zs_aim_short(if_changed[--tests], code->address);
        zs_aim(zs_emit_branch(code, ZS_ALWAYS), stub + ZS_STUB_SPILLED);
        zs_aim_short(onward, code->address);
    }
    zs_fragment_restore_rcx(fragment);
}
