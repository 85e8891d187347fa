#include "report/view/edges.h"

#include "analysis/trace_profile.h"
#include "base/util.h"
#include "report/view/views.h"

enum { ROWS_FOR_PEOPLE = 30 };

struct zs_value zs_misprediction_rate(uint64_t mispredicted, uint64_t judged)
{
    return judged ? zs_percent(100.0 * (double)mispredicted / (double)judged, 1) : zs_null();
}

static int most_taken_first(const void *left, const void *right)
{
    const struct zs_edge *a = left, *b = right;
    if (a->count != b->count)
        return ZS_COMPARE(b->count, a->count);
    return a->from != b->from ? ZS_COMPARE(a->from, b->from) : ZS_COMPARE(a->to, b->to);
}

void zs_profile_show_edges(struct zs_profile *profile, const struct zs_request *request)
{
    bool sampled = profile->evidence == ZS_EVIDENCE_SAMPLED;
    const struct zs_column columns[] = {
        {.key = "from_module"},
        {.key = "from"},
        {.key = "to_module"},
        {.key = "to"},
        {.key = "count"},
        {sampled ? "mispredicted" : NULL, sampled ? NULL : ZS_HIDDEN},
        {sampled ? "mispredicted_percent" : NULL, sampled ? "rate" : ZS_HIDDEN},
        {.key = "from_function"},
        {.key = "to_function"},
    };
    struct zs_program *program = profile->program;
    zs_vec_sort(&profile->edges, most_taken_first);
    zs_result_table(request->result, "edges", NULL, columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(request, profile->edges.count, ROWS_FOR_PEOPLE);
    for (const struct zs_edge *edge = profile->edges.items; rows--; edge++)
        zs_result_row(
            request->result, zs_text(zs_program_module_name(program, edge->from_function)),
            zs_address(edge->from), zs_text(zs_program_module_name(program, edge->to_function)),
            zs_address(edge->to), zs_count(edge->count),
            edge->judged ? zs_count(edge->mispredicted) : zs_null(),
            zs_misprediction_rate(edge->mispredicted, edge->judged),
            zs_text(zs_program_name(program, edge->from_function)),
            zs_text(zs_program_name(program, edge->to_function)));
    zs_result_close(request->result);
}

int zs_view_edges(const struct zs_traces *traces, struct zs_request *request,
                  struct zs_error *error)
{
    struct zs_profile profile;
    int status = zs_traces_profile(traces, &request->query, ZS_PROFILE_EDGES, &profile, error);
    if (status == ZS_OK) {
        zs_result_begin(request->result, ZS_EVIDENCE_EXACT, "Edges");
        zs_profile_show_edges(&profile, request);
    }
    zs_profile_free(&profile);
    return status;
}
