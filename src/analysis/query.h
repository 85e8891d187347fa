/* All that an analysis is told: what to read, which part of it to keep, and where its notes go. */
#ifndef ZS_ANALYSIS_QUERY_H
#define ZS_ANALYSIS_QUERY_H

#include "analysis/input.h"
#include "base/notes.h"
#include "trace/tally.h"

struct zs_query {
    const struct zs_input *inputs; /* all of one kind */
    size_t input_count;
    const char *symfs; /* a folder with copies of the recorded files; or NULL */
    bool any_source;   /* use a source file even if it is newer than the program */

    const char *function;      /* keep only code in the functions that this names; or NULL */
    bool callees;              /* and whatever ran while one of them was on the stack */
    bool inlines;              /* inlined functions count as functions */
    const char *module;        /* a base name, a path or a glob; or NULL */
    struct zs_strings sources; /* keep only code from files that these globs match, if any */
    uint32_t thread;           /* or ZS_ALL_THREADS */
    uint64_t last;             /* keep this many instructions at the end of each thread; or 0 */
    bool has_call;
    uint64_t call;     /* keep only this outermost call of the chosen function */
    const char *event; /* of a survey that has several; or NULL */
    bool by_period;    /* weigh each sample by its period */
    bool wall;         /* weigh by time */

    bool fold_names;        /* shorten long template names */
    bool names_inputs;      /* say which file a note is about, even if there is one */
    struct zs_notes *notes; /* may be NULL */
    struct zs_progress progress;
};

/* Whether it keeps only some of the code. */
static inline bool zs_query_chooses_code(const struct zs_query *query)
{
    return query->function || query->module || query->sources.count;
}

static inline bool zs_query_has_thread(const struct zs_query *query, uint32_t thread)
{
    return query->thread == ZS_ALL_THREADS || query->thread == thread;
}

#endif
