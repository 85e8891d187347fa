/* What the page draws a timeline from. A million slices as JSON would take seconds to read, so each
 * thread's are one string of numbers; tracks.js has the layout. */
#include "analysis/timeline.h"

#include "base/util.h"
#include "code/names.h"
#include "report/export/export.h"

#define MAX_SLICES 1250000

struct kind {
    enum zs_activity activity;
    uint32_t what;
    bool suspends; /* so that its slices are not whole calls */
};

struct packer {
    struct zs_map numbers; /* from a kind to its number, plus 1 */
    ZS_VEC(struct kind) kinds;
    ZS_VEC(char) text;
    bool out_of_memory;
};

static void put_char(struct packer *packer, char character)
{
    packer->out_of_memory |= !zs_vec_push(&packer->text, character);
}

static void put_number(struct packer *packer, uint64_t number)
{
    enum { BITS = 5, MORE = 1 << BITS };
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (; number >= MORE; number >>= BITS)
        put_char(packer, digits[MORE + number % MORE]);
    put_char(packer, digits[number]);
}

static uint64_t kind_of(struct packer *packer, const struct zs_timeline_slice *slice)
{
    uint64_t *number =
        zs_map_insert(&packer->numbers, (uint64_t)slice->activity << 32 | slice->what);
    if (number && !*number &&
        zs_vec_push(&packer->kinds, (struct kind){slice->activity, slice->what, false}))
        *number = packer->kinds.count;
    packer->out_of_memory |= !number || !*number;
    if (packer->out_of_memory)
        return 0;
    packer->kinds.items[*number - 1].suspends |= slice->leaving == ZS_LEAVE_SUSPENDED;
    return *number - 1;
}

static void add_threads(struct packer *packer, const struct zs_timeline *timeline,
                        const struct zs_trace_info *info, struct zs_result *result)
{
    static const struct zs_column columns[] = {
        {.key = "thread"}, {.key = "name"}, {.key = "slices"}};
    zs_result_table(result, "threads", NULL, columns, ZS_COUNT(columns));
    const struct zs_timeline_slice *slice = timeline->slices.items,
                                   *end = slice + timeline->slices.count;
    while (slice < end && !packer->out_of_memory) {
        uint32_t thread = slice->thread;
        packer->text.count = 0;
        for (uint64_t start = 0; slice < end && slice->thread == thread; start = slice++->start) {
            put_number(packer, kind_of(packer, slice));
            put_number(packer, slice->depth);
            put_number(packer, slice->start - start);
            put_number(packer, slice->length);
        }
        put_char(packer, '\0');
        if (!packer->out_of_memory)
            zs_result_row(result, zs_count(thread), zs_text(info->threads[thread].name),
                          zs_text(packer->text.items));
    }
    zs_result_close(result);
}

static void add_kinds(const struct packer *packer, struct zs_program *program,
                      struct zs_result *result)
{
    static const char *const styles[ZS_ACTIVITIES] = {[ZS_IN_SYSCALL] = "syscall",
                                                      [ZS_PREEMPTED] = "preempted",
                                                      [ZS_STOPPED] = "preempted",
                                                      [ZS_PAUSED] = "tracer"};
    static const struct zs_column columns[] = {{.key = "activity"},
                                               {.key = "id"},
                                               {.key = "name"},
                                               {.key = "module"},
                                               {.key = "suspends"}};
    zs_result_table(result, "kinds", NULL, columns, ZS_COUNT(columns));
    zs_vec_each (kind, &packer->kinds) {
        char text[ZS_ACTIVITY_NAME_SIZE];
        if (kind->activity == ZS_COMPUTING) {
            uint32_t module = zs_program_function(program, kind->what)->module;
            const char *full = zs_program_full_name(program, kind->what);
            char *folded = zs_name_fold(full);
            zs_result_row(
                result, zs_text("call"), zs_count(kind->what), zs_text(folded ? folded : full),
                zs_text(zs_program_module(program, module)->name), zs_count(kind->suspends));
            free(folded);
        } else {
            zs_result_row(result, zs_text(styles[kind->activity]), zs_null(),
                          zs_text(zs_activity_name(kind->activity, kind->what, text)), zs_null(),
                          zs_null());
        }
    }
    zs_result_close(result);
}

static int add_timeline(const struct zs_timeline *timeline, const struct zs_traces *traces,
                        struct zs_result *result, struct zs_error *error)
{
    struct packer packer = {0};
    zs_result_object(result, "page_timeline", NULL);
    zs_result_fact(result, "shortest", NULL, zs_count(timeline->shortest));
    add_threads(&packer, timeline, traces->all->info, result);
    add_kinds(&packer, traces->program, result);
    zs_result_close(result);
    zs_map_free(&packer.numbers);
    zs_vec_free(&packer.kinds);
    zs_vec_free(&packer.text);
    return packer.out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

int zs_export_timeline(const struct zs_traces *traces, struct zs_request *request,
                       struct zs_error *error)
{
    struct zs_query query = request->query;
    ZS_TRY(zs_recording_check_clock(traces->all, &query, "the timeline", error));
    query.wall = true;
    query.notes = NULL; /* the page says in place what was left out */
    struct zs_timeline timeline;
    int status = zs_timeline_build(&timeline, traces, &query, MAX_SLICES, error);
    if (status == ZS_OK && timeline.slices.count)
        status = add_timeline(&timeline, traces, request->result, error);
    zs_timeline_free(&timeline);
    return status;
}
