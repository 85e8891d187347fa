/* Where a row of the model's counts is. */
#ifndef ZS_REPORT_VIEW_MODEL_PLACE_H
#define ZS_REPORT_VIEW_MODEL_PLACE_H

#include "analysis/model_rows.h"
#include "report/render/result.h"

/* The cells that say where a row is, for the columns of the same name. */
struct zs_model_place {
    struct zs_value function, module, address, file, line;
    struct zs_value place; /* for people: file.c:12, or else the address */
    struct zs_value source;
};

struct zs_model_place zs_model_row_place(struct zs_program *program,
                                         const struct zs_model_row *row);

#define ZS_MODEL_PLACE_COLUMNS                                                                     \
    {NULL, "line"}, {"function", NULL}, {"module", ZS_HIDDEN}, {"address", ZS_HIDDEN},             \
        {"file", ZS_HIDDEN}, {"line", ZS_HIDDEN},                                                  \
    {                                                                                              \
        "source", NULL                                                                             \
    }
#define ZS_MODEL_PLACE_CELLS(at)                                                                   \
    (at).place, (at).function, (at).module, (at).address, (at).file, (at).line, (at).source

#endif
