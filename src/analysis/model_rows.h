/* The model's counts, gathered by function or by source line. */
#ifndef ZS_ANALYSIS_MODEL_ROWS_H
#define ZS_ANALYSIS_MODEL_ROWS_H

#include "analysis/recording.h"
#include "base/vec.h"
#include "model/model.h"

struct zs_model_row {
    uint32_t function;
    struct zs_source_frame frame; /* zeroed when gathered by function */
    uint64_t address;             /* the lowest; code with no line has a row for each instruction */
    struct zs_model_counts counts;
    double rank; /* the caller's to set */
};

struct zs_model_rows {
    struct zs_model_row *items;
    size_t count, capacity;
};

enum zs_model_grouping { ZS_ROWS_BY_FUNCTION, ZS_ROWS_BY_LINE, ZS_ROWS_OF_BRANCHES };

/* Adds the instructions that the program selects. May be called again, with the same grouping. */
int zs_model_rows_add(struct zs_model_rows *rows, const struct zs_recording *recording,
                      const struct zs_model *model, enum zs_model_grouping grouping,
                      struct zs_error *error);
/* Sorts by rank, highest first, and returns how many rank above zero. */
size_t zs_model_rows_rank(struct zs_model_rows *rows);

#endif
