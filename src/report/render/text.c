/* Aligned text. A run of facts and a table are both a grid, held back a batch of rows at a time
 * to learn its widths. Columns only ever widen, so a long table streams and stays readable. */
#include <errno.h>

#include "base/util.h"
#include "report/render/escape.h"
#include "report/render/render.h"

#define BATCH_CELLS 16384
#define MAX_PADDED_WIDTH 60 /* one longer name must not push every other row off the screen */
#define MAX_INDENT 40
#define GUTTER 2

struct cell {
    size_t offset, size, width;
    uint8_t tone;
};

struct text {
    struct zs_sink bytes;
    ZS_VEC(struct cell) cells;
    struct {
        size_t width;
        bool left;
    } columns[ZS_RESULT_MAX_COLUMNS];
    size_t column_count; /* 0 when there is no grid */

    size_t margin;
    bool indents[ZS_RESULT_MAX_DEPTH + 1];
    bool wants_gap, after_heading;
};

static void set_tone(struct zs_result *result, unsigned tone, bool on)
{
    static const char *const codes[] = {
        [ZS_TONE_STRONG] = "\033[1m", [ZS_TONE_DIM] = "\033[2m",  [ZS_TONE_GOOD] = "\033[32m",
        [ZS_TONE_WARN] = "\033[33m",  [ZS_TONE_BAD] = "\033[31m",
    };
    if (result->options.colour && tone != ZS_TONE_PLAIN)
        zs_sink_text(&result->sink, on ? codes[tone] : "\033[0m");
}

static void write_toned(struct zs_result *result, enum zs_tone tone, const char *text)
{
    set_tone(result, tone, true);
    zs_escape_line(&result->sink, text);
    set_tone(result, tone, false);
}

static void write_grid_row(struct zs_result *result, const struct text *text,
                           const struct cell *cells)
{
    size_t spaces = text->margin;
    for (size_t i = 0; i < text->column_count; i++) {
        size_t padding = text->columns[i].width - ZS_MIN(text->columns[i].width, cells[i].width);
        spaces += text->columns[i].left ? 0 : padding;
        if (cells[i].size) {
            zs_sink_spaces(&result->sink, spaces);
            set_tone(result, cells[i].tone, true);
            zs_sink_write(&result->sink, text->bytes.data + cells[i].offset, cells[i].size);
            set_tone(result, cells[i].tone, false);
            spaces = 0;
        }
        spaces += (text->columns[i].left ? padding : 0) + (text->columns[i].width ? GUTTER : 0);
    }
    zs_sink_byte(&result->sink, '\n');
}

static void flush(struct zs_result *result)
{
    struct text *text = result->state;
    if (text->bytes.failure)
        result->sink.failure = text->bytes.failure;
    for (size_t i = 0; i < text->cells.count && !result->sink.failure; i += text->column_count)
        write_grid_row(result, text, &text->cells.items[i]);
    text->cells.count = text->bytes.used = 0;
}

static void end_grid(struct zs_result *result)
{
    struct text *text = result->state;
    flush(result);
    memset(text->columns, 0, sizeof text->columns);
    text->column_count = 0;
}

static void start_block(struct zs_result *result)
{
    struct text *text = result->state;
    end_grid(result);
    if (text->wants_gap && !text->after_heading)
        zs_sink_byte(&result->sink, '\n');
    text->wants_gap = text->after_heading = false;
}

static size_t spell(struct zs_sink *bytes, const struct zs_value *value)
{
    if (!zs_value_is_known(value))
        return zs_escape_line(bytes, "-");
    if (value->kind == ZS_VALUE_TEXT) {
        size_t start = bytes->used;
        zs_sink_spaces(bytes, 2 * (size_t)ZS_MIN(value->indent, MAX_INDENT));
        if (value->indent > MAX_INDENT)
            zs_sink_format(bytes, value->indent < UINT16_MAX ? "[%d] " : "[%d+] ", value->indent);
        size_t indent = bytes->used - start;
        return indent + zs_escape_line(bytes, value->text);
    }
    char *room = zs_sink_room(bytes, ZS_VALUE_TEXT_SIZE);
    size_t length = room ? zs_value_for_people(value, room) : 0;
    bytes->used += length;
    return length;
}

static void add_cell(struct text *text, size_t column, const struct zs_value *value)
{
    struct cell cell = {.offset = text->bytes.used, .tone = value->tone};
    cell.width = spell(&text->bytes, value);
    cell.size = text->bytes.used - cell.offset;
    if (!zs_vec_push(&text->cells, cell))
        text->bytes.failure = ENOMEM;
    size_t width = ZS_MIN(cell.width, MAX_PADDED_WIDTH);
    text->columns[column].width = ZS_MAX(text->columns[column].width, width);
}

static void add_datum(struct text *text, size_t column, const struct zs_value *value)
{
    add_cell(text, column, value);
    /* An empty text is how a view leaves a cell blank in a column of numbers. */
    if (zs_value_aligns_left(value) &&
        (value->kind != ZS_VALUE_TEXT || (value->text && *value->text)))
        text->columns[column].left = true;
}

static void begin(struct zs_result *result, const char *title)
{
    write_toned(result, ZS_TONE_STRONG, title ? title : "zenscope");
    zs_sink_format(&result->sink, " (evidence: %s", zs_evidence_names[result->evidence]);
    if (result->notes.reasons.count)
        write_toned(result, ZS_TONE_WARN, ", incomplete");
    zs_sink_text(&result->sink, ")\n");
}

static void fact(struct zs_result *result, const char *label, const struct zs_value *value)
{
    struct text *text = result->state;
    if (!text->column_count) {
        start_block(result);
        text->column_count = 2;
    }
    add_datum(text, 0, &zs_text(label ? label : ""));
    add_datum(text, 1, value);
    if (text->cells.count >= BATCH_CELLS)
        flush(result);
}

static void line(struct zs_result *result, enum zs_tone tone, const char *sentence)
{
    struct text *text = result->state;
    text->wants_gap &= *sentence != '\0';
    start_block(result);
    zs_sink_spaces(&result->sink, *sentence ? text->margin : 0);
    write_toned(result, tone, sentence);
    zs_sink_byte(&result->sink, '\n');
    text->after_heading = !*sentence;
}

static void open_part(struct zs_result *result, const char *label)
{
    struct text *text = result->state;
    text->wants_gap = true;
    text->indents[result->depth] = label;
    end_grid(result);
    if (label) {
        line(result, ZS_TONE_STRONG, label);
        text->after_heading = true;
        text->margin += GUTTER;
    }
}

static void row(struct zs_result *result, const struct zs_value *cells)
{
    struct text *text = result->state;
    if (!text->column_count) {
        start_block(result);
        text->column_count = result->column_count;
        for (size_t i = 0; i < result->column_count; i++) {
            const char *label = result->columns[i].name;
            struct zs_value heading = zs_toned(ZS_TONE_DIM, zs_text(label + strspn(label, " ")));
            add_cell(text, i, &heading);
        }
    }
    for (size_t i = 0; i < result->column_count; i++)
        add_datum(text, i, &cells[result->columns[i].index]);
    if (text->cells.count >= BATCH_CELLS)
        flush(result);
}

static void close_part(struct zs_result *result)
{
    struct text *text = result->state;
    const struct zs_part *part = zs_result_part(result);
    if (!part->members && (text->indents[result->depth] || part->kind == ZS_PART_TABLE))
        line(result, ZS_TONE_DIM, "(none)");
    end_grid(result);
    text->margin -= text->indents[result->depth] ? GUTTER : 0;
    text->wants_gap = true;
}

static void write_remarks(struct zs_result *result, enum zs_tone tone, const char *kind,
                          const struct zs_remarks *remarks)
{
    zs_vec_each (remark, remarks) {
        start_block(result);
        write_toned(result, tone, kind);
        zs_escape_line(&result->sink, *remark);
        zs_sink_byte(&result->sink, '\n');
    }
}

static void end(struct zs_result *result)
{
    struct text *text = result->state;
    end_grid(result);
    text->wants_gap = true;
    write_remarks(result, ZS_TONE_WARN, "incomplete (truncated): ", &result->notes.reasons);
    write_remarks(result, ZS_TONE_DIM, "note: ", &result->notes.others);
}

static void release(struct zs_result *result)
{
    struct text *text = result->state;
    zs_sink_free(&text->bytes);
    zs_vec_free(&text->cells);
}

const struct zs_renderer zs_text_renderer = {
    .for_people = true,
    .state_size = sizeof(struct text),
    .begin = begin,
    .fact = fact,
    .line = line,
    .open = open_part,
    .row = row,
    .close = close_part,
    .flush = flush,
    .end = end,
    .release = release,
};
