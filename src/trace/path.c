#include "trace/path.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/util.h"

/* An instruction starts with its length and its flow in one byte. Bytes with no length are prefixes
 * to it. */
enum { FLOW_SHIFT = 4, LENGTH_MASK = 0xf, ADDRESS_FOLLOWS = 0, MODULE_FOLLOWS = 0x10 };

enum {
    RECIPE_FIELDS = 12,
    INSN_MAX_SIZE = 3 + 2 * ZS_NUMBER_MAX_SIZE + ZS_INSN_MAX_LENGTH,
    PLAN_MAX_SIZE =
        ZS_PLAN_MAX_INSNS * (1 + ZS_INSN_MAX_RECIPES * RECIPE_FIELDS * ZS_NUMBER_MAX_SIZE),
    PATH_MAX_SIZE = sizeof(struct zs_stored_path) + (UINT8_MAX + 1) * INSN_MAX_SIZE + PLAN_MAX_SIZE,
    SLAB_SIZE = 256 << 10,
};

struct zs_path_slab {
    struct zs_path_slab *older;
    uint8_t bytes[SLAB_SIZE];
};

/* Values are stored plus one, which makes ZS_NO_VALUE zero. */
static uint8_t *encode_recipe(uint8_t *at, const struct zs_recipe *recipe, uint64_t shift)
{
    const uint64_t fields[RECIPE_FIELDS] = {
        recipe->insn,
        recipe->kind,
        recipe->flags,
        recipe->size,
        recipe->lanes,
        recipe->period,
        recipe->scale,
        (uint16_t)(recipe->base + 1),
        (uint16_t)(recipe->index + 1),
        (uint16_t)(recipe->segment + 1),
        (uint16_t)(recipe->extra + 1),
        zs_zigzag(recipe->displacement - (recipe->flags & ZS_RECIPE_IN_MODULE ? shift : 0)),
    };
    for (size_t i = 0; i < RECIPE_FIELDS; i++)
        at = zs_number_encode(at, fields[i]);
    return at;
}

static void decode_recipe(struct zs_byte_span *span, struct zs_recipe *recipe)
{
    recipe->insn = (uint8_t)zs_span_number(span, UINT8_MAX);
    recipe->kind = (uint8_t)zs_span_number(span, UINT8_MAX);
    recipe->flags = (uint8_t)zs_span_number(span, UINT8_MAX);
    recipe->size = (uint16_t)zs_span_number(span, UINT16_MAX);
    recipe->lanes = (uint8_t)zs_span_number(span, UINT8_MAX);
    recipe->period = (uint8_t)zs_span_number(span, UINT8_MAX);
    recipe->scale = (uint8_t)zs_span_number(span, UINT8_MAX);
    recipe->base = (uint16_t)(zs_span_number(span, UINT16_MAX) - 1);
    recipe->index = (uint16_t)(zs_span_number(span, UINT16_MAX) - 1);
    recipe->segment = (uint16_t)(zs_span_number(span, UINT16_MAX) - 1);
    recipe->extra = (uint16_t)(zs_span_number(span, UINT16_MAX) - 1);
    recipe->displacement = zs_unzigzag(zs_span_number(span, UINT64_MAX));
}

static uint8_t *encode_plan(uint8_t *at, const struct zs_path_source *source)
{
    const struct zs_access_plan *plan = source->plan;
    const size_t count = source->count;
    size_t recipes = plan->recipe_count;
    while (recipes > 0 && plan->recipes[recipes - 1].insn >= count)
        recipes--;
    at = zs_number_encode(at, recipes);
    for (size_t i = 0; i < recipes; i++)
        at = encode_recipe(at, &plan->recipes[i], source->homes[plan->recipes[i].insn].shift);
    for (size_t i = 0; i < count; i++)
        *at++ = (uint8_t)(plan->values_through[i] - (i ? plan->values_through[i - 1] : 0));
    return at;
}

static bool decode_plan(struct zs_byte_span *span, struct zs_decoded_path *path)
{
    if (path->count > ZS_PLAN_MAX_INSNS)
        return false;
    path->recipe_count = (uint32_t)zs_span_number(span, ZS_COUNT(path->recipes));
    for (size_t i = 0; i < path->recipe_count; i++)
        decode_recipe(span, &path->recipes[i]);
    uint16_t values = 0;
    for (size_t i = 0; i < path->count; i++) {
        values += (uint16_t)zs_span_number(span, ZS_INSN_MAX_VALUES);
        path->insns[i].values_through = values;
    }
    size_t insn = 0, accesses = 0;
    for (size_t i = 0; i < path->recipe_count; i++) {
        const struct zs_recipe *recipe = &path->recipes[i];
        if (recipe->insn < insn || recipe->insn >= path->count ||
            !zs_recipe_is_valid(recipe, path->insns[recipe->insn].values_through))
            return false;
        if (recipe->insn != insn)
            accesses = 0;
        if (zs_recipe_is_access(recipe))
            accesses += recipe->lanes ? ZS_ACCESS_MAX : 1;
        insn = recipe->insn;
        if (accesses > ZS_ACCESS_MAX)
            return false;
    }
    return true;
}

static uint8_t *encode_insns(uint8_t *at, const struct zs_path_source *source)
{
    uint64_t expected = 0;
    at = zs_number_encode(at, source->homes[0].module);
    for (size_t i = 0; i < source->count; i++) {
        const struct zs_insn *insn = &source->insns[i];
        uint64_t address = insn->address - source->homes[i].shift;
        if (i > 0 && source->homes[i].module != source->homes[i - 1].module) {
            *at++ = MODULE_FOLLOWS;
            at = zs_number_encode(at, source->homes[i].module);
        }
        if (address != expected) {
            *at++ = ADDRESS_FOLLOWS;
            at = zs_number_encode(at, zs_zigzag(address - expected));
        }
        *at++ = (uint8_t)(insn->flow << FLOW_SHIFT | insn->length);
        memcpy(at, insn->bytes, sizeof insn->bytes);
        at += insn->length;
        expected = address + insn->length;
    }
    return at;
}

static bool decode_insns(struct zs_byte_span *span, struct zs_decoded_path *path)
{
    uint64_t address = 0;
    uint32_t module = (uint32_t)zs_span_number(span, UINT32_MAX);
    for (size_t i = 0; i < path->count; i++) {
        const uint8_t *head = zs_span_take(span, 1);
        if (head && *head == MODULE_FOLLOWS) {
            module = (uint32_t)zs_span_number(span, UINT32_MAX);
            head = zs_span_take(span, 1);
        }
        if (head && *head == ADDRESS_FOLLOWS) {
            address += zs_unzigzag(zs_span_number(span, UINT64_MAX));
            head = zs_span_take(span, 1);
        }
        if (!head || (*head & LENGTH_MASK) == 0 || *head >> FLOW_SHIFT > ZS_FLOW_FAR)
            return false;
        uint8_t length = *head & LENGTH_MASK;
        path->insns[i] = (struct zs_path_insn){.address = address,
                                               .bytes = zs_span_take(span, length),
                                               .module = module,
                                               .length = length,
                                               .flow = *head >> FLOW_SHIFT};
        address += length;
    }
    return true;
}

bool zs_path_decode(struct zs_byte_span *span, bool memory, struct zs_decoded_path *path)
{
    path->count = (uint32_t)zs_span_number(span, UINT8_MAX);
    path->first = (uint32_t)zs_span_number(span, ZS_TRACE_MAX_IDS - path->count);
    path->recipe_count = 0;
    return path->count > 0 && decode_insns(span, path) && (!memory || decode_plan(span, path)) &&
           !span->failed;
}

void zs_path_put(const struct zs_stored_path *path, struct zs_bytes *out)
{
    zs_bytes_put_number(out, path->count);
    zs_bytes_put_number(out, path->first);
    zs_bytes_put(out, path->encoded, path->size);
}

bool zs_path_decode_stored(const struct zs_stored_path *stored, struct zs_decoded_path *path)
{
    struct zs_byte_span span = zs_span_of(stored->encoded, stored->size);
    path->count = stored->count;
    path->first = stored->first;
    path->recipe_count = 0;
    return decode_insns(&span, path);
}

static struct zs_stored_path *make_room(struct zs_path_store *store)
{
    if (!store->slab || SLAB_SIZE - store->slab_used < PATH_MAX_SIZE) {
        struct zs_path_slab *slab = malloc(sizeof *slab);
        if (!slab)
            return NULL;
        slab->older = store->slab;
        store->slab = slab;
        store->slab_used = 0;
    }
    return (struct zs_stored_path *)(store->slab->bytes + store->slab_used);
}

static bool add_hints(struct zs_path_store *store, struct zs_stored_path *path)
{
    for (size_t hint = zs_align_up(path->first, ZS_PATH_IDS_PER_HINT) / ZS_PATH_IDS_PER_HINT;
         hint * ZS_PATH_IDS_PER_HINT < path->first + path->count; hint++) {
        struct zs_stored_path ***page = &store->hints[hint / ZS_PATH_HINTS_PER_PAGE];
        if (!*page)
            *page = malloc(ZS_PATH_HINTS_PER_PAGE * sizeof **page);
        if (!*page)
            return false;
        (*page)[hint % ZS_PATH_HINTS_PER_PAGE] = path;
    }
    return true;
}

static bool are_equal(const struct zs_stored_path *a, const struct zs_stored_path *b)
{
    return a->count == b->count && a->size == b->size && !memcmp(a->encoded, b->encoded, a->size);
}

/* `path` lies where make_room() said. */
static int keep(struct zs_path_store *store, struct zs_stored_path *path, uint64_t hash)
{
    if (path->count > ZS_TRACE_MAX_IDS - path->first)
        return ZS_ERR_LIMIT;
    uint64_t *first = add_hints(store, path) ? zs_map_insert(&store->by_content, hash) : NULL;
    if (!first)
        return ZS_ERR_MEMORY;
    *first = path->first;
    store->slab_used += zs_align_up(sizeof *path + path->size, alignof(struct zs_stored_path));
    store->id_count += path->count;
    if (store->newest)
        store->newest->next = path;
    else
        store->oldest = path;
    store->newest = path;
    return ZS_OK;
}

int zs_path_store_intern(struct zs_path_store *store, const struct zs_path_source *source,
                         uint32_t *first)
{
    struct zs_stored_path *path = make_room(store);
    if (!path)
        return ZS_ERR_MEMORY;
    *path = (struct zs_stored_path){.first = store->id_count, .count = (uint8_t)source->count};
    uint8_t *end = encode_insns(path->encoded, source);
    if (source->plan)
        end = encode_plan(end, source);
    path->size = (uint16_t)(end - path->encoded);

    uint64_t hash = XXH3_64bits_withSeed(path->encoded, path->size, source->variant);
    const uint64_t *known = zs_map_find(&store->by_content, hash);
    if (known && are_equal(zs_path_store_find(store, (uint32_t)*known), path)) {
        *first = (uint32_t)*known;
        return ZS_OK;
    }
    *first = path->first;
    return keep(store, path, hash);
}

struct zs_stored_path *zs_path_store_find(const struct zs_path_store *store, uint32_t id)
{
    uint32_t hint = id / ZS_PATH_IDS_PER_HINT;
    struct zs_stored_path *path =
        store->hints[hint / ZS_PATH_HINTS_PER_PAGE][hint % ZS_PATH_HINTS_PER_PAGE];
    while (id - path->first >= path->count)
        path = path->next;
    return path;
}

uint32_t zs_path_store_values(const struct zs_path_store *store, uint32_t id)
{
    const struct zs_stored_path *path = zs_path_store_find(store, id);
    const uint8_t *captured = path->encoded + path->size - path->count;
    uint32_t values = 0;
    for (uint32_t i = 0; i <= id - path->first; i++)
        values += captured[i];
    return values;
}

void zs_path_store_free(struct zs_path_store *store)
{
    zs_map_free(&store->by_content);
    for (size_t i = 0; i < ZS_COUNT(store->hints); i++)
        free(store->hints[i]);
    while (store->slab) {
        struct zs_path_slab *older = store->slab->older;
        free(store->slab);
        store->slab = older;
    }
}
