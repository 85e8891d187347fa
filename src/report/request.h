/* What a report is asked to show. */
#ifndef ZS_REPORT_REQUEST_H
#define ZS_REPORT_REQUEST_H

#include "report/render/result.h"
#include "trace/tally.h"

enum zs_view {
    ZS_VIEW_SUMMARY,
    ZS_VIEW_FUNCTIONS,
    ZS_VIEW_INSNS,
    ZS_VIEW_BLOCKS,
    ZS_VIEW_EDGES,
    ZS_VIEW_CRASH,
    ZS_VIEW_CALLS,
    ZS_VIEW_ANNOTATE,
    ZS_VIEW_LINES,
    ZS_VIEW_COVERAGE,
    ZS_VIEW_MEMORY,
    ZS_VIEW_BRANCHES,
    ZS_VIEW_COUNT
};

/* By enum zs_view, and ended by NULL. */
extern const char *const zs_view_names[];

enum zs_input_kind { ZS_INPUT_TRACE, ZS_INPUT_SURVEY, ZS_INPUT_JSON };

struct zs_input {
    const char *path; /* as it was given */
    const char *name; /* for messages */
    int fd;           /* a regular file, at offset 0; a pipe has been copied to one */
    enum zs_input_kind kind;
};

/* `path` may be "-". ZS_ERR_FORMAT if the file is of none of the kinds. */
int zs_input_open(const char *path, struct zs_input *input, struct zs_error *error);
void zs_input_close(struct zs_input *input);

struct zs_request {
    const struct zs_input *inputs; /* all of one kind */
    size_t input_count;
    bool names_inputs; /* say which file a remark is about, even if there is one */
    enum zs_view view;
    bool view_given;

    const char *function; /* keep only code in the functions that this names; or NULL */
    bool callees;         /* and whatever ran while one of them was on the stack */
    const char *module;   /* a base name, a path or a glob; or NULL */
    uint32_t thread;      /* or ZS_ALL_THREADS */
    const char *event;    /* of a survey that has several; or NULL */
    const char *by;       /* the one table of a survey's memory view to show; or NULL */
    uint64_t top, last;   /* 0 when not given */

    bool inlines;    /* give inlined functions rows of their own */
    bool inclusive;  /* add the cost of callees to the functions view */
    bool by_period;  /* weigh each sample by its period */
    bool full_names; /* do not fold long names */
    bool any_source; /* show a source file even if it is newer than the program */
    const char *symfs;

    bool has_fail_under;
    double fail_under;

    struct zs_progress progress;
    struct zs_result *result;
    char gate_failure[200]; /* why a gate was not met, or empty */
};

static inline bool zs_request_is(const struct zs_request *request, enum zs_format format)
{
    return request->result && zs_result_format(request->result) == format;
}

/* --top, or else `for_people` in text and no limit for machines. */
size_t zs_request_row_limit(const struct zs_request *request, size_t for_people);

/* How many of `available` rows to show. Notes it when some are left out unasked. */
static inline size_t zs_request_rows(const struct zs_request *request, size_t available,
                                     size_t for_people)
{
    size_t limit = zs_request_row_limit(request, for_people);
    if (limit >= available)
        return available;
    if (!request->top)
        zs_result_note(request->result, "showing %zu of %zu; --top N shows more", limit, available);
    return limit;
}

/* The first reason is kept. */
void zs_request_fail_gate(struct zs_request *request, const char *format, ...) ZS_PRINTF(2);

#endif
