/* Turns single instructions into paths and records, for backends that learn of one at a time. */
#ifndef ZS_TRACE_BUILDER_H
#define ZS_TRACE_BUILDER_H

#include "trace/writer.h"

struct zs_builder;

/* NULL when out of memory. Later failures stick to the writer. */
struct zs_builder *zs_builder_new(struct zs_writer *writer);
/* Hands what is pending to the writer, so call it before zs_writer_finish(). */
void zs_builder_delete(struct zs_builder *builder);

/* `insn` retired on `thread`. Other bytes at a known address make a new path. In a trace with
 * `memory`, `values` are those that the plan of this instruction alone captures; else NULL. */
void zs_builder_step(struct zs_builder *builder, uint32_t thread, uint32_t module,
                     const struct zs_insn *insn, const uint64_t *values);
void zs_builder_mark(struct zs_builder *builder, uint32_t thread, enum zs_marker marker,
                     uint8_t argument);
void zs_builder_add_event(struct zs_builder *builder, uint32_t thread, enum zs_event_kind kind,
                          const uint64_t *values, unsigned count);
/* Hands the thread's pending instructions to the writer, ahead of words that go there directly. */
void zs_builder_flush(struct zs_builder *builder, uint32_t thread);

#endif
