/* Between a result and its formats. A renderer hears only of what its readers are to see. */
#ifndef ZS_REPORT_RENDER_RENDER_H
#define ZS_REPORT_RENDER_RENDER_H

#include "base/vec.h"
#include "report/render/result.h"
#include "report/render/sink.h"

#define ZS_RESULT_MAX_DEPTH 16
#define ZS_RESULT_MAX_COLUMNS 32

enum zs_part_kind { ZS_PART_OBJECT, ZS_PART_LIST, ZS_PART_TABLE, ZS_PART_ASIDE };

struct zs_part {
    enum zs_part_kind kind;
    bool hidden;
    const char *label; /* as the view gave it; good only while the part is being opened */
    uint64_t members;  /* shown so far, not counting the one being rendered */
};

struct zs_result {
    struct zs_result_options options;
    const struct zs_renderer *renderer;
    void *state; /* the renderer's own, zeroed at first */
    struct zs_sink sink;

    bool begun;
    const char *misuse; /* the first rule that the view broke */
    enum zs_evidence evidence;
    struct zs_notes notes;
    char *subject;

    struct zs_part parts[ZS_RESULT_MAX_DEPTH + 2]; /* the result itself, then what is open */
    size_t depth;

    /* The open table's columns that are shown: their place in a row, and their key or label. */
    struct {
        size_t index;
        char name[64];
    } columns[ZS_RESULT_MAX_COLUMNS];
    size_t column_count;
};

/* A `name` is a label or a key, as the readers need, or NULL. `open` and `close` are called with
 * the part on top of `parts`. Any function may be NULL. */
struct zs_renderer {
    bool for_people;
    size_t state_size;
    void (*begin)(struct zs_result *result, const char *title);
    void (*fact)(struct zs_result *result, const char *name, const struct zs_value *value);
    /* For a format that serves both kinds of reader: a fact of the top level, as people see it. */
    void (*headline)(struct zs_result *result, const char *label, const struct zs_value *value);
    void (*line)(struct zs_result *result, enum zs_tone tone, const char *text);
    void (*open)(struct zs_result *result, const char *name);
    void (*row)(struct zs_result *result, const struct zs_value *cells);
    void (*close)(struct zs_result *result);
    void (*flush)(struct zs_result *result);
    void (*end)(struct zs_result *result);
    void (*release)(struct zs_result *result);
};

extern const struct zs_renderer zs_text_renderer, zs_markdown_renderer, zs_json_renderer,
    zs_page_renderer, zs_csv_renderer;

static inline struct zs_part *zs_result_part(struct zs_result *result)
{
    return &result->parts[result->depth];
}

static inline bool zs_part_is_table(const struct zs_part *part)
{
    return part->kind == ZS_PART_TABLE || part->kind == ZS_PART_ASIDE;
}

static inline bool zs_value_aligns_left(const struct zs_value *value)
{
    return value->kind == ZS_VALUE_TEXT || value->kind == ZS_VALUE_FLAG ||
           value->kind == ZS_VALUE_BAR;
}

/* A known value other than text. */
static inline void zs_render_number(struct zs_sink *sink, const struct zs_value *value)
{
    char *room = zs_sink_room(sink, ZS_VALUE_TEXT_SIZE);
    if (room)
        sink->used += zs_value_for_machines(value, room);
}

/* For an export with comments: the evidence and the reasons so far, a line each after `prefix`. */
void zs_render_preamble(struct zs_result *result, const char *prefix);
/* For a format with no place for reasons and notes: writes them to the `remarks` file. */
void zs_render_remarks_apart(struct zs_result *result);

#endif
