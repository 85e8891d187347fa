#include "engine/recompile/precedent.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/util.h"

enum { MAX_PROGRAMS = 256, MAX_REQUESTS = 1 << 15, MAX_REACH = 256, TOLERATED_GAP = 4 };

struct zs_forecast zs_forecast_for(struct zs_precedents *precedents, pid_t pid)
{
    char path[64];
    struct stat program;
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (stat(path, &program) != 0)
        return (struct zs_forecast){0};
    zs_vec_each (known, &precedents->all)
        if ((*known)->program == program.st_ino)
            return (struct zs_forecast){.precedent = *known};
    if (precedents->all.count == MAX_PROGRAMS || !zs_vec_reserve(&precedents->all, 1))
        return (struct zs_forecast){0};
    struct zs_precedent *precedent = calloc(1, sizeof *precedent);
    if (precedent) {
        precedent->program = program.st_ino;
        precedents->all.items[precedents->all.count++] = precedent;
    }
    return (struct zs_forecast){.precedent = precedent};
}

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

static void remember(struct zs_precedent *precedent, uint64_t key, struct zs_past_request request)
{
    if (precedent->requests.count == MAX_REQUESTS || !zs_vec_push(&precedent->requests, request))
        return;
    uint64_t *index = zs_map_insert(&precedent->index_of_place, key);
    if (index)
        *index = precedent->requests.count;
}

void zs_forecast_observe(struct zs_forecast *forecast, const struct zs_memory *memory, uint64_t pc,
                         bool indirect)
{
    struct zs_past_request request = {.indirect = indirect};
    forecast->end = forecast->next;
    if (!forecast->precedent || !zs_file_place_of(memory, pc, &request.place))
        return;
    uint64_t key = request.place.inode << 33 | (uint64_t)indirect << 32 | request.place.offset;
    const uint64_t *following = zs_map_find(&forecast->precedent->index_of_place, key);
    if (!following) {
        remember(forecast->precedent, key, request);
        return;
    }
    bool is_on_course = *following - forecast->next <= TOLERATED_GAP;
    forecast->reach = is_on_course ? ZS_MIN(4 * forecast->reach + 1, (size_t)MAX_REACH) : 0;
    forecast->next = *following;
    forecast->end = ZS_MIN(forecast->next + forecast->reach, forecast->precedent->requests.count);
}

bool zs_forecast_next(struct zs_forecast *forecast, const struct zs_memory *memory, uint64_t *pc,
                      bool *indirect)
{
    if (forecast->next == forecast->end)
        return false;
    struct zs_past_request request = forecast->precedent->requests.items[forecast->next];
    *pc = zs_file_place_address(memory, request.place);
    *indirect = request.indirect;
    if (*pc == 0)
        return false; /* that file has yet to be mapped */
    forecast->next++;
    return true;
}

void zs_precedents_free(struct zs_precedents *precedents)
{
    zs_vec_each (precedent, &precedents->all) {
        zs_vec_free(&(*precedent)->requests);
        zs_map_free(&(*precedent)->index_of_place);
        free(*precedent);
    }
    zs_vec_free(&precedents->all);
}
