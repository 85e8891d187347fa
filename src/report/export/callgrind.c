/* The callgrind profile format, as valgrind's manual gives it. Names are always written as
 * "(number) name" and later as "(number)", which also protects a name that starts with "(". */
#include "report/export/export.h"

#include <inttypes.h>
#include <limits.h>

#include "base/util.h"
#include "report/render/escape.h"
#include "report/render/render.h"

#define NO_FILE "???"

struct call {
    uint32_t caller, callee;
    uint64_t site, count, cost;
};

struct writer {
    const struct zs_profile *profile;
    struct zs_program *program;
    struct zs_sink *sink;
    struct zs_map objects, files, functions; /* the numbers that names have been given */
    const char *file;                        /* that of the last cost line */
    bool out_of_memory;
};

static void write_name(struct writer *writer, const char *field, struct zs_map *numbers,
                       uint64_t key, const char *name)
{
    uint64_t *number = zs_map_insert(numbers, key);
    if (!number) {
        writer->out_of_memory = true;
        return;
    }
    bool is_new = !*number;
    if (is_new)
        *number = numbers->count;
    zs_sink_format(writer->sink, "%s=(%" PRIu64 ")%s", field, *number, is_new ? " " : "");
    zs_escape_line(writer->sink, is_new ? name : "");
    zs_sink_byte(writer->sink, '\n');
}

static void write_file(struct writer *writer, const char *field, const char *file)
{
    write_name(writer, field, &writer->files, (uintptr_t)file, file ? file : NO_FILE);
}

/* Names the function, or with `called` the target of a call. Returns where it starts. */
static struct zs_source_frame write_function(struct writer *writer, uint32_t number, bool called)
{
    const struct zs_function *function = zs_program_function(writer->program, number);
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count =
        zs_program_frames_at(writer->program, function->module, function->address, frames);
    struct zs_source_frame entry = function->size ? frames[count - 1] : (struct zs_source_frame){0};
    const struct zs_module *module = zs_program_module(writer->program, function->module);
    write_name(writer, called ? "cob" : "ob", &writer->objects, function->module, module->path);
    /* callgrind_annotate shortens a path under its directory in "fl" but not in "cfi", and then
     * sees two functions. */
    if (!called || entry.file != writer->file)
        write_file(writer, called ? "cfi" : "fl", entry.file);
    /* callgrind_annotate would add up the nameless code of all modules if it had one name. */
    char nameless[NAME_MAX + sizeof "[unknown] in "];
    snprintf(nameless, sizeof nameless, "[unknown] in %s", module->name);
    write_name(writer, called ? "cfn" : "fn", &writer->functions, number,
               function->size ? zs_program_full_name(writer->program, number) : nameless);
    if (!called)
        writer->file = entry.file;
    return entry;
}

/* callgrind_annotate takes a change of file for another function, which would split a function's
 * cost. So code inlined from elsewhere is charged to the line in the function's file that led to
 * it. */
static uint32_t line_in_file(struct writer *writer, uint32_t module, uint64_t address)
{
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = zs_program_frames_at(writer->program, module, address, frames);
    for (size_t i = 0; i < count; i++)
        if (frames[i].file == writer->file)
            return frames[i].line;
    return 0;
}

static void write_own_costs(struct writer *writer, const struct zs_function_cost *cost)
{
    zs_sink_byte(writer->sink, '\n');
    write_function(writer, cost->function, false);
    for (size_t i = 0; i < cost->site_count; i++) {
        const struct zs_site *site = &writer->profile->sites.items[cost->first_site + i];
        if (site->count)
            zs_sink_format(writer->sink, "0x%" PRIx64 " %" PRIu32 " %" PRIu64 "\n", site->address,
                           line_in_file(writer, site->module, site->address), site->count);
    }
}

static void write_call(struct writer *writer, const struct call *call)
{
    uint32_t module = zs_program_function(writer->program, call->caller)->module;
    uint32_t line = call->site ? line_in_file(writer, module, call->site) : 0;
    struct zs_source_frame entry = write_function(writer, call->callee, true);
    /* Readers take the cost of no calls for the caller's own, and a survey counts none. */
    zs_sink_format(writer->sink, "calls=%" PRIu64 " 0x%" PRIx64 " %" PRIu32 "\n",
                   ZS_MAX(call->count, 1),
                   zs_program_function(writer->program, call->callee)->address, entry.line);
    zs_sink_format(writer->sink, "0x%" PRIx64 " %" PRIu32 " %" PRIu64 "\n", call->site, line,
                   call->cost);
}

static int compare_calls(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    return a->caller != b->caller   ? ZS_COMPARE(a->caller, b->caller)
           : a->callee != b->callee ? ZS_COMPARE(a->callee, b->callee)
                                    : ZS_COMPARE(a->site, b->site);
}

/* Readers add up the calls to a function for its inclusive cost, so a call made while the callee
 * is already on the stack must add nothing. */
static bool is_reentry(const struct zs_calltree *tree, const struct zs_call_node *node)
{
    for (uint32_t at = node->parent; at != ZS_CALLTREE_ROOT; at = tree->nodes.items[at].parent)
        if (tree->nodes.items[at].function == node->function)
            return true;
    return false;
}

static void write_calls(struct writer *writer, const struct zs_calltree *tree)
{
    ZS_VEC(struct call) calls = {0};
    for (size_t i = 1; i < tree->nodes.count; i++) {
        const struct zs_call_node *node = &tree->nodes.items[i];
        struct call call = {tree->nodes.items[node->parent].function, node->function, node->site,
                            node->calls, is_reentry(tree, node) ? 0 : node->inclusive};
        if (node->parent != ZS_CALLTREE_ROOT)
            writer->out_of_memory |= !zs_vec_push(&calls, call);
    }
    zs_vec_sort(&calls, compare_calls);
    for (size_t i = 0; i < calls.count;) {
        struct call sum = calls.items[i];
        if (i == 0 || calls.items[i - 1].caller != sum.caller) {
            zs_sink_byte(writer->sink, '\n');
            write_function(writer, sum.caller, false);
        }
        while (++i < calls.count && compare_calls(&calls.items[i], &sum) == 0) {
            sum.count += calls.items[i].count;
            sum.cost += calls.items[i].cost;
        }
        write_call(writer, &sum);
    }
    zs_vec_free(&calls);
}

int zs_export_callgrind(const struct zs_profile *profile, struct zs_request *request,
                        struct zs_error *error)
{
    struct zs_result *result = request->result;
    struct writer writer = {.profile = profile, .program = profile->program, .sink = &result->sink};
    bool exact = profile->evidence == ZS_EVIDENCE_EXACT;
    zs_result_begin(result, profile->evidence, NULL);
    zs_sink_text(writer.sink,
                 "# callgrind format\nversion: 1\ncreator: zenscope " ZS_VERSION_STRING "\n");
    zs_render_preamble(result, "desc: ");
    if (!exact)
        zs_sink_text(writer.sink, "desc: Calls: not counted; each is given as 1\n");
    zs_sink_format(writer.sink, "positions: instr line\nevents: %s\nsummary: %" PRIu64 "\n",
                   request->query.wall ? "Nanoseconds"
                   : exact             ? "Ir"
                                       : "Samples",
                   profile->total);
    zs_vec_each (cost, &profile->functions)
        write_own_costs(&writer, cost);
    if (profile->has_tree)
        write_calls(&writer, &profile->tree);
    zs_sink_format(writer.sink, "\ntotals: %" PRIu64 "\n", profile->total);
    zs_map_free(&writer.objects);
    zs_map_free(&writer.files);
    zs_map_free(&writer.functions);
    return writer.out_of_memory ? zs_fail_memory(error) : ZS_OK;
}
