/* The names that a trace stores: those of the code that ran, so that it needs no other file. */
#ifndef ZS_TRACE_NAMES_H
#define ZS_TRACE_NAMES_H

#include "trace/types.h"

struct zs_trace_output;

/* The `since` of generated code's symbols has two halves: the first id that was given out once the
 * runtime had named the code, and below it a number that orders the names between two ids. */
#define ZS_NAMED_LATE UINT32_MAX /* in place of that id, if none was */

static inline uint64_t zs_name_since(uint32_t id, uint32_t order)
{
    return (uint64_t)id << 32 | order;
}

static inline uint32_t zs_name_first_id(const struct zs_symbol *symbol)
{
    return (uint32_t)(symbol->since >> 32);
}

/* What names one process's generated code. */
struct zs_generated_names {
    struct zs_symtab table;
    const struct zs_generated_names *parent; /* from which it was forked, or NULL */
    uint32_t forked_at;                      /* the next id at that moment */
};

/* A module of the writer. Both sources of names may be NULL. */
struct zs_named_module {
    uint64_t bias;
    struct zs_image *image;
    const struct zs_generated_names *generated;
};

/* Puts the symbols of the output's paths, and of the crashes, among its facts. False when out of
 * memory. */
bool zs_trace_names_store(struct zs_trace_output *output, const struct zs_named_module *modules,
                          size_t module_count, const struct zs_trace_crash *crashes,
                          size_t crash_count);

#endif
