#include "trace/builder.h"

#include <string.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/vec.h"

/* What tells one instruction from another. It has no padding. */
struct identity {
    uint64_t address;
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    uint8_t length;
};

/* The instructions of a thread since its last branch. */
struct pending {
    uint32_t module;
    ZS_VEC(struct zs_insn) insns;
    ZS_VEC(uint32_t) words; /* room for the record, then its values */
};

struct known_path {
    uint32_t first, module, count;
    size_t identities; /* where they start */
};

struct zs_builder {
    struct zs_writer *writer;
    bool memory;
    ZS_VEC(struct pending) threads;
    struct zs_map by_hash; /* an index into `paths`, plus one */
    ZS_VEC(struct known_path) paths;
    ZS_VEC(struct identity) identities;
    struct zs_access_plan plan;
};

struct zs_builder *zs_builder_new(struct zs_writer *writer)
{
    struct zs_builder *builder = calloc(1, sizeof *builder);
    if (builder) {
        builder->writer = writer;
        builder->memory = zs_writer_has_memory(writer);
    }
    return builder;
}

/* The id of the pending path's first instruction, or UINT32_MAX when out of memory. */
static uint32_t intern(struct zs_builder *builder, const struct pending *pending)
{
    size_t count = pending->insns.count, size = count * sizeof(struct identity);
    if (!zs_vec_reserve(&builder->identities, count))
        return UINT32_MAX;
    struct identity *wanted = builder->identities.items + builder->identities.count;
    for (size_t i = 0; i < count; i++) {
        const struct zs_insn *insn = &pending->insns.items[i];
        wanted[i] = (struct identity){.address = insn->address, .length = insn->length};
        memcpy(wanted[i].bytes, insn->bytes, insn->length);
    }
    uint64_t *index =
        zs_map_insert(&builder->by_hash, XXH3_64bits_withSeed(wanted, size, pending->module));
    if (!index)
        return UINT32_MAX;
    if (*index) {
        const struct known_path *known = &builder->paths.items[*index - 1];
        if (known->module == pending->module && known->count == count &&
            memcmp(builder->identities.items + known->identities, wanted, size) == 0)
            return known->first;
    }

    if (builder->memory)
        zs_access_plan_build_unshared(pending->insns.items, count, &builder->plan);
    uint32_t first = zs_writer_add_path(builder->writer, pending->module, pending->insns.items,
                                        count, builder->memory ? &builder->plan : NULL);
    struct known_path path = {.first = first,
                              .module = pending->module,
                              .count = (uint32_t)count,
                              .identities = builder->identities.count};
    if (!zs_vec_push(&builder->paths, path))
        return UINT32_MAX;
    builder->identities.count += count;
    *index = builder->paths.count;
    return first;
}

void zs_builder_flush(struct zs_builder *builder, uint32_t thread)
{
    if (thread >= builder->threads.count || builder->threads.items[thread].insns.count == 0)
        return;
    struct pending *pending = &builder->threads.items[thread];
    uint32_t first = intern(builder, pending);
    if (first == UINT32_MAX)
        zs_writer_fail_memory(builder->writer);
    pending->words.items[0] = first + (uint32_t)pending->insns.count - 1;
    zs_writer_append(builder->writer, thread, pending->words.items, pending->words.count);
    pending->insns.count = pending->words.count = 0;
}

void zs_builder_delete(struct zs_builder *builder)
{
    if (!builder)
        return;
    for (uint32_t thread = 0; thread < builder->threads.count; thread++) {
        zs_builder_flush(builder, thread);
        zs_vec_free(&builder->threads.items[thread].insns);
        zs_vec_free(&builder->threads.items[thread].words);
    }
    zs_vec_free(&builder->threads);
    zs_map_free(&builder->by_hash);
    zs_vec_free(&builder->paths);
    zs_vec_free(&builder->identities);
    free(builder);
}

static bool add_values(struct zs_builder *builder, struct pending *pending,
                       const struct zs_insn *insn, const uint64_t *values)
{
    zs_access_plan_build(insn, 1, &builder->plan);
    size_t count = builder->plan.values_through[0];
    for (size_t i = 0; i < count; i++)
        if (!zs_vec_push(&pending->words, (uint32_t)values[i]) ||
            !zs_vec_push(&pending->words, (uint32_t)(values[i] >> 32)))
            return false;
    return true;
}

static bool step(struct zs_builder *builder, uint32_t thread, uint32_t module,
                 const struct zs_insn *insn, const uint64_t *values)
{
    while (builder->threads.count <= thread)
        if (!zs_vec_push(&builder->threads, (struct pending){0}))
            return false;
    struct pending *pending = &builder->threads.items[thread];
    if (pending->insns.count > 0 &&
        (module != pending->module ||
         insn->address != zs_insn_end(&pending->insns.items[pending->insns.count - 1])))
        zs_builder_flush(builder, thread);

    pending->module = module;
    if ((pending->words.count == 0 && !zs_vec_push(&pending->words, 0)) ||
        !zs_vec_push(&pending->insns, *insn) ||
        (builder->memory && !add_values(builder, pending, insn, values)))
        return false;
    /* A system call may be the thread's last instruction, or its last for a long while. */
    if (insn->flow != ZS_FLOW_NEXT || pending->insns.count == ZS_PATH_MAX_INSNS)
        zs_builder_flush(builder, thread);
    return true;
}

void zs_builder_step(struct zs_builder *builder, uint32_t thread, uint32_t module,
                     const struct zs_insn *insn, const uint64_t *values)
{
    if (zs_writer_status(builder->writer, NULL) == ZS_OK &&
        !step(builder, thread, module, insn, values))
        zs_writer_fail_memory(builder->writer);
}

void zs_builder_mark(struct zs_builder *builder, uint32_t thread, enum zs_marker marker,
                     uint8_t argument)
{
    uint32_t word = zs_marker_word(marker, argument);
    zs_builder_flush(builder, thread);
    zs_writer_append(builder->writer, thread, &word, 1);
}
