#include "perf/meta.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/util.h"

static void free_pmu(struct zs_meta_pmu *pmu)
{
    zs_vec_each (capability, &pmu->capabilities) {
        free(capability->name);
        free(capability->value);
    }
    zs_vec_free(&pmu->capabilities);
    free(pmu->name);
}

void zs_meta_free(struct zs_meta *meta)
{
    zs_vec_each (event, &meta->events) {
        free(event->name);
        zs_vec_free(&event->ids);
    }
    zs_vec_each (pmu, &meta->pmus)
        free_pmu(pmu);
    zs_vec_each (binary, &meta->binaries)
        free(binary->path);
    zs_vec_each (argument, &meta->command)
        free(*argument);
    for (size_t i = 0; i < ZS_META_TEXT_COUNT; i++)
        free(meta->texts[i]);
    zs_vec_free(&meta->events);
    zs_vec_free(&meta->pmus);
    zs_vec_free(&meta->binaries);
    zs_code_sources_free(&meta->sources);
    zs_vec_free(&meta->command);
    zs_map_free(&meta->event_of_id);
    zs_map_free(&meta->pmu_of_name);
    *meta = (struct zs_meta){0};
}

int zs_meta_add_event(struct zs_meta *meta, const void *attr, size_t size, struct zs_error *error)
{
    if (meta->events.count == ZS_PERF_MAX_EVENTS)
        return zs_fail(error, ZS_ERR_LIMIT, "there are more than %d events", ZS_PERF_MAX_EVENTS);
    struct zs_meta_event event = {0};
    memcpy(&event.attr, attr, ZS_MIN(size, sizeof event.attr));
    return zs_vec_push(&meta->events, event) ? ZS_OK : zs_fail_memory(error);
}

int zs_meta_add_id(struct zs_meta *meta, size_t event, uint64_t id, struct zs_error *error)
{
    if (zs_map_find(&meta->event_of_id, id))
        return ZS_OK;
    if (meta->event_of_id.count == ZS_PERF_MAX_IDS)
        return zs_fail(error, ZS_ERR_LIMIT, "there are more than %d event ids", ZS_PERF_MAX_IDS);
    uint64_t *slot = zs_map_insert(&meta->event_of_id, id);
    if (!slot || !zs_vec_push(&meta->events.items[event].ids, id))
        return zs_fail_memory(error);
    *slot = event;
    return ZS_OK;
}

int zs_meta_set_text(char **slot, const char *text, struct zs_error *error)
{
    char *copy = strdup(text);
    if (!copy)
        return zs_fail_memory(error);
    free(*slot);
    *slot = copy;
    return ZS_OK;
}

int zs_meta_add_binary(struct zs_meta *meta, const char *path, const struct zs_build_id *build_id,
                       bool in_kernel, struct zs_error *error)
{
    struct zs_meta_binary binary = {strdup(path), *build_id, in_kernel};
    if (binary.path && zs_vec_push(&meta->binaries, binary))
        return ZS_OK;
    free(binary.path);
    return zs_fail_memory(error);
}

int zs_meta_add_argument(struct zs_meta *meta, const char *argument, struct zs_error *error)
{
    if (meta->command.count == ZS_PERF_MAX_ARGUMENTS)
        return zs_fail(error, ZS_ERR_LIMIT, "the command has more than %d words",
                       ZS_PERF_MAX_ARGUMENTS);
    char *copy = strdup(argument);
    if (copy && zs_vec_push(&meta->command, copy))
        return ZS_OK;
    free(copy);
    return zs_fail_memory(error);
}

int zs_meta_add_pmu(struct zs_meta *meta, const char *name, struct zs_meta_pmu **pmu,
                    struct zs_error *error)
{
    uint64_t *known = zs_map_insert(&meta->pmu_of_name, XXH3_64bits(name, strlen(name)));
    if (!known)
        return zs_fail_memory(error);
    if (*known) {
        *pmu = &meta->pmus.items[*known - 1];
        return ZS_OK;
    }
    if (meta->pmus.count == ZS_PERF_MAX_PMUS)
        return zs_fail(error, ZS_ERR_LIMIT, "there are more than %d PMUs", ZS_PERF_MAX_PMUS);
    struct zs_meta_pmu added = {.name = strdup(name), .type = ZS_PMU_TYPE_UNKNOWN};
    if (!added.name || !zs_vec_push(&meta->pmus, added)) {
        free(added.name);
        return zs_fail_memory(error);
    }
    *known = meta->pmus.count;
    *pmu = &meta->pmus.items[*known - 1];
    return ZS_OK;
}

int zs_meta_add_capability(struct zs_meta_pmu *pmu, const char *name, const char *value,
                           struct zs_error *error)
{
    if (pmu->capabilities.count == ZS_PERF_MAX_CAPABILITIES)
        return zs_fail(error, ZS_ERR_LIMIT, "a PMU has more than %d capabilities",
                       ZS_PERF_MAX_CAPABILITIES);
    struct zs_meta_capability capability = {strdup(name), strdup(value)};
    if (capability.name && capability.value && zs_vec_push(&pmu->capabilities, capability))
        return ZS_OK;
    free(capability.name);
    free(capability.value);
    return zs_fail_memory(error);
}

uint32_t zs_meta_event_of(const struct zs_meta *meta, const struct zs_record *record)
{
    if (meta->events.count <= 1)
        return meta->events.count ? 0 : ZS_NO_EVENT;
    uint64_t id = zs_record_event_id(&meta->events.items[0].attr, record);
    /* The records that describe the starting state have the id 0. */
    if (!id)
        return 0;
    const uint64_t *event = zs_map_find(&meta->event_of_id, id);
    return event ? (uint32_t)*event : ZS_NO_EVENT;
}

const struct zs_meta_pmu *zs_meta_pmu_of_type(const struct zs_meta *meta, uint32_t type)
{
    zs_vec_each (pmu, &meta->pmus)
        if (pmu->type == type)
            return pmu;
    return NULL;
}

const char *zs_meta_capability(const struct zs_meta_pmu *pmu, const char *name)
{
    zs_vec_each (capability, &pmu->capabilities)
        if (strcmp(capability->name, name) == 0)
            return capability->value;
    return NULL;
}

bool zs_meta_amd_cpu(const struct zs_meta *meta, unsigned *family, unsigned *model)
{
    const char *cpuid = meta->texts[ZS_META_CPUID];
    return cpuid && sscanf(cpuid, "AuthenticAMD,%4u,%4u", family, model) == 2;
}
