#include "model/flop_count.h"

#include <stdlib.h>

#include "trace/replay.h"
#include "trace/tally.h"

/* How many lanes of a masked instruction were on, in the cursor's latest run. */
static unsigned lanes_on(const struct zs_reader *reader, const struct zs_cursor *cursor,
                         uint32_t id, unsigned lanes)
{
    size_t count;
    const struct zs_recipe *recipes = zs_reader_recipes(reader, id, &count);
    for (size_t i = 0; i < count; i++)
        if (recipes[i].kind == ZS_RECIPE_LANES)
            return (unsigned)__builtin_popcountll(zs_cursor_values(cursor)[recipes[i].base] &
                                                  ((UINT64_C(1) << lanes) - 1));
    return lanes;
}

static int add_masked(const struct zs_reader *reader, uint32_t thread, struct zs_flop_site *sites,
                      struct zs_error *error)
{
    struct zs_cursor *cursor;
    struct zs_run run;
    int status;
    ZS_TRY(zs_cursor_open(reader, thread, &cursor, error));
    while ((status = zs_cursor_next(cursor, &run, error)) > 0) {
        for (uint32_t id = run.first; id < run.first + run.count; id++) {
            struct zs_flops each = sites[id].each;
            if (each.masked)
                sites[id].flops +=
                    (uint64_t)each.per_lane * lanes_on(reader, cursor, id, each.lanes);
        }
    }
    zs_cursor_close(cursor);
    return status;
}

static void note_accesses(const struct zs_reader *reader, uint32_t id, struct zs_flop_site *site)
{
    size_t count;
    const struct zs_recipe *recipes = zs_reader_recipes(reader, id, &count);
    for (const struct zs_recipe *recipe = recipes; recipe < recipes + count; recipe++) {
        if (!zs_recipe_is_access(recipe))
            continue;
        bool reads = recipe->flags & ZS_RECIPE_READS, writes = recipe->flags & ZS_RECIPE_WRITES;
        site->varies |= recipe->kind != ZS_RECIPE_PLAIN;
        site->reads += reads;
        site->writes += writes;
        site->bytes += (uint32_t)(reads + writes) * recipe->size;
    }
}

int zs_flop_count_take(const struct zs_reader *reader, struct zs_progress progress,
                       struct zs_flop_count *count, struct zs_error *error)
{
    const struct zs_trace_info *info = zs_reader_info(reader);
    struct zs_tally_options options = {.thread = ZS_ALL_THREADS, .progress = progress};
    struct zs_tally tally;
    *count = (struct zs_flop_count){.sites = calloc(info->insn_count + 1, sizeof *count->sites)};
    if (!count->sites)
        return zs_fail_memory(error);
    ZS_TRY(zs_tally_count(reader, &options, &tally, error));
    bool any_masked = false;
    for (uint32_t id = 0; id < info->insn_count; id++) {
        struct zs_flop_site *site = &count->sites[id];
        site->ran = tally.counts[id];
        if (site->ran == 0)
            continue;
        site->each = zs_flops_decode(zs_trace_insn_bytes(info, id), info->insns[id].length);
        if (!site->each.masked)
            site->flops = site->ran * site->each.lanes * site->each.per_lane;
        any_masked |= site->each.masked;
        note_accesses(reader, id, site);
    }
    zs_tally_free(&tally);
    for (uint32_t thread = 0; any_masked && thread < info->thread_count; thread++)
        ZS_TRY(add_masked(reader, thread, count->sites, error));
    for (uint32_t id = 0; id < info->insn_count; id++)
        count->flops += count->sites[id].flops;
    return ZS_OK;
}

void zs_flop_count_free(struct zs_flop_count *count)
{
    free(count->sites);
    *count = (struct zs_flop_count){0};
}
