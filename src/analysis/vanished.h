/* Finds the statements of a source file for which the compiler left no instruction.
 *
 * Debug information says nothing of them, so they are read from the text, by the braces and
 * comments that C, C++, Rust and Go share. Only a block that has some code is searched, and nothing
 * under #if, so what the build never compiled is not taken for optimised away. */
#ifndef ZS_ANALYSIS_VANISHED_H
#define ZS_ANALYSIS_VANISHED_H

#include <stdbool.h>
#include <stddef.h>

struct zs_source_line {
    const char *text;
    bool has_code;
    bool vanished; /* set on the first line of each such statement */
};

/* False when out of memory. */
bool zs_find_vanished(struct zs_source_line *lines, size_t count);

#endif
