#include "report/view/diff_calls.h"

#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "report/view/stack_value.h"

enum { ROWS_FOR_PEOPLE = 10, NAMES_FOR_PEOPLE = 20, FRAMES_FOR_PEOPLE = 8, TEXT_SIZE = 1024 };

static const char *const side_names[] = {"before", "after"};

struct shower {
    struct zs_partings *partings;
    struct zs_program *program;
    struct zs_request *request;
    struct zs_result *result;
};

static const struct zs_spot *spot_at(const struct shower *shower, uint32_t spot)
{
    return &shower->partings->code.spots.items[spot];
}

static struct zs_source_frame frame_at(const struct shower *shower, uint32_t number)
{
    const struct zs_spot *spot = spot_at(shower, number);
    if (number < ZS_FIRST_SPOT)
        return (struct zs_source_frame){0};
    uint32_t module = zs_program_function(shower->program, spot->function)->module;
    return zs_program_line_at(shower->program, module, spot->address);
}

/* "parse at parse.c:12", or "parse at app+0x11d4"; NULL for no instruction. */
static const char *describe_spot(const struct shower *shower, uint32_t number, char text[TEXT_SIZE])
{
    const struct zs_spot *spot = spot_at(shower, number);
    if (number < ZS_FIRST_SPOT)
        return number == ZS_BETWEEN_CALLS ? "the next call" : NULL;
    struct zs_source_frame frame = frame_at(shower, number);
    const char *name = zs_program_spell(shower->program, frame.function);
    const char *place = zs_program_place(shower->program, &frame);
    if (place)
        snprintf(text, TEXT_SIZE, "%s at %s", name, place);
    else
        snprintf(text, TEXT_SIZE, "%s at %s+0x%" PRIx64, name,
                 zs_program_module_name(shower->program, spot->function), spot->address);
    return text;
}

static const char *source_of(const struct shower *shower, uint32_t spot)
{
    struct zs_source_frame frame = frame_at(shower, spot);
    uint32_t module = zs_program_function(shower->program, spot_at(shower, spot)->function)->module;
    return zs_program_statement(shower->program, module, &frame);
}

static const char *kind_of(const struct zs_parting *parting)
{
    if (parting->rejoin == ZS_NO_SPOT)
        return "end";
    return zs_parting_has_calls(parting) ? "calls" : "branch";
}

static struct zs_value name_if(const struct shower *shower, bool known, uint32_t function)
{
    return zs_text(known ? zs_program_name(shower->program, function) : NULL);
}

#define WAY_COLUMNS(side)                                                                          \
    {.key = side "_position"}, {.key = side "_instructions"}, {.key = side "_next"},               \
        {.key = side "_calls"},                                                                    \
    {                                                                                              \
        .key = side "_only"                                                                        \
    }
#define WAY_CELLS(way, text)                                                                       \
    zs_count((way).position), zs_count((way).instructions),                                        \
        zs_text(describe_spot(shower, (way).first_spot, text)),                                    \
        name_if(shower, (way).has_called, (way).first_call),                                       \
        name_if(shower, (way).first_lone != ZS_UNKNOWN, (way).first_lone)

static void show_row(const struct shower *shower, const struct zs_parting_row *row)
{
    const struct zs_parting *parting = &row->first;
    const struct zs_spot *spot = spot_at(shower, parting->spot);
    struct zs_source_frame frame = frame_at(shower, parting->spot);
    bool has_place = parting->spot >= ZS_FIRST_SPOT;
    char texts[3][TEXT_SIZE];
    zs_result_row(
        shower->result, zs_text(kind_of(parting)), zs_integer(parting->thread),
        zs_count(row->count),
        zs_text(zs_stack_table_text(&shower->partings->stacks, shower->program, row->stack)),
        name_if(shower, has_place, spot->function),
        zs_text(has_place ? zs_program_module_name(shower->program, spot->function) : NULL),
        has_place ? zs_address(spot->address) : zs_null(), zs_text(frame.file),
        frame.file ? zs_integer(frame.line) : zs_null(), WAY_CELLS(parting->sides[0], texts[0]),
        WAY_CELLS(parting->sides[1], texts[1]),
        zs_text(describe_spot(shower, parting->rejoin, texts[2])));
}

static void show_table(const struct shower *shower)
{
    static const struct zs_column columns[] = {
        {.key = "kind"},     {.key = "thread"},     {.key = "count"},     {.key = "stack"},
        {.key = "function"}, {.key = "module"},     {.key = "address"},   {.key = "file"},
        {.key = "line"},     WAY_COLUMNS("before"), WAY_COLUMNS("after"), {.key = "rejoin"}};
    zs_result_table(shower->result, "divergences", NULL, columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(shower->request, shower->partings->rows.count, ROWS_FOR_PEOPLE);
    for (size_t i = 0; i < rows; i++)
        show_row(shower, &shower->partings->rows.items[i]);
    zs_result_close(shower->result);
}

static void tell_way(const struct shower *shower, size_t side, const struct zs_way *way)
{
    char place[TEXT_SIZE], calls[TEXT_SIZE] = "", text[3 * TEXT_SIZE];
    if (way->has_called)
        snprintf(calls, sizeof calls, ", calls %s",
                 zs_program_name(shower->program, way->first_call));
    size_t used = strlen(calls);
    if (way->first_lone != ZS_UNKNOWN && way->first_lone != way->first_call)
        snprintf(calls + used, sizeof calls - used, " and comes to %s",
                 zs_program_name(shower->program, way->first_lone));
    if (way->first_spot == ZS_NO_SPOT)
        strcpy(text, "has ended");
    else if (!way->instructions)
        strcpy(text, "goes straight on");
    else
        snprintf(text, sizeof text, "goes to %s%s (%s instruction%s)",
                 describe_spot(shower, way->first_spot, place), calls,
                 zs_grouped(way->instructions), way->instructions == 1 ? "" : "s");
    zs_result_fact(shower->result, NULL, side_names[side], zs_text(text));
}

static const char *innermost_frames(const char *stack, char text[TEXT_SIZE])
{
    const char *start = zs_stack_inner_end(stack, FRAMES_FOR_PEOPLE);
    if (!start)
        return stack;
    snprintf(text, TEXT_SIZE, "...%s", start);
    return text;
}

static void tell_row(const struct shower *shower, const struct zs_parting_row *row)
{
    struct zs_result *result = shower->result;
    const struct zs_parting *parting = &row->first;
    char place[TEXT_SIZE], title[2 * TEXT_SIZE];
    const char *where = describe_spot(shower, parting->spot, place);
    snprintf(title, sizeof title, "Thread %" PRIu32 " parts %s%s", parting->thread,
             parting->spot >= ZS_FIRST_SPOT ? "in " : "at ", where ? where : "its start");
    zs_result_object(result, NULL, title);
    const char *source = source_of(shower, parting->spot);
    const char *stack = zs_stack_table_text(&shower->partings->stacks, shower->program, row->stack);
    if (!shower->request->full_names)
        stack = innermost_frames(stack, place);
    zs_result_fact(result, NULL, *source ? "source" : ZS_HIDDEN, zs_text(source));
    zs_result_fact(result, NULL, *stack ? "stack" : ZS_HIDDEN, zs_text(stack));
    tell_way(shower, 0, &parting->sides[0]);
    tell_way(shower, 1, &parting->sides[1]);
    const char *rejoin = describe_spot(shower, parting->rejoin, place);
    zs_result_fact(result, NULL, "rejoin", zs_text(rejoin ? rejoin : "never"));
    zs_result_fact(result, NULL, row->count > 1 ? "times" : ZS_HIDDEN, zs_count(row->count));
    zs_result_close(result);
}

/* Which rows people get when not all fit. */
enum weight { WEIGHT_DECISIVE, WEIGHT_CALLS, WEIGHT_BRANCH, WEIGHTS };

static enum weight weight_of(const struct zs_parting *parting)
{
    if (zs_parting_is_decisive(parting))
        return WEIGHT_DECISIVE;
    return zs_parting_has_calls(parting) ? WEIGHT_CALLS : WEIGHT_BRANCH;
}

static void tell_rows(const struct shower *shower)
{
    const struct zs_partings *partings = shower->partings;
    size_t room = zs_request_rows(shower->request, partings->rows.count, ROWS_FOR_PEOPLE);
    if (room < partings->rows.count)
        zs_result_note(shower->result, "the places that lead to a function that only one run has "
                                       "come first, then others that change calls");
    bool all_fit = room == partings->rows.count;
    for (enum weight weight = 0; weight < WEIGHTS; weight++) {
        zs_vec_each (row, &partings->rows) {
            if (room && (all_fit || weight_of(&row->first) == weight)) {
                tell_row(shower, row);
                room--;
            }
        }
    }
}

static void show_only(const struct shower *shower, size_t side)
{
    static const char *const keys[] = {"only_before", "only_after"};
    static const char *const labels[] = {"Ran only before", "Ran only after"};
    size_t count = shower->partings->only[side].count;
    bool for_people = zs_result_for_people(shower->result);
    size_t shown =
        for_people ? ZS_MIN(count, zs_request_row_limit(shower->request, NAMES_FOR_PEOPLE)) : count;
    zs_result_list(shower->result, keys[side], count ? labels[side] : ZS_HIDDEN);
    for (size_t i = 0; i < shown; i++)
        zs_result_fact(shower->result, NULL, NULL,
                       name_if(shower, true, shower->partings->only[side].items[i]));
    if (shown < count)
        zs_result_line(shower->result, ZS_TONE_DIM, "and %zu more", count - shown);
    zs_result_close(shower->result);
}

void zs_partings_show(struct zs_partings *partings, struct zs_request *request)
{
    const struct zs_traces *traces = partings->code.traces;
    struct zs_result *result = request->result;
    const struct shower shower = {partings, traces->program, request, result};
    zs_result_fact(result, "places", "places where they part", zs_count(partings->rows.count));
    if (traces->count > 2) {
        zs_result_fact(result, "noise_like", "noise taken against",
                       zs_text(side_names[partings->good]));
        zs_result_fact(result, "noise_dropped", "partings dropped as noise",
                       zs_count(partings->noisy));
    }
    if (zs_result_for_people(result))
        tell_rows(&shower);
    else
        show_table(&shower);
    show_only(&shower, 0);
    show_only(&shower, 1);
    if (traces->count == 2 && partings->rows.count > ROWS_FOR_PEOPLE)
        zs_result_note(result,
                       "--noise FILE takes a second good run, and drops what differs by chance");
}
