#include "model/predictor.h"

#include <math.h>

#include "base/random.h"
#include "base/util.h"
#include "code/insn.h"

enum {
    /* The branches of a random pattern that these tables half learn, for each entry of one. */
    DIRECTIONS_PER_ENTRY = 7,
    TARGETS_PER_ENTRY = 9,
    BIASES = 16384,
    BIAS_WAYS = 4,
    BUFFER_WAYS = 8,
    SHORTEST_HISTORY = 2,
    MOST_CONFIDENT = 3,
    MOST_USEFUL = 3,
    TAG_SHIFT = 20,
};

#define PATH_BASE UINT64_C(0xd1342543de82ef95)

static bool init_tables(struct zs_guess_tables *tables, double size)
{
    tables->size = (uint32_t)size;
    tables->entries = calloc((size_t)tables->size * ZS_HISTORY_LENGTHS, sizeof *tables->entries);
    return tables->entries;
}

bool zs_predictor_init(struct zs_predictor *predictor, const struct zs_machine *machine)
{
    double growth = pow(machine->branch_history / SHORTEST_HISTORY, 1.0 / (ZS_HISTORY_LENGTHS - 1));
    for (int i = 0; i < ZS_HISTORY_LENGTHS; i++) {
        predictor->lengths[i] = (uint32_t)lround(SHORTEST_HISTORY * pow(growth, i));
        predictor->powers[i] = 1;
        for (uint32_t n = 0; n < predictor->lengths[i]; n++)
            predictor->powers[i] *= PATH_BASE;
    }
    predictor->remembers_targets = machine->target_history > 0.5;
    predictor->biases = calloc(BIASES, sizeof *predictor->biases);
    return predictor->biases &&
           init_tables(&predictor->directions, machine->direction_pattern / DIRECTIONS_PER_ENTRY) &&
           init_tables(&predictor->targets, machine->target_pattern / TARGETS_PER_ENTRY) &&
           zs_cache_init(&predictor->known, machine->branch_targets / BUFFER_WAYS, BUFFER_WAYS);
}

void zs_predictor_free(struct zs_predictor *predictor)
{
    free(predictor->directions.entries);
    free(predictor->targets.entries);
    free(predictor->biases);
    zs_cache_free(&predictor->known);
}

static void remember_path(struct zs_predictor *predictor, uint64_t address, uint64_t target)
{
    uint64_t path = predictor->paths[predictor->position++ % ZS_HISTORY_RING];
    predictor->paths[predictor->position % ZS_HISTORY_RING] =
        path * PATH_BASE + (address * PATH_BASE ^ target);
}

static uint64_t context_hash(const struct zs_predictor *predictor, int table, uint64_t address)
{
    uint32_t now = predictor->position, then = now - predictor->lengths[table];
    uint64_t path = predictor->paths[now % ZS_HISTORY_RING] -
                    predictor->paths[then % ZS_HISTORY_RING] * predictor->powers[table];
    uint64_t mixed = path + address;
    return (mixed ^ mixed >> 29) * PATH_BASE;
}

static void train(struct zs_guess *guess, uint32_t outcome)
{
    if (guess->outcome == outcome)
        guess->confidence = (uint8_t)ZS_MIN(guess->confidence + 1, MOST_CONFIDENT);
    else if (guess->confidence > 0)
        guess->confidence--;
    else
        guess->outcome = outcome;
}

struct candidates {
    struct zs_guess *entry[ZS_HISTORY_LENGTHS];
    uint16_t tag[ZS_HISTORY_LENGTHS];
};

/* After a wrong guess, a table with a longer history gets to try. */
static void allocate(struct zs_predictor *predictor, const struct candidates *candidates, int first,
                     uint32_t outcome)
{
    if (first + 1 < ZS_HISTORY_LENGTHS && zs_random(&predictor->random) % 4 == 0)
        first++;
    for (int i = first; i < ZS_HISTORY_LENGTHS; i++) {
        if (candidates->entry[i]->useful == 0) {
            *candidates->entry[i] = (struct zs_guess){outcome, candidates->tag[i], 0, 0};
            return;
        }
    }
    for (int i = first; i < ZS_HISTORY_LENGTHS; i++)
        candidates->entry[i]->useful--;
}

static bool guess_by_history(struct zs_predictor *predictor, const struct zs_guess_tables *tables,
                             struct zs_branch_bias *bias, uint32_t outcome)
{
    struct candidates candidates;
    struct zs_guess *best = &bias->guess, *second = best;
    int longer = 0;
    for (int i = 0; i < ZS_HISTORY_LENGTHS; i++) {
        uint64_t hash = context_hash(predictor, i, bias->address);
        size_t index = (size_t)i * tables->size + ((hash >> 32) * tables->size >> 32);
        candidates.entry[i] = &tables->entries[index];
        candidates.tag[i] = (uint16_t)(hash >> TAG_SHIFT | 1);
        if (candidates.entry[i]->tag == candidates.tag[i]) {
            second = best;
            best = candidates.entry[i];
            longer = i + 1;
        }
    }
    /* An entry that has yet to be right once knows less than the one that it would overrule. */
    bool untried = best->confidence == 0 && best->useful == 0;
    bool right = (untried ? second : best)->outcome == outcome;
    if (best->outcome != outcome && !right)
        allocate(predictor, &candidates, longer, outcome);
    if (best->outcome != second->outcome && best->outcome == outcome)
        best->useful = (uint8_t)ZS_MIN(best->useful + 1, MOST_USEFUL);
    else if (best->outcome != second->outcome && best->useful > 0)
        best->useful--;
    if (untried && second != best)
        train(second, outcome);
    train(best, outcome);
    return right;
}

/* The branch's entry, or else the one that it should replace. */
static struct zs_branch_bias *find_bias(struct zs_predictor *predictor, uint64_t address)
{
    struct zs_branch_bias *set =
        &predictor->biases[zs_spread(address, BIASES / BIAS_WAYS) * BIAS_WAYS];
    for (int way = 0; way < BIAS_WAYS; way++)
        if (set[way].address == address || !set[way].address)
            return &set[way];
    return &set[zs_random(&predictor->random) % BIAS_WAYS];
}

/* A branch that has only ever gone one way takes no room in the tables. */
static struct zs_prediction guess(struct zs_predictor *predictor,
                                  const struct zs_guess_tables *tables, uint64_t address,
                                  uint32_t outcome)
{
    struct zs_branch_bias *bias = find_bias(predictor, address);
    if (bias->address != address) {
        *bias = (struct zs_branch_bias){.address = address, .guess = {.outcome = outcome}};
        /* A branch never seen before is taken to fall through. */
        return (struct zs_prediction){.wrong = outcome != 0};
    }
    bias->varies |= bias->guess.outcome != outcome;
    return (struct zs_prediction){
        .wrong = bias->varies && !guess_by_history(predictor, tables, bias, outcome),
        .varies = bias->varies,
    };
}

struct zs_prediction zs_predictor_step(struct zs_predictor *predictor, unsigned flow,
                                       uint64_t address, uint64_t end, uint64_t next)
{
    struct zs_prediction prediction = {0};
    bool indirect = flow == ZS_FLOW_INDIRECT_JUMP || flow == ZS_FLOW_INDIRECT_CALL;
    bool taken = flow != ZS_FLOW_CONDITIONAL || next != end;
    if (flow == ZS_FLOW_CONDITIONAL)
        prediction = guess(predictor, &predictor->directions, address, taken);
    else if (indirect)
        prediction = guess(predictor, &predictor->targets, address, (uint32_t)next);
    else if (flow == ZS_FLOW_RETURN)
        prediction.wrong = predictor->returns[--predictor->depth % ZS_RETURN_STACK] != next;
    if (zs_flow_is_call(flow))
        predictor->returns[predictor->depth++ % ZS_RETURN_STACK] = end;
    if (taken) {
        prediction.unknown = !zs_cache_touch_spread(&predictor->known, address);
        /* A core that cannot tell where an indirect jump went cannot tell by the jump back either.
         * That one still marks the place of a branch that was not taken. */
        bool anonymous = !predictor->remembers_targets && (indirect || flow == ZS_FLOW_JUMP);
        if (!anonymous || predictor->fell_through)
            remember_path(predictor, address, anonymous ? 0 : next);
    }
    predictor->fell_through = !taken && (prediction.varies || predictor->fell_through);
    return prediction;
}
