/* An open trace file.
 *
 * Opening checks the whole file, so the facts are final from then on. A cut or damaged file opens
 * as its intact beginning, with the reason "cut" or "damaged". A reader does not change once it is
 * open, so threads may share it. trace/replay.h visits the history; trace/tally.h counts it. */
#ifndef ZS_TRACE_READER_H
#define ZS_TRACE_READER_H

#include "code/access.h"
#include "trace/info.h"

struct zs_reader;

/* `path` may be "-" or a pipe, which is first copied to an unnamed temporary file. */
int zs_reader_open(const char *path, struct zs_reader **result, struct zs_error *error);
/* The same for a descriptor, which stays the caller's. A regular file is read from its start,
 * wherever its offset is. `name` is for messages. */
int zs_reader_open_fd(int fd, const char *name, struct zs_reader **result, struct zs_error *error);
void zs_reader_close(struct zs_reader *reader);

const struct zs_trace_info *zs_reader_info(const struct zs_reader *reader);

/* The modules that were met in an address space, in the order of their numbers. */
const struct zs_trace_load *zs_reader_loads(const struct zs_reader *reader, uint32_t space,
                                            size_t *count);
/* A run-time address in `space` less this is the one that objdump shows for `module`. */
uint64_t zs_reader_bias(const struct zs_reader *reader, uint32_t space, uint32_t module);

/* The recipes of an instruction. There are none in a trace without `memory`. */
const struct zs_recipe *zs_reader_recipes(const struct zs_reader *reader, uint32_t id,
                                          size_t *count);

/* The stored function that covers `address`, as objdump shows it for `module`, or NULL. */
const struct zs_symbol *zs_reader_symbol_at(const struct zs_reader *reader, uint32_t module,
                                            uint64_t address);

#endif
