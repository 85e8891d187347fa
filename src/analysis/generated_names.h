/* Which of a trace's names for generated code goes with each instruction, where one address has had
 * several; and what to say where that cannot be told, or there are none. */
#ifndef ZS_ANALYSIS_GENERATED_NAMES_H
#define ZS_ANALYSIS_GENERATED_NAMES_H

#include "analysis/recording.h"

/* Whether the module is generated code that the trace has names for. */
bool zs_generated_names_exist(const struct zs_reader_module *module);
/* Sets `generated_modules`, once `modules` is set. */
int zs_generated_names_resolve(struct zs_recording *recording, struct zs_notes *notes,
                               struct zs_error *error);

#endif
