/* How often a block started at each address. */
#include <string.h>

#include "analysis/trace_profile.h"
#include "base/util.h"
#include "report/view/views.h"

enum { ROWS_FOR_PEOPLE = 30 };

struct block {
    uint64_t address, count;
    uint32_t function, instructions;
};

struct blocks {
    ZS_VEC(struct block) all;
};

static int most_entered_first(const void *left, const void *right)
{
    const struct block *a = left, *b = right;
    if (a->count != b->count)
        return ZS_COMPARE(b->count, a->count);
    return a->address != b->address ? ZS_COMPARE(a->address, b->address)
                                    : ZS_COMPARE(a->function, b->function);
}

/* Up to and with the next branch, as far as that ran. */
static uint32_t block_length(const struct zs_profile *profile, const struct zs_site *site)
{
    for (uint32_t length = 1;; length++) {
        struct zs_insn insn;
        if (zs_insn_decode(site->bytes, site->length, site->address, &insn) != ZS_DECODE_OK ||
            zs_flow_is_branch(insn.flow))
            return length;
        site = zs_profile_site_at(profile, site->function, zs_insn_end(&insn));
        if (!site || site->address != zs_insn_end(&insn))
            return length;
    }
}

static bool collect_blocks(const struct zs_profile *profile, struct blocks *blocks)
{
    struct block *last = NULL;
    zs_vec_each (site, &profile->sites) {
        if (!site->entries)
            continue;
        if (!last || last->address != site->address || last->function != site->function) {
            struct block block = {site->address, 0, site->function, block_length(profile, site)};
            if (!zs_vec_push(&blocks->all, block))
                return false;
            last = &blocks->all.items[blocks->all.count - 1];
        }
        last->count += site->entries;
    }
    zs_vec_sort(&blocks->all, most_entered_first);
    return true;
}

static void show_blocks(const struct zs_profile *profile, const struct blocks *blocks,
                        const struct zs_request *request)
{
    static const struct zs_column columns[] = {{.key = "module"},
                                               {.key = "address"},
                                               {.key = "count"},
                                               {.key = "length"},
                                               {.key = "function"}};
    zs_result_begin(request->result, ZS_EVIDENCE_EXACT, "Blocks");
    zs_result_table(request->result, "blocks", NULL, columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, blocks->all.count, ROWS_FOR_PEOPLE);
    for (size_t i = 0; i < rows; i++) {
        const struct block *block = &blocks->all.items[i];
        zs_result_row(
            request->result, zs_text(zs_program_module_name(profile->program, block->function)),
            zs_address(block->address), zs_count(block->count), zs_count(block->instructions),
            zs_text(zs_program_name(profile->program, block->function)));
    }
    zs_result_close(request->result);
}

int zs_view_blocks(const struct zs_traces *traces, struct zs_request *request,
                   struct zs_error *error)
{
    struct zs_profile profile;
    struct blocks blocks = {0};
    int status = zs_traces_profile(traces, &request->query, 0, &profile, error);
    if (status == ZS_OK && !collect_blocks(&profile, &blocks))
        status = zs_fail_memory(error);
    if (status == ZS_OK)
        show_blocks(&profile, &blocks, request);
    zs_vec_free(&blocks.all);
    zs_profile_free(&profile);
    return status;
}
