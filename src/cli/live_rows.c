#include "cli/live_rows.h"

#include <inttypes.h>

#include "base/util.h"
#include "base/vec_reach.h"
#include "code/disasm.h"
#include "report/render/escape.h"

enum { NAME_COLUMN = 22 };

static bool list_edges(struct zs_live_rows *rows, const struct zs_histogram *histogram,
                       const struct zs_binding *bindings)
{
    zs_vec_each (edge, &histogram->edges) {
        struct zs_live_row row = {(uint64_t)edge->from << 32 | edge->to,
                                  edge->count,
                                  edge->judged,
                                  edge->mispredicted,
                                  bindings[edge->from],
                                  bindings[edge->to]};
        if (!zs_vec_push(&rows->all, row))
            return false;
    }
    return true;
}

/* Sums into a table by function or by location, most of which stays empty. */
static bool list_hits(struct zs_live_rows *rows, const struct zs_histogram *histogram,
                      const struct zs_binding *bindings, bool by_function, uint32_t function)
{
    for (uint32_t i = 0; i < histogram->hits.count; i++) {
        uint32_t key = by_function ? bindings[i].function : i;
        if (!by_function && bindings[i].function != function)
            continue;
        if (!zs_vec_reach(&rows->all, key))
            return false;
        struct zs_live_row *row = &rows->all.items[key];
        *row = (struct zs_live_row){key, row->count + histogram->hits.items[i].samples,
                                    .at = bindings[i]};
    }
    return true;
}

bool zs_live_rows_list(struct zs_live_rows *rows, const struct zs_histogram *histogram,
                       const struct zs_binder *binder, enum zs_live_page page, uint32_t function)
{
    rows->all.count = rows->total = 0;
    bool fits = page == ZS_LIVE_EDGES ? list_edges(rows, histogram, binder->bindings.items)
                                      : list_hits(rows, histogram, binder->bindings.items,
                                                  page == ZS_LIVE_FUNCTIONS, function);
    size_t kept = 0;
    zs_vec_each (row, &rows->all) {
        rows->total += row->count;
        if (row->count)
            rows->all.items[kept++] = *row;
    }
    rows->all.count = kept;
    return fits;
}

struct sorting {
    struct zs_program *program;
    enum zs_live_order order;
};

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct zs_live_row *a = left, *b = right;
    const struct sorting *sorting = context;
    struct zs_program *program = sorting->program;
    int order = 0;
    if (sorting->order == ZS_LIVE_BY_NAME)
        order = strcmp(zs_program_name(program, a->at.function),
                       zs_program_name(program, b->at.function));
    if (sorting->order == ZS_LIVE_BY_PLACE)
        order = a->at.module == b->at.module
                    ? ZS_COMPARE(a->at.address, b->at.address)
                    : strcmp(zs_program_module(program, a->at.module)->name,
                             zs_program_module(program, b->at.module)->name);
    if (order)
        return order;
    return a->count != b->count ? ZS_COMPARE(b->count, a->count) : ZS_COMPARE(a->key, b->key);
}

void zs_live_rows_sort(struct zs_live_rows *rows, struct zs_program *program,
                       enum zs_live_order order)
{
    if (rows->all.count)
        qsort_r(rows->all.items, rows->all.count, sizeof *rows->all.items, compare_rows,
                &(struct sorting){program, order});
}

static void write_column(struct zs_sink *sink, const char *text)
{
    size_t width = zs_escape_line(sink, text ? text : "");
    zs_sink_spaces(sink, width < NAME_COLUMN ? NAME_COLUMN - width : 1);
}

static void write_place(struct zs_sink *sink, struct zs_program *program,
                        const struct zs_binding *at)
{
    const struct zs_function *function = zs_program_function(program, at->function);
    zs_escape_line(sink, function->size ? zs_program_name(program, at->function)
                                        : zs_program_module(program, at->module)->name);
    zs_sink_format(sink, "+0x%" PRIx64, at->address - function->address);
}

static void write_instruction(struct zs_sink *sink, struct zs_program *program,
                              const struct zs_binding *at)
{
    struct zs_source_frame line = zs_program_line_at(program, at->module, at->address);
    struct zs_image *image = zs_program_image(program, at->module);
    char text[ZS_DISASM_SIZE] = "";
    size_t size;
    const uint8_t *bytes = image ? zs_image_bytes_at(image, at->address, &size) : NULL;
    if (bytes)
        zs_disasm(bytes, size, at->address, text);
    zs_sink_format(sink, "%#18" PRIx64 "  ", at->address);
    write_column(sink, zs_program_place(program, &line));
    zs_sink_text(sink, text);
}

void zs_live_row_write(struct zs_sink *sink, const struct zs_live_rows *rows, size_t index,
                       struct zs_program *program, enum zs_live_page page)
{
    const struct zs_live_row *row = &rows->all.items[index];
    zs_sink_format(sink, "%6.2f%% %10" PRIu64 "  ",
                   100.0 * (double)row->count / (double)rows->total, row->count);
    if (page == ZS_LIVE_INSTRUCTIONS) {
        write_instruction(sink, program, &row->at);
    } else if (page == ZS_LIVE_FUNCTIONS) {
        write_column(sink, zs_program_module(program, row->at.module)->name);
        zs_escape_line(sink, zs_program_name(program, row->at.function));
    } else {
        if (row->judged)
            zs_sink_format(sink, "%11.1f%%  ",
                           100.0 * (double)row->mispredicted / (double)row->judged);
        else
            zs_sink_format(sink, "%12s  ", "-");
        write_place(sink, program, &row->at);
        zs_sink_text(sink, " -> ");
        write_place(sink, program, &row->to);
    }
}

const char *zs_live_heading(enum zs_live_page page)
{
    static const char *const headings[] = {
        [ZS_LIVE_FUNCTIONS] = "  share    samples  module                function",
        [ZS_LIVE_EDGES] = "  share      count  mispredicted  edge",
        [ZS_LIVE_INSTRUCTIONS] =
            "  share    samples             address  line                  instruction",
    };
    return headings[page];
}
