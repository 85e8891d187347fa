#include "engine/recompile/marks.h"

#include "base/search.h"

/* The fields of a stored mark, by their first bit. The last is the difference from the anchor's. */
enum {
    AT_OFFSET = 0,
    AT_COPIED = 10,
    AT_FLAGS = 22,
    AT_EXECUTED = 31,
    AT_PHASE = 39,
    AT_REG = 41,
    AT_STACK_FIX = 46,
    AT_PC = 48,
    SLOT = sizeof(uint64_t),
};

bool zs_marks_reserve(struct zs_marks *marks, size_t count)
{
    return zs_vec_reserve(&marks->stored, count) && zs_vec_reserve(&marks->anchors, count);
}

static void store_newest(struct zs_marks *marks)
{
    const struct zs_mark *mark = &marks->newest;
    struct zs_mark_anchor *anchor = &marks->anchors.items[marks->anchors.count - 1];
    bool has_pc = mark->phase != ZS_PHASE_DYNAMIC || (mark->flags & ZS_MARK_OWES_RETURN);
    int64_t distance = has_pc ? (int64_t)(mark->pc - anchor->pc) : 0;
    if (anchor->origin != marks->origin || distance != (int16_t)distance ||
        mark->offset - anchor->offset >= 1U << AT_COPIED ||
        (mark->phase == ZS_PHASE_OPEN && mark->first_id != anchor->first_id)) {
        *++anchor = (struct zs_mark_anchor){marks->origin, mark->pc, mark->offset, mark->first_id,
                                            (uint32_t)marks->stored.count};
        marks->anchors.count++;
        distance = 0;
    }
    marks->stored.items[marks->stored.count++] =
        (mark->offset - anchor->offset) | (uint64_t)mark->copied << AT_COPIED |
        (uint64_t)mark->flags << AT_FLAGS | (uint64_t)mark->executed << AT_EXECUTED |
        (uint64_t)mark->phase << AT_PHASE | (uint64_t)mark->reg << AT_REG |
        (uint64_t)(uint8_t)(mark->stack_fix + SLOT) / SLOT << AT_STACK_FIX |
        (uint64_t)distance << AT_PC;
}

void zs_marks_add(struct zs_marks *marks, const struct zs_mark *mark, uint32_t offset,
                  const struct zs_origin *origin)
{
    if (!marks->origin)
        marks->anchors.items[marks->anchors.count++] = (struct zs_mark_anchor){0};
    else if (offset != marks->newest.offset)
        store_newest(marks);
    marks->newest = *mark;
    marks->newest.offset = offset;
    marks->newest.pc -= origin->shift;
    marks->origin = origin;
}

static unsigned field(uint64_t word, unsigned start, unsigned end)
{
    return (unsigned)(word >> start) & ((1U << (end - start)) - 1);
}

static struct zs_mark load(const struct zs_mark_anchor *anchor, uint64_t word)
{
    return (struct zs_mark){
        .pc = anchor->pc + anchor->origin->shift + (uint64_t)((int64_t)word >> AT_PC),
        .offset = anchor->offset + field(word, AT_OFFSET, AT_COPIED),
        .first_id = anchor->first_id,
        .copied = (uint16_t)field(word, AT_COPIED, AT_FLAGS),
        .flags = (uint16_t)field(word, AT_FLAGS, AT_EXECUTED),
        .executed = (uint8_t)field(word, AT_EXECUTED, AT_PHASE),
        .phase = (uint8_t)field(word, AT_PHASE, AT_REG),
        .reg = (uint8_t)field(word, AT_REG, AT_STACK_FIX),
        .stack_fix = (int8_t)(((int)field(word, AT_STACK_FIX, AT_PC) - 1) * SLOT)};
}

static size_t end_of(const struct zs_marks *marks, const struct zs_mark_anchor *anchor)
{
    return anchor + 1 < marks->anchors.items + marks->anchors.count ? anchor[1].first
                                                                    : marks->stored.count;
}

static bool starts_by(const void *anchor, const void *offset)
{
    return ((const struct zs_mark_anchor *)anchor)->offset <= *(const uint32_t *)offset;
}

struct zs_mark zs_marks_at(const struct zs_marks *marks, uint32_t offset)
{
    struct zs_mark found = marks->newest;
    found.pc += marks->origin->shift;
    if (offset >= found.offset)
        return found;
    const struct zs_mark_anchor *anchor =
        &marks->anchors.items[zs_vec_count_before(&marks->anchors, starts_by, &offset) - 1];
    for (size_t i = anchor->first; i < end_of(marks, anchor); i++) {
        struct zs_mark next = load(anchor, marks->stored.items[i]);
        if (next.offset > offset)
            break;
        found = next;
    }
    return found;
}

bool zs_marks_find_pc(const struct zs_marks *marks, uint32_t first_id, uint8_t executed,
                      uint64_t *pc)
{
    zs_vec_each (anchor, &marks->anchors) {
        if (!anchor->origin || !anchor->origin->is_present || anchor->first_id != first_id)
            continue;
        for (size_t i = anchor->first; i < end_of(marks, anchor); i++) {
            struct zs_mark mark = load(anchor, marks->stored.items[i]);
            *pc = mark.pc;
            if (mark.phase == ZS_PHASE_OPEN && mark.executed == executed)
                return true;
        }
    }
    return false;
}

void zs_marks_free(struct zs_marks *marks)
{
    zs_vec_free(&marks->stored);
    zs_vec_free(&marks->anchors);
}
