/* Which of a trace's names for generated code goes with each instruction, where one address has had
 * several; and what to say where that cannot be told, or there are none. */
#ifndef ZS_ANALYSIS_GENERATED_NAMES_H
#define ZS_ANALYSIS_GENERATED_NAMES_H

#include "analysis/program.h"
#include "trace/reader.h"

/* Whether the module is generated code that the trace has names for. */
bool zs_generated_names_exist(const struct zs_reader_module *module);
/* Given the program's number for each module of the trace, gives that for each instruction id, for
 * the caller to free; or NULL if no generated code has names. */
int zs_generated_names_resolve(const struct zs_reader *reader, struct zs_program *program,
                               const uint32_t *modules, struct zs_notes *notes,
                               uint32_t **module_of_id, struct zs_error *error);

/* Says so if a notable share of the code that a map should cover has no name in it. */
void zs_generated_names_note_gaps(uint64_t nameless, uint64_t all, const char *unit,
                                  struct zs_notes *notes);

#endif
