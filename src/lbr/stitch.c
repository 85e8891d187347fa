#include "lbr/stitch.h"

#include "lbr/search.h"

static void emit_path(const struct zs_lbr_search *search, uint64_t end_ip,
                      const struct zs_lbr_sink *sink)
{
    for (size_t i = search->confirmed_from; i < search->path.count; i++) {
        const struct zs_lbr_run *run = &search->code->runs.items[search->path.items[i]];
        for (size_t n = 0; n < run->count; n++) {
            const struct zs_insn *insn = &search->code->insns.items[run->first + n];
            if (i == search->path.count - 1 && insn->address == end_ip)
                return;
            sink->step(sink->context, insn);
        }
    }
}

static unsigned reason_for(const struct zs_lbr_search *search, const struct zs_lbr_anchor *end,
                           enum zs_lbr_verdict verdict)
{
    if (end->blame)
        return end->blame;
    bool overflowed = verdict == ZS_LBR_ONE_PATH
                          ? search->overflowed
                          : end->taken - end[-1].taken >= search->evidence->depth;
    return overflowed ? ZS_LBR_OVERFLOW : ZS_LBR_STITCH_GAP;
}

static bool stitch_stretch(struct zs_lbr_search *search, size_t index,
                           const struct zs_lbr_sink *sink)
{
    const struct zs_lbr_anchor *end = &search->evidence->anchors.items[index];
    if (end->broken) {
        sink->gap(sink->context, end->broken);
        return true;
    }
    enum zs_lbr_verdict verdict = zs_lbr_search_stretch(search, index);
    if (verdict != ZS_LBR_ONE_PATH || search->confirmed_from)
        sink->gap(sink->context, reason_for(search, end, verdict));
    if (verdict == ZS_LBR_ONE_PATH)
        emit_path(search, end->ip, sink);
    return verdict != ZS_LBR_OUT_OF_MEMORY;
}

/* A breakpoint fires before its instruction, so no window holds the exit itself. */
static bool emit_exit(struct zs_lbr_code *code, uint64_t address, const struct zs_lbr_sink *sink)
{
    int64_t index = zs_lbr_code_run(code, address);
    if (index < 0)
        return false;
    if (code->runs.items[index].count)
        sink->step(sink->context, &code->insns.items[code->runs.items[index].first]);
    else
        sink->gap(sink->context, ZS_LBR_CODE_CHANGED);
    return true;
}

int zs_lbr_stitch(const struct zs_lbr_evidence *evidence, struct zs_lbr_code *code,
                  const struct zs_lbr_sink *sink, struct zs_error *error)
{
    struct zs_lbr_search search = {.code = code, .evidence = evidence};
    bool fits = true;
    if (evidence->open_start)
        sink->gap(sink->context, evidence->open_start);
    for (size_t i = 1; fits && i < evidence->anchors.count; i++)
        fits = stitch_stretch(&search, i, sink);
    zs_lbr_search_free(&search);
    if (fits && evidence->ends_at_exit)
        fits = emit_exit(code, evidence->anchors.items[evidence->anchors.count - 1].ip, sink);
    if (evidence->open_end)
        sink->gap(sink->context, evidence->open_end);
    return fits ? ZS_OK : zs_fail_memory(error);
}
