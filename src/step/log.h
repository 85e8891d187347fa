/* The instructions that a thread has stepped. Adding is async-signal-safe. A zeroed one is empty.
 *
 * Decoded instructions sit in a small cache, and most entries are just a slot of it. */
#ifndef ZS_STEP_LOG_H
#define ZS_STEP_LOG_H

#include "trace/builder.h"

#define ZS_STEP_LOG_SLOTS 1024

struct zs_step_output {
    struct zs_writer *writer;
    struct zs_builder *builder;
    uint32_t thread;
    uint32_t (*module_of)(void *context, uint64_t address);
    void *context;
};

struct zs_step_log {
    uint8_t *bytes;
    size_t used, capacity;
    bool full; /* no more memory was to be had */
    struct zs_insn slots[ZS_STEP_LOG_SLOTS];
};

/* Decodes the instruction at `address`, of which `size` bytes can be read. */
enum zs_decode zs_step_log_decode(const struct zs_step_log *log, uint64_t address, size_t size,
                                  struct zs_insn *insn);
void zs_step_log_add(struct zs_step_log *log, const struct zs_insn *insn);
void zs_step_log_mark(struct zs_step_log *log, enum zs_marker marker, uint8_t argument);
/* Nothing can be added afterwards. */
void zs_step_log_write(struct zs_step_log *log, const struct zs_step_output *output);
void zs_step_log_free(struct zs_step_log *log);

#endif
