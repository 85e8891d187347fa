#include "engine/recompile/routes.h"

#include "engine/recompile/file_place.h"

/* A route is its length in words, and then the answers. That to a branch has the odds above the
 * way, and WAY_ELSEWHERE is followed by a place in three words. */
enum way { WAY_UNKNOWN, WAY_ONWARD, WAY_TARGET, WAY_ELSEWHERE };
enum { WAY_BITS = 2, WAY_MASK = (1 << WAY_BITS) - 1, ROUND_BITS = 2 };

struct deck {
    struct zs_guide guide; /* first, as the selection knows only this */
    struct zs_routes *routes;
    const struct zs_memory *memory;

    /* To record. */
    const struct zs_selector *live_selector;
    struct zs_guide *live_guide;
    bool is_spoilt;

    /* To play. */
    const uint32_t *at, *end;
};

static void record(struct deck *deck, uint32_t word)
{
    deck->is_spoilt |= !zs_vec_push(&deck->routes->tape, word);
}

static uint32_t play(struct deck *deck)
{
    return deck->at < deck->end ? *deck->at++ : 0;
}

static struct zs_lean record_lean(struct zs_guide *guide, const struct zs_insn *insn)
{
    struct deck *deck = (struct deck *)guide;
    struct zs_lean lean = deck->live_guide->pass(deck->live_guide, insn);
    struct zs_file_place place;
    if (!zs_flow_has_choice(insn->flow))
        return lean;
    if (lean.to == 0) {
        record(deck, WAY_UNKNOWN);
    } else if (insn->flow == ZS_FLOW_CONDITIONAL) {
        record(deck, lean.odds << WAY_BITS | (lean.to == insn->target ? WAY_TARGET : WAY_ONWARD));
    } else if (zs_file_place_of(deck->memory, lean.to, &place)) {
        record(deck, lean.odds << WAY_BITS | WAY_ELSEWHERE);
        record(deck, (uint32_t)place.inode);
        record(deck, (uint32_t)(place.inode >> 32));
        record(deck, place.offset);
    } else {
        deck->is_spoilt = true;
    }
    return lean;
}

/* The tape may have lost step with the code, so an answer must suit the instruction. */
static struct zs_lean play_lean(struct zs_guide *guide, const struct zs_insn *insn)
{
    struct deck *deck = (struct deck *)guide;
    uint32_t word = zs_flow_has_choice(insn->flow) ? play(deck) : WAY_UNKNOWN;
    enum way way = word & WAY_MASK;
    struct zs_lean lean = {.odds = word >> WAY_BITS};
    bool is_conditional = insn->flow == ZS_FLOW_CONDITIONAL;
    if (way == WAY_UNKNOWN || lean.odds > ZS_CERTAIN || is_conditional == (way == WAY_ELSEWHERE))
        return (struct zs_lean){0};
    if (is_conditional) {
        lean.to = way == WAY_TARGET ? insn->target : zs_insn_end(insn);
        return lean;
    }
    struct zs_file_place place = {.inode = play(deck)};
    place.inode |= (uint64_t)play(deck) << 32;
    place.offset = play(deck);
    lean.to = zs_file_place_address(deck->memory, place);
    return lean;
}

static enum zs_translated record_translation(void *context, uint64_t pc)
{
    struct deck *deck = context;
    enum zs_translated there =
        deck->live_selector->translation_at(deck->live_selector->context, pc);
    record(deck, there);
    return there;
}

static enum zs_translated play_translation(void *context, uint64_t pc)
{
    (void)pc;
    uint32_t there = play(context);
    return there <= ZS_TRANSLATED_HOT ? (enum zs_translated)there : ZS_TRANSLATED;
}

static bool record_route(struct deck *deck, uint64_t key, struct zs_selector selector, uint64_t pc,
                         struct zs_path *path)
{
    struct zs_routes *routes = deck->routes;
    size_t start = routes->tape.count;
    deck->guide.pass = record_lean;
    selector.translation_at = record_translation;
    record(deck, 0);
    bool selected = zs_select_path(&selector, pc, &deck->guide, path);
    bool is_kept = selected && !deck->is_spoilt && !path->changeable;
    uint64_t *entry = is_kept ? zs_map_insert(&routes->start_of_place, key) : NULL;
    if (!entry) {
        routes->tape.count = start;
        return selected;
    }
    routes->tape.items[start] = (uint32_t)(routes->tape.count - start);
    *entry = start + 1;
    return true;
}

bool zs_routes_select(struct zs_routes *routes, const struct zs_memory *memory,
                      const struct zs_selector *selector, uint64_t pc, unsigned round,
                      struct zs_guide *guide, struct zs_path *path)
{
    struct zs_file_place place;
    if (!zs_file_place_of(memory, pc, &place))
        return zs_select_path(selector, pc, guide, path);
    struct deck deck = {.guide = *guide,
                        .routes = routes,
                        .memory = memory,
                        .live_selector = selector,
                        .live_guide = guide};
    struct zs_selector taped = *selector;
    taped.context = &deck;
    uint64_t key = (place.inode << ROUND_BITS | round) << 32 | place.offset;
    const uint64_t *start = zs_map_find(&routes->start_of_place, key);
    if (!start)
        return record_route(&deck, key, taped, pc, path);
    const uint32_t *route = routes->tape.items + *start - 1;
    deck.at = route + 1;
    deck.end = route + *route;
    deck.guide.pass = play_lean;
    taped.translation_at = play_translation;
    return zs_select_path(&taped, pc, &deck.guide, path);
}

void zs_routes_free(struct zs_routes *routes)
{
    zs_map_free(&routes->start_of_place);
    zs_vec_free(&routes->tape);
}
