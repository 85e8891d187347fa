#include "model/flop_count.h"

#include <stdlib.h>

#include "trace/replay.h"
#include "trace/tally.h"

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
    for (uint32_t id = 0; id < info->insn_count; id++) {
        struct zs_flop_site *site = &count->sites[id];
        site->ran = tally.counts[id];
        if (site->ran)
            site->each = zs_flops_decode(zs_trace_insn_bytes(info, id), info->insns[id].length);
        site->flops = site->ran * site->each.lanes * site->each.per_lane;
        count->flops += site->flops;
    }
    zs_tally_free(&tally);
    return ZS_OK;
}

void zs_flop_count_free(struct zs_flop_count *count)
{
    free(count->sites);
    *count = (struct zs_flop_count){0};
}
