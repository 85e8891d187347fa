#include "engine/recompile/marks.h"

#include <string.h>

#include "base/search.h"

enum { MARKS_PER_ANCHOR = 64, MARK_MAX_SIZE = 32 };

/* A mark starts with a byte that says which fields follow. */
enum { HAS_PC = 1, HAS_ID = 2, HAS_COPIED = 4, HAS_EXECUTED = 8, HAS_FLAGS = 16, HAS_REST = 32 };
enum { PHASE_SHIFT = 6 };

bool zs_marks_reserve(struct zs_marks *marks, size_t count)
{
    return zs_vec_reserve(&marks->bytes, count * MARK_MAX_SIZE) &&
           zs_vec_reserve(&marks->anchors, count / MARKS_PER_ANCHOR + 1);
}

/* Writes the field in any case, which spares a branch that cannot be predicted. */
static inline uint8_t *put_if(uint8_t *at, bool wanted, const void *field, size_t size)
{
    memcpy(at, field, size);
    return at + (wanted ? size : 0);
}

static uint8_t *encode(uint8_t *at, const struct zs_mark *mark, const struct zs_mark *before)
{
    unsigned has = (mark->pc != before->pc ? HAS_PC : 0U) |
                   (mark->first_id != before->first_id ? HAS_ID : 0U) |
                   (mark->copied ? HAS_COPIED : 0U) |
                   (mark->executed != before->executed ? HAS_EXECUTED : 0U) |
                   (mark->flags ? HAS_FLAGS : 0U) | (mark->reg | mark->stack_fix ? HAS_REST : 0U);
    *at++ = (uint8_t)(has | (unsigned)mark->phase << PHASE_SHIFT);
    at = zs_number_encode(at, mark->offset - before->offset);
    if (has & HAS_PC)
        at = zs_number_encode(at, zs_zigzag(mark->pc - before->pc));
    at = put_if(at, has & HAS_ID, &mark->first_id, sizeof mark->first_id);
    at = put_if(at, has & HAS_COPIED, &mark->copied, sizeof mark->copied);
    at = put_if(at, has & HAS_EXECUTED, &mark->executed, sizeof mark->executed);
    at = put_if(at, has & HAS_FLAGS, &mark->flags, sizeof mark->flags);
    at = put_if(at, has & HAS_REST, &mark->reg, sizeof mark->reg);
    return put_if(at, has & HAS_REST, &mark->stack_fix, sizeof mark->stack_fix);
}

static void take_if(struct zs_byte_span *span, bool wanted, void *field, size_t size)
{
    const uint8_t *bytes = wanted ? zs_span_take(span, size) : NULL;
    if (bytes)
        memcpy(field, bytes, size);
}

static struct zs_mark decode(struct zs_byte_span *span, const struct zs_mark *before)
{
    uint8_t has = 0;
    take_if(span, true, &has, sizeof has);
    struct zs_mark mark = {.pc = before->pc,
                           .offset = before->offset + (uint32_t)zs_span_number(span, UINT32_MAX),
                           .first_id = before->first_id,
                           .executed = before->executed,
                           .phase = has >> PHASE_SHIFT};
    if (has & HAS_PC)
        mark.pc += zs_unzigzag(zs_span_number(span, UINT64_MAX));
    take_if(span, has & HAS_ID, &mark.first_id, sizeof mark.first_id);
    take_if(span, has & HAS_COPIED, &mark.copied, sizeof mark.copied);
    take_if(span, has & HAS_EXECUTED, &mark.executed, sizeof mark.executed);
    take_if(span, has & HAS_FLAGS, &mark.flags, sizeof mark.flags);
    take_if(span, has & HAS_REST, &mark.reg, sizeof mark.reg);
    take_if(span, has & HAS_REST, &mark.stack_fix, sizeof mark.stack_fix);
    return mark;
}

void zs_marks_add(struct zs_marks *marks, const struct zs_mark *mark, uint32_t offset)
{
    if (offset != marks->newest.offset) {
        if (marks->count++ % MARKS_PER_ANCHOR == 0) {
            marks->anchors.items[marks->anchors.count++] =
                (struct zs_mark_anchor){marks->newest.offset, (uint32_t)marks->bytes.count};
            marks->stored = (struct zs_mark){0};
        }
        uint8_t *end =
            encode(marks->bytes.items + marks->bytes.count, &marks->newest, &marks->stored);
        marks->bytes.count = (size_t)(end - marks->bytes.items);
        marks->stored = marks->newest;
    }
    marks->newest = *mark;
    marks->newest.offset = offset;
}

static struct zs_byte_span span_of_anchor(const struct zs_marks *marks, size_t index)
{
    size_t start = marks->anchors.items[index].at;
    size_t end =
        index + 1 < marks->anchors.count ? marks->anchors.items[index + 1].at : marks->bytes.count;
    return zs_span_of(marks->bytes.items + start, end - start);
}

static bool starts_by(const void *anchor, const void *offset)
{
    return ((const struct zs_mark_anchor *)anchor)->offset <= *(const uint32_t *)offset;
}

struct zs_mark zs_marks_at(const struct zs_marks *marks, uint32_t offset)
{
    if (offset >= marks->newest.offset)
        return marks->newest;
    size_t anchor = zs_vec_count_before(&marks->anchors, starts_by, &offset) - 1;
    struct zs_mark found = {0};
    for (struct zs_byte_span span = span_of_anchor(marks, anchor); span.at != span.end;) {
        struct zs_mark next = decode(&span, &found);
        if (next.offset > offset)
            break;
        found = next;
    }
    return found;
}

bool zs_marks_find_pc(const struct zs_marks *marks, uint32_t first_id, uint8_t executed,
                      uint64_t *pc)
{
    for (size_t anchor = 0; anchor < marks->anchors.count; anchor++) {
        struct zs_mark mark = {0};
        for (struct zs_byte_span span = span_of_anchor(marks, anchor); span.at != span.end;) {
            mark = decode(&span, &mark);
            *pc = mark.pc;
            if (mark.phase == ZS_PHASE_OPEN && mark.first_id == first_id &&
                mark.executed == executed)
                return true;
        }
    }
    return false;
}

void zs_marks_free(struct zs_marks *marks)
{
    zs_vec_free(&marks->bytes);
    zs_vec_free(&marks->anchors);
}
