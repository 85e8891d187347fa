/* Counts traces into a profile. */
#ifndef ZS_ANALYSIS_TRACE_PROFILE_H
#define ZS_ANALYSIS_TRACE_PROFILE_H

#include "analysis/profile.h"
#include "analysis/recording.h"

/* Fails if one of the query's globs matches no source file of the traced code. */
int zs_traces_check_sources(const struct zs_traces *traces, struct zs_error *error);

/* Applies every filter of `query`. `parts` are enum zs_profile_part. Free the profile even if this
 * fails. */
int zs_traces_profile(const struct zs_traces *traces, const struct zs_query *query, unsigned parts,
                      struct zs_profile *profile, struct zs_error *error);

/* The two parts of that which must follow the call stack. The first tallies what ran inside calls
 * of --function; its pairs say nothing in `last`. */
int zs_recording_tally_callees(const struct zs_recording *recording, const struct zs_query *query,
                               struct zs_tally *tally, struct zs_error *error);
int zs_recording_grow_tree(const struct zs_recording *recording, const struct zs_query *query,
                           bool with_inlines, struct zs_calltree *tree, struct zs_error *error);
/* Gives each id the nanoseconds that it took, with the system call or preemption after it.
 * `ns_by_id` is zeroed, and has room for one more. */
int zs_recording_weigh(const struct zs_recording *recording, const struct zs_query *query,
                       uint64_t *ns_by_id, struct zs_error *error);

/* Adds the outermost calls of --function to `calls`. */
int zs_recording_count_calls(const struct zs_recording *recording, const struct zs_query *query,
                             uint64_t *calls, struct zs_error *error);

/* Calls `visit` with each run, and each marker, of the chosen threads that passes --last and, with
 * --callees, --function. It returns ZS_OK to go on; a positive number ends the walk well. */
int zs_recording_each_run(const struct zs_recording *recording, const struct zs_query *query,
                          int (*visit)(void *context, uint32_t thread, const struct zs_run *run,
                                       const struct zs_cursor *cursor),
                          void *context, struct zs_error *error);

#endif
