#include "follow/generated_code.h"

#include "base/util.h"
#include "process/generated.h"

/* Under the stepper, which tells of no changes, equal paths get new ids this often. */
#define JITDUMP_EPOCH_NS UINT64_C(100000000)

struct checkpoint {
    uint32_t next_id;
    uint64_t time, map_size;
};

/* The writer owns it, since the names must outlast the process. */
struct zs_runtime {
    struct zs_writer_namer namer; /* first, so that its callbacks find the rest */
    struct zs_writer *writer;
    struct zs_generated files;
    ZS_VEC(struct checkpoint) checkpoints;
    uint64_t epoch;
};

static void add_checkpoint(struct zs_runtime *runtime, uint32_t next_id)
{
    struct checkpoint now = {next_id, zs_now_ns(), zs_generated_map_size(&runtime->files)};
    struct checkpoint *last = runtime->checkpoints.items + runtime->checkpoints.count - 1;
    bool is_timed = runtime->files.jitdump;
    if (now.map_size != last->map_size ||
        (is_timed && now.time / JITDUMP_EPOCH_NS != last->time / JITDUMP_EPOCH_NS))
        runtime->epoch++;
    else if (!is_timed)
        return;
    if (last->next_id == next_id)
        *last = now;
    else if (!zs_vec_push(&runtime->checkpoints, now))
        zs_writer_fail_memory(runtime->writer);
}

static uint64_t before_path(struct zs_writer_namer *namer, uint32_t next_id)
{
    struct zs_runtime *runtime = (struct zs_runtime *)namer;
    add_checkpoint(runtime, next_id);
    return runtime->epoch;
}

static void delete_runtime(struct zs_writer_namer *namer)
{
    struct zs_runtime *runtime = (struct zs_runtime *)namer;
    zs_generated_close(&runtime->files);
    zs_vec_free(&runtime->checkpoints);
    zs_symtab_free(&namer->names.table);
    free(runtime);
}

static struct zs_runtime *new_runtime(struct zs_writer *writer, pid_t pid)
{
    struct zs_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return NULL;
    runtime->namer = (struct zs_writer_namer){.before_path = before_path, .delete = delete_runtime};
    runtime->writer = writer;
    runtime->files = zs_generated_open(pid, 0);
    if (zs_vec_push(&runtime->checkpoints, (struct checkpoint){0}) &&
        zs_writer_add_namer(writer, &runtime->namer))
        return runtime;
    delete_runtime(&runtime->namer);
    return NULL;
}

bool zs_generated_code_add(struct zs_generated_code *code, struct zs_writer *writer,
                           uint32_t module, const struct zs_memory *memory, pid_t pid)
{
    if (!code->runtime && !(code->runtime = new_runtime(writer, pid)))
        return false;
    zs_vec_each (mapping, &memory->mappings)
        zs_generated_offer(&code->runtime->files, mapping);
    zs_writer_name_module(writer, module, &code->runtime->namer);
    return true;
}

bool zs_generated_code_inherit(struct zs_generated_code *child, pid_t pid,
                               const struct zs_generated_code *parent)
{
    struct zs_runtime *elder = parent->runtime;
    if (!elder)
        return true;
    if (!child->runtime && !(child->runtime = new_runtime(elder->writer, pid)))
        return false;
    uint32_t next_id = zs_writer_next_id(elder->writer);
    add_checkpoint(elder, next_id);
    child->runtime->namer.names.parent = &elder->namer.names;
    child->runtime->namer.names.forked_at = next_id;
    return true;
}

bool zs_generated_code_note_change(struct zs_generated_code *code)
{
    struct zs_runtime *runtime = code->runtime;
    if (!runtime || !(runtime->files.jitdump || zs_generated_map_size(&runtime->files)))
        return false;
    runtime->epoch++;
    return true;
}

static int oldest_first(const void *left, const void *right)
{
    return ZS_COMPARE(((const struct zs_symbol *)left)->since,
                      ((const struct zs_symbol *)right)->since);
}

/* Turns each `since` from a time or a size into an id. Of late names, the last is to be found. */
static bool date_by_ids(struct zs_runtime *runtime, bool is_timed)
{
    struct zs_symtab *table = &runtime->namer.names.table;
    const struct checkpoint *at = runtime->checkpoints.items;
    const struct checkpoint *end = at + runtime->checkpoints.count;
    uint32_t order = 0;
    zs_vec_sort(&table->symbols, oldest_first);
    zs_vec_each (symbol, &table->symbols) {
        while (at < end && (is_timed ? at->time : at->map_size) < symbol->since)
            at++;
        order++;
        symbol->since = at < end ? zs_name_since(at->next_id, order)
                                 : zs_name_since(ZS_NAMED_LATE, UINT32_MAX - order);
    }
    table->indexed = 0;
    return zs_symtab_index(table);
}

void zs_generated_code_end(struct zs_generated_code *code)
{
    struct zs_runtime *runtime = code->runtime;
    if (!runtime)
        return;
    /* Names that cannot be read are no reason to lose the trace. A report says that it has none. */
    bool is_timed;
    struct zs_symtab *table = &runtime->namer.names.table;
    if (zs_generated_read(&runtime->files, table, &is_timed, NULL) != ZS_OK ||
        !date_by_ids(runtime, is_timed))
        zs_symtab_free(table);
    zs_generated_close(&runtime->files);
    zs_vec_free(&runtime->checkpoints);
    runtime->namer.before_path = NULL;
    code->runtime = NULL;
}
