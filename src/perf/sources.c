#include "perf/sources.h"

#include <xxhash.h>

uint64_t zs_code_source_key(const struct zs_mmap_record *mapping)
{
    if (mapping->build_id.size)
        return XXH3_64bits(mapping->build_id.bytes, mapping->build_id.size);
    return mapping->inode ^ mapping->generation << 32;
}

static uint64_t hash_of(const char *path, uint64_t key)
{
    return XXH3_64bits_withSeed(path, strlen(path), key);
}

struct zs_code_source *zs_code_sources_add(struct zs_code_sources *sources, const char *path,
                                           uint64_t key, uint64_t since)
{
    uint64_t *latest = zs_map_insert(&sources->by_hash, hash_of(path, key));
    struct zs_code_source *source = malloc(sizeof *source);
    char *copy = strdup(path);
    if (!latest || !source || !copy || !zs_vec_push(&sources->all, source)) {
        free(copy);
        free(source);
        return NULL;
    }
    *source = (struct zs_code_source){copy, key, since,
                                      .namesake = (struct zs_code_source *)(uintptr_t)*latest};
    *latest = (uintptr_t)source;
    return source;
}

struct zs_code_source *zs_code_sources_find(const struct zs_code_sources *sources, const char *path,
                                            uint64_t key, uint64_t time)
{
    const uint64_t *latest = zs_map_find(&sources->by_hash, hash_of(path, key));
    struct zs_code_source *found = latest ? (struct zs_code_source *)(uintptr_t)*latest : NULL;
    for (struct zs_code_source *source = found; source; source = source->namesake)
        if (zs_since_suits_better(source->since, found->since, time))
            found = source;
    return found;
}

void zs_code_sources_free(struct zs_code_sources *sources)
{
    zs_vec_each (source, &sources->all) {
        zs_image_close((*source)->image);
        zs_symtab_free(&(*source)->names);
        free((*source)->path);
        free(*source);
    }
    zs_vec_free(&sources->all);
    zs_map_free(&sources->by_hash);
}
