#include "report/view/model_place.h"

#include <string.h>

struct zs_model_place zs_model_row_place(struct zs_program *program, const struct zs_model_row *row)
{
    uint32_t module = zs_program_function(program, row->function)->module;
    struct zs_model_place at = {
        .function = zs_text(zs_program_name(program, row->function)),
        .module = zs_text(zs_program_module(program, module)->name),
        .address = zs_address(row->address),
        .place = zs_address(row->address),
    };
    if (row->frame.line) {
        const char *source = zs_program_source(program, module, row->frame.file, row->frame.line);
        at.file = zs_text(row->frame.file);
        at.line = zs_integer(row->frame.line);
        at.place = zs_text(zs_program_place(program, &row->frame));
        at.source = zs_text(source ? source + strspn(source, " \t") : NULL);
    }
    return at;
}
