#include "analysis/static_blocks.h"

#include <string.h>

#include "base/prefix.h"

struct finder {
    const struct zs_listing_row *rows;
    size_t count;
    struct zs_image *image;
    uint8_t *roles;
};

static int by_address(const void *address, const void *row)
{
    uint64_t a = *(const uint64_t *)address, b = ((const struct zs_listing_row *)row)->site.address;
    return (a > b) - (a < b);
}

static bool mark_target(const struct finder *finder, uint64_t address)
{
    const struct zs_listing_row *row =
        bsearch(&address, finder->rows, finder->count, sizeof *row, by_address);
    if (row)
        finder->roles[row - finder->rows] = ZS_ROW_LEADER;
    return row;
}

/* Entries are addresses, or in position-independent code 32-bit distances from the table. Nothing
 * gives the length, but an entry that leads into no function is past it. */
static void follow_table(const struct finder *finder, uint64_t table, uint64_t limit, size_t width)
{
    size_t size = 0;
    const uint8_t *entries = zs_image_bytes_at(finder->image, table, &size);
    if (!entries || zs_image_symbol_at(finder->image, table))
        return;
    for (size_t at = 0; at + width <= size && table + at < limit; at += width) {
        uint64_t target;
        int32_t distance;
        if (width == sizeof target) {
            memcpy(&target, entries + at, sizeof target);
        } else {
            memcpy(&distance, entries + at, sizeof distance);
            target = table + (uint64_t)(int64_t)distance;
        }
        uint64_t start = finder->rows->site.address;
        bool inside = target - start <= finder->rows[finder->count - 1].site.address - start;
        if (inside ? !mark_target(finder, target) : !zs_image_symbol_at(finder->image, target))
            return;
    }
}

/* The next thing that the function refers to is not part of the table. */
static uint64_t next_datum(const struct finder *finder, uint64_t table)
{
    uint64_t next = UINT64_MAX;
    for (size_t i = 0; i < finder->count; i++)
        if (finder->rows[i].target > table && finder->rows[i].target < next)
            next = finder->rows[i].target;
    return next;
}

static void mark_tables(const struct finder *finder)
{
    for (size_t i = 0; i < finder->count; i++) {
        const struct zs_listing_row *row = &finder->rows[i];
        uint64_t table = zs_disasm_absolute_table(row->site.bytes, row->site.length);
        if (table)
            follow_table(finder, table, UINT64_MAX, sizeof(uint64_t));
        else if (row->target && zs_starts_with(row->text, "lea"))
            follow_table(finder, row->target, next_datum(finder, row->target), sizeof(int32_t));
    }
}

static void mark_targets(const struct finder *finder)
{
    bool jumps_indirectly = false;
    for (size_t i = 0; i < finder->count; i++) {
        const struct zs_listing_row *row = &finder->rows[i];
        if (row->flow == ZS_FLOW_CONDITIONAL || row->flow == ZS_FLOW_JUMP ||
            row->flow == ZS_FLOW_CALL)
            mark_target(finder, row->target);
        jumps_indirectly |= row->flow == ZS_FLOW_INDIRECT_JUMP;
    }
    if (jumps_indirectly)
        mark_tables(finder);
}

static bool ends_block(const struct zs_listing_row *row)
{
    struct zs_insn insn;
    return zs_insn_decode(row->site.bytes, row->site.length, 0, &insn) != ZS_DECODE_OK ||
           zs_flow_is_branch(insn.flow) || insn.traits & ZS_INSN_TRAPS;
}

static bool is_filler(const struct zs_listing_row *row)
{
    struct zs_insn insn;
    return zs_disasm_is_filler(row->site.bytes, row->site.length) ||
           zs_insn_decode(row->site.bytes, row->site.length, 0, &insn) != ZS_DECODE_OK;
}

/* Filler is padding if nothing but filler follows it in its block, or if control cannot reach it.
 */
static size_t skip_padding(const struct finder *finder, size_t start, bool reachable)
{
    size_t end = start;
    while (end < finder->count && is_filler(&finder->rows[end]) &&
           (end == start || finder->roles[end] != ZS_ROW_LEADER))
        end++;
    bool fills_block = end == finder->count || finder->roles[end] == ZS_ROW_LEADER;
    if (!fills_block &&
        (finder->rows[start].site.count || (reachable && !finder->rows[end].site.count)))
        return start;
    memset(finder->roles + start, ZS_ROW_PADDING, end - start);
    return end;
}

void zs_listing_find_blocks(const struct zs_listing *listing, struct zs_image *image,
                            uint8_t *roles)
{
    const struct finder finder = {listing->rows.items, listing->rows.count, image, roles};
    if (!finder.count)
        return;
    memset(roles, ZS_ROW_INSIDE, finder.count);
    roles[0] = ZS_ROW_LEADER;
    mark_targets(&finder);
    for (size_t i = 0; i < finder.count; i++) {
        const struct zs_listing_row *row = &finder.rows[i];
        bool is_target = roles[i] == ZS_ROW_LEADER;
        if (!is_target && roles[i - 1] != ZS_ROW_PADDING && !ends_block(row - 1) &&
            !row->site.count == !row[-1].site.count)
            continue;
        bool reachable =
            is_target || row[-1].flow == ZS_FLOW_CONDITIONAL || zs_flow_is_call(row[-1].flow);
        size_t start = skip_padding(&finder, i, reachable);
        if (start == i)
            roles[i] = ZS_ROW_LEADER;
        else
            i = start - 1;
    }
}
