/* Writes the region's part of a capture as a trace of its own, with each visit marked as a call. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/trace.h"
#include "trace/builder.h"

struct copy {
    const struct zs_named_region *region;
    const struct zs_trace_info *info;
    struct zs_writer *writer;
    struct zs_builder *builder;
    uint32_t *modules; /* the new index plus one, by the old */

    bool entered;
    const struct zs_trace_insn *latest; /* if it was in the region */
    ZS_VEC(uint64_t) returns;           /* where calls out of the region will come back */
    unsigned handlers;                  /* that have interrupted the region */
};

static uint32_t module_of(struct copy *copy, uint32_t index)
{
    if (!copy->modules[index]) {
        const struct zs_trace_module *module = &copy->info->modules[index].module;
        struct zs_image *image = NULL;
        if (module->path[0] == '/')
            zs_image_open_recorded(module->path, &module->build_id, NULL, &image, NULL);
        copy->modules[index] = zs_writer_add_module(copy->writer, module, image) + 1;
    }
    return copy->modules[index] - 1;
}

static void set_entered(struct copy *copy, bool entered)
{
    if (copy->entered != entered)
        zs_builder_mark(copy->builder, 0, entered ? ZS_MARKER_ENTER : ZS_MARKER_LEAVE, 0);
    copy->entered = entered;
}

static void step_outside(struct copy *copy)
{
    const struct zs_trace_insn *latest = copy->latest;
    copy->latest = NULL;
    if (!latest)
        return;
    if (!zs_flow_is_call(latest->flow)) {
        if (copy->returns.count == 0 && copy->handlers == 0)
            set_entered(copy, false);
    } else if (!zs_vec_push(&copy->returns, latest->address + latest->length)) {
        zs_writer_fail_memory(copy->writer);
    }
}

static void step_inside(struct copy *copy, uint32_t id)
{
    const struct zs_trace_insn *stored = &copy->info->insns[id];
    if (!copy->latest && copy->returns.count > 0 &&
        copy->returns.items[copy->returns.count - 1] == stored->address)
        copy->returns.count--;
    copy->latest = stored;
    set_entered(copy, true);
    struct zs_insn insn = {
        .address = stored->address, .length = stored->length, .flow = stored->flow};
    memcpy(insn.bytes, zs_trace_insn_bytes(copy->info, id), insn.length);
    zs_builder_step(copy->builder, 0, module_of(copy, stored->module), &insn, NULL);
}

static void copy_marker(struct copy *copy, const struct zs_run *run)
{
    if (run->marker == ZS_MARKER_ENTER || run->marker == ZS_MARKER_LEAVE) {
        copy->latest = NULL;
        set_entered(copy, run->marker == ZS_MARKER_ENTER);
        return;
    }
    if (run->marker == ZS_MARKER_SIGNAL && copy->entered)
        copy->handlers++;
    else if (run->marker == ZS_MARKER_SIGRETURN && copy->handlers > 0)
        copy->handlers--;
    else if (run->marker != ZS_MARKER_GAP)
        return;
    copy->latest = NULL;
    zs_builder_mark(copy->builder, 0, run->marker, run->argument);
}

static int copy_history(struct copy *copy, const struct zs_reader *reader, struct zs_error *error)
{
    struct zs_cursor *cursor;
    ZS_TRY(zs_cursor_open(reader, 0, &cursor, error));
    zs_writer_add_thread(copy->writer, &copy->info->threads[0].thread);
    struct zs_run run;
    int status;
    while ((status = zs_cursor_next(cursor, &run, error)) > 0) {
        if (run.count == 0)
            copy_marker(copy, &run);
        for (uint32_t id = run.first; id < run.first + run.count; id++) {
            if (zs_region_has(copy->region, copy->info->insns[id].address))
                step_inside(copy, id);
            else
                step_outside(copy);
        }
    }
    zs_cursor_close(cursor);
    return status;
}

static int write_trace(const struct zs_trace *trace, int fd, const char *path,
                       struct zs_error *error)
{
    struct copy copy = {.region = &trace->region, .info = zs_reader_info(trace->reader)};
    struct zs_writer_options options = {.fd = fd, .name = path, .function = trace->region.name};
    ZS_TRY(zs_writer_open(&options, &copy.writer, error));
    zs_writer_begin(copy.writer, copy.info->backend);
    zs_writer_annotate(copy.writer,
                       &(struct zs_annotation){.kind = ZS_ANNOTATION_REGION,
                                               .values = {trace->region.base, trace->region.size}});
    for (size_t i = 0; i < copy.info->reason_count; i++)
        zs_writer_truncate(copy.writer, copy.info->reasons[i].name, "%s",
                           copy.info->reasons[i].text);
    copy.builder = zs_builder_new(copy.writer);
    copy.modules = calloc(copy.info->module_count + 1, sizeof *copy.modules);
    int status = copy.builder && copy.modules ? ZS_OK : zs_fail_memory(error);
    if (status == ZS_OK && copy.info->thread_count > 0)
        status = copy_history(&copy, trace->reader, error);
    zs_builder_delete(copy.builder);
    if (status == ZS_OK)
        status = zs_writer_finish(copy.writer, error);
    zs_writer_close(copy.writer);
    zs_vec_free(&copy.returns);
    free(copy.modules);
    return status;
}

/* `path` is the name for messages. */
static int write_file(const struct zs_trace *trace, const char *file, int flags, const char *path,
                      struct zs_error *error)
{
    int fd = open(file, flags | O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0)
        return zs_fail_errno(error, "cannot create %s", path);
    int status = write_trace(trace, fd, path, error);
    if (close(fd) != 0 && status == ZS_OK)
        status = zs_fail_errno(error, "cannot write %s", path);
    return status;
}

static int replace_file(const struct zs_trace *trace, const char *target, const char *path,
                        struct zs_error *error)
{
    char *partial;
    if (asprintf(&partial, "%s.%d.partial", target, gettid()) < 0)
        return zs_fail_memory(error);
    int status = write_file(trace, partial, O_CREAT | O_EXCL, path, error);
    if (status == ZS_OK && rename(partial, target) != 0)
        status = zs_fail_errno(error, "cannot create %s", path);
    if (status != ZS_OK)
        unlink(partial);
    free(partial);
    return status;
}

int zs_trace_save(const struct zs_trace *trace, const char *path, struct zs_error *error)
{
    struct stat existing;
    if (!trace || !path)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the trace or the path is NULL");
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return write_file(trace, path, 0, path, error);
    char *resolved = realpath(path, NULL);
    int status = replace_file(trace, resolved ? resolved : path, path, error);
    free(resolved);
    return status;
}
