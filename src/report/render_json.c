/* JSON, a member or a row to a line; and the same without spaces, as the data of a page. */
#include "report/escape.h"
#include "report/render.h"

static bool in_page(const struct zs_result *result)
{
    return result->options.format == ZS_FORMAT_HTML;
}

static void write_value(struct zs_result *result, const struct zs_value *value)
{
    struct zs_sink *sink = &result->sink;
    if (!zs_value_is_known(value)) {
        zs_sink_text(sink, "null");
    } else if (value->kind == ZS_VALUE_TEXT) {
        zs_escape_json(sink, value->text, in_page(result));
    } else if (value->kind == ZS_VALUE_ADDRESS) {
        zs_sink_byte(sink, '"');
        zs_render_number(sink, value);
        zs_sink_byte(sink, '"');
    } else {
        zs_render_number(sink, value);
    }
}

static void start_line(struct zs_result *result, size_t level)
{
    if (in_page(result))
        return;
    zs_sink_byte(&result->sink, '\n');
    zs_sink_spaces(&result->sink, 2 * level);
}

static void write_key(struct zs_result *result, const char *key)
{
    zs_escape_json(&result->sink, key, in_page(result));
    zs_sink_write(&result->sink, ": ", in_page(result) ? 1 : 2);
}

static void start_member(struct zs_result *result, size_t depth, const char *key)
{
    if (result->parts[depth].members)
        zs_sink_byte(&result->sink, ',');
    start_line(result, depth + 1);
    if (key)
        write_key(result, key);
}

static void fact(struct zs_result *result, const char *key, const struct zs_value *value)
{
    start_member(result, result->depth, key);
    write_value(result, value);
}

static void begin(struct zs_result *result, const char *title)
{
    (void)title;
    zs_sink_byte(&result->sink, '{');
    zs_result_fact(result, "evidence", NULL, zs_text(zs_evidence_names[result->evidence]));
}

static void open_part(struct zs_result *result, const char *key)
{
    start_member(result, result->depth - 1, key);
    zs_sink_byte(&result->sink, zs_result_part(result)->kind == ZS_PART_OBJECT ? '{' : '[');
}

static void row(struct zs_result *result, const struct zs_value *cells)
{
    start_member(result, result->depth, NULL);
    zs_sink_byte(&result->sink, '{');
    for (size_t i = 0; i < result->column_count; i++) {
        if (i)
            zs_sink_write(&result->sink, ", ", in_page(result) ? 1 : 2);
        write_key(result, result->columns[i].name);
        write_value(result, &cells[result->columns[i].index]);
    }
    zs_sink_byte(&result->sink, '}');
}

static void close_part(struct zs_result *result)
{
    const struct zs_part *part = zs_result_part(result);
    if (part->members)
        start_line(result, result->depth);
    zs_sink_byte(&result->sink, part->kind == ZS_PART_OBJECT ? '}' : ']');
}

static void write_remarks(struct zs_result *result, const char *key,
                          const struct zs_remarks *remarks)
{
    zs_result_list(result, key, NULL);
    zs_vec_each (remark, remarks)
        zs_result_fact(result, NULL, NULL, zs_text(*remark));
    zs_result_close(result);
}

static void end(struct zs_result *result)
{
    zs_result_fact(result, "truncated", NULL, zs_flag(result->reasons.count));
    write_remarks(result, "reasons", &result->reasons);
    write_remarks(result, "notes", &result->notes);
    close_part(result);
    zs_sink_byte(&result->sink, '\n');
}

const struct zs_renderer zs_json_renderer = {
    .begin = begin, .fact = fact, .open = open_part, .row = row, .close = close_part, .end = end};

const struct zs_renderer zs_page_renderer = {
    .begin = begin, .fact = fact, .open = open_part, .row = row, .close = close_part, .end = end};
