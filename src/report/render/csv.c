/* CSV holds one table. Facts wait in memory, and are written only if no table comes. */
#include <inttypes.h>

#include "report/render/escape.h"
#include "report/render/render.h"

struct csv {
    struct zs_sink facts;
    struct zs_sink path; /* of what is open, as in "buckets." */
    size_t path_lengths[ZS_RESULT_MAX_DEPTH + 1];
    bool has_table, in_table, has_own_evidence;
};

static void write_value(struct zs_sink *sink, const struct zs_value *value)
{
    if (!zs_value_is_known(value))
        return;
    if (value->kind == ZS_VALUE_TEXT) {
        zs_escape_csv(sink, value->text);
    } else if (value->kind == ZS_VALUE_RANGE) {
        zs_sink_byte(sink, '"');
        zs_render_number(sink, value);
        zs_sink_byte(sink, '"');
    } else {
        zs_render_number(sink, value);
    }
}

static void extend_path(struct csv *csv, const char *key, const struct zs_part *parent, char end)
{
    if (key)
        zs_sink_text(&csv->path, key);
    else
        zs_sink_format(&csv->path, "%" PRIu64, parent->members);
    zs_sink_byte(&csv->path, end);
}

static void fact(struct zs_result *result, const char *key, const struct zs_value *value)
{
    struct csv *csv = result->state;
    if (csv->has_table)
        return;
    size_t length = csv->path.used;
    extend_path(csv, key, zs_result_part(result), '\0');
    if (!csv->path.failure)
        zs_escape_csv(&csv->facts, csv->path.data);
    csv->path.used = length;
    zs_sink_byte(&csv->facts, ',');
    write_value(&csv->facts, value);
    zs_sink_byte(&csv->facts, '\n');
}

static void start_table(struct zs_result *result, struct csv *csv)
{
    csv->has_table = csv->in_table = true;
    for (size_t i = 0; i < result->column_count; i++) {
        if (i)
            zs_sink_byte(&result->sink, ',');
        zs_escape_csv(&result->sink, result->columns[i].name);
        csv->has_own_evidence |= strcmp(result->columns[i].name, "evidence") == 0;
    }
    zs_sink_text(&result->sink, csv->has_own_evidence ? "\n" : ",evidence\n");
}

static void open_part(struct zs_result *result, const char *key)
{
    struct csv *csv = result->state;
    csv->path_lengths[result->depth] = csv->path.used;
    extend_path(csv, key, &result->parts[result->depth - 1], '.');
    if (zs_result_part(result)->kind == ZS_PART_TABLE && !csv->has_table)
        start_table(result, csv);
}

static void row(struct zs_result *result, const struct zs_value *cells)
{
    const struct csv *csv = result->state;
    if (!csv->in_table)
        return;
    for (size_t i = 0; i < result->column_count; i++) {
        if (i)
            zs_sink_byte(&result->sink, ',');
        write_value(&result->sink, &cells[result->columns[i].index]);
    }
    if (!csv->has_own_evidence) {
        zs_sink_byte(&result->sink, ',');
        zs_sink_text(&result->sink, zs_evidence_names[result->evidence]);
    }
    zs_sink_byte(&result->sink, '\n');
}

static void close_part(struct zs_result *result)
{
    struct csv *csv = result->state;
    csv->path.used = csv->path_lengths[result->depth];
    csv->in_table = false;
}

static void end(struct zs_result *result)
{
    struct csv *csv = result->state;
    if (!csv->has_table) {
        fact(result, "truncated", &zs_flag(result->notes.reasons.count));
        zs_sink_format(&result->sink, "key,value\nevidence,%s\n",
                       zs_evidence_names[result->evidence]);
        zs_sink_write(&result->sink, csv->facts.data, csv->facts.used);
        if (csv->facts.failure || csv->path.failure)
            result->sink.failure = csv->facts.failure ? csv->facts.failure : csv->path.failure;
    }
    zs_render_remarks_apart(result);
}

static void release(struct zs_result *result)
{
    struct csv *csv = result->state;
    zs_sink_free(&csv->facts);
    zs_sink_free(&csv->path);
}

const struct zs_renderer zs_csv_renderer = {
    .state_size = sizeof(struct csv),
    .fact = fact,
    .open = open_part,
    .row = row,
    .close = close_part,
    .end = end,
    .release = release,
};
