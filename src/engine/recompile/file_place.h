/* Code that cannot change, wherever it is mapped. */
#ifndef ZS_ENGINE_RECOMPILE_FILE_PLACE_H
#define ZS_ENGINE_RECOMPILE_FILE_PLACE_H

#include "process/memory.h"

struct zs_file_place {
    uint64_t inode;
    uint32_t offset;
};

/* False for any other code. */
bool zs_file_place_of(const struct zs_memory *memory, uint64_t pc, struct zs_file_place *place);
/* 0 if it is not mapped. */
uint64_t zs_file_place_address(const struct zs_memory *memory, struct zs_file_place place);

#endif
