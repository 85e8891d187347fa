/* Writes the trace of a backend that works inside this process. */
#ifndef ZS_API_LOCAL_H
#define ZS_API_LOCAL_H

#include "follow/modules.h"
#include "trace/builder.h"

/* Its one thread has the index 0. */
struct zs_local_trace {
    struct zs_writer *writer;
    struct zs_builder *builder;
    struct zs_memory memory;
    struct zs_modules modules;
    struct zs_loads loads;
    const struct zs_mapping *latest;
    uint32_t latest_module;
};

/* ZS_ERR_ARGUMENT unless this process may execute `address`. `name` is for the message. */
int zs_local_check_code(const char *name, uint64_t address, struct zs_error *error);

/* On failure, nothing is left to close. */
int zs_local_trace_open(struct zs_local_trace *trace, int fd, const char *backend, pid_t tid,
                        struct zs_error *error);
/* `context` is the trace. */
uint32_t zs_local_trace_module_of(void *context, uint64_t address);
/* Finishes the file if `status` is ZS_OK, and returns the first failure. */
int zs_local_trace_close(struct zs_local_trace *trace, int status, struct zs_error *error);

#endif
