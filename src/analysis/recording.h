/* An open trace, joined to the program that names its code. */
#ifndef ZS_ANALYSIS_RECORDING_H
#define ZS_ANALYSIS_RECORDING_H

#include "analysis/program.h"
#include "code/disasm.h"
#include "trace/replay.h"

struct zs_recording {
    const char *name;
    struct zs_reader *reader;
    const struct zs_trace_info *info;
    struct zs_program *program;  /* borrowed */
    uint32_t *modules;           /* the program's number for each module of the trace */
    uint32_t *functions;         /* by instruction id */
    uint32_t *generated_modules; /* by id, in place of `modules`, if generated code has names */
    /* If there are any, cursors visit only these. By thread, then position. */
    ZS_VEC(struct zs_thread_range) ranges;
    ZS_VEC(uint64_t) suspended_ns; /* after each of those, until its call goes on */
};

/* Joins a reader, which stays the caller's. */
int zs_recording_join(struct zs_recording *recording, const char *name, struct zs_reader *reader,
                      struct zs_program *program, struct zs_error *error);
void zs_recording_free(struct zs_recording *recording);

static inline uint32_t zs_recording_module(const struct zs_recording *recording, uint32_t id)
{
    if (recording->generated_modules)
        return recording->generated_modules[id];
    return recording->modules[recording->info->insns[id].module];
}

/* As objdump shows it. */
static inline uint64_t zs_recording_address(const struct zs_recording *recording, uint32_t id)
{
    const struct zs_trace_insn *insn = &recording->info->insns[id];
    return insn->address - recording->info->modules[insn->module].module.bias;
}

/* Equal for one instruction in any run of the program, wherever it was loaded; never 0. */
uint64_t zs_recording_code_key(const struct zs_recording *recording, uint32_t id);

/* Returns `text`. */
const char *zs_recording_disassemble(const struct zs_recording *recording, uint32_t id,
                                     char text[ZS_DISASM_SIZE]);

/* Opens a cursor at the start of the thread's last `last` instructions, or of all if that is 0. */
int zs_recording_cursor(const struct zs_recording *recording, uint32_t thread, uint64_t last,
                        struct zs_cursor **cursor, struct zs_error *error);

/* Whether the instruction before `position` passes the query's --thread, --last and --call. */
bool zs_recording_keeps(const struct zs_recording *recording, const struct zs_query *query,
                        uint32_t thread, uint64_t position);

/* For how long the chosen call was suspended at `position`; 0 if it was not. */
uint64_t zs_recording_suspended_ns(const struct zs_recording *recording, uint32_t thread,
                                   uint64_t position);

/* A copy without the ranges, which is not to be freed. */
static inline struct zs_recording zs_recording_whole(const struct zs_recording *recording)
{
    struct zs_recording whole = *recording;
    whole.ranges.count = 0;
    return whole;
}

/* As zs_program_check_function(), for a view that has yet to meet the code and keeps inlined
 * copies. */
int zs_recording_check_function(const struct zs_recording *recording, struct zs_error *error);

/* The status with which the traced program exited, or -1. */
int zs_recording_exit_status(const struct zs_recording *recording);
/* The signal that killed the traced program, or 0. */
int zs_recording_fatal_signal(const struct zs_recording *recording);

/* The traces of one query, over one program. */
struct zs_traces {
    struct zs_program *program;
    struct zs_recording *all;
    size_t count;
    bool truncated;
};

/* Marks the result incomplete where a trace is, checks --thread and --module, and refuses traces of
 * different builds of one file. Close them even if this fails. */
int zs_traces_open(struct zs_traces *traces, const struct zs_query *query, struct zs_error *error);
void zs_traces_close(struct zs_traces *traces);

#endif
