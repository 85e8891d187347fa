/* The checks in a fragment. Where the program's flags are live, a single test uses jrcxz, and a
 * series of them saves the flags. */
#include "engine/recompile/fragment.h"

#include <string.h>

#include "base/util.h"

static uint64_t add_full_stub(struct zs_fragment *fragment, uint64_t pc, uint64_t resume)
{
    zs_fragment_forget_cursor(fragment);
    return zs_fragment_add_stub(fragment, ZS_KIND_FULL, pc, resume);
}

/* The slot was last read on the packer's core. A store that has to fetch its line from there holds
 * up all later stores, which can double a program's time. */
static void prefetch(struct zs_fragment *fragment)
{
    enum { DISTANCE = 1024 };
    if (zs_fragment_is_hot(fragment) || fragment->plan)
        zs_emit_prefetch_for_write(fragment->code, zs_at(ZS_R11, DISTANCE));
}

void zs_guard_with_flags(struct zs_fragment *fragment)
{
    zs_fragment_save_r10(fragment);
    zs_fragment_use_cursor(fragment);
    prefetch(fragment);
    zs_emit_compare(fragment->code, ZS_R11, zs_block(ZS_BLOCK_LIMIT));
    struct zs_code field = zs_emit_branch(fragment->code, ZS_IF_NOT_BELOW);
    zs_aim(field, add_full_stub(fragment, fragment->state.pc, fragment->code->address));
}

/* Leaves rcx zero if `reg` plus a field of the block is not negative, or with `negate` if it is:
 * the top byte of that sum is all zeros or all ones. */
static void test_sum(struct zs_fragment *fragment, int64_t field, unsigned reg, bool negate)
{
    zs_fragment_spill_rcx(fragment);
    zs_emit_load(fragment->code, ZS_RCX, zs_block(field), sizeof(uint64_t));
    zs_emit_lea(fragment->code, ZS_RCX, zs_sum(reg, ZS_RCX));
    if (negate)
        zs_emit_not(fragment->code, ZS_RCX);
    zs_emit_byte_swap(fragment->code, ZS_RCX);
    zs_emit_low_byte(fragment->code, ZS_RCX, ZS_RCX);
}

/* Leaves rcx zero if the slot is full, or with `negate` if it is not. */
static void test_limit(struct zs_fragment *fragment, bool negate)
{
    zs_fragment_save_r10(fragment);
    zs_fragment_use_cursor(fragment);
    prefetch(fragment);
    test_sum(fragment, ZS_BLOCK_MINUS_LIMIT, ZS_R11, negate);
}

void zs_guard_entry(struct zs_fragment *fragment)
{
    test_sum(fragment, ZS_BLOCK_NOT_NESTED, ZS_RSP, true);
    struct zs_code if_nested = zs_emit_jump_if_rcx_zero(fragment->code);
    struct zs_code field = zs_emit_branch(fragment->code, ZS_ALWAYS);
    zs_aim(field, zs_fragment_add_stub(fragment, ZS_KIND_ENTERED, fragment->state.pc,
                                       fragment->code->address) +
                      ZS_STUB_SPILLED);
    zs_aim_short(if_nested, fragment->code->address);
    zs_fragment_restore_rcx(fragment);
}

struct zs_code zs_guard_ceiling(struct zs_fragment *fragment)
{
    if (!fragment->cache->recompiler->is_scoped)
        return (struct zs_code){0};
    test_sum(fragment, ZS_BLOCK_NOT_CEILING, ZS_RSP, false);
    return zs_emit_jump_if_rcx_zero(fragment->code);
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
    zs_fragment_forget_cursor(fragment);
}

void zs_guard_land(struct zs_fragment *fragment)
{
    if (!fragment->owes_check)
        return;
    fragment->owes_check = false;
    zs_section_add_mark(fragment->section, &fragment->at_check, &fragment->unit->origin);
    zs_aim_short(fragment->if_full, fragment->code->address);
    zs_aim(zs_emit_branch(fragment->code, ZS_ALWAYS),
           add_full_stub(fragment, fragment->at_check.pc, fragment->after_check) + ZS_STUB_SPILLED);
}

enum { MAX_SHORT_BRANCHES = 6 }; /* that one jump is within reach of */

/* The short branches of comparisons that have nowhere to go yet, and the jump that earlier ones
 * take. */
struct comparison {
    struct zs_code if_changed[MAX_SHORT_BRANCHES];
    size_t count;
    uint64_t base; /* what r10 holds, to reach code that is far away; or 0 */
    struct zs_code field;
};

static void land_comparisons(struct zs_fragment *fragment, struct comparison *comparison)
{
    uint64_t jump;
    if (comparison->count == 0)
        return;
    struct zs_code field = zs_emit_hidden_jump(fragment->code, &jump);
    while (comparison->count > 0)
        zs_aim_short(comparison->if_changed[--comparison->count], jump);
    if (comparison->field.at)
        zs_aim(comparison->field, jump);
    comparison->field = field;
}

static void compare_word(struct zs_fragment *fragment, struct comparison *comparison,
                         uint64_t address, const uint8_t *bytes, size_t size)
{
    struct zs_code *code = fragment->code;
    uint64_t expected = 0;
    memcpy(&expected, bytes, size);
    if (comparison->count == ZS_COUNT(comparison->if_changed))
        land_comparisons(fragment, comparison);
    struct zs_operand word = zs_at(ZS_RIP, (int64_t)address);
    if (comparison->base)
        word = zs_at(ZS_R10, (int64_t)(address - comparison->base));
    if (size == sizeof(uint64_t)) {
        zs_emit_constant(code, ZS_R10, expected);
        zs_emit_compare(code, ZS_R10, word);
    } else {
        zs_emit_compare_constant(code, word, (uint32_t)expected, size);
    }
    comparison->if_changed[comparison->count++] = zs_emit_short_branch(code, ZS_IF_UNEQUAL);
}

/* The instructions from `from` up to `to` follow each other in memory. */
static void compare_run(struct zs_fragment *fragment, struct comparison *comparison, size_t from,
                        size_t to)
{
    const struct zs_insn *insns = fragment->path->insns;
    uint64_t start = insns[from].address;
    size_t size = zs_insn_end(&insns[to - 1]) - start, width = sizeof(uint64_t);
    uint8_t bytes[ZS_PATH_MAX_INSNS * ZS_INSN_MAX_LENGTH];
    for (size_t i = from; i < to; i++)
        memcpy(bytes + (insns[i].address - start), insns[i].bytes, insns[i].length);
    if (!(fragment->state.flags & ZS_MARK_FLAGS_IN_AX)) {
        zs_fragment_borrow_r10(fragment);
        zs_fragment_save_flags(fragment);
    }
    comparison->base = zs_reaches(fragment->code->address, start) ? 0 : start;
    if (comparison->base) {
        land_comparisons(fragment, comparison);
        zs_emit_constant(fragment->code, ZS_R10, start);
        width = sizeof(uint32_t);
    }
    while (width > size)
        width /= 2;
    for (size_t done = 0; done < size; done += width) {
        size_t offset = ZS_MIN(done, size - width);
        compare_word(fragment, comparison, start + offset, bytes + offset, width);
    }
}

static bool is_changeable(const struct zs_path *path, size_t index)
{
    return path->steps[index].flags & ZS_STEP_CHANGEABLE;
}

/* A comparison holds until a store, which may be to the code. It stops too where the path may well
 * be left: what follows may be data, or may be changed by the thread that this one waits for. */
static size_t end_of_stretch(const struct zs_path *path, size_t from)
{
    bool has_stored = false;
    for (size_t i = from; i < path->count; i++) {
        const struct zs_insn *insn = &path->insns[i];
        if (has_stored && (path->steps[i].flags & ZS_STEP_STORABLE))
            return i;
        has_stored |= (insn->traits & ZS_INSN_STORES) != 0;
        bool seldom_exits = path->steps[i].flags & ZS_STEP_SELDOM_EXITS;
        if (insn->flow == ZS_FLOW_CONDITIONAL ? !seldom_exits : insn->flow > ZS_FLOW_JUMP)
            return i + 1;
    }
    return path->count;
}

/* As in the later trips of a loop. */
static bool repeats_earlier(const struct zs_path *path, size_t from, size_t index)
{
    for (size_t i = from; i < index; i++)
        if (path->insns[i].address == path->insns[index].address)
            return true;
    return false;
}

struct zs_code zs_guard_bytes(struct zs_fragment *fragment, size_t from, size_t *to)
{
    const struct zs_path *path = fragment->path;
    struct comparison comparison = {0};
    *to = is_changeable(path, from) ? end_of_stretch(path, from) : from + 1;
    for (size_t start = from, end; start < *to; start = end) {
        end = start + 1;
        if (!is_changeable(path, start) || repeats_earlier(path, from, start))
            continue;
        while (end < *to && is_changeable(path, end) && !zs_path_takes_branch(path, end - 1))
            end++;
        compare_run(fragment, &comparison, start, end);
    }
    land_comparisons(fragment, &comparison);
    return comparison.field;
}
