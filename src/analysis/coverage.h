/* Which of the blocks, branch directions, lines and functions that a program has were reached by
 * its traces. analysis/coverage_scope.h says of which code. */
#ifndef ZS_ANALYSIS_COVERAGE_H
#define ZS_ANALYSIS_COVERAGE_H

#include "analysis/profile.h"
#include "analysis/recording.h"

struct zs_covered_block {
    uint64_t address, count;
    uint32_t function, instructions;
    struct zs_source_frame frame;
    bool inlined; /* the frame is of an inlined function */
};

struct zs_covered_branch {
    uint64_t address, target, count, taken, not_taken;
    uint32_t function;
    struct zs_source_frame frame;
    bool inlined; /* the frame is of an inlined function */
};

struct zs_covered_line {
    const char *file;
    uint32_t line;
    uint64_t count; /* of the instruction that ran most */
};

struct zs_covered_file {
    const char *file;
    uint64_t lines, lines_run;
};

struct zs_vanished_line {
    struct zs_source_frame frame;
    uint32_t module;
};

struct zs_covered_function {
    uint32_t function;
    struct zs_source_frame frame; /* the outermost, at its entry */
    uint64_t count;               /* of its first instruction, and those of its inlined copies */
    uint64_t blocks, blocks_run, directions, directions_run;
    bool is_foreign; /* of a file that is not kept, so it only holds inlined code that is */
    bool is_cold_part;
};

/* Whether it counts among the functions. The blocks of any other count all the same. */
static inline bool zs_covered_function_counts(const struct zs_covered_function *function)
{
    return !function->is_foreign && !function->is_cold_part;
}

struct zs_coverage {
    struct zs_program *program;
    ZS_VEC(struct zs_covered_function) functions;
    ZS_VEC(struct zs_covered_block) blocks;    /* in the order of the functions, then by address */
    ZS_VEC(struct zs_covered_branch) branches; /* likewise */
    ZS_VEC(struct zs_covered_line) lines;      /* by file and line */
    ZS_VEC(struct zs_covered_file) files;
    /* Those with no copy of their own. Their blocks are among those of the functions. */
    ZS_VEC(struct zs_covered_function) inlined;
    uint64_t blocks_run, directions_run, lines_run;
    uint64_t function_count, functions_run; /* those that count, with the inlined */

    bool is_optimised;
    ZS_VEC(struct zs_vanished_line) vanished; /* statements that were optimised away */
    size_t unread_files;                      /* in which those could not be sought */
};

/* Needs the modules' files. Free the coverage even if this fails. */
int zs_coverage_build(const struct zs_traces *traces, const struct zs_query *query,
                      struct zs_coverage *coverage, struct zs_error *error);
void zs_coverage_free(struct zs_coverage *coverage);

#endif
