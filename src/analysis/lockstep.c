#include "analysis/lockstep.h"

#include <string.h>

#include "analysis/joins.h"
#include "analysis/layout_pairing.h"
#include "analysis/memory_facts.h"
#include "analysis/trace_profile.h"
#include "base/random.h"
#include "base/util.h"

enum { STEPS_BETWEEN_UPDATES = 1 << 20, ADDRESS_ALIGNMENT_LIMIT = 256 };

/* What to know of an instruction besides its key. */
struct traits {
    bool skipped;       /* by the filters */
    uint8_t blind;      /* enum zs_blind_kind */
    uint16_t alignment; /* to which it rounds a pointer */
};

struct interval {
    uint64_t start, end;
};

struct side {
    const struct zs_recording *recording;
    uint64_t *keys; /* by id: equal for the same instruction wherever it was loaded */
    struct traits *traits;
    struct zs_stacks *stacks;
    struct zs_tracker tracker;
    struct zs_run run; /* what is left of the latest one */
    uint64_t call;     /* how many outermost calls of the chosen function have begun */
    bool ended, skips_loader;

    ZS_VEC(struct interval) calls; /* of --function on this thread */
    size_t next_call;
    bool out_of_memory;
};

/* Where the latest instruction that was compared ran. */
struct footing {
    size_t frames;
    uint32_t function, depths[2];
    uint64_t call;
};

struct comparer {
    struct zs_query query;
    bool addresses;
    const struct zs_recording *pair;
    struct side sides[2];
    struct zs_layout layout;
    struct zs_joins joins;
    struct zs_divergence here; /* the place that has been reached */
    struct footing footing;
    struct zs_map places, blind_spots; /* indices in the comparison, plus one */
    bool out_of_memory;
    struct zs_lockstep *comparison;
    struct zs_error *error;
};

static void describe(const struct comparer *comparer, struct side *side, uint32_t id)
{
    const struct zs_recording *recording = side->recording;
    const struct zs_module *module =
        zs_program_module(recording->program, zs_recording_module(recording, id));
    const uint8_t *bytes = zs_trace_insn_bytes(recording->info, id);
    uint64_t length = recording->info->insns[id].length;
    uint64_t address = zs_recording_address(recording, id);
    struct traits *traits = &side->traits[id];
    traits->skipped =
        !zs_program_keeps(recording->program, &comparer->query, recording->functions[id], address);
    /* The loader's string functions branch on the alignment of what ASLR moves. */
    if (!traits->skipped && !comparer->query.module && zs_module_is_loader(module->name))
        traits->skipped = side->skips_loader = true;
    if (comparer->addresses && !traits->skipped) {
        uint64_t unit = zs_disasm_alignment(bytes, length);
        traits->alignment = unit <= ADDRESS_ALIGNMENT_LIMIT ? (uint16_t)unit : 0;
        traits->blind = zs_disasm_divides(bytes, length)      ? ZS_BLIND_DIVISION
                        : zs_disasm_moves_line(bytes, length) ? ZS_BLIND_PREFETCH
                                                              : ZS_BLIND_NONE;
    }
    side->keys[id] = zs_recording_code_key(recording, id);
}

static int prepare_side(struct comparer *comparer, struct side *side)
{
    const struct zs_recording *recording = side->recording;
    const struct zs_trace_info *info = recording->info;
    if (comparer->addresses)
        ZS_TRY(zs_recording_need_memory(recording, comparer->error));
    side->keys = calloc((size_t)info->insn_count + 1, sizeof *side->keys);
    side->traits = calloc((size_t)info->insn_count + 1, sizeof *side->traits);
    side->stacks = zs_stacks_new(recording);
    if (!side->keys || !side->traits || !side->stacks)
        return zs_fail_memory(comparer->error);
    for (uint32_t id = 0; id < info->insn_count; id++)
        describe(comparer, side, id);
    return ZS_OK;
}

static int note_call(void *context, uint32_t thread, const struct zs_run *run,
                     const struct zs_cursor *cursor)
{
    (void)thread, (void)cursor;
    struct side *side = context;
    size_t count = side->calls.count;
    if (count && side->calls.items[count - 1].end == run->position)
        side->calls.items[count - 1].end += run->count;
    else if (run->count)
        side->out_of_memory |= !zs_vec_push(
            &side->calls, (struct interval){run->position, run->position + run->count});
    return ZS_OK;
}

static int start_thread(struct comparer *comparer, struct side *side, uint32_t thread)
{
    zs_tracker_close(&side->tracker);
    side->run.count = 0;
    side->call = side->calls.count = side->next_call = 0;
    side->ended = thread >= side->recording->info->thread_count;
    if (side->ended)
        return ZS_OK;
    struct zs_query one = comparer->query;
    one.thread = thread;
    if (one.function)
        ZS_TRY(zs_recording_each_run(side->recording, &one, note_call, side, comparer->error));
    if (side->out_of_memory)
        return zs_fail_memory(comparer->error);
    struct zs_cursor *cursor;
    ZS_TRY(zs_recording_cursor(side->recording, thread, one.last, &cursor, comparer->error));
    return zs_tracker_open(&side->tracker, side->stacks, cursor, &comparer->comparison->stacks,
                           comparer->error);
}

static void count_blind_spot(struct comparer *comparer, const struct side *side)
{
    struct zs_lockstep *comparison = comparer->comparison;
    struct zs_blind_spot spot = {side->traits[side->run.first].blind,
                                 (uint32_t)(side - comparer->sides), side->run.first, 0};
    uint64_t *index = zs_map_insert(&comparer->blind_spots, side->keys[spot.id]);
    if (index && !*index && zs_vec_push(&comparison->blind_spots, spot))
        *index = comparison->blind_spots.count;
    if (!index || !*index)
        comparer->out_of_memory = true;
    else if (comparison->blind_spots.items[*index - 1].side == spot.side)
        comparison->blind_spots.items[*index - 1].count++;
}

static void consume(struct side *side, uint32_t count)
{
    side->run.first += count;
    side->run.count -= count;
    side->run.position += count;
}

static bool is_compared(const struct comparer *comparer, struct side *side)
{
    if (side->traits[side->run.first].skipped)
        return false;
    if (!comparer->query.function)
        return true;
    const struct interval *calls = side->calls.items;
    while (side->next_call < side->calls.count &&
           calls[side->next_call].end <= side->run.position) {
        side->next_call++;
        side->call++;
    }
    return side->next_call < side->calls.count &&
           calls[side->next_call].start <= side->run.position;
}

static void take_marker(struct comparer *comparer, struct side *side)
{
    if (side->run.marker == ZS_MARKER_ENTER || side->run.marker == ZS_MARKER_EXEC)
        side->call++;
    if (side->run.marker == ZS_MARKER_EXEC && side == comparer->sides)
        comparer->layout.seeks_stack = !comparer->layout.knows_starts;
}

/* Moves on to the next instruction that is compared, unless the side is at one. */
static int settle(struct comparer *comparer, struct side *side)
{
    while (!side->ended) {
        if (side->run.count && is_compared(comparer, side))
            break;
        if (side->run.count) {
            consume(side, 1);
            continue;
        }
        int status = zs_walker_next(side->tracker.walker, &side->run);
        ZS_TRY(status);
        side->ended = status == 0;
        if (status && !side->run.count)
            take_marker(comparer, side);
    }
    return ZS_OK;
}

/* `key` is that of the instruction to blame. */
static void add_place(struct comparer *comparer, enum zs_divergence_kind kind, uint64_t key,
                      uint32_t stack)
{
    struct zs_lockstep *comparison = comparer->comparison;
    uint64_t seed = key ^ (kind == ZS_DIVERGENCE_PATH ? UINT64_C(1) << 63 : 0);
    key = zs_random(&seed) ^ stack;
    const uint64_t *known = zs_map_find(&comparer->places, key);
    if (known) {
        struct zs_divergence *place = &comparison->places.items[*known - 1];
        place->worst = ZS_MAX(place->worst, kind);
        place->count++;
        return;
    }
    if (comparison->places.count == ZS_LOCKSTEP_MAX_PLACES) {
        zs_note(comparer->query.notes, "only the first %s places that differ are listed",
                zs_grouped(ZS_LOCKSTEP_MAX_PLACES));
        return;
    }
    struct zs_divergence place = comparer->here;
    place.kind = place.worst = kind;
    place.count = 1;
    place.stack = stack;
    uint64_t *index =
        zs_vec_push(&comparison->places, place) ? zs_map_insert(&comparer->places, key) : NULL;
    if (index)
        *index = comparison->places.count;
    comparer->out_of_memory |= !index;
}

static enum zs_match match_access(struct zs_layout *layout, const struct zs_access pair[2])
{
    if (!pair[0].size || !pair[1].size)
        return ZS_MATCH_OTHER_LINE;
    enum zs_match start = zs_layout_match(layout, pair[0].address, pair[1].address);
    if (pair[0].size == pair[1].size && start != ZS_MATCH_OTHER_BYTE)
        return start;
    enum zs_match end = zs_layout_match(layout, pair[0].address + pair[0].size - 1,
                                        pair[1].address + pair[1].size - 1);
    return ZS_MAX(start, end);
}

/* False unless the instruction at hand reaches its thread's local storage through FS. */
static bool find_segment(const struct side *side, uint64_t *base)
{
    size_t count;
    const struct zs_recipe *recipes =
        zs_reader_recipes(side->recording->reader, side->run.first, &count);
    for (size_t i = 0; i < count; i++) {
        if (recipes[i].segment != ZS_NO_VALUE) {
            *base = zs_cursor_values(side->tracker.cursor)[recipes[i].segment];
            return true;
        }
    }
    return false;
}

static void compare_accesses(struct comparer *comparer)
{
    struct zs_divergence *here = &comparer->here;
    struct side *first = comparer->sides;
    struct zs_access accesses[2][ZS_ACCESS_MAX];
    size_t counts[2];
    for (size_t i = 0; i < 2; i++)
        counts[i] =
            zs_cursor_accesses(comparer->sides[i].tracker.cursor, here->ids[i], accesses[i]);
    uint64_t bases[2];
    if (find_segment(first, &bases[0]) && find_segment(first + 1, &bases[1]))
        zs_layout_add_shift(&comparer->layout, bases[0], bases[1]);
    uint8_t flow = first->recording->info->insns[here->ids[0]].flow;
    enum zs_match worst = ZS_MATCH_SAME;
    for (size_t n = 0; n < ZS_MAX(counts[0], counts[1]); n++) {
        struct zs_access pair[2];
        for (size_t i = 0; i < 2; i++)
            pair[i] = n < counts[i] ? accesses[i][n] : (struct zs_access){0};
        if (flow == ZS_FLOW_RETURN || (zs_flow_is_call(flow) && pair->writes))
            zs_layout_frame(&comparer->layout, pair[0].address, pair[1].address);
        enum zs_match match = match_access(&comparer->layout, pair);
        if (match > worst)
            memcpy(here->accesses, pair, sizeof pair);
        worst = ZS_MAX(worst, match);
    }
    if (worst != ZS_MATCH_SAME)
        add_place(comparer, worst == ZS_MATCH_OTHER_BYTE ? ZS_DIVERGENCE_BYTE : ZS_DIVERGENCE_LINE,
                  first->keys[here->ids[0]], zs_tracker_stack(&first->tracker));
    const struct traits *traits = &first->traits[here->ids[0]];
    comparer->layout.alignment = ZS_MAX(comparer->layout.alignment, traits->alignment);
    if (traits->blind)
        count_blind_spot(comparer, first);
}

static bool paths_agree(const struct comparer *comparer)
{
    const struct side *a = &comparer->sides[0], *b = &comparer->sides[1];
    return !a->ended && !b->ended && a->keys[a->run.first] == b->keys[b->run.first];
}

static void follow_spaces(struct comparer *comparer)
{
    uint32_t spaces[2];
    for (size_t i = 0; i < 2; i++)
        spaces[i] = zs_cursor_space(comparer->sides[i].tracker.cursor);
    if (memcmp(spaces, comparer->here.spaces, sizeof spaces) == 0)
        return;
    memcpy(comparer->here.spaces, spaces, sizeof spaces);
    zs_layout_pair_spaces(&comparer->layout, comparer->pair, spaces);
}

static void step_together(struct comparer *comparer)
{
    struct side *a = &comparer->sides[0], *b = &comparer->sides[1];
    uint32_t count = 1, both = ZS_MIN(a->run.count, b->run.count);
    if (comparer->addresses) {
        follow_spaces(comparer);
        compare_accesses(comparer);
    } else if (!comparer->query.function && /* nothing else cuts a stretch */
               memcmp(a->keys + a->run.first, b->keys + b->run.first, both * sizeof *a->keys) ==
                   0) {
        count = both;
    }
    size_t frames = a->tracker.frames.count;
    comparer->footing = (struct footing){
        .frames = frames,
        .function = frames ? a->tracker.frames.items[frames - 1].function : ZS_UNKNOWN,
        .depths = {a->tracker.depth, b->tracker.depth},
        .call = a->call,
    };
    comparer->here.previous = a->run.first + count - 1;
    comparer->here.alike += count;
    consume(a, count);
    consume(b, count);
}

static int pass_over(struct comparer *comparer, struct side *side)
{
    if (side->traits[side->run.first].blind)
        count_blind_spot(comparer, side);
    comparer->comparison->passed_over++;
    consume(side, 1);
    return settle(comparer, side);
}

/* Runs one side until it is at `join` in the frame at `depth`, or has left that frame. */
static int run_to(struct comparer *comparer, struct side *side, uint64_t join, uint32_t depth,
                  uint64_t call)
{
    while (!side->ended && side->call == call && side->tracker.depth >= depth &&
           (side->tracker.depth > depth || side->keys[side->run.first] != join))
        ZS_TRY(pass_over(comparer, side));
    return ZS_OK;
}

static int find_join(struct comparer *comparer, uint64_t *join)
{
    struct zs_joins *joins = &comparer->joins;
    if (!joins->joins) {
        for (const struct side *side = comparer->sides; side < comparer->sides + 2; side++)
            ZS_TRY(zs_joins_add(joins, side->recording->reader, side->keys, comparer->error));
        ZS_TRY(zs_joins_solve(joins, comparer->error));
    }
    *join = zs_joins_after(joins, comparer->sides->keys[comparer->here.previous]);
    return ZS_OK;
}

/* Brings the sides to the same instruction, or one of them to its end. */
static int rejoin(struct comparer *comparer)
{
    struct side *a = &comparer->sides[0], *b = &comparer->sides[1];
    const struct footing *footing = &comparer->footing;
    if (comparer->here.previous != ZS_NO_INSN && !a->ended && !b->ended) {
        uint64_t join;
        ZS_TRY(find_join(comparer, &join));
        ZS_TRY(run_to(comparer, a, join, footing->depths[0], footing->call));
        ZS_TRY(run_to(comparer, b, join, footing->depths[1], footing->call));
    }
    /* Failing that, the one that is behind or deeper leaves its frame. */
    while (!a->ended && !b->ended && (a->call != b->call || !paths_agree(comparer))) {
        bool second = a->call != b->call ? b->call < a->call : b->tracker.depth > a->tracker.depth;
        struct side *side = &comparer->sides[second];
        ZS_TRY(run_to(comparer, side, ZS_JOIN_AT_RETURN, side->tracker.depth, side->call));
    }
    return ZS_OK;
}

/* The instruction to blame is the one before, whose frame may be gone by now. */
static void add_parting(struct comparer *comparer)
{
    const struct footing *footing = &comparer->footing;
    struct zs_divergence *here = &comparer->here;
    memset(here->accesses, 0, sizeof here->accesses);
    if (here->previous == ZS_NO_INSN) {
        struct side *side = &comparer->sides[comparer->sides->ended];
        add_place(comparer, ZS_DIVERGENCE_PATH, side->keys[side->run.first],
                  zs_tracker_stack(&side->tracker));
        return;
    }
    struct zs_tracker *tracker = &comparer->sides->tracker;
    size_t callers = ZS_MIN(tracker->frames.count, footing->frames - (footing->frames > 0));
    uint32_t stack = zs_stack_table_add(tracker->table, zs_tracker_outer_stack(tracker, callers),
                                        footing->function);
    add_place(comparer, ZS_DIVERGENCE_PATH, comparer->sides->keys[here->previous], stack);
}

static int compare_thread(struct comparer *comparer, uint32_t thread)
{
    struct zs_divergence *here = &comparer->here;
    struct side *a = &comparer->sides[0], *b = &comparer->sides[1];
    const struct zs_progress *progress = &comparer->query.progress;
    *here = (struct zs_divergence){
        .thread = thread, .previous = ZS_NO_INSN, .spaces = {UINT32_MAX, UINT32_MAX}};
    ZS_TRY(start_thread(comparer, a, thread));
    ZS_TRY(start_thread(comparer, b, thread));
    for (uint64_t steps = 1;; steps++) {
        ZS_TRY(settle(comparer, a));
        ZS_TRY(settle(comparer, b));
        if (a->ended && b->ended)
            break;
        here->ids[0] = a->ended ? ZS_NO_INSN : a->run.first;
        here->ids[1] = b->ended ? ZS_NO_INSN : b->run.first;
        if (paths_agree(comparer)) {
            step_together(comparer);
        } else {
            add_parting(comparer);
            ZS_TRY(rejoin(comparer));
            if (a->ended || b->ended)
                break;
        }
        if (steps % STEPS_BETWEEN_UPDATES == 0 && progress->update)
            progress->update(progress->context, comparer->comparison->instructions + here->alike,
                             a->recording->info->instructions);
    }
    comparer->comparison->instructions += here->alike;
    for (struct side *side = a; side <= b; side++)
        while (!side->ended)
            ZS_TRY(pass_over(comparer, side));
    return ZS_OK;
}

static void note_trust(const struct comparer *comparer, struct zs_notes *notes)
{
    const struct zs_layout *layout = &comparer->layout;
    if (comparer->sides->skips_loader)
        zs_note(notes, "the dynamic loader's own code is not compared, since ASLR steers it");
    if (layout->learnt)
        zs_note(notes,
                "the shift of %zu memory area(s), whose mapping the traces did not see, was taken "
                "from the first access to each",
                layout->learnt);
    if (layout->in_strings)
        zs_note(notes,
                "%s access(es) to the arguments and the environment were taken on trust; give both "
                "runs the same environment, and arguments of the same lengths",
                zs_grouped(layout->in_strings));
    if (layout->rounded)
        zs_note(notes,
                "%s stack access(es) match only if the program rounds pointers, which could hide "
                "an index; to rule that out, record both runs from their start with this version",
                zs_grouped(layout->rounded));
}

static int compare(struct comparer *comparer)
{
    uint32_t threads = 0;
    for (struct side *side = comparer->sides; side < comparer->sides + 2; side++) {
        ZS_TRY(prepare_side(comparer, side));
        threads = ZS_MAX(threads, side->recording->info->thread_count);
    }
    if (zs_environments_differ(comparer->pair))
        zs_note(comparer->query.notes,
                "the two runs had different environments, which steer code such as getenv");
    if (comparer->addresses)
        ZS_TRY(zs_layout_pair_traces(&comparer->layout, comparer->pair, comparer->error));
    for (uint32_t thread = 0; thread < threads; thread++)
        if (zs_query_has_thread(&comparer->query, thread))
            ZS_TRY(compare_thread(comparer, thread));
    note_trust(comparer, comparer->query.notes);
    if (comparer->out_of_memory || comparer->layout.out_of_memory ||
        comparer->comparison->stacks.out_of_memory)
        return zs_fail_memory(comparer->error);
    return ZS_OK;
}

int zs_traces_compare(const struct zs_traces *traces, const struct zs_query *query,
                      enum zs_sameness sameness, struct zs_lockstep *comparison,
                      struct zs_error *error)
{
    *comparison = (struct zs_lockstep){0};
    struct comparer comparer = {
        .query = *query,
        .addresses = sameness == ZS_SAME_ADDRESSES,
        .pair = traces->all,
        .sides = {{.recording = &traces->all[0]}, {.recording = &traces->all[1]}},
        .comparison = comparison,
        .error = error,
    };
    comparer.query.callees = true;
    int status = compare(&comparer);
    for (struct side *side = comparer.sides; side < comparer.sides + 2; side++) {
        zs_tracker_close(&side->tracker);
        zs_stacks_delete(side->stacks);
        zs_vec_free(&side->calls);
        free(side->keys);
        free(side->traits);
    }
    zs_map_free(&comparer.places);
    zs_map_free(&comparer.blind_spots);
    zs_joins_free(&comparer.joins);
    zs_layout_free(&comparer.layout);
    return status;
}

void zs_lockstep_free(struct zs_lockstep *comparison)
{
    zs_vec_free(&comparison->places);
    zs_vec_free(&comparison->blind_spots);
    zs_stack_table_free(&comparison->stacks);
}
