/* The memory view of a trace, by object. */
#include "analysis/memory_facts.h"
#include "analysis/object_costs.h"
#include "base/util.h"
#include "report/view/calibration.h"
#include "report/view/views.h"

enum { ROWS_FOR_PEOPLE = 20 };

static const char *name_of(const struct zs_object *object, struct zs_program *program,
                           struct zs_intern *texts)
{
    const char *name = zs_object_name(object, program, texts);
    if (!name || object->kind != ZS_OBJECT_LOCAL_STORAGE || !object->symbol)
        return name;
    return zs_intern_format(texts, "%s (%s)", name, zs_program_spell(program, object->symbol));
}

static void show(struct zs_object_costs *costs, const struct zs_recording *recording,
                 const struct zs_request *request)
{
    static const struct zs_column columns[] = {{"reads", NULL},
                                               {"writes", NULL},
                                               {"l1_misses", "L1 misses"},
                                               {"l2_misses", "L2 misses"},
                                               {"l3_misses", "L3 misses"},
                                               {"prefetched", NULL},
                                               {"page_walks", ZS_HIDDEN},
                                               {"blocks", NULL},
                                               {"bytes", "size"},
                                               {"address", NULL},
                                               {"kind", NULL},
                                               {"allocated_at", NULL},
                                               {"object", NULL},
                                               {"stack", ZS_HIDDEN}};
    struct zs_program *program = recording->program;
    size_t count = zs_request_rows(request, costs->all.count, ROWS_FOR_PEOPLE);
    zs_result_table(request->result, "objects", NULL, columns, ZS_COUNT(columns));
    for (const struct zs_object_cost *cost = costs->all.items; count > 0; cost++, count--) {
        const struct zs_object *object = &cost->object;
        zs_result_row(
            request->result, zs_count(cost->reads), zs_count(cost->writes),
            zs_count(cost->misses[ZS_L1]), zs_count(cost->misses[ZS_L2]),
            zs_count(cost->misses[ZS_L3]), zs_count(cost->prefetched), zs_count(cost->page_walks),
            object->stack ? zs_count(cost->blocks) : zs_null(),
            cost->bytes ? zs_bytes(cost->bytes) : zs_null(),
            object->kind ? zs_address(object->base) : zs_null(),
            zs_text(zs_object_kind_names[object->kind]),
            zs_text(zs_object_allocated_at(object, recording->program)),
            zs_text(name_of(object, program, &costs->stacks.texts)),
            object->stack ? zs_text(zs_stack_table_text(&costs->stacks, program, object->stack))
                          : zs_null());
    }
    zs_result_close(request->result);
}

int zs_view_objects(const struct zs_traces *traces, struct zs_request *request,
                    struct zs_error *error)
{
    struct zs_calibration calibration;
    struct zs_object_costs costs;
    ZS_TRY(zs_recording_need_memory(traces->all, error));
    ZS_TRY(zs_recording_check_function(traces->all, error));
    ZS_TRY(zs_calibration_get(&calibration, false, request->query.progress, error));
    int status =
        zs_object_costs_count(traces->all, &request->query, &calibration.machine, &costs, error);
    if (status == ZS_OK) {
        zs_result_begin(request->result, ZS_EVIDENCE_MODELLED,
                        "Accesses and cache misses by object");
        show(&costs, traces->all, request);
        zs_calibration_summary(request->result, &calibration);
        zs_result_note(request->result,
                       "reads, writes and sizes are exact; misses come from a model in "
                       "which no thread disturbs another's caches");
        if (!costs.saw_allocator)
            zs_result_note(
                request->result,
                "no allocator that is known by name ran, so heap memory has plain addresses");
        zs_recording_note_unseen(traces->all, &request->query, false);
    }
    zs_object_costs_free(&costs);
    return status;
}
