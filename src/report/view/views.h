/* The views, each of which begins the request's result and fills it. */
#ifndef ZS_REPORT_VIEW_VIEWS_H
#define ZS_REPORT_VIEW_VIEWS_H

#include "analysis/profile.h"
#include "analysis/recording.h"

/* Shows the view that `request` asks for of its traces or surveys. */
int zs_report(struct zs_request *request, struct zs_error *error);
/* Everything that one file holds, in order. */
int zs_dump(struct zs_request *request, struct zs_error *error);
/* Prints the crash view of the trace in the regular file `fd`, as text. `path` names it. */
int zs_crash_print(int fd, const char *path, FILE *stream, bool colour, struct zs_error *error);

typedef int zs_profile_view(const struct zs_profile *profile, struct zs_request *request,
                            struct zs_error *error);
zs_profile_view zs_view_functions, zs_view_lines, zs_view_annotate, zs_view_calls;

typedef int zs_trace_view(const struct zs_traces *traces, struct zs_request *request,
                          struct zs_error *error);
zs_trace_view zs_view_summary, zs_view_insns, zs_view_blocks, zs_view_edges, zs_view_crash,
    zs_view_coverage, zs_view_dump;

/* The facts of a summary: what ran, how much, and how it ended. */
int zs_traces_show_facts(const struct zs_traces *traces, const struct zs_profile *profile,
                         const struct zs_request *request, struct zs_error *error);

#endif
