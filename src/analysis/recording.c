#include "analysis/recording.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/wait.h>

#include "analysis/generated_names.h"
#include "analysis/program_private.h"
#include "base/search.h"
#include "base/util.h"

/* A file with no build id is the recorded one if it holds the code that ran. */
static void check_unidentified_files(const struct zs_recording *recording)
{
    const struct zs_trace_info *info = recording->info;
    bool has_any = false;
    for (uint32_t i = 0; i < info->module_count; i++)
        has_any |= !info->modules[i].module.build_id.size;
    for (uint32_t id = 0; has_any && id < info->insn_count; id++) {
        if (info->modules[info->insns[id].module].module.build_id.size)
            continue;
        uint32_t module = zs_recording_module(recording, id);
        struct zs_image *image = zs_program_image_quietly(recording->program, module);
        if (!image)
            continue;
        size_t size, length = info->insns[id].length;
        const uint8_t *bytes = zs_image_bytes_at(image, zs_recording_address(recording, id), &size);
        if (!bytes || size < length || memcmp(bytes, zs_trace_insn_bytes(info, id), length) != 0)
            zs_program_reject_image(recording->program, module);
    }
}

/* Paths come back to the same code again and again, so the latest answer for each part is kept. */
static void name_functions(struct zs_recording *recording)
{
    enum { PART_BYTES = 1024, ANSWERS = 2048 };
    struct answer {
        uint64_t start, end;
        uint32_t module, function;
    } answers[ANSWERS] = {{0}}, latest = {0};
    for (uint32_t id = 0; id < recording->info->insn_count; id++) {
        uint32_t module = zs_recording_module(recording, id);
        uint64_t address = zs_recording_address(recording, id);
        if (latest.module != module || address < latest.start || address >= latest.end) {
            struct answer *known = &answers[address / PART_BYTES % ANSWERS];
            if (known->module != module || address < known->start || address >= known->end) {
                *known = (struct answer){.start = address, .module = module};
                known->function =
                    zs_program_function_from(recording->program, module, address, &known->end);
            }
            latest = *known;
        }
        recording->functions[id] = latest.function;
    }
}

int zs_recording_join(struct zs_recording *recording, const char *name, struct zs_reader *reader,
                      struct zs_program *program, struct zs_error *error)
{
    const struct zs_trace_info *info = zs_reader_info(reader);
    *recording = (struct zs_recording){
        .name = name,
        .reader = reader,
        .info = info,
        .program = program,
        .modules = calloc((size_t)info->module_count + 1, sizeof *recording->modules),
        .functions = calloc((size_t)info->insn_count + 1, sizeof *recording->functions),
    };
    if (!recording->modules || !recording->functions)
        return zs_fail_memory(error);
    for (uint32_t i = 0; i < info->module_count; i++) {
        const struct zs_reader_module *stored = &info->modules[i];
        recording->modules[i] =
            zs_generated_names_exist(stored)
                ? zs_program_add_generated_module(program)
                : zs_program_add_module(program, stored->module.path, &stored->module.build_id);
        zs_program_lend_symbols(program, recording->modules[i], &stored->names);
    }
    program->traced_function = zs_program_intern(program, info->function);
    ZS_TRY(zs_generated_names_resolve(reader, program, recording->modules, program->query->notes,
                                      &recording->generated_modules, error));
    check_unidentified_files(recording);
    name_functions(recording);
    return zs_program_status(program, error);
}

void zs_recording_free(struct zs_recording *recording)
{
    zs_vec_free(&recording->ranges);
    zs_vec_free(&recording->suspended_ns);
    free(recording->modules);
    free(recording->functions);
    free(recording->generated_modules);
    recording->modules = recording->functions = recording->generated_modules = NULL;
}

uint64_t zs_recording_code_key(const struct zs_recording *recording, uint32_t id)
{
    const struct zs_module *module =
        zs_program_module(recording->program, zs_recording_module(recording, id));
    uint64_t address = zs_recording_address(recording, id);
    /* Generated code moves by whole pages, and may hold addresses that move too. */
    if (strcmp(module->path, "[anon]") == 0) {
        uint64_t shape = (uint64_t)recording->info->insns[id].length << CHAR_BIT |
                         *zs_trace_insn_bytes(recording->info, id);
        address = address % ZS_PAGE_SIZE + shape * ZS_PAGE_SIZE;
    }
    return zs_place_key(module->identity + 1, address);
}

const char *zs_recording_disassemble(const struct zs_recording *recording, uint32_t id,
                                     char text[ZS_DISASM_SIZE])
{
    zs_disasm(zs_trace_insn_bytes(recording->info, id), recording->info->insns[id].length,
              zs_recording_address(recording, id), text);
    return text;
}

static bool ends_before(const void *item, const void *key)
{
    const struct zs_thread_range *range = item, *place = key;
    return range->thread != place->thread ? range->thread < place->thread : range->end < place->end;
}

/* The index of the first range that reaches the position, or lies on a later thread. */
static size_t find_range(const struct zs_recording *recording, uint32_t thread, uint64_t position)
{
    struct zs_thread_range place = {.thread = thread, .end = position};
    return zs_vec_count_before(&recording->ranges, ends_before, &place);
}

bool zs_recording_keeps(const struct zs_recording *recording, const struct zs_query *query,
                        uint32_t thread, uint64_t position)
{
    if (!zs_query_has_thread(query, thread))
        return false;
    if (recording->ranges.count == 0)
        return !query->last ||
               recording->info->threads[thread].instructions - position < query->last;
    size_t index = find_range(recording, thread, position);
    const struct zs_thread_range *range = &recording->ranges.items[index];
    return index < recording->ranges.count && range->thread == thread && range->start < position;
}

uint64_t zs_recording_suspended_ns(const struct zs_recording *recording, uint32_t thread,
                                   uint64_t position)
{
    size_t index = find_range(recording, thread, position);
    if (index == recording->ranges.count)
        return 0;
    const struct zs_thread_range *range = &recording->ranges.items[index];
    return range->thread == thread && range->end == position ? recording->suspended_ns.items[index]
                                                             : 0;
}

int zs_recording_cursor(const struct zs_recording *recording, uint32_t thread, uint64_t last,
                        struct zs_cursor **cursor, struct zs_error *error)
{
    ZS_TRY(zs_cursor_open(recording->reader, thread, cursor, error));
    if (recording->ranges.count > 0) {
        size_t first = find_range(recording, thread, 0), end = find_range(recording, thread + 1, 0);
        zs_cursor_narrow(*cursor, recording->ranges.items + first, end - first);
        return ZS_OK;
    }
    uint64_t length = recording->info->threads[thread].instructions;
    int status = last && last < length ? zs_cursor_seek(*cursor, length - last, error) : ZS_OK;
    if (status < 0)
        zs_cursor_close(*cursor);
    return status;
}

int zs_recording_check_function(const struct zs_recording *recording, struct zs_error *error)
{
    const struct zs_query *query = zs_program_query(recording->program);
    uint32_t count = query->function && query->inlines ? recording->info->insn_count : 0;
    for (uint32_t id = 0; id < count; id++)
        if (zs_program_names_inlined_code(recording->program, zs_recording_module(recording, id),
                                          zs_recording_address(recording, id)))
            break;
    return zs_program_check_function(recording->program, error);
}

int zs_recording_exit_status(const struct zs_recording *recording)
{
    const struct zs_trace_info *info = recording->info;
    return info->has_exit && WIFEXITED(info->wait_status) ? WEXITSTATUS(info->wait_status) : -1;
}

int zs_recording_fatal_signal(const struct zs_recording *recording)
{
    const struct zs_trace_info *info = recording->info;
    if (info->has_exit)
        return WIFSIGNALED(info->wait_status) ? WTERMSIG(info->wait_status) : 0;
    return info->crash_count ? info->crashes[info->crash_count - 1].signal : 0;
}

static void report_reasons(const struct zs_recording *recording, const struct zs_query *query,
                           bool name_file)
{
    const struct zs_trace_info *info = recording->info;
    for (size_t i = 0; query->notes && i < info->reason_count; i++)
        zs_note_incomplete(query->notes, "%s: %s%s%s", info->reasons[i].name,
                           name_file ? recording->name : "", name_file ? ": " : "",
                           info->reasons[i].text);
}

static void note_fast_calls(struct zs_notes *notes, const uint64_t *values)
{
    zs_note(notes,
            "only calls slower than %g ms were kept; %s others ran %s instructions in %.3f ms",
            (double)values[ZS_FAST_THRESHOLD_NS] / 1e6, zs_grouped(values[ZS_FAST_CALLS]),
            zs_grouped(values[ZS_FAST_INSTRUCTIONS]), (double)values[ZS_FAST_WALL_NS] / 1e6);
    if (values[ZS_FAST_KEPT_CALLS])
        zs_note(notes,
                "%s calls were kept before they proved slow, because they were suspended, crashed "
                "or grew too large to hold",
                zs_grouped(values[ZS_FAST_KEPT_CALLS]));
}

/* What the trace leaves out because it was asked to. */
static void note_selection(const struct zs_trace_info *info, struct zs_notes *notes)
{
    for (size_t i = 0; i < info->annotation_count; i++) {
        const struct zs_annotation *annotation = &info->annotations[i];
        if (annotation->kind == ZS_ANNOTATION_NOTE)
            zs_note(notes, "%s", annotation->text);
        if (annotation->kind == ZS_ANNOTATION_FAST_CALLS)
            note_fast_calls(notes, annotation->values);
    }
}

static bool has_map(const struct zs_recording *recording, uint32_t id)
{
    return zs_generated_names_exist(&recording->info->modules[recording->info->insns[id].module]);
}

static bool is_gap(const struct zs_recording *recording, uint32_t id)
{
    return has_map(recording, id) &&
           !zs_program_function(recording->program, recording->functions[id])->size;
}

/* Whatever the filters keep, since they would drop just the code that has lost its name. */
static int weigh_gaps_in_maps(const struct zs_recording *recording, const struct zs_query *query,
                              struct zs_error *error)
{
    uint32_t count = recording->generated_modules ? recording->info->insn_count : 0, first = 0;
    while (first < count && !is_gap(recording, first))
        first++;
    if (first == count || !query->notes)
        return ZS_OK;
    struct zs_tally_options options = {query->thread, query->last, query->progress,
                                       .without_edges = true};
    struct zs_tally tally = {0};
    ZS_TRY(zs_tally_count(recording->reader, &options, &tally, error));
    uint64_t nameless = 0, all = 0;
    for (uint32_t id = 0; id < count; id++) {
        all += has_map(recording, id) ? tally.counts[id] : 0;
        nameless += is_gap(recording, id) ? tally.counts[id] : 0;
    }
    zs_tally_free(&tally);
    zs_generated_names_note_gaps(nameless, all, "instructions", query->notes);
    return ZS_OK;
}

static bool has_module(const struct zs_recording *recording, uint32_t module)
{
    for (uint32_t i = 0; i < recording->info->module_count; i++)
        if (recording->modules[i] == module)
            return true;
    return false;
}

/* Counts by address mean nothing across two builds. */
static int check_same_builds(const struct zs_recording *earlier, const struct zs_recording *later,
                             struct zs_error *error)
{
    for (uint32_t i = 0; i < later->info->module_count; i++) {
        const struct zs_module *ours = zs_program_module(later->program, later->modules[i]);
        if (ours->path[0] != '/' || !ours->selected || has_module(earlier, later->modules[i]))
            continue;
        for (uint32_t j = 0; j < earlier->info->module_count; j++) {
            const struct zs_module *theirs = zs_program_module(later->program, earlier->modules[j]);
            if (theirs->name != ours->name || !theirs->selected ||
                zs_build_id_equal(&theirs->build_id, &ours->build_id))
                continue;
            zs_error_set(
                error, ZS_ERR_FORMAT,
                "cannot merge or match %s and %s: they ran different builds of %s (the build ids "
                "differ)",
                earlier->name, later->name, ours->name);
            zs_error_advise(error, "record both with one build, or choose another --module");
            return ZS_ERR_FORMAT;
        }
    }
    return ZS_OK;
}

static int open_one(struct zs_traces *traces, const struct zs_query *query,
                    const struct zs_input *input, struct zs_error *error)
{
    struct zs_reader *reader;
    ZS_TRY(zs_reader_open_fd(input->fd, input->name, &reader, error));
    struct zs_recording *recording = &traces->all[traces->count++];
    ZS_TRY(zs_recording_join(recording, input->name, reader, traces->program, error));
    const struct zs_trace_info *info = recording->info;
    if (query->thread != ZS_ALL_THREADS && query->thread >= info->thread_count) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "%s has no thread %" PRIu32, input->name,
                     query->thread);
        zs_error_advise(error, "it has %" PRIu32 ", counted from 0", info->thread_count);
        return ZS_ERR_NOT_FOUND;
    }
    for (const struct zs_recording *earlier = traces->all; earlier < recording; earlier++)
        ZS_TRY(check_same_builds(earlier, recording, error));
    traces->truncated |= info->truncated;
    note_selection(info, query->notes);
    report_reasons(recording, query, query->names_inputs || query->input_count > 1);
    return weigh_gaps_in_maps(recording, query, error);
}

int zs_traces_open(struct zs_traces *traces, const struct zs_query *query, struct zs_error *error)
{
    *traces = (struct zs_traces){.program = zs_program_new(query),
                                 .all = calloc(query->input_count, sizeof *traces->all)};
    if (!traces->program || !traces->all)
        return zs_fail_memory(error);
    for (size_t i = 0; i < query->input_count; i++)
        ZS_TRY(open_one(traces, query, &query->inputs[i], error));
    return zs_program_check_module(traces->program, error);
}

void zs_traces_close(struct zs_traces *traces)
{
    for (size_t i = 0; i < traces->count; i++) {
        zs_recording_free(&traces->all[i]);
        zs_reader_close(traces->all[i].reader);
    }
    free(traces->all);
    zs_program_delete(traces->program);
    *traces = (struct zs_traces){0};
}
