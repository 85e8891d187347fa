#include "trace/builder.h"

#include "base/vec.h"

/* The instructions of a thread since its last branch. */
struct pending {
    uint32_t module;
    ZS_VEC(struct zs_insn) insns;
    ZS_VEC(uint32_t) words; /* room for the record, then its values */
};

struct zs_builder {
    struct zs_writer *writer;
    bool memory;
    ZS_VEC(struct pending) threads;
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

void zs_builder_flush(struct zs_builder *builder, uint32_t thread)
{
    if (thread >= builder->threads.count || builder->threads.items[thread].insns.count == 0)
        return;
    struct pending *pending = &builder->threads.items[thread];
    struct zs_writer_path path = {
        .insns = pending->insns.items, .count = pending->insns.count, .module = pending->module};
    if (builder->memory) {
        zs_access_plan_build_unshared(path.insns, path.count, &builder->plan);
        path.plan = &builder->plan;
    }
    uint32_t first = zs_writer_intern_path(builder->writer, &path);
    if (first == ZS_NO_ID) {
        pending->words.items[0] = zs_marker_word(ZS_MARKER_GAP, 0);
        pending->words.count = 1;
    } else {
        pending->words.items[0] = first + (uint32_t)path.count - 1;
    }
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
    if (insn->flow != ZS_FLOW_NEXT || pending->insns.count == ZS_PLAN_MAX_INSNS)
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

void zs_builder_add_event(struct zs_builder *builder, uint32_t thread, enum zs_event_kind kind,
                          const uint64_t *values, unsigned count)
{
    zs_builder_flush(builder, thread);
    zs_writer_add_event(builder->writer, thread, kind, values, count);
}
