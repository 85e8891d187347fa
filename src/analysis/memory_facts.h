/* What a trace with data addresses says of itself. */
#ifndef ZS_ANALYSIS_MEMORY_FACTS_H
#define ZS_ANALYSIS_MEMORY_FACTS_H

#include "analysis/recording.h"

/* The values of the ZS_ANNOTATION_START of an address space, or NULL. */
const uint64_t *zs_recording_start(const struct zs_recording *recording, uint32_t space);
/* Fails, saying what to do, unless the trace has data addresses. */
int zs_recording_need_memory(const struct zs_recording *recording, struct zs_error *error);

/* As zs_recording_cursor(), for one that also wants `events` and ignores --call. On failure
 * `*cursor` is NULL. */
int zs_recording_event_cursor(const struct zs_recording *recording, uint32_t thread, uint64_t last,
                              uint64_t events, struct zs_cursor **cursor, struct zs_error *error);

/* Notes what may have happened to memory out of the trace's sight. `from_allocation` says that the
 * memory in question was allocated within it. */
void zs_recording_note_unseen(const struct zs_recording *recording, const struct zs_query *query,
                              bool from_allocation);

#endif
