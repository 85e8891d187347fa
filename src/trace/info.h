/* What an open trace says of itself, and the instructions that its records refer to. */
#ifndef ZS_TRACE_INFO_H
#define ZS_TRACE_INFO_H

#include "trace/types.h"

struct zs_trace_reason {
    const char *name; /* a stable word, such as "limit" */
    const char *text;
};

struct zs_trace_cpu {
    char vendor[13], brand[49];
    uint32_t signature; /* CPUID leaf 1, eax */
};

struct zs_reader_module {
    struct zs_trace_module module;
    struct zs_symtab names; /* the functions that ran, by address as objdump shows it */
};

/* Where a module was in one address space. Each fork and exec makes a space. Space 0 stands for
 * none in particular, and has every module at its own bias. */
struct zs_trace_load {
    uint32_t space, module;
    uint64_t bias;
};

struct zs_reader_thread {
    struct zs_trace_thread thread;
    const char *name; /* its latest, or "" */
    uint32_t last_space;
    uint64_t instructions; /* in the file; a position counts from the first of these */
    uint64_t dropped;      /* instructions before those, which a ring let go */
    uint64_t calls;        /* ZS_MARKER_ENTER markers in the file */
};

/* The same address has several ids if several paths pass through it, and other bytes if the code
 * was rewritten. The end of a path need not have run. A reader numbers the ids afresh. */
struct zs_trace_insn {
    /* At run time in the first process that loaded the module; see zs_reader_bias() for the others.
     * Less the module's bias, it is what objdump shows. */
    uint64_t address;
    uint32_t first; /* the id at which its path starts */
    uint32_t module;
    uint32_t code; /* its bytes start here in zs_trace_info.code */
    uint8_t length;
    uint8_t flow; /* enum zs_flow */
};

struct zs_defined_path {
    uint32_t stored_first, first; /* as the chunks number its ids, and as the reader does */
    uint32_t count;
};

/* Everything here belongs to the reader. */
struct zs_trace_info {
    uint32_t version;
    uint64_t file_bytes, chunks;
    const char *backend;
    const char *function;       /* or NULL */
    const char *const *command; /* never NULL; ends with NULL */
    struct zs_trace_cpu cpu;
    bool memory;
    uint64_t ring_bytes;

    bool truncated; /* there is a reason */
    const struct zs_trace_reason *reasons;
    size_t reason_count;
    bool has_exit;
    int wait_status;
    const struct zs_trace_crash *crashes; /* in order of time; thread and module are valid */
    size_t crash_count;
    const struct zs_trace_crash *faults; /* likewise; those that are `is_handled` */
    size_t fault_count;

    uint64_t instructions, calls; /* summed over the threads */
    const struct zs_reader_thread *threads;
    uint32_t thread_count;
    const struct zs_reader_module *modules;
    uint32_t module_count;
    const struct zs_annotation *annotations; /* in the order in which they were added */
    size_t annotation_count;
    const struct zs_trace_insn *insns; /* by id */
    uint32_t insn_count;
    const struct zs_defined_path *paths; /* in the order in which the tracer met them */
    size_t path_count;
    const uint8_t *code;
};

static inline const uint8_t *zs_trace_insn_bytes(const struct zs_trace_info *info, uint32_t id)
{
    return info->code + info->insns[id].code;
}

#endif
