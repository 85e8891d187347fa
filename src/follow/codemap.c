#include "follow/codemap.h"

#include <linux/rseq.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/util.h"
#include "process/locate.h"

/* A critical section starts just after the code that arms it, and is short. */
enum { RSEQ_MAX_DISTANCE = 256, RSEQ_MAX_LENGTH = 4096, RSEQ_KNOWN_FLAGS = 7 };

int zs_codemap_init(struct zs_codemap *map, struct zs_modules *modules, struct zs_memory *memory,
                    pid_t pid, struct zs_error *error)
{
    *map = (struct zs_codemap){
        .modules = modules, .memory = memory, .pid = pid, .loads.space = ++modules->space_count};
    if (modules->entry && !zs_codemap_add_landmark(map, modules->entry, ZS_LANDMARK_ENTRY))
        return zs_fail_memory(error);
    if (modules->stop_address && !zs_map_insert(&map->stop_points, modules->stop_address))
        return zs_fail_memory(error);
    return zs_memory_refresh(memory, error);
}

void zs_codemap_free(struct zs_codemap *map)
{
    zs_generated_code_end(&map->generated);
    zs_vec_free(&map->loads.all);
    zs_vec_free(&map->regions);
    zs_vec_free(&map->resolvers);
    zs_map_free(&map->landmarks);
    zs_map_free(&map->stop_points);
}

bool zs_codemap_add_landmark(struct zs_codemap *map, uint64_t address, enum zs_landmark kind)
{
    uint64_t *value = zs_map_insert(&map->landmarks, address);
    map->modules->out_of_memory |= !value;
    if (value && *value != kind && *value != ZS_LANDMARK_ENTRY) {
        *value = kind;
        map->landmark_changes++;
    }
    return value != NULL;
}

void zs_codemap_resolve(struct zs_codemap *map, uint64_t resolver, uint64_t function)
{
    zs_map_remove(&map->landmarks, resolver);
    map->landmark_changes++;
    zs_codemap_add_landmark(map, function, ZS_LANDMARK_ENTRY);
}

void zs_codemap_inherit(struct zs_codemap *map, const struct zs_codemap *parent)
{
    zs_map_each (landmark, &parent->landmarks)
        zs_codemap_add_landmark(map, landmark->key, (enum zs_landmark)landmark->value);
    if (!zs_generated_code_inherit(&map->generated, map->pid, &parent->generated))
        map->modules->out_of_memory = true;
}

static bool load(struct zs_codemap *map, const struct zs_mapping *mapping)
{
    struct zs_loaded_module module;
    struct zs_mapping origin;
    bool is_moved = zs_mapping_find_origin(map->memory, map->pid, mapping, &origin);
    if (!zs_modules_load(map->modules, &map->loads, map->memory, map->pid,
                         is_moved ? &origin : mapping, &module))
        return false;
    struct zs_writer *writer = map->modules->writer;
    if (writer && !module.file->image && mapping->readable &&
        !zs_generated_code_add(&map->generated, writer, module.index, map->memory, map->pid))
        return false;
    struct zs_region region = {
        .range = {mapping->start, mapping->end},
        .module = module.index,
        .bias = module.bias,
        .file = module.file,
        .unreadable = !mapping->readable && !mapping->writable,
        .changeable = mapping->writable || mapping->shared ||
                      ((is_moved || !module.file->image) && mapping->readable),
    };
    zs_vec_each (landmark, &module.file->landmarks) {
        struct zs_range body = {landmark->address + module.bias,
                                landmark->address + module.bias + landmark->size};
        if (!zs_range_has(region.range, body.start))
            continue;
        if (!zs_codemap_add_landmark(map, body.start, landmark->kind) ||
            (landmark->kind == ZS_LANDMARK_RESOLVER && !zs_vec_push(&map->resolvers, body)))
            return false;
    }
    zs_vec_each (point, &module.file->stop_points) {
        if (!zs_range_has(region.range, *point + module.bias))
            continue;
        if (!zs_map_insert(&map->stop_points, *point + module.bias))
            return false;
        map->landmark_changes++;
    }
    return zs_vec_push(&map->regions, region);
}

static bool find_loaded(struct zs_codemap *map, uint64_t address, struct zs_region *region)
{
    for (size_t i = 0; i < map->regions.count; i++) {
        size_t at = i == 0 ? map->last_region : i == map->last_region ? 0 : i;
        if (zs_range_has(map->regions.items[at].range, address)) {
            map->last_region = at;
            *region = map->regions.items[at];
            return true;
        }
    }
    return false;
}

static void refresh(struct zs_codemap *map)
{
    map->stale = zs_memory_refresh(map->memory, NULL) != ZS_OK;
}

void zs_codemap_refresh(struct zs_codemap *map)
{
    if (map->stale)
        refresh(map);
}

bool zs_codemap_find(struct zs_codemap *map, uint64_t address, struct zs_region *region)
{
    if (find_loaded(map, address, region))
        return true;
    const struct zs_mapping *mapping = zs_memory_mapping_at(map->memory, address);
    if (map->stale || !mapping || !mapping->executable) {
        refresh(map);
        mapping = zs_memory_mapping_at(map->memory, address);
    }
    return mapping && mapping->executable && load(map, mapping) &&
           find_loaded(map, address, region);
}

void zs_codemap_load_all(struct zs_codemap *map)
{
    char path[64];
    struct stat program = {0};
    struct zs_region region;
    snprintf(path, sizeof path, "/proc/%d/exe", map->pid);
    stat(path, &program);
    refresh(map);
    for (int others = 0; others <= 1; others++)
        zs_vec_each (mapping, &map->memory->mappings)
            if (mapping->executable && !mapping->shared &&
                (others || mapping->inode == program.st_ino) &&
                !find_loaded(map, mapping->start, &region))
                load(map, mapping);
}

static void forget_in(struct zs_codemap *map, struct zs_map *places, struct zs_range range,
                      uint64_t kept)
{
    ZS_VEC(uint64_t) gone = {0};
    zs_map_each (place, places)
        if (zs_range_has(range, place->key) && place->key != kept)
            map->modules->out_of_memory |= !zs_vec_push(&gone, place->key);
    zs_vec_each (address, &gone)
        zs_map_remove(places, *address);
    map->landmark_changes += gone.count;
    zs_vec_free(&gone);
}

static void forget_landmarks(struct zs_codemap *map, struct zs_range range)
{
    forget_in(map, &map->landmarks, range, map->modules->entry);
    forget_in(map, &map->stop_points, range, map->modules->stop_address);
    for (size_t i = map->resolvers.count; i-- > 0;)
        if (zs_range_has(range, map->resolvers.items[i].start))
            map->resolvers.items[i] = map->resolvers.items[--map->resolvers.count];
}

void zs_codemap_forget(struct zs_codemap *map, uint64_t start, uint64_t end, bool unmapped)
{
    map->stale = true;
    map->last_region = 0;
    for (size_t i = map->regions.count; i-- > 0;)
        if (zs_range_overlaps(map->regions.items[i].range, start, end))
            map->regions.items[i] = map->regions.items[--map->regions.count];
    if (unmapped)
        forget_landmarks(map, (struct zs_range){start, end});
}

struct zs_range zs_codemap_note_change(struct zs_codemap *map, uint64_t address)
{
    /* How far the new function reaches is not known yet. A longer one will tell again. */
    const uint64_t reach = ZS_PAGE_SIZE;
    struct zs_region region;
    if (!zs_codemap_find(map, address, &region) || !zs_generated_code_note_change(&map->generated))
        return (struct zs_range){0};
    return (struct zs_range){address - ZS_MIN(reach, address - region.range.start),
                             address + ZS_MIN(reach, region.range.end - address)};
}

void zs_codemap_forget_vanished(struct zs_codemap *map)
{
    refresh(map);
    for (size_t i = map->regions.count; i-- > 0;) {
        struct zs_range range = map->regions.items[i].range;
        const struct zs_mapping *mapping = zs_memory_mapping_at(map->memory, range.start);
        if (!mapping || !mapping->executable || mapping->start != range.start ||
            mapping->end != range.end)
            zs_codemap_forget(map, range.start, range.end, true);
        i = ZS_MIN(i, map->regions.count);
    }
}

bool zs_codemap_find_stop_point(struct zs_codemap *map, uint64_t address)
{
    struct zs_region region;
    if (map->modules->stop_names)
        zs_codemap_find(map, address, &region); /* its module may be new */
    return map->stop_points.count > 0 && zs_map_find(&map->stop_points, address);
}

bool zs_codemap_ends_resolver(const struct zs_codemap *map, const struct zs_insn *insn)
{
    zs_vec_each (resolver, &map->resolvers)
        if (insn->flow == ZS_FLOW_RETURN && zs_range_has(*resolver, insn->address))
            return true;
    return false;
}

void zs_codemap_place_probes(struct zs_codemap *map, struct zs_insn *insns, size_t count)
{
    struct zs_region region;
    for (struct zs_insn *insn = insns; insn < insns + count; insn++)
        if (zs_codemap_find(map, insn->address, &region))
            insn->probe = (uint8_t)zs_allocator_probe(&region.file->allocator, region.bias, insn);
}

/* Whether the instruction takes the address of a descriptor for a critical section that follows it.
 * The kernel restarts such a section by its address, and at every stop. */
static bool arms_rseq(const struct zs_codemap *map, const struct zs_insn *insn)
{
    struct rseq_cs section;
    if (!(insn->traits & ZS_INSN_TAKES_ADDRESS) || insn->target % _Alignof(struct rseq_cs) != 0 ||
        insn->target < UINT16_MAX ||
        zs_memory_read(map->memory, insn->target, &section, sizeof section) != sizeof section)
        return false;
    return section.version == 0 && section.flags <= RSEQ_KNOWN_FLAGS &&
           section.start_ip - insn->address < RSEQ_MAX_DISTANCE &&
           section.post_commit_offset - 1 < RSEQ_MAX_LENGTH && section.abort_ip != 0;
}

const char *zs_codemap_obstacle(const struct zs_codemap *map, const struct zs_insn *insn)
{
    if (insn->flow == ZS_FLOW_FAR)
        return "made a far transfer or a 32-bit system call";
    if (insn->traits & ZS_INSN_TRANSACTION)
        return "began a hardware transaction";
    return arms_rseq(map, insn) ? "entered an rseq critical section" : NULL;
}
