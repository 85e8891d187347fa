/* Visits one thread's history in order. Cursors are independent of each other, also across threads,
 * and each holds one chunk at a time. */
#ifndef ZS_TRACE_REPLAY_H
#define ZS_TRACE_REPLAY_H

#include "trace/reader.h"

/* Instructions with the ids first to first + count - 1 ran, in that order. Or, if count is 0, a
 * marker came. For ZS_MARKER_EVENT the argument is an enum zs_event_kind. */
struct zs_run {
    uint64_t position; /* how many of the thread's instructions came before */
    uint32_t first, count;
    uint8_t marker; /* enum zs_marker */
    uint8_t argument;
};

struct zs_cursor;

/* Starts at position 0. The reader must outlive the cursor. */
int zs_cursor_open(const struct zs_reader *reader, uint32_t thread, struct zs_cursor **result,
                   struct zs_error *error);
void zs_cursor_close(struct zs_cursor *cursor);

#define ZS_EVENT_BIT(kind) (UINT64_C(1) << (kind))
#define ZS_ALL_EVENTS UINT64_MAX

/* A cursor passes over all events but those of `kinds`, a set of ZS_EVENT_BIT(). Call this before
 * it first moves. */
void zs_cursor_want_events(struct zs_cursor *cursor, uint64_t kinds);
uint64_t zs_cursor_wanted_events(const struct zs_cursor *cursor);
/* Wants more kinds. The cursor may have been placed by a seek, but has not moved since. */
int zs_cursor_add_events(struct zs_cursor *cursor, uint64_t kinds, struct zs_error *error);
uint32_t zs_cursor_thread(const struct zs_cursor *cursor);
/* The ZS_EVENT_MAX_VALUES values of the event that was just announced. Good until the cursor moves.
 */
const uint64_t *zs_cursor_event(const struct zs_cursor *cursor);
/* The address space of the latest run, for zs_reader_bias(). */
uint32_t zs_cursor_space(const struct zs_cursor *cursor);

/* The instructions of a thread from one position up to another. */
struct zs_thread_range {
    uint32_t thread;
    uint64_t start, end;
};

/* Makes a cursor that has not moved visit only these, which are in order and outlive it. Each comes
 * between a ZS_MARKER_ENTER and a ZS_MARKER_LEAVE, with the events that follow its instructions.
 * At its end those stop with a change of stack, since any more belong to other contexts. */
void zs_cursor_narrow(struct zs_cursor *cursor, const struct zs_thread_range *ranges, size_t count);

/* Returns 1 with the next run, 0 at the end, or a negative status. */
int zs_cursor_next(struct zs_cursor *cursor, struct zs_run *run, struct zs_error *error);

/* Skips exactly `position` instructions from the thread's start, or all if it has fewer. Markers
 * and events that follow the last one skipped are still to come, and the next run may start inside
 * a path. Decodes one chunk, in either direction. */
int zs_cursor_seek(struct zs_cursor *cursor, uint64_t position, struct zs_error *error);

/* The data accesses of instruction `id` of the latest run, reads first. Returns how many, which is
 * 0 in a trace without `memory`. */
size_t zs_cursor_accesses(const struct zs_cursor *cursor, uint32_t id,
                          struct zs_access accesses[ZS_ACCESS_MAX]);

/* What the plan of the latest run's path captured, for its recipes. */
const uint64_t *zs_cursor_values(const struct zs_cursor *cursor);

/* Writes, for each instruction of the thread's history from its start, its entry of `by_id`, unless
 * that is UINT64_MAX. Stops at `count` entries. Far cheaper than a cursor for that job. */
int zs_replay_mapped(const struct zs_reader *reader, uint32_t thread, const uint64_t *by_id,
                     uint64_t *out, size_t count, struct zs_error *error);

#endif
