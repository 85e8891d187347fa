#include "analysis/partings.h"

#include <string.h>
#include <xxhash.h>

#include "base/util.h"
#include "base/vec_reach.h"
#include "code/routines.h"

enum {
    NOISE = 2, /* the number of that trace */
    MOST_TRACES,
    CONTEXT_FRAMES = 3, /* noise is known by its place and so many of the innermost frames */
    MANY_CONTEXTS = 3,  /* unless its line is noisy in so many such contexts */
};

struct place {
    uint64_t line_key; /* equal for all copies of a source line */
    bool in_routine;   /* one that was inlined */
};

struct finder {
    struct zs_partings *partings;
    const struct zs_traces *traces;
    const struct zs_query *query;
    struct zs_stacks *stacks[MOST_TRACES];
    struct zs_flow_order order;

    uint8_t *runs; /* by function: a bit for each trace in which it ran */
    bool *is_lone; /* by function */
    ZS_VEC(uint32_t) lasts;

    struct zs_map noisy_contexts, noisy_lines, rows;
    struct place *places; /* by spot; filled on first use */
    uint64_t in_system, lost_steps;
    struct zs_error *error;
};

static const struct zs_module *program_of(const struct zs_recording *recording)
{
    for (uint32_t i = 0; i < recording->info->module_count; i++) {
        const struct zs_module *module =
            zs_program_module(recording->program, recording->modules[i]);
        if (!module->is_library)
            return module;
    }
    return NULL;
}

static int check_traces(const struct zs_traces *traces, struct zs_error *error)
{
    const struct zs_recording *first = traces->all;
    for (const struct zs_recording *other = first; other < first + traces->count; other++) {
        const struct zs_module *ours = program_of(first), *theirs = program_of(other);
        if (ours && theirs && ours->identity != theirs->identity)
            return zs_fail(
                error, ZS_ERR_FORMAT,
                "cannot compare the calls of %s and %s: they ran different programs (%s; %s)",
                first->name, other->name, ours->path, theirs->path);
        if (!first->info->function != !other->info->function &&
            !zs_program_query(traces->program)->function)
            return zs_fail(error, ZS_ERR_FORMAT,
                           "cannot compare the calls of %s and %s: one covers a function and the "
                           "other the whole program",
                           first->name, other->name);
        for (uint32_t i = 0; i < other->info->thread_count; i++)
            if (other->info->threads[i].dropped)
                return zs_fail(
                    error, ZS_ERR_FORMAT,
                    "cannot compare the calls of %s: its ring let the start of the run go",
                    other->name);
    }
    return ZS_OK;
}

static int note_call(struct finder *finder, size_t trace, const struct zs_story_stretch *call)
{
    struct zs_partings *partings = finder->partings;
    uint32_t function = partings->code.spots.items[*call->spots].function;
    if (!zs_vec_reach(&finder->lasts, (size_t)call->depth))
        return zs_fail_memory(finder->error);
    finder->lasts.items[call->depth] = ZS_NO_SPOT;
    bool is_first = !(finder->runs[function] >> trace & 1);
    finder->runs[function] |= (uint8_t)(1 << trace);
    if (is_first && trace != NOISE && !zs_vec_push(&partings->only[trace], function))
        return zs_fail_memory(finder->error);
    return ZS_OK;
}

/* Learns the functions that ran, and the ways through each. */
static int learn_story(struct finder *finder, size_t trace, struct zs_story *story)
{
    for (const struct zs_story_stretch *next;
         (next = zs_story_peek(story, 0))->depth != ZS_STORY_END; zs_story_pop(story)) {
        if (!next->count) {
            ZS_TRY(note_call(finder, trace, next));
            continue;
        }
        if (*next->spots == ZS_BETWEEN_CALLS)
            continue;
        uint32_t last = finder->lasts.items[next->depth];
        for (uint32_t i = 0; i < next->count; i++) {
            zs_flow_order_step(&finder->order, last, next->spots[i]);
            last = next->spots[i];
        }
        finder->lasts.items[next->depth] = last;
    }
    return story->status;
}

static int open_story(struct finder *finder, struct zs_story *story, size_t trace, uint32_t thread)
{
    return zs_story_open(story, &finder->partings->code, trace, finder->stacks[trace], thread,
                         finder->error);
}

static int learn_trace(struct finder *finder, size_t trace)
{
    const struct zs_recording *recording = &finder->traces->all[trace];
    if (!(finder->stacks[trace] = zs_stacks_new(recording)))
        return zs_fail_memory(finder->error);
    int status = ZS_OK;
    for (uint32_t thread = 0; status == ZS_OK && thread < recording->info->thread_count; thread++) {
        if (!zs_query_has_thread(finder->query, thread))
            continue;
        struct zs_story story;
        status = open_story(finder, &story, trace, thread);
        if (status == ZS_OK)
            status = learn_story(finder, trace, &story);
        zs_story_close(&story);
    }
    return status;
}

static bool end_alike(const struct zs_recording *a, const struct zs_recording *b)
{
    return zs_recording_exit_status(a) == zs_recording_exit_status(b) &&
           zs_recording_fatal_signal(a) == zs_recording_fatal_signal(b);
}

static size_t choose_good(const struct zs_traces *traces)
{
    const struct zs_recording *all = traces->all;
    if (traces->count <= NOISE || end_alike(&all[0], &all[NOISE]))
        return 0;
    if (!end_alike(&all[1], &all[NOISE]))
        zs_note(zs_program_query(traces->program)->notes,
                "%s ended like neither run, so it may hide more than noise", all[NOISE].name);
    return end_alike(&all[1], &all[NOISE]);
}

static void keep_lone_functions(struct finder *finder, size_t side)
{
    struct zs_partings *partings = finder->partings;
    unsigned wanted = 1U << side;
    if (finder->traces->count > NOISE && side == partings->good)
        wanted |= 1U << NOISE;
    size_t kept = 0;
    zs_vec_each (function, &partings->only[side]) {
        if (finder->runs[*function] != wanted ||
            !zs_program_selects(finder->traces->program, *function))
            continue;
        finder->is_lone[*function] = true;
        partings->only[side].items[kept++] = *function;
    }
    partings->only[side].count = kept;
}

/* The innermost frames, and `spot`. */
static uint64_t context_of(const struct zs_aligned_frame *frames, size_t depth, uint32_t spot)
{
    uint32_t words[CONTEXT_FRAMES + 1] = {spot};
    for (size_t i = 0; i < CONTEXT_FRAMES && i < depth; i++)
        words[i + 1] = frames[depth - i].function;
    return XXH3_64bits(words, sizeof words);
}

static const struct place *place_of(struct finder *finder, uint32_t number)
{
    struct place *place = &finder->places[number];
    if (place->line_key || number < ZS_FIRST_SPOT)
        return place;
    struct zs_program *program = finder->traces->program;
    const struct zs_spot *spot = &finder->partings->code.spots.items[number];
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = zs_program_frames_at(
        program, zs_program_function(program, spot->function)->module, spot->address, frames);
    for (size_t i = 0; i + 1 < count; i++)
        place->in_routine |= zs_name_is_routine(frames[i].function);
    place->line_key = frames->file
                          ? XXH3_64bits_withSeed(&frames->file, sizeof frames->file, frames->line)
                          : zs_flow_order_node(&finder->order, number);
    return place;
}

static int note_noise(void *context, const struct zs_parting *parting,
                      const struct zs_aligned_frame *frames, size_t depth)
{
    struct finder *finder = context;
    uint32_t node = zs_flow_order_node(&finder->order, parting->spot);
    uint64_t *seen = zs_map_insert(&finder->noisy_contexts, context_of(frames, depth, node));
    uint64_t *contexts =
        zs_map_insert(&finder->noisy_lines, place_of(finder, parting->spot)->line_key);
    if (!seen || !contexts)
        return zs_fail_memory(finder->error);
    *contexts += !*seen;
    *seen = true;
    return ZS_OK;
}

static bool is_noise(struct finder *finder, const struct zs_parting *parting,
                     const struct zs_aligned_frame *frames, size_t depth)
{
    uint32_t node = zs_flow_order_node(&finder->order, parting->spot);
    const uint64_t *contexts =
        zs_map_find(&finder->noisy_lines, place_of(finder, parting->spot)->line_key);
    return (contexts && *contexts >= MANY_CONTEXTS) ||
           zs_map_find(&finder->noisy_contexts, context_of(frames, depth, node));
}

static bool is_chosen(const struct finder *finder, const struct zs_parting *parting)
{
    const struct zs_spot *spot = &finder->partings->code.spots.items[parting->spot];
    struct zs_query place = *finder->query;
    place.function = NULL;
    return zs_program_keeps(finder->traces->program, &place, spot->function, spot->address);
}

static uint32_t number_stack(struct zs_stack_table *table, const struct zs_aligned_frame *frames,
                             size_t depth)
{
    /* One frame more than a text keeps makes it start with "...". */
    uint32_t stack = ZS_EMPTY_STACK;
    for (size_t i = depth - ZS_MIN(depth, ZS_STACK_TEXT_FRAMES + 1); i < depth; i++)
        stack = zs_stack_table_add(table, stack, frames[i + 1].function);
    return stack;
}

static int add_row(struct finder *finder, const struct zs_parting *parting,
                   const struct zs_aligned_frame *frames, size_t depth)
{
    struct zs_partings *partings = finder->partings;
    uint64_t words[] = {frames[depth].hash,
                        parting->spot,
                        zs_parting_has_calls(parting),
                        parting->rejoin == ZS_NO_SPOT,
                        parting->sides[0].first_lone,
                        parting->sides[1].first_lone};
    if (partings->rows.count >= ZS_MOST_PARTINGS &&
        !zs_map_find(&finder->rows, XXH3_64bits(words, sizeof words)))
        words[0] = 0;
    uint64_t *row = zs_map_insert(&finder->rows, XXH3_64bits(words, sizeof words));
    if (!row)
        return zs_fail_memory(finder->error);
    if (!*row) {
        struct zs_parting_row added = {*parting, 0, number_stack(&partings->stacks, frames, depth)};
        if (!zs_vec_push(&partings->rows, added))
            return zs_fail_memory(finder->error);
        *row = partings->rows.count;
    }
    partings->rows.items[*row - 1].count++;
    return ZS_OK;
}

static int note_parting(void *context, const struct zs_parting *parting,
                        const struct zs_aligned_frame *frames, size_t depth)
{
    struct finder *finder = context;
    finder->lost_steps += parting->lost_step;
    if (zs_parting_is_decisive(parting))
        return add_row(finder, parting, frames, depth);
    if (place_of(finder, parting->spot)->in_routine || !is_chosen(finder, parting))
        return ZS_OK;
    if (is_noise(finder, parting, frames, depth)) {
        finder->partings->noisy++;
        return ZS_OK;
    }
    if (!zs_parting_has_calls(parting) && !zs_query_chooses_code(finder->query) &&
        finder->partings->code.functions[frames[depth].function].in_system_library) {
        finder->in_system++;
        return ZS_OK;
    }
    return add_row(finder, parting, frames, depth);
}

static int align_traces(struct finder *finder, size_t first, size_t second)
{
    const struct zs_recording *all = finder->traces->all;
    const struct zs_alignment alignment = {&finder->order, finder->is_lone,
                                           second == NOISE ? note_noise : note_parting, finder,
                                           finder->query->progress};
    uint32_t threads = ZS_MAX(all[first].info->thread_count, all[second].info->thread_count);
    int status = ZS_OK;
    for (uint32_t thread = 0; status == ZS_OK && thread < threads; thread++) {
        if (!zs_query_has_thread(finder->query, thread))
            continue;
        struct zs_story stories[2] = {0};
        status = open_story(finder, &stories[0], first, thread);
        if (status == ZS_OK)
            status = open_story(finder, &stories[1], second, thread);
        if (status == ZS_OK)
            status = zs_align(&alignment, &stories[0], &stories[1], thread, finder->error);
        zs_story_close(&stories[0]);
        zs_story_close(&stories[1]);
    }
    return status;
}

static void note_limits(const struct finder *finder)
{
    struct zs_notes *notes = finder->query->notes;
    const struct zs_recording *all = finder->traces->all;
    if (finder->in_system)
        zs_note(notes,
                "%s partings inside system libraries change no call, and are left out; --module "
                "NAME shows those of one",
                zs_grouped(finder->in_system));
    if (finder->lost_steps)
        zs_note(notes,
                "after %s partings at a switch or an interpreter's dispatch, the runs were not "
                "found in step again within the lookahead, so later ones in that call may only "
                "follow from them",
                zs_grouped(finder->lost_steps));
    if (finder->partings->rows.count > ZS_MOST_PARTINGS)
        zs_note(notes, "after the first %s rows, each stands for all stacks at its place",
                zs_grouped(ZS_MOST_PARTINGS));
    if (finder->query->thread == ZS_ALL_THREADS &&
        (all[0].info->thread_count > 1 || all[1].info->thread_count > 1))
        zs_note(notes, "threads and processes are paired in order of creation, so work that they "
                       "shared out differently shows as a difference");
}

static int find(struct finder *finder)
{
    struct zs_partings *partings = finder->partings;
    const struct zs_traces *traces = finder->traces;
    ZS_TRY(check_traces(traces, finder->error));
    ZS_TRY(zs_common_code_init(&partings->code, traces, finder->error));
    finder->runs = calloc(partings->code.function_count, sizeof *finder->runs);
    finder->is_lone = calloc(partings->code.function_count, sizeof *finder->is_lone);
    finder->places = calloc(partings->code.spots.count, sizeof *finder->places);
    if (!finder->runs || !finder->is_lone || !finder->places ||
        !zs_flow_order_init(&finder->order, &partings->code))
        return zs_fail_memory(finder->error);
    for (size_t trace = 0; trace < traces->count; trace++)
        ZS_TRY(learn_trace(finder, trace));
    if (!zs_flow_order_finish(&finder->order))
        return zs_fail_memory(finder->error);
    partings->good = choose_good(traces);
    keep_lone_functions(finder, 0);
    keep_lone_functions(finder, 1);
    if (traces->count > NOISE)
        ZS_TRY(align_traces(finder, partings->good, NOISE));
    ZS_TRY(align_traces(finder, 0, 1));
    note_limits(finder);
    if (partings->stacks.out_of_memory)
        return zs_fail_memory(finder->error);
    return zs_program_status(traces->program, finder->error);
}

int zs_partings_find(struct zs_partings *partings, const struct zs_traces *traces,
                     struct zs_error *error)
{
    *partings = (struct zs_partings){0};
    struct finder finder = {.partings = partings,
                            .traces = traces,
                            .query = zs_program_query(traces->program),
                            .error = error};
    int status = find(&finder);
    for (size_t trace = 0; trace < MOST_TRACES; trace++)
        zs_stacks_delete(finder.stacks[trace]);
    zs_flow_order_free(&finder.order);
    free(finder.runs);
    free(finder.is_lone);
    zs_vec_free(&finder.lasts);
    free(finder.places);
    zs_map_free(&finder.noisy_contexts);
    zs_map_free(&finder.noisy_lines);
    zs_map_free(&finder.rows);
    return status;
}

void zs_partings_free(struct zs_partings *partings)
{
    zs_common_code_free(&partings->code);
    zs_stack_table_free(&partings->stacks);
    zs_vec_free(&partings->rows);
    zs_vec_free(&partings->only[0]);
    zs_vec_free(&partings->only[1]);
}
