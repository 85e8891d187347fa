/* Recording another process: the one entry to the backends that work through ptrace.
 *
 * The calling thread becomes the tracer and reaps every child of its process, so this runs in the
 * command or in the library's helper, never in a client. */
#ifndef ZS_ENGINE_RECORD_H
#define ZS_ENGINE_RECORD_H

#include "follow/options.h"

/* Fills `writer`, from zs_writer_begin() on; the caller finishes it. A `function` that is unknown
 * or was never called is ZS_ERR_NOT_FOUND, after the program has run. */
int zs_record(const struct zs_record_options *options, struct zs_writer *writer,
              struct zs_record_result *result, struct zs_error *error);

/* Whether this process may use the recompiling engine on a child, found by trying. If not, `why`
 * has the gate that refused and the smallest fix. Reaps only the child that it starts. */
bool zs_record_can_recompile(struct zs_error *why);

#endif
