/* Which of the blocks, branch directions and lines that a program has were reached by its traces.
 *
 * It covers the functions that --function and --module select. Without them it covers the function
 * that the traces were limited to, with those of its module that it can call; or else the program's
 * own functions. */
#ifndef ZS_ANALYSIS_COVERAGE_H
#define ZS_ANALYSIS_COVERAGE_H

#include "analysis/profile.h"
#include "analysis/recording.h"

struct zs_covered_block {
    uint64_t address, count;
    uint32_t function, instructions;
    struct zs_source_frame frame;
};

struct zs_covered_branch {
    uint64_t address, target, count, taken, not_taken;
    uint32_t function;
    struct zs_source_frame frame;
};

struct zs_covered_line {
    const char *file;
    uint32_t line;
    uint64_t count; /* of the instruction that ran most */
};

struct zs_covered_function {
    uint32_t function;
    struct zs_source_frame frame; /* the outermost, at its entry */
    uint64_t count;               /* of its first instruction */
    uint64_t blocks, blocks_run, directions, directions_run;
};

struct zs_coverage {
    struct zs_program *program;
    ZS_VEC(struct zs_covered_function) functions;
    ZS_VEC(struct zs_covered_block) blocks;    /* in the order of the functions, then by address */
    ZS_VEC(struct zs_covered_branch) branches; /* likewise */
    ZS_VEC(struct zs_covered_line) lines;      /* by file and line */
    uint64_t blocks_run, directions_run, lines_run, functions_run;
};

/* Needs the modules' files. Free the coverage even if this fails. */
int zs_coverage_build(const struct zs_traces *traces, const struct zs_query *query,
                      struct zs_coverage *coverage, struct zs_error *error);
void zs_coverage_free(struct zs_coverage *coverage);

#endif
