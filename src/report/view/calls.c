/* The call tree, as indented C. */
#include <string.h>

#include "base/util.h"
#include "report/view/views.h"
#include "report/view/wording.h"

enum {
    CALLS_FOR_PEOPLE = 120,
    /* When not all fit, a call in or from the program counts for this many in a library. */
    PROGRAM_WEIGHT = 1000,
    SMALLEST_LIBRARY_PERCENT = 5,
    LINE_SIZE = 8192,
};

struct printer {
    const struct zs_profile *profile;
    const struct zs_call_node *nodes;
    struct zs_result *result;
    bool *shown; /* by node */
};

struct candidate {
    double merit;
    uint32_t node;
};

static int best_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->merit != b->merit ? ZS_COMPARE(b->merit, a->merit) : ZS_COMPARE(a->node, b->node);
}

/* How likely it is that the user wrote a function. A static program holds its libraries too. */
enum origin { ORIGIN_LIBRARY, ORIGIN_PROGRAM, ORIGIN_SOURCE };

/* Fills `origins` by function, and returns the highest. */
static uint8_t find_origins(const struct zs_profile *profile, uint8_t *origins)
{
    uint8_t highest = ORIGIN_PROGRAM;
    for (uint32_t i = 0; i < zs_program_function_count(profile->program); i++) {
        const struct zs_function *function = zs_program_function(profile->program, i);
        if (zs_program_module(profile->program, function->module)->is_library)
            continue;
        bool has_lines =
            zs_program_has_lines(profile->program, function->module, function->address);
        origins[i] = has_lines ? ORIGIN_SOURCE : ORIGIN_PROGRAM;
        highest = ZS_MAX(highest, origins[i]);
    }
    return highest;
}

/* The dynamic loader looks a function up on its first call, which is none of the program's doing.
 */
static bool is_binder(const struct printer *printer, uint32_t node)
{
    const struct zs_program *program = printer->profile->program;
    return strcmp(zs_program_function(program, printer->nodes[node].function)->symbol,
                  "_dl_fixup") == 0;
}

/* Shows `node` with the calls that lead to it, if they fit. Returns how many that adds. */
static size_t reveal(const struct printer *printer, uint32_t node, size_t room)
{
    size_t hidden = 0;
    for (uint32_t at = node; !printer->shown[at]; at = printer->nodes[at].parent)
        hidden++;
    if (hidden > room)
        return 0;
    for (uint32_t at = node; !printer->shown[at]; at = printer->nodes[at].parent)
        printer->shown[at] = true;
    return hidden;
}

/* With --top, the costliest calls. By default, the program's own before the libraries' insides. */
static bool choose_calls(const struct printer *printer, const struct zs_request *request)
{
    const struct zs_calltree *tree = &printer->profile->tree;
    size_t calls = tree->nodes.count - 1;
    size_t room = zs_request_row_limit(request, CALLS_FOR_PEOPLE);
    memset(printer->shown, room >= calls, tree->nodes.count);
    printer->shown[ZS_CALLTREE_ROOT] = true;
    if (room >= calls)
        return true;
    struct candidate *candidates = calloc(calls, sizeof *candidates);
    uint8_t *origins = calloc(zs_program_function_count(printer->profile->program), 1);
    if (!candidates || !origins) {
        free(candidates);
        free(origins);
        return false;
    }
    uint8_t own = request->top ? UINT8_MAX : find_origins(printer->profile, origins);
    size_t count = 0, shown = 0;
    for (uint32_t i = 1; i <= calls; i++) {
        double share =
            100.0 * (double)printer->nodes[i].inclusive / (double)printer->nodes->inclusive;
        bool favoured = origins[printer->nodes[i].function] == own ||
                        origins[printer->nodes[printer->nodes[i].parent].function] == own;
        if (favoured || request->top || request->query.module || share >= SMALLEST_LIBRARY_PERCENT)
            candidates[count++] = (struct candidate){favoured ? share * PROGRAM_WEIGHT : share, i};
    }
    qsort(candidates, count, sizeof *candidates, best_first);
    for (size_t i = 0; i < count && shown < room; i++)
        shown += reveal(printer, candidates[i].node, room - shown);
    free(candidates);
    free(origins);
    if (!request->top)
        zs_result_note(request->result,
                       "showing %zu of %zu calls; --top N shows more, and --function NAME one part",
                       shown, calls);
    return true;
}

static void hide_binding(const struct printer *printer)
{
    for (size_t i = 1; i < printer->profile->tree.nodes.count; i++) {
        uint32_t parent = printer->nodes[i].parent;
        printer->shown[i] &= printer->shown[parent] && !is_binder(printer, parent);
    }
}

static void add_remark(char *line, const char *remark)
{
    size_t used = strlen(line);
    snprintf(line + used, LINE_SIZE - used, "%s%s", strstr(line, "  // ") ? ", " : "  // ", remark);
}

static void add_remarks(char *line, const struct zs_call_node *node)
{
    char name[ZS_SIGNAL_NAME_SIZE], remark[ZS_VALUE_TEXT_SIZE * 2];
    if (node->kind == ZS_CALL_INLINED)
        add_remark(line, "inlined");
    if (node->kind == ZS_CALL_TAIL)
        add_remark(line, "tail call");
    if (node->kind == ZS_CALL_RESUMED && node->depth > 1)
        add_remark(line, "resumed");
    if (node->kind == ZS_CALL_SIGNAL) {
        snprintf(remark, sizeof remark, "handles %s", zs_signal_name(node->signal, name));
        add_remark(line, remark);
    }
    if (node->recursions) {
        snprintf(remark, sizeof remark, "+%s recursive", zs_spell(zs_count(node->recursions)));
        add_remark(line, remark);
    }
    if (node->unwound) {
        snprintf(remark, sizeof remark, "%s unwound", zs_spell(zs_count(node->unwound)));
        add_remark(line, node->unwound == node->calls + node->recursions ? "unwound" : remark);
    }
}

static bool has_shown_child(const struct printer *printer, uint32_t node)
{
    for (uint32_t at = printer->nodes[node].first_child; at; at = printer->nodes[at].next_sibling)
        if (printer->shown[at])
            return true;
    return false;
}

static void show_call(const struct printer *printer, uint32_t index)
{
    static const char *const kinds[] = {"call", "tail", "signal", "resumed", "inlined"};
    const struct zs_call_node *node = &printer->nodes[index];
    struct zs_program *program = printer->profile->program;
    const char *name = zs_program_name(program, node->function);
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "%.8000s%s%s", name, strchr(name, '(') ? "" : "()",
             has_shown_child(printer, index) ? " {"
             : node->first_child             ? " { ... }"
                                             : ";");
    add_remarks(line, node);
    if (is_binder(printer, index))
        add_remark(line, "lazy binding");
    zs_result_row(printer->result, zs_integer(node->depth - 1), zs_text(name),
                  zs_text(zs_program_module_name(program, node->function)),
                  zs_count(node->inclusive), zs_count(node->own),
                  node->kind == ZS_CALL_INLINED ? zs_null() : zs_count(node->calls),
                  zs_count(node->recursions), zs_count(node->unwound), zs_text(kinds[node->kind]),
                  zs_indented(node->depth - 1U, zs_text(line)));
}

static void show_punctuation(const struct printer *printer, size_t depth, struct zs_value inclusive,
                             const char *text)
{
    const struct zs_value blank = zs_text("");
    zs_result_row(printer->result, blank, blank, blank, inclusive, blank, blank, blank, blank,
                  blank, zs_indented(depth, zs_toned(ZS_TONE_DIM, zs_text(text))));
}

/* Accounts for the calls that were left out, and closes the brace. */
static void end_call(const struct printer *printer, uint32_t node)
{
    if (!zs_result_for_people(printer->result) || !has_shown_child(printer, node))
        return;
    uint64_t cost = 0;
    size_t hidden = 0, depth = printer->nodes[node].depth;
    for (uint32_t at = printer->nodes[node].first_child; at; at = printer->nodes[at].next_sibling) {
        hidden += !printer->shown[at];
        cost += printer->shown[at] ? 0 : printer->nodes[at].inclusive;
    }
    char text[ZS_VALUE_TEXT_SIZE];
    snprintf(text, sizeof text, "// and %zu more", hidden);
    if (hidden)
        show_punctuation(printer, depth, zs_toned(ZS_TONE_DIM, zs_count(cost)), text);
    if (node != ZS_CALLTREE_ROOT)
        show_punctuation(printer, depth - 1, zs_text(""), "}");
}

static void show_tree(const struct printer *printer)
{
    const struct zs_calltree *tree = &printer->profile->tree;
    uint32_t open = ZS_CALLTREE_ROOT;
    for (uint32_t at = 0; (at = zs_calltree_next(tree, at, printer->shown[at]));) {
        if (!printer->shown[at])
            continue;
        for (; open != printer->nodes[at].parent; open = printer->nodes[open].parent)
            end_call(printer, open);
        show_call(printer, at);
        open = at;
    }
    for (; open != ZS_CALLTREE_ROOT; open = printer->nodes[open].parent)
        end_call(printer, open);
    end_call(printer, ZS_CALLTREE_ROOT);
}

int zs_view_calls(const struct zs_profile *profile, struct zs_request *request,
                  struct zs_error *error)
{
    if (!profile->has_tree) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "the recording has no call stacks");
        zs_error_advise(error, "record it with `zenscope sample -g`");
        return ZS_ERR_NOT_FOUND;
    }
    bool exact = profile->evidence == ZS_EVIDENCE_EXACT;
    const struct zs_column columns[] = {
        {"depth", ZS_HIDDEN},
        {"function", ZS_HIDDEN},
        {"module", ZS_HIDDEN},
        {.key = "inclusive"},
        {.key = "own"},
        {exact ? "calls" : NULL, exact ? NULL : ZS_HIDDEN},
        {exact ? "recursions" : NULL, ZS_HIDDEN},
        {exact ? "unwound" : NULL, ZS_HIDDEN},
        {exact ? "kind" : NULL, ZS_HIDDEN},
        {NULL, "function"},
    };
    struct printer printer = {profile, profile->tree.nodes.items, request->result,
                              calloc(profile->tree.nodes.count, sizeof(bool))};
    if (!printer.shown || !choose_calls(&printer, request)) {
        free(printer.shown);
        return zs_fail_memory(error);
    }
    if (!request->top && zs_result_for_people(request->result))
        hide_binding(&printer);
    zs_result_begin(request->result, profile->evidence, "Calls");
    zs_result_fact(request->result, profile->unit, NULL, zs_count(printer.nodes->inclusive));
    zs_result_table(request->result, "calls", NULL, columns, ZS_COUNT(columns));
    show_tree(&printer);
    zs_result_close(request->result);
    free(printer.shown);
    return ZS_OK;
}
