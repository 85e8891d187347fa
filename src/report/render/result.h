/* A view says its result once, and it streams out as text, JSON, CSV, markdown or a page.
 *
 *     static const struct zs_column columns[] = {{.key = "instructions"}, {.key = "function"}};
 *     zs_result_begin(result, ZS_EVIDENCE_EXACT, "Functions");
 *     zs_result_fact(result, "threads", NULL, zs_count(threads));
 *     zs_result_table(result, "functions", NULL, columns, ZS_COUNT(columns));
 *     for (...) zs_result_row(result, zs_count(f->own), zs_text(f->name));
 *     zs_result_close(result);
 *
 * A `key` names a thing for machines. A `label` names it for people: NULL means the key with spaces
 * for underscores, and ZS_HIDDEN keeps the thing, with all that is in it, from people. All text is
 * escaped for the format. A failure to write or allocate sticks, and zs_result_finish() reports it.
 *
 * JSON is one object that starts with `evidence` and ends with `truncated`, `reasons` and `notes`,
 * so views never give those four keys. CSV is the first table that is not an aside, with an
 * `evidence` column added, or else the facts as key,value rows; its notes go to `remarks`. */
#ifndef ZS_REPORT_RENDER_RESULT_H
#define ZS_REPORT_RENDER_RESULT_H

#include <stdio.h>

#include "base/notes.h"
#include "report/render/value.h"

enum zs_format {
    ZS_FORMAT_TEXT,
    ZS_FORMAT_JSON,
    ZS_FORMAT_CSV,
    ZS_FORMAT_MARKDOWN,
    ZS_FORMAT_HTML,   /* the JSON, inside a page that draws it */
    ZS_FORMAT_EXPORT, /* another tool's, written straight to the result's sink; see render.h */
};

#define ZS_HIDDEN ""

/* In text, numbers align right and text left. Put a column of long names last. A label of
 * " " gives a column no heading. */
struct zs_column {
    const char *key; /* NULL keeps the column from machines */
    const char *label;
};

struct zs_result_options {
    enum zs_format format;
    FILE *file;
    FILE *remarks; /* for what the format has no place for; may be NULL */
    bool colour;
    const char *invocation;     /* the command line, which a page names; may be NULL */
    void (*before_write)(void); /* may be NULL */
};

struct zs_result;

/* NULL when out of memory. Nothing is written before zs_result_begin(). */
struct zs_result *zs_result_new(const struct zs_result_options *options);
/* Closes what is open, writes the notes and flushes. */
int zs_result_finish(struct zs_result *result, struct zs_error *error);
void zs_result_delete(struct zs_result *result);

/* Comes before all else but notes and reasons. Inside an object it does nothing, so that one view
 * can be a part of another. */
void zs_result_begin(struct zs_result *result, enum zs_evidence evidence, const char *title);

/* What a page is about, such as the command that was traced. At any time; the first is kept. */
void zs_result_name_subject(struct zs_result *result, const char *subject);

/* These two may come at any time, and are shown at the end. Repeats are dropped. */
void zs_result_note(struct zs_result *result, const char *format, ...) ZS_PRINTF(2);
/* Marks the result as truncated, for this reason. */
void zs_result_incomplete(struct zs_result *result, const char *format, ...) ZS_PRINTF(2);
/* Where an analysis puts both. */
struct zs_notes *zs_result_notes(struct zs_result *result);

/* Inside a list, `key` is NULL, here and for objects and lists. */
void zs_result_fact(struct zs_result *result, const char *key, const char *label,
                    struct zs_value value);
/* A sentence or an empty line for people only, in place. Not inside a table. */
void zs_result_line(struct zs_result *result, enum zs_tone tone, const char *format, ...)
    ZS_PRINTF(3);

/* Each of these four is ended by zs_result_close(). They nest to a depth of 16. */
void zs_result_object(struct zs_result *result, const char *key, const char *label);
void zs_result_list(struct zs_result *result, const char *key, const char *label);
/* In JSON, a list of objects. `columns`, at most 32, must last until it is closed. A table gets a
 * heading only from a label that is not NULL. Memory does not grow with the rows. */
void zs_result_table(struct zs_result *result, const char *key, const char *label,
                     const struct zs_column *columns, size_t count);
/* A table that CSV leaves out. With a NULL key, JSON leaves it out too. */
void zs_result_aside(struct zs_result *result, const char *key, const char *label,
                     const struct zs_column *columns, size_t count);
void zs_result_close(struct zs_result *result);

/* One value for each column. False once output has failed, so that a long walk can stop. */
bool zs_result_cells(struct zs_result *result, const struct zs_value *cells);
#define zs_result_row(result, ...) zs_result_cells((result), (const struct zs_value[]){__VA_ARGS__})

/* Writes out what has been said so far, for results that arrive over time. */
void zs_result_flush(struct zs_result *result);

enum zs_format zs_result_format(const struct zs_result *result);
/* True for text and markdown. */
bool zs_result_for_people(const struct zs_result *result);

/* By enum zs_format and enum zs_evidence, and ended by NULL. */
extern const char *const zs_format_names[];
extern const char *const zs_evidence_names[];

#endif
