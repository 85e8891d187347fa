#include "api/replay.h"

#include <string.h>

#include "analysis/trace_profile.h"
#include "trace/clock.h"

static int name_functions(struct zs_replay *replay, struct zs_error *error)
{
    struct zs_program *program = replay->traces.program;
    uint32_t count = zs_program_function_count(program);
    if (!(replay->functions = calloc(count, sizeof *replay->functions)))
        return zs_fail_memory(error);
    for (uint32_t i = 0; i < count; i++) {
        const struct zs_function *function = zs_program_function(program, i);
        replay->functions[i] = (struct zs_replay_function){
            .number = i,
            .name = zs_program_full_name(program, i),
            .symbol = function->symbol,
            .module = zs_program_module(program, function->module)->path,
            .address = function->address,
        };
    }
    return zs_program_status(program, error);
}

static int summarize(struct zs_replay *replay, struct zs_error *error)
{
    const struct zs_recording *recording = replay->traces.all;
    const struct zs_trace_info *info = recording->info;
    /* Nothing that comes later is noted. */
    replay->query.notes = NULL;
    ZS_TRY(zs_notes_status(&replay->notes, error));
    if (!zs_vec_push(&replay->notes.reasons, NULL))
        return zs_fail_memory(error);
    replay->summary = (struct zs_replay_summary){
        .backend = info->backend,
        .command = info->command,
        .function = info->function,
        .truncated = info->truncated,
        .reasons = (const char *const *)replay->notes.reasons.items,
        .instructions = info->instructions,
        .threads = info->thread_count,
        .functions = zs_program_function_count(recording->program),
        .signal = zs_recording_fatal_signal(recording),
        .exit_status = zs_recording_exit_status(recording),
        .has_times = zs_trace_clock_of(info).exists,
        .has_accesses = info->memory,
    };
    return ZS_OK;
}

static int load(struct zs_replay *replay, const char *path, const char *symfs,
                struct zs_error *error)
{
    replay->path = strdup(path);
    replay->symfs = symfs ? strdup(symfs) : NULL;
    if (!replay->path || (symfs && !replay->symfs))
        return zs_fail_memory(error);
    ZS_TRY(zs_input_open(replay->path, &replay->input, error));
    if (replay->input.kind != ZS_INPUT_TRACE)
        return zs_fail(error, ZS_ERR_FORMAT, "%s is %s, not a trace", replay->input.name,
                       replay->input.kind == ZS_INPUT_SURVEY ? "a perf.data file" : "JSON");
    replay->query = (struct zs_query){.inputs = &replay->input,
                                      .input_count = 1,
                                      .symfs = replay->symfs,
                                      .thread = ZS_ALL_THREADS,
                                      .notes = &replay->notes};
    ZS_TRY(zs_traces_open(&replay->traces, &replay->query, error));
    ZS_TRY(name_functions(replay, error));
    return summarize(replay, error);
}

int zs_replay_open(const char *path, const char *symfs, struct zs_replay **result,
                   struct zs_error *error)
{
    if (!path || !result)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the path or the result is NULL");
    struct zs_replay *replay = calloc(1, sizeof *replay);
    if (!replay)
        return zs_fail_memory(error);
    replay->input.fd = -1;
    int status = load(replay, path, symfs, error);
    if (status == ZS_OK)
        *result = replay;
    else
        zs_replay_close(replay);
    return status;
}

void zs_replay_close(struct zs_replay *replay)
{
    if (!replay)
        return;
    zs_stacks_delete(replay->stacks);
    zs_traces_close(&replay->traces);
    zs_input_close(&replay->input);
    zs_notes_free(&replay->notes);
    free(replay->instructions);
    free(replay->ranked);
    free(replay->functions);
    free(replay->symfs);
    free(replay->path);
    free(replay);
}

const struct zs_replay_summary *zs_replay_summarize(const struct zs_replay *replay)
{
    return replay ? &replay->summary : NULL;
}

static int rank_functions(struct zs_replay *replay, const struct zs_profile *profile,
                          struct zs_error *error)
{
    if (!(replay->ranked = calloc(profile->functions.count + 1, sizeof *replay->ranked)))
        return zs_fail_memory(error);
    for (size_t i = 0; i < profile->functions.count; i++) {
        struct zs_replay_function *function =
            &replay->functions[profile->functions.items[i].function];
        function->instructions = profile->functions.items[i].own;
        replay->ranked[i] = function;
    }
    return ZS_OK;
}

int zs_replay_profile(struct zs_replay *replay, const struct zs_replay_function *const **functions,
                      struct zs_error *error)
{
    if (!replay || !functions)
        return zs_fail(error, ZS_ERR_ARGUMENT, "the replay or the result is NULL");
    if (!replay->ranked) {
        struct zs_profile profile;
        int status = zs_traces_profile(&replay->traces, &replay->query, 0, &profile, error);
        if (status == ZS_OK)
            status = rank_functions(replay, &profile, error);
        zs_profile_free(&profile);
        ZS_TRY(status);
    }
    *functions = replay->ranked;
    return ZS_OK;
}

uint32_t zs_replay_locate(struct zs_replay *replay, const struct zs_replay_instruction *instruction,
                          const char **file)
{
    struct zs_source_frame frame = {0};
    if (replay && instruction) {
        struct zs_program *program = replay->traces.program;
        uint32_t module = zs_program_function(program, instruction->function->number)->module;
        frame = zs_program_line_at(program, module, instruction->address);
    }
    if (file)
        *file = frame.file;
    return frame.line;
}
