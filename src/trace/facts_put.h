/* Encodes facts, which trace/facts.h decodes. */
#ifndef ZS_TRACE_FACTS_PUT_H
#define ZS_TRACE_FACTS_PUT_H

#include "trace/bytes.h"
#include "trace/types.h"

/* The fields of ZS_FACT_BEGIN after the backend; see struct zs_writer_options. The other functions
 * append a whole fact. */
void zs_facts_put_begin(struct zs_bytes *out, const char *function, bool memory,
                        uint64_t ring_bytes, char *const *command);
void zs_facts_put_module(struct zs_bytes *out, const struct zs_trace_module *module);
void zs_facts_put_thread(struct zs_bytes *out, const struct zs_trace_thread *thread);
void zs_facts_put_thread_name(struct zs_bytes *out, uint32_t thread, const char *name,
                              uint64_t stack_pointer);
void zs_facts_put_symbol(struct zs_bytes *out, uint32_t module, const struct zs_symbol *symbol);
void zs_facts_put_reason(struct zs_bytes *out, const char *name, const char *text);
void zs_facts_put_crash(struct zs_bytes *out, const struct zs_trace_crash *crash);
void zs_facts_put_annotation(struct zs_bytes *out, const struct zs_annotation *annotation);

#endif
