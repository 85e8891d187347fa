/* Symbols that are listed outside any ELF file: the kernel's, and those of generated code. */
#ifndef ZS_CODE_LISTING_H
#define ZS_CODE_LISTING_H

#include <stdatomic.h>
#include <stdio.h>

#include "base/error.h"
#include "code/symtab.h"

/* NULL if there is no such regular file. */
FILE *zs_listing_open(const char *format, ...) ZS_PRINTF(1);

/* These add to a table and index it. What is malformed, or cut off at the end, is passed over. */

/* What is not code has the size 0. Gives up once another thread sets `unwanted`. */
int zs_listing_read_kallsyms(FILE *file, struct zs_symtab *table, const atomic_bool *unwanted,
                             struct zs_error *error);
/* A symbol's `since` is the size that the file had once its line was written. */
int zs_listing_read_perf_map(FILE *file, struct zs_symtab *table, struct zs_error *error);
/* A symbol's `since` is the time of its record, in nanoseconds of CLOCK_MONOTONIC. If the runtime
 * used another clock, it only tells their order. */
int zs_listing_read_jitdump(FILE *file, struct zs_symtab *table, struct zs_error *error);

/* Whether a mapping of this file is how a runtime announces its jitdump. */
bool zs_listing_is_jitdump(const char *path);
/* How to make the runtime that has a program or library of this name write a perf map, or NULL. */
const char *zs_listing_remedy(const char *name);

#endif
