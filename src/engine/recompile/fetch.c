#include "engine/recompile/fetch.h"

#include <string.h>

#include "base/util.h"
#include "engine/recompile/rewrite.h"

enum {
    WINDOW_SIZE = 512,
    CHANGEABLE_WINDOW_SIZE = 160,
    MAX_CONDITIONALS = 8,
    MAX_INSNS_BEFORE_JUMP = 16,
    GUIDED_INSNS = 40,
    MAX_TRIPS = 8,
    MAX_UNROLLED_INSNS = 56,
};

static const uint8_t *page_at(struct zs_fetcher *fetcher, uint64_t page)
{
    uint64_t *index = zs_map_insert(&fetcher->page_index, page);
    if (!index || (*index == 0 && !zs_vec_push(&fetcher->pages, NULL)))
        return NULL;
    if (*index == 0)
        *index = fetcher->pages.count;
    uint8_t **copy = &fetcher->pages.items[*index - 1];
    if (!*copy && (*copy = malloc(ZS_PAGE_SIZE)) &&
        zs_memory_read(fetcher->code->memory, page, *copy, ZS_PAGE_SIZE) != ZS_PAGE_SIZE) {
        free(*copy);
        *copy = NULL;
    }
    return *copy;
}

static size_t read_unchangeable(struct zs_fetcher *fetcher, uint64_t pc, uint8_t *bytes,
                                size_t size)
{
    size_t got = 0;
    while (got < size) {
        uint64_t offset = (pc + got) % ZS_PAGE_SIZE;
        const uint8_t *page = page_at(fetcher, pc + got - offset);
        if (!page)
            break;
        size_t part = ZS_MIN(size - got, ZS_PAGE_SIZE - offset);
        memcpy(bytes + got, page + offset, part);
        got += part;
    }
    return got;
}

/* Reads what is executable from `pc` on, and describes it in `path`. */
static size_t read_window(struct zs_fetcher *fetcher, uint64_t pc, uint8_t bytes[WINDOW_SIZE],
                          struct zs_path *path)
{
    struct zs_region region, next;
    struct zs_insn first;
    if (!zs_codemap_find(fetcher->code, pc, &region))
        return 0;
    if (region.changeable && region.unreadable) {
        path->obstacle = "ran shared code that it cannot read, which --backend ptrace can follow";
        return 0;
    }
    path->module = region.module;
    path->changeable = region.changeable;
    size_t left = region.range.end - pc;
    size_t size = region.changeable
                      ? zs_memory_read(fetcher->code->memory, pc, bytes,
                                       ZS_MIN(left, (size_t)CHANGEABLE_WINDOW_SIZE))
                      : read_unchangeable(fetcher, pc, bytes, ZS_MIN(left, (size_t)WINDOW_SIZE));
    if (left >= ZS_INSN_MAX_LENGTH || path->count > 0 ||
        zs_insn_decode(bytes, size, pc, &first) != ZS_DECODE_SHORT ||
        !zs_codemap_find(fetcher->code, region.range.end, &next))
        return size;
    /* The first instruction straddles two mappings. */
    path->changeable |= next.changeable;
    return zs_memory_read(fetcher->code->memory, pc, bytes, ZS_INSN_MAX_LENGTH);
}

static const char *obstacle_of(const struct zs_fetcher *fetcher, const struct zs_insn *insn)
{
    if (insn->traits & ZS_INSN_USES_GS)
        return ZS_CAUSE_GS;
    if (zs_insn_is_narrow_branch(insn))
        return "ran a branch with a 16-bit operand, which --backend ptrace can follow";
    return zs_codemap_obstacle(fetcher->code, insn);
}

/* Places that must start a path of their own. */
static bool is_boundary(const struct zs_fetcher *fetcher, const struct zs_insn *insn)
{
    return insn->flow == ZS_FLOW_SYSCALL || insn->address == fetcher->stop_address ||
           zs_codemap_landmark(fetcher->code, insn->address) != ZS_LANDMARK_NONE;
}

static bool ends_path(const struct zs_path *path, const struct zs_insn *insn)
{
    /* After a popf, a trap that the program asked for must find the thread in code of ours. */
    if (insn->traits & (ZS_INSN_TRAPS | ZS_INSN_POPS_FLAGS))
        return true;
    /* Code that can change is checked on entry, so a path must not outlast a store, or cover bytes
     * that may be data. */
    if (path->changeable)
        return insn->flow != ZS_FLOW_NEXT || (insn->traits & ZS_INSN_STORES);
    return insn->flow != ZS_FLOW_NEXT && insn->flow != ZS_FLOW_CONDITIONAL;
}

static bool closes_loop(const struct zs_path *path, const struct zs_insn *insn)
{
    uint64_t start = path->insns[0].address;
    return !path->changeable && insn->target == start && zs_insn_end(insn) != start &&
           (insn->flow == ZS_FLOW_JUMP ||
            (insn->flow == ZS_FLOW_CONDITIONAL && zs_insn_condition(insn) != ZS_ALWAYS));
}

static void unroll(struct zs_path *path)
{
    size_t body = path->count;
    uint64_t rare_exits = path->rare_exits | UINT64_C(1) << (body - 1);
    for (size_t trip = 1; trip < MAX_TRIPS && path->count + body <= MAX_UNROLLED_INSNS; trip++) {
        memcpy(path->insns + path->count, path->insns, body * sizeof *path->insns);
        path->rare_exits |= rare_exits << (path->count - body) | rare_exits << path->count;
        path->count += body;
    }
}

struct choice {
    struct zs_fetcher *fetcher;
    struct zs_guide *guide;
    struct zs_path *path;
    size_t conditionals;
};

static bool can_follow(const struct choice *choice, const struct zs_insn *insn)
{
    const struct zs_path *path = choice->path;
    struct zs_region region;
    /* A branch backwards most likely leads to a loop, which deserves a path of its own. */
    bool worth_it = insn->flow == ZS_FLOW_JUMP
                        ? path->count <= MAX_INSNS_BEFORE_JUMP ||
                              (choice->guide && insn->target > insn->address)
                        : insn->target > zs_insn_end(insn) && zs_insn_condition(insn) != ZS_ALWAYS;
    return worth_it && !path->changeable &&
           zs_codemap_find(choice->fetcher->code, path->insns[0].address, &region) &&
           zs_range_has(region.range, insn->target);
}

/* Whether the path has had enough, after a conditional branch that it does not take. */
static bool is_long_enough(struct choice *choice, const struct zs_insn *insn)
{
    struct zs_fetcher *fetcher = choice->fetcher;
    if (choice->guide)
        return choice->path->count >= GUIDED_INSNS &&
               fetcher->is_translated(fetcher->context, zs_insn_end(insn));
    return ++choice->conditionals == MAX_CONDITIONALS ||
           fetcher->is_translated(fetcher->context, zs_insn_end(insn));
}

/* Adds the instructions from `pc` on. Returns true if they end in a branch to follow. */
static bool extend(struct choice *choice, uint64_t pc)
{
    struct zs_fetcher *fetcher = choice->fetcher;
    struct zs_path *path = choice->path;
    uint8_t bytes[WINDOW_SIZE];
    size_t size = pc == fetcher->stop_address ? 0 : read_window(fetcher, pc, bytes, path);
    for (size_t used = 0; path->count < ZS_PATH_MAX_INSNS;) {
        struct zs_insn *insn = &path->insns[path->count];
        if (zs_insn_decode(bytes + used, size - used, pc + used, insn) != ZS_DECODE_OK)
            break;
        path->obstacle = obstacle_of(fetcher, insn);
        if (path->obstacle || (path->count > 0 && is_boundary(fetcher, insn)))
            break;
        struct zs_lean lean =
            choice->guide ? choice->guide->pass(choice->guide, insn) : (struct zs_lean){0};
        path->rare_exits |= (uint64_t)lean.firmly << path->count++;
        used += insn->length;
        if (closes_loop(path, insn) && (lean.taken || !lean.firmly)) {
            unroll(path);
            break;
        }
        if (insn->flow == ZS_FLOW_JUMP || lean.taken)
            return can_follow(choice, insn);
        if (ends_path(path, insn) ||
            (insn->flow == ZS_FLOW_CONDITIONAL && is_long_enough(choice, insn)))
            break;
    }
    return false;
}

bool zs_fetch_path(struct zs_fetcher *fetcher, uint64_t pc, struct zs_guide *guide,
                   struct zs_path *path)
{
    struct choice choice = {.fetcher = fetcher, .guide = guide, .path = path};
    path->count = path->rare_exits = 0;
    path->obstacle = NULL;
    while (extend(&choice, pc))
        pc = path->insns[path->count - 1].target;
    return path->count > 0;
}

void zs_fetcher_forget(struct zs_fetcher *fetcher, uint64_t start, uint64_t end)
{
    zs_map_each (page, &fetcher->page_index) {
        if (page->value && page->key < end && page->key + ZS_PAGE_SIZE > start) {
            free(fetcher->pages.items[page->value - 1]);
            fetcher->pages.items[page->value - 1] = NULL;
        }
    }
}

bool zs_fetcher_missed_a_change(const struct zs_fetcher *fetcher, uint64_t start, uint64_t end)
{
    uint8_t now[ZS_PAGE_SIZE];
    zs_map_each (page, &fetcher->page_index) {
        const uint8_t *copy = page->value ? fetcher->pages.items[page->value - 1] : NULL;
        if (copy && page->key < end && page->key + ZS_PAGE_SIZE > start &&
            zs_memory_read(fetcher->code->memory, page->key, now, sizeof now) == sizeof now &&
            memcmp(copy, now, sizeof now) != 0)
            return true;
    }
    return false;
}

void zs_fetcher_free(struct zs_fetcher *fetcher)
{
    zs_vec_each (page, &fetcher->pages)
        free(*page);
    zs_vec_free(&fetcher->pages);
    zs_map_free(&fetcher->page_index);
}
