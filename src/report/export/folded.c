/* Folded stacks: "main;parse;next 1234", a line for each stack that has a cost of its own. */
#include "report/export/export.h"

#include <inttypes.h>

#include "report/render/escape.h"
#include "report/render/render.h"

/* Code with no name is told apart by its module, as perf's scripts do it. */
static void write_frame(struct zs_sink *sink, struct zs_program *program, uint32_t number)
{
    const struct zs_function *function = zs_program_function(program, number);
    const char *module = zs_program_module(program, function->module)->name;
    if (function->size) {
        zs_escape_field(sink, zs_program_name(program, number), ";");
        return;
    }
    zs_sink_text(sink, *module == '[' ? "" : "[");
    zs_escape_field(sink, module, ";");
    zs_sink_text(sink, *module == '[' ? "" : "]");
}

static int write_tree(struct zs_sink *sink, const struct zs_profile *profile,
                      struct zs_error *error)
{
    const struct zs_calltree *tree = &profile->tree;
    struct zs_sink stack = {0};
    size_t ends[ZS_CALLTREE_MAX_DEPTH + 1] = {0};
    for (uint32_t at = ZS_CALLTREE_ROOT;
         !sink->failure && (at = zs_calltree_next(tree, at, true));) {
        const struct zs_call_node *node = &tree->nodes.items[at];
        stack.used = ends[node->depth - 1];
        zs_sink_text(&stack, node->depth > 1 ? ";" : "");
        write_frame(&stack, profile->program, node->function);
        ends[node->depth] = stack.used;
        if (node->own) {
            zs_sink_write(sink, stack.data, stack.used);
            zs_sink_format(sink, " %" PRIu64 "\n", node->own);
        }
    }
    if (tree->nodes.items[ZS_CALLTREE_ROOT].own)
        zs_sink_format(sink, "[unknown] %" PRIu64 "\n", tree->nodes.items[ZS_CALLTREE_ROOT].own);
    zs_sink_free(&stack);
    return zs_sink_flush(&stack, error);
}

int zs_export_folded(const struct zs_profile *profile, struct zs_request *request,
                     struct zs_error *error)
{
    struct zs_sink *sink = &request->result->sink;
    zs_result_begin(request->result, profile->evidence, NULL);
    if (profile->has_tree)
        return write_tree(sink, profile, error);
    zs_result_note(request->result, "there are no call stacks, so each function stands alone; "
                                    "sample with -g to record them");
    zs_vec_each (cost, &profile->functions) {
        write_frame(sink, profile->program, cost->function);
        zs_sink_format(sink, " %" PRIu64 "\n", cost->own);
    }
    return ZS_OK;
}
