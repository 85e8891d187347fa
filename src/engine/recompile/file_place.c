#include "engine/recompile/file_place.h"

static bool holds_fixed_code(const struct zs_mapping *mapping)
{
    return mapping->executable && !mapping->writable && !mapping->shared && mapping->inode != 0;
}

bool zs_file_place_of(const struct zs_memory *memory, uint64_t pc, struct zs_file_place *place)
{
    const struct zs_mapping *mapping = zs_memory_mapping_at(memory, pc);
    if (!mapping || !holds_fixed_code(mapping))
        return false;
    *place =
        (struct zs_file_place){mapping->inode, (uint32_t)(pc - mapping->start + mapping->offset)};
    return true;
}

uint64_t zs_file_place_address(const struct zs_memory *memory, struct zs_file_place place)
{
    zs_vec_each (mapping, &memory->mappings) {
        uint64_t into = place.offset - mapping->offset;
        if (mapping->inode == place.inode && holds_fixed_code(mapping) &&
            into < mapping->end - mapping->start)
            return mapping->start + into;
    }
    return 0;
}
