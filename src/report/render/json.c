/* JSON, a member or a row to a line. As the data of a page it has no spaces, adds the title, facts
 * and sentences that people see, and gives a table as {"columns": [...], "rows": [[...], ...]}. */
#include "report/render/escape.h"
#include "report/render/render.h"

/* From page/assets.S: what comes before the data, and what after. */
extern const char zs_page_head[], zs_page_tail[];

struct page {
    struct zs_sink headlines, sentences; /* the members of a list each */
};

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
    zs_result_fact(result, "evidence", ZS_HIDDEN, zs_text(zs_evidence_names[result->evidence]));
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
            zs_sink_text(&result->sink, ", ");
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
    zs_result_fact(result, "truncated", ZS_HIDDEN, zs_flag(result->notes.reasons.count));
    write_remarks(result, "reasons", &result->notes.reasons);
    write_remarks(result, "notes", &result->notes.others);
    close_part(result);
    zs_sink_byte(&result->sink, '\n');
}

const struct zs_renderer zs_json_renderer = {
    .begin = begin, .fact = fact, .open = open_part, .row = row, .close = close_part, .end = end};

static void begin_page(struct zs_result *result, const char *title)
{
    zs_sink_text(&result->sink, zs_page_head);
    begin(result, title);
    zs_result_fact(result, "page_title", ZS_HIDDEN, zs_text(title));
    zs_result_fact(result, "page_version", ZS_HIDDEN, zs_text(ZS_VERSION_STRING));
    zs_result_fact(result, "page_invocation", ZS_HIDDEN, zs_text(result->options.invocation));
}

static void page_line(struct zs_result *result, enum zs_tone tone, const char *text)
{
    (void)tone;
    struct page *page = result->state;
    if (page->sentences.used)
        zs_sink_byte(&page->sentences, ',');
    zs_escape_json(&page->sentences, text, true);
}

static void page_headline(struct zs_result *result, const char *label, const struct zs_value *value)
{
    struct page *page = result->state;
    zs_sink_text(&page->headlines, page->headlines.used ? ",[" : "[");
    zs_escape_json(&page->headlines, label, true);
    zs_sink_byte(&page->headlines, ',');
    zs_escape_json(&page->headlines, zs_spell(*value), true);
    zs_sink_byte(&page->headlines, ']');
}

static void write_held(struct zs_result *result, struct zs_sink *members)
{
    zs_sink_byte(&result->sink, '[');
    zs_sink_write(&result->sink, members->data, members->used);
    zs_sink_byte(&result->sink, ']');
    members->used = 0;
    if (members->failure)
        result->sink.failure = members->failure;
}

/* The sentences just before a table are about it. */
static void open_page_part(struct zs_result *result, const char *key)
{
    if (!zs_part_is_table(zs_result_part(result))) {
        open_part(result, key);
        return;
    }
    struct page *page = result->state;
    start_member(result, result->depth - 1, key);
    const char *label = zs_result_part(result)->label;
    zs_sink_text(&result->sink, "{\"title\":");
    zs_escape_json(&result->sink, label ? label : "", true);
    zs_sink_text(&result->sink, ",\"caption\":");
    write_held(result, &page->sentences);
    zs_sink_text(&result->sink, ",\"columns\":[");
    for (size_t i = 0; i < result->column_count; i++) {
        zs_sink_text(&result->sink, i ? "," : "");
        zs_escape_json(&result->sink, result->columns[i].name, true);
    }
    zs_sink_text(&result->sink, "],\"rows\":[");
}

static void page_row(struct zs_result *result, const struct zs_value *cells)
{
    start_member(result, result->depth, NULL);
    zs_sink_byte(&result->sink, '[');
    for (size_t i = 0; i < result->column_count; i++) {
        zs_sink_text(&result->sink, i ? "," : "");
        write_value(result, &cells[result->columns[i].index]);
    }
    zs_sink_byte(&result->sink, ']');
}

static void close_page_part(struct zs_result *result)
{
    close_part(result);
    if (zs_part_is_table(zs_result_part(result)))
        zs_sink_byte(&result->sink, '}');
}

static void end_page(struct zs_result *result)
{
    struct page *page = result->state;
    zs_result_fact(result, "page_subject", ZS_HIDDEN, zs_text(result->subject));
    start_member(result, 0, "page_facts");
    write_held(result, &page->headlines);
    start_member(result, 0, "page_sentences");
    write_held(result, &page->sentences);
    end(result);
    zs_sink_text(&result->sink, zs_page_tail);
}

static void release_page(struct zs_result *result)
{
    struct page *page = result->state;
    zs_sink_free(&page->headlines);
    zs_sink_free(&page->sentences);
}

const struct zs_renderer zs_page_renderer = {
    .state_size = sizeof(struct page),
    .begin = begin_page,
    .fact = fact,
    .headline = page_headline,
    .line = page_line,
    .open = open_page_part,
    .row = page_row,
    .close = close_page_part,
    .end = end_page,
    .release = release_page,
};
