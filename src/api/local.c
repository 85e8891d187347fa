#include "api/local.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Unlike its memory, a process can read its own mappings even when it is not dumpable. */
static int read_mappings(struct zs_memory *memory, struct zs_error *error)
{
    static const char path[] = "/proc/thread-self/maps";
    *memory = (struct zs_memory){.mem_fd = -1, .maps_fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (memory->maps_fd < 0)
        return zs_fail_errno(error, "cannot open %s", path);
    return zs_memory_refresh(memory, error);
}

int zs_local_check_code(const char *name, uint64_t address, struct zs_error *error)
{
    struct zs_memory memory;
    int status = read_mappings(&memory, error);
    const struct zs_mapping *mapping = zs_memory_mapping_at(&memory, address);
    if (status == ZS_OK && !(mapping && mapping->executable)) {
        status =
            zs_fail(error, ZS_ERR_ARGUMENT, "region '%s' starts at 0x%" PRIx64 ", which is not %s",
                    name, address, mapping ? "executable" : "mapped");
        zs_error_advise(error, "give the address of code that is mapped with PROT_EXEC");
    }
    zs_memory_close(&memory);
    return status;
}

int zs_local_trace_open(struct zs_local_trace *trace, int fd, const char *backend, pid_t tid,
                        struct zs_error *error)
{
    *trace = (struct zs_local_trace){0};
    struct zs_writer_options options = {.fd = fd, .name = "the trace", .nameless = true};
    ZS_TRY(zs_writer_open(&options, &trace->writer, error));
    trace->modules.writer = trace->writer;
    trace->builder = zs_builder_new(trace->writer);
    int status = read_mappings(&trace->memory, error);
    if (status == ZS_OK && !trace->builder)
        status = zs_fail_memory(error);
    if (status != ZS_OK)
        return zs_local_trace_close(trace, status, error);
    zs_writer_begin(trace->writer, backend);
    zs_writer_add_thread(trace->writer, &(struct zs_trace_thread){.pid = getpid(), .tid = tid});
    return ZS_OK;
}

uint32_t zs_local_trace_module_of(void *context, uint64_t address)
{
    static const struct zs_mapping unmapped = {.path = ""};
    struct zs_local_trace *trace = context;
    const struct zs_mapping *mapping = zs_memory_mapping_at(&trace->memory, address);
    mapping = mapping ? mapping : &unmapped;
    if (mapping == trace->latest)
        return trace->latest_module;
    struct zs_loaded_module loaded = {0};
    if (!zs_modules_load(&trace->modules, &trace->loads, &trace->memory, getpid(), mapping,
                         &loaded))
        zs_writer_fail_memory(trace->writer);
    trace->latest = mapping;
    return trace->latest_module = loaded.index;
}

int zs_local_trace_close(struct zs_local_trace *trace, int status, struct zs_error *error)
{
    zs_builder_delete(trace->builder);
    if (status == ZS_OK)
        status = zs_writer_finish(trace->writer, error);
    zs_writer_close(trace->writer);
    zs_vec_free(&trace->loads.all);
    zs_modules_free(&trace->modules);
    zs_memory_close(&trace->memory);
    return status;
}
