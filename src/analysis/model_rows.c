#include "analysis/model_rows.h"

#include <string.h>

#include "base/util.h"

static int compare_places(const struct zs_model_row *a, const struct zs_model_row *b)
{
    if (a->function != b->function)
        return ZS_COMPARE(a->function, b->function);
    if (a->frame.line != b->frame.line)
        return ZS_COMPARE(a->frame.line, b->frame.line);
    if (a->frame.line == 0)
        return ZS_COMPARE(a->address, b->address);
    return a->frame.file == b->frame.file ? 0 : strcmp(a->frame.file, b->frame.file);
}

static int by_place(const void *a, const void *b)
{
    return compare_places(a, b);
}

static int by_rank(const void *left, const void *right)
{
    const struct zs_model_row *a = left, *b = right;
    return a->rank != b->rank ? ZS_COMPARE(b->rank, a->rank) : compare_places(a, b);
}

static void merge(struct zs_model_rows *rows)
{
    zs_vec_sort(rows, by_place);
    size_t kept = 0;
    zs_vec_each (row, rows) {
        if (kept == 0 || compare_places(&rows->items[kept - 1], row) != 0) {
            rows->items[kept++] = *row;
            continue;
        }
        struct zs_model_row *same = &rows->items[kept - 1];
        zs_model_counts_add(&same->counts, &row->counts);
        same->address = ZS_MIN(same->address, row->address);
    }
    rows->count = kept;
}

int zs_model_rows_add(struct zs_model_rows *rows, const struct zs_recording *recording,
                      const struct zs_model *model, enum zs_model_grouping grouping,
                      struct zs_error *error)
{
    struct zs_program *program = recording->program;
    for (uint32_t id = 0; id < model->site_count; id++) {
        struct zs_model_row row = {.function = recording->functions[id],
                                   .counts = model->sites[id].counts};
        if (!model->sites[id].op.slots ||
            !zs_program_keeps(program, zs_program_query(program), row.function,
                              zs_recording_address(recording, id)) ||
            (grouping == ZS_ROWS_OF_BRANCHES &&
             !zs_flow_is_branch(recording->info->insns[id].flow)))
            continue;
        if (grouping != ZS_ROWS_BY_FUNCTION) {
            row.address = zs_recording_address(recording, id);
            row.frame =
                zs_program_line_at(program, zs_recording_module(recording, id), row.address);
            row.frame.line = row.frame.file ? row.frame.line : 0;
        }
        if (!zs_vec_push(rows, row))
            return zs_fail_memory(error);
    }
    merge(rows);
    return zs_program_status(program, error);
}

size_t zs_model_rows_rank(struct zs_model_rows *rows)
{
    zs_vec_sort(rows, by_rank);
    size_t count = 0;
    while (count < rows->count && rows->items[count].rank > 0)
        count++;
    return count;
}
