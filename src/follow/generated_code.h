/* Naming the code that a traced process generates. A runtime reuses addresses and may write its
 * names late, so this notes how far it had got when each path was defined, and reads the names when
 * the address space ends. */
#ifndef ZS_FOLLOW_GENERATED_CODE_H
#define ZS_FOLLOW_GENERATED_CODE_H

#include "process/memory.h"
#include "trace/writer.h"

/* That of one address space. A zeroed one is empty. */
struct zs_generated_code {
    struct zs_runtime *runtime; /* NULL until some such code has run, here or in an ancestor */
};

/* Makes `module`, as the writer knows it, a module of generated code. False when out of memory. */
bool zs_generated_code_add(struct zs_generated_code *code, struct zs_writer *writer,
                           uint32_t module, const struct zs_memory *memory, pid_t pid);
bool zs_generated_code_inherit(struct zs_generated_code *child, pid_t pid,
                               const struct zs_generated_code *parent);
/* Tells that code has changed under its translation. True if it may have another name now. */
bool zs_generated_code_note_change(struct zs_generated_code *code);
/* Reads the names. Call before the writer finishes. */
void zs_generated_code_end(struct zs_generated_code *code);

#endif
