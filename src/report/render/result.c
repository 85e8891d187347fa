#include "report/render/render.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <string.h>

#include "report/render/escape.h"

const char *const zs_format_names[] = {"text", "json", "csv", "markdown", "html", NULL};
const char *const zs_evidence_names[] = {"exact", "counted", "sampled", "modelled", "given", NULL};

static const struct zs_renderer export_renderer = {.end = zs_render_remarks_apart};

static const struct zs_renderer *renderer_for(enum zs_format format)
{
    switch (format) {
    case ZS_FORMAT_TEXT:
        return &zs_text_renderer;
    case ZS_FORMAT_JSON:
        return &zs_json_renderer;
    case ZS_FORMAT_CSV:
        return &zs_csv_renderer;
    case ZS_FORMAT_MARKDOWN:
        return &zs_markdown_renderer;
    case ZS_FORMAT_HTML:
        return &zs_page_renderer;
    default:
        return &export_renderer;
    }
}

struct zs_result *zs_result_new(const struct zs_result_options *options)
{
    const struct zs_renderer *renderer = renderer_for(options->format);
    struct zs_result *result = calloc(1, sizeof *result + renderer->state_size);
    if (!result)
        return NULL;
    result->options = *options;
    result->renderer = renderer;
    result->state = result + 1;
    result->sink = (struct zs_sink){.file = options->file, .before_write = options->before_write};
    return result;
}

void zs_result_delete(struct zs_result *result)
{
    if (!result)
        return;
    if (result->renderer->release)
        result->renderer->release(result);
    free(result->subject);
    zs_notes_free(&result->notes);
    zs_sink_free(&result->sink);
    free(result);
}

/* False once the view has broken this rule or any other. */
static bool require(struct zs_result *result, bool kept, const char *misuse)
{
    if (!kept && !result->misuse)
        result->misuse = misuse;
    return !result->misuse;
}

static bool can_add_member(struct zs_result *result)
{
    return require(result, result->begun, "was not begun") &&
           require(result, !zs_part_is_table(zs_result_part(result)), "left a table open");
}

void zs_result_begin(struct zs_result *result, enum zs_evidence evidence, const char *title)
{
    if (result->depth > 0 || !require(result, !result->begun, "was begun twice"))
        return;
    result->begun = true;
    result->evidence = evidence;
    if (result->renderer->begin)
        result->renderer->begin(result, title);
}

void zs_result_name_subject(struct zs_result *result, const char *subject)
{
    if (result->subject)
        return;
    result->subject = strdup(subject);
    if (!result->subject)
        result->sink.failure = ENOMEM;
}

void zs_result_note(struct zs_result *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    zs_remarks_add(&result->notes.others, format, arguments);
    va_end(arguments);
}

void zs_result_incomplete(struct zs_result *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    zs_remarks_add(&result->notes.reasons, format, arguments);
    va_end(arguments);
}

static void write_remarks(struct zs_sink *sink, const char *kind, const struct zs_remarks *remarks)
{
    zs_vec_each (remark, remarks) {
        zs_sink_format(sink, "zenscope: %s: ", kind);
        zs_escape_line(sink, *remark);
        zs_sink_byte(sink, '\n');
    }
}

void zs_render_preamble(struct zs_result *result, const char *prefix)
{
    zs_sink_format(&result->sink, "%sEvidence: %s\n", prefix, zs_evidence_names[result->evidence]);
    zs_vec_each (reason, &result->notes.reasons) {
        zs_sink_format(&result->sink, "%sIncomplete (truncated): ", prefix);
        zs_escape_line(&result->sink, *reason);
        zs_sink_byte(&result->sink, '\n');
    }
}

void zs_render_remarks_apart(struct zs_result *result)
{
    struct zs_sink sink = {.file = result->options.remarks};
    zs_sink_flush(&result->sink, NULL);
    write_remarks(&sink, "incomplete (truncated)", &result->notes.reasons);
    write_remarks(&sink, "note", &result->notes.others);
    zs_sink_flush(&sink, NULL);
    zs_sink_free(&sink);
}

static const char *label_of(const char *key, const char *label, char *buffer, size_t size)
{
    if (label || !key)
        return label;
    snprintf(buffer, size, "%s", key);
    for (char *at = buffer; (at = strchr(at, '_'));)
        *at = ' ';
    return buffer;
}

/* What the readers call a thing: NULL if it has no name, and empty if it is hidden from them. */
static const char *name_for_readers(const struct zs_result *result, const char *key,
                                    const char *label, char *buffer, size_t size)
{
    if (result->renderer->for_people)
        return label_of(key, label, buffer, size);
    bool in_list = result->parts[result->depth].kind == ZS_PART_LIST;
    return in_list ? NULL : key ? key : ZS_HIDDEN;
}

static bool is_hidden(struct zs_result *result, const char *name)
{
    return zs_result_part(result)->hidden || (name && !*name);
}

/* Machines get nanoseconds as counts, and the unit from the key. */
static void show_headline(struct zs_result *result, const char *key, const char *label,
                          struct zs_value value)
{
    if (value.kind == ZS_VALUE_COUNT && key && fnmatch("*_ns", key, 0) == 0 &&
        !strstr(label, " ns"))
        value = zs_seconds((double)value.count / 1e9);
    result->renderer->headline(result, label, &value);
}

void zs_result_fact(struct zs_result *result, const char *key, const char *label,
                    struct zs_value value)
{
    char buffer[128];
    if (!can_add_member(result))
        return;
    label = label_of(key, label, buffer, sizeof buffer);
    if (result->renderer->headline && result->depth == 0 && label && *label)
        show_headline(result, key, label, value);
    const char *name = name_for_readers(result, key, label, buffer, sizeof buffer);
    if (is_hidden(result, name) || !result->renderer->fact)
        return;
    result->renderer->fact(result, name, &value);
    zs_result_part(result)->members++;
}

void zs_result_line(struct zs_result *result, enum zs_tone tone, const char *format, ...)
{
    if (!can_add_member(result) || is_hidden(result, NULL) || !result->renderer->line)
        return;
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        result->sink.failure = ENOMEM;
        return;
    }
    result->renderer->line(result, tone, text);
    free(text);
}

static void choose_columns(struct zs_result *result, const struct zs_column *columns, size_t count)
{
    result->column_count = 0;
    for (size_t i = 0; i < count; i++) {
        char buffer[sizeof result->columns[0].name];
        const char *name =
            name_for_readers(result, columns[i].key, columns[i].label, buffer, sizeof buffer);
        if (name && !*name)
            continue;
        result->columns[result->column_count].index = i;
        snprintf(result->columns[result->column_count++].name, sizeof buffer, "%s",
                 name ? name : "");
    }
}

static void open_part(struct zs_result *result, enum zs_part_kind kind, const char *key,
                      const char *label, const struct zs_column *columns, size_t count)
{
    if (!can_add_member(result) ||
        !require(result, result->depth < ZS_RESULT_MAX_DEPTH, "is nested too deeply") ||
        !require(result, count <= ZS_RESULT_MAX_COLUMNS, "has too many columns"))
        return;
    char buffer[128];
    const char *name = name_for_readers(result, key, label, buffer, sizeof buffer);
    struct zs_part part = {.kind = kind, .hidden = is_hidden(result, name), .label = label};
    if (zs_part_is_table(&part) && result->renderer->for_people)
        name = label;
    result->parts[++result->depth] = part;
    choose_columns(result, columns, count);
    if (!part.hidden && result->renderer->open)
        result->renderer->open(result, name);
}

void zs_result_object(struct zs_result *result, const char *key, const char *label)
{
    open_part(result, ZS_PART_OBJECT, key, label, NULL, 0);
}

void zs_result_list(struct zs_result *result, const char *key, const char *label)
{
    open_part(result, ZS_PART_LIST, key, label, NULL, 0);
}

void zs_result_table(struct zs_result *result, const char *key, const char *label,
                     const struct zs_column *columns, size_t count)
{
    open_part(result, ZS_PART_TABLE, key, label, columns, count);
}

void zs_result_aside(struct zs_result *result, const char *key, const char *label,
                     const struct zs_column *columns, size_t count)
{
    open_part(result, ZS_PART_ASIDE, key, label, columns, count);
}

void zs_result_close(struct zs_result *result)
{
    if (!require(result, result->depth > 0, "closed more than it opened"))
        return;
    bool shown = !zs_result_part(result)->hidden;
    if (shown && result->renderer->close)
        result->renderer->close(result);
    result->depth--;
    zs_result_part(result)->members += shown;
}

bool zs_result_cells(struct zs_result *result, const struct zs_value *cells)
{
    struct zs_part *table = zs_result_part(result);
    if (!require(result, zs_part_is_table(table), "has a row outside a table"))
        return false;
    if (!table->hidden && result->renderer->row) {
        result->renderer->row(result, cells);
        table->members++;
    }
    return !result->sink.failure;
}

void zs_result_flush(struct zs_result *result)
{
    if (result->renderer->flush)
        result->renderer->flush(result);
    zs_sink_flush(&result->sink, NULL);
}

int zs_result_finish(struct zs_result *result, struct zs_error *error)
{
    while (result->depth > 0 && !result->misuse)
        zs_result_close(result);
    if (result->misuse)
        return zs_fail(error, ZS_ERR_INTERNAL, "internal error: the result %s", result->misuse);
    ZS_TRY(zs_notes_status(&result->notes, error));
    if (result->begun)
        result->renderer->end(result);
    else
        zs_render_remarks_apart(result);
    return zs_sink_flush(&result->sink, error);
}

struct zs_notes *zs_result_notes(struct zs_result *result)
{
    return &result->notes;
}

enum zs_format zs_result_format(const struct zs_result *result)
{
    return result->options.format;
}

bool zs_result_for_people(const struct zs_result *result)
{
    return result->renderer->for_people;
}
