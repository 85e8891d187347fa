/* GitHub's markdown, for a comment on a pull request. */
#include "report/render/escape.h"
#include "report/render/render.h"

struct markdown {
    bool in_facts;
};

static void write_value(struct zs_sink *sink, const struct zs_value *value)
{
    bool strong = value->tone == ZS_TONE_STRONG || value->tone == ZS_TONE_BAD;
    const char *text = zs_spell(*value);
    for (unsigned i = 0; i < value->indent && i < ZS_RESULT_MAX_DEPTH; i++)
        zs_sink_text(sink, "&nbsp;&nbsp;");
    zs_sink_text(sink, strong && *text ? "**" : "");
    zs_escape_markdown(sink, text);
    zs_sink_text(sink, strong && *text ? "**" : "");
}

static void start_block(struct zs_result *result)
{
    struct markdown *markdown = result->state;
    markdown->in_facts = false;
    zs_sink_byte(&result->sink, '\n');
}

static void begin(struct zs_result *result, const char *title)
{
    zs_sink_text(&result->sink, "### ");
    zs_escape_markdown(&result->sink, title ? title : "zenscope");
    zs_sink_format(&result->sink, " (evidence: %s)\n", zs_evidence_names[result->evidence]);
}

static void fact(struct zs_result *result, const char *label, const struct zs_value *value)
{
    struct markdown *markdown = result->state;
    if (!markdown->in_facts)
        start_block(result);
    markdown->in_facts = true;
    zs_sink_text(&result->sink, "- ");
    if (label) {
        zs_escape_markdown(&result->sink, label);
        zs_sink_text(&result->sink, ": ");
    }
    write_value(&result->sink, value);
    zs_sink_byte(&result->sink, '\n');
}

static void line(struct zs_result *result, enum zs_tone tone, const char *text)
{
    if (!*text)
        return;
    start_block(result);
    write_value(&result->sink,
                (struct zs_value[]){zs_toned(tone, zs_text(text + strspn(text, " ")))});
    zs_sink_byte(&result->sink, '\n');
}

static void open_part(struct zs_result *result, const char *label)
{
    if (label)
        line(result, ZS_TONE_STRONG, label);
}

static void write_header(struct zs_result *result, const struct zs_value *first_row)
{
    start_block(result);
    for (size_t i = 0; i < result->column_count; i++) {
        zs_sink_text(&result->sink, "| ");
        zs_escape_markdown(&result->sink, result->columns[i].name);
        zs_sink_byte(&result->sink, ' ');
    }
    zs_sink_text(&result->sink, "|\n");
    for (size_t i = 0; i < result->column_count; i++)
        zs_sink_text(&result->sink,
                     zs_value_aligns_left(&first_row[result->columns[i].index]) ? "|---" : "|---:");
    zs_sink_text(&result->sink, "|\n");
}

static void row(struct zs_result *result, const struct zs_value *cells)
{
    if (!zs_result_part(result)->members)
        write_header(result, cells);
    for (size_t i = 0; i < result->column_count; i++) {
        zs_sink_text(&result->sink, "| ");
        write_value(&result->sink, &cells[result->columns[i].index]);
        zs_sink_byte(&result->sink, ' ');
    }
    zs_sink_text(&result->sink, "|\n");
}

static void write_remarks(struct zs_result *result, const char *kind,
                          const struct zs_remarks *remarks)
{
    zs_vec_each (remark, remarks) {
        zs_sink_format(&result->sink, "\n> **%s:** ", kind);
        zs_escape_markdown(&result->sink, *remark);
        zs_sink_byte(&result->sink, '\n');
    }
}

static void end(struct zs_result *result)
{
    write_remarks(result, "Incomplete (truncated)", &result->notes.reasons);
    write_remarks(result, "Note", &result->notes.others);
}

const struct zs_renderer zs_markdown_renderer = {
    .for_people = true,
    .state_size = sizeof(struct markdown),
    .begin = begin,
    .fact = fact,
    .line = line,
    .open = open_part,
    .row = row,
    .end = end,
};
