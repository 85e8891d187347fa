#include "analysis/sharing.h"

#include "analysis/memory_facts.h"
#include "base/util.h"

enum {
    LINES_IN_PAGE = ZS_PAGE_SIZE / ZS_CACHE_LINE_SIZE,
    RECENT_PAGES = 256,
    MOST_FORESEEN = 2048,
    PAGE_NUMBER_BITS = 36,
    /* Past this many, a line whose data merely went on to another thread gets no row. */
    MANY_LINES = 200000,
    /* From this many writes on, the bytes of the earlier half count as written long ago. */
    MANY_WRITES = 64,
    /* From this many on, a thread's accesses have a say in its site even if they take nothing. */
    MANY_ACCESSES = 64,
    /* Until this many, only its first hand-over has: naming a site is dear. */
    MANY_HANDOFFS = 8,
    /* From this many on, the hand-overs to threads that came back decide a line's kind alone. */
    MANY_POSSIBLE = 1024,
};

#define NOBODY 0
#define SHARED UINT32_MAX

struct site {
    uint32_t id, stack;
};

/* Every line that was touched has one of these, until it is first handed over. */
struct line {
    uint32_t holder; /* the thread that touched it last, plus one; or NOBODY or SHARED */
    uint32_t shared; /* its index, once it is SHARED */
    uint32_t reads, writes;
    struct site site;
    uint64_t read_bytes, written_bytes, lately_written;
};

/* One thread's hold on a shared line, from a hand-over until its next. */
struct tenure {
    uint64_t needed_by_read, needed_by_write; /* the bytes that make the hand-over true */
    uint64_t stale_bytes;                     /* those of them that were written only long ago */
    uint64_t accesses, writes, needs; /* the last: accesses that needed bytes other than those */
    uint64_t rival_accesses, rival_writes; /* in the tenure that it ended */
    bool counts, is_true, is_return;       /* the last: the thread has taken the line before */
};

struct side {
    struct zs_sharer sharer;
    uint32_t next;    /* of the line, plus one */
    uint64_t version; /* of the line, when it last had it */
    struct tenure tenure;
    struct zs_moment moment; /* of its latest access */
    struct site site;
    uint64_t lead; /* of that site, in Boyer and Moore's vote */
    uint64_t address;
    struct zs_object object;
};

struct shared {
    struct zs_shared_line line;
    uint64_t true_possible;
    uint64_t on_return, true_on_return; /* of the possible hand-overs */
    uint32_t sides, latest,
        writer; /* indices plus one: the first, and the last to touch and write */
    uint64_t lately_written;
    uint64_t version;                   /* how often a thread has begun to write */
    uint64_t written_bytes, read_bytes; /* since then: by the writer, and by the others */
};

struct page {
    struct line lines[LINES_IN_PAGE];
    uint64_t key;
    struct page *older; /* of its space */
};

struct page_memo {
    uint64_t key;
    struct page *page;
};

struct finder {
    struct zs_data_walk walk;
    struct zs_map pages;        /* by space and page number */
    struct zs_map newest_pages; /* by space */
    struct page_memo recent[RECENT_PAGES];
    ZS_VEC(struct shared) shared;
    ZS_VEC(struct side) sides;
    uint64_t accesses, unlisted;
    bool out_of_memory;
};

static struct page *find_page(struct finder *finder, uint32_t space, uint64_t key)
{
    const uint64_t *known = zs_map_find(&finder->pages, key);
    if (known)
        return (struct page *)(uintptr_t)*known;
    struct page *page = calloc(1, sizeof *page);
    uint64_t *newest = page ? zs_map_insert(&finder->newest_pages, space) : NULL;
    uint64_t *entry = newest ? zs_map_insert(&finder->pages, key) : NULL;
    if (!entry) {
        free(page);
        finder->out_of_memory = true;
        return NULL;
    }
    page->key = key;
    page->older = (struct page *)(uintptr_t)*newest;
    *entry = *newest = (uintptr_t)page;
    return page;
}

/* NULL when out of memory. */
static inline struct line *line_at(struct finder *finder, uint32_t space, uint64_t address)
{
    uint64_t key = (uint64_t)space << PAGE_NUMBER_BITS ^ address / ZS_PAGE_SIZE;
    struct page_memo *memo = &finder->recent[key % RECENT_PAGES];
    if (memo->key != key || !memo->page)
        *memo = (struct page_memo){key, find_page(finder, space, key)};
    return memo->page ? &memo->page->lines[address / ZS_CACHE_LINE_SIZE % LINES_IN_PAGE] : NULL;
}

static void forget(void *context, uint32_t space)
{
    struct finder *finder = context;
    const uint64_t *newest = zs_map_find(&finder->newest_pages, space);
    for (struct page *page = newest ? (struct page *)(uintptr_t)*newest : NULL, *older; page;
         page = older) {
        older = page->older;
        finder->recent[page->key % RECENT_PAGES].page = NULL;
        zs_map_remove(&finder->pages, page->key);
        free(page);
    }
    zs_map_remove(&finder->newest_pages, space);
}

static bool is_power_of_two(uint64_t number)
{
    return (number & (number - 1)) == 0;
}

static void write_lately(uint64_t *lately_written, uint64_t writes, uint64_t bytes)
{
    if (writes >= MANY_WRITES && is_power_of_two(writes))
        *lately_written = 0;
    *lately_written |= bytes;
}

static struct site site_of(const struct zs_touch *touch)
{
    return (struct site){touch->id, zs_touch_stack(touch)};
}

static struct side *side_at(const struct finder *finder, uint32_t number)
{
    return &finder->sides.items[number - 1];
}

static void place_side(struct finder *finder, struct side *side, uint32_t space, struct site site,
                       uint64_t address)
{
    side->site = site;
    side->address = address;
    side->object = zs_objects_find(&finder->walk.objects, space, address);
}

static void vote(struct finder *finder, struct side *side, const struct zs_touch *touch,
                 uint64_t line)
{
    const struct zs_trace_insn *insns = finder->walk.recording->info->insns;
    struct site site = site_of(touch);
    if (side->lead == 0)
        place_side(finder, side, touch->space, site, ZS_MAX(touch->address, line));
    bool same =
        site.stack == side->site.stack && insns[site.id].address == insns[side->site.id].address;
    side->lead += same ? 1 : UINT64_MAX;
}

/* Returns its number, or 0 when out of memory. */
static uint32_t side_of(struct finder *finder, struct shared *shared, uint32_t thread)
{
    for (uint32_t number = shared->sides; number; number = side_at(finder, number)->next)
        if (side_at(finder, number)->sharer.thread == thread)
            return number;
    if (finder->sides.count == UINT32_MAX ||
        !zs_vec_push(&finder->sides,
                     (struct side){.sharer.thread = thread, .next = shared->sides})) {
        finder->out_of_memory = true;
        return 0;
    }
    shared->sides = (uint32_t)finder->sides.count;
    return shared->sides;
}

/* Had two threads taken turns, each write of one could have met an access of the other. */
static uint64_t possible_between(uint64_t accesses, uint64_t writes, uint64_t rival_accesses,
                                 uint64_t rival_writes)
{
    return ZS_MIN(accesses, rival_writes) + ZS_MIN(writes, rival_accesses);
}

static void end_tenure(struct shared *shared, const struct tenure *tenure)
{
    if (!tenure->counts)
        return;
    uint64_t possible = possible_between(tenure->accesses, tenure->writes, tenure->rival_accesses,
                                         tenure->rival_writes);
    possible = ZS_MAX(possible, 1);
    shared->line.handoffs++;
    shared->line.true_handoffs += tenure->is_true;
    shared->line.possible += possible;
    uint64_t true_possible = ZS_MIN(possible, 2 * tenure->needs + tenure->is_true);
    shared->true_possible += true_possible;
    shared->on_return += tenure->is_return ? possible : 0;
    shared->true_on_return += tenure->is_return ? true_possible : 0;
}

static void hand_over(struct finder *finder, struct shared *shared, struct side *taker,
                      struct side *loser, const struct zs_touch *touch)
{
    bool wrote_last = shared->writer && side_at(finder, shared->writer) == taker;
    uint64_t others_wrote = wrote_last ? 0 : shared->written_bytes;
    end_tenure(shared, &taker->tenure);
    taker->tenure = (struct tenure){
        .needed_by_read = taker->version != shared->version ? others_wrote : 0,
        .needed_by_write = others_wrote | (shared->read_bytes & loser->sharer.read_bytes),
        .stale_bytes = others_wrote & ~shared->lately_written,
        .rival_accesses = loser->tenure.accesses,
        .rival_writes = loser->tenure.writes,
        .counts = zs_data_walk_keeps(&finder->walk, touch),
        .is_return = taker->sharer.taken > 0,
    };
    taker->version = shared->version;
    if (!taker->tenure.counts)
        return;
    taker->sharer.taken++;
    loser->sharer.lost++;
    shared->line.ordered += zs_moments_are_ordered(&loser->moment, &touch->moment);
    if (taker->sharer.taken == 1 || taker->sharer.taken >= MANY_HANDOFFS)
        vote(finder, taker, touch, shared->line.address);
}

static void count_access(struct side *side, bool writes, uint64_t bytes)
{
    struct tenure *tenure = &side->tenure;
    tenure->accesses++;
    tenure->writes += writes;
    uint64_t needed = bytes & (tenure->needed_by_read | (writes ? tenure->needed_by_write : 0));
    tenure->is_true |= needed != 0;
    tenure->needs += (needed & ~tenure->stale_bytes) != 0;
    side->sharer.writes += writes;
    side->sharer.reads += !writes;
    side->sharer.written_bytes |= writes ? bytes : 0;
    side->sharer.read_bytes |= writes ? 0 : bytes;
}

static void touch_shared(struct finder *finder, struct shared *shared, const struct zs_touch *touch,
                         uint64_t bytes)
{
    bool writes = touch->action != ZS_ACTION_READ;
    uint32_t thread = touch->moment.thread, number = shared->latest;
    if (side_at(finder, number)->sharer.thread != thread &&
        !(number = side_of(finder, shared, thread)))
        return;
    struct side *side = side_at(finder, number);
    if (side->version != shared->version)
        hand_over(finder, shared, side, side_at(finder, shared->writer), touch);
    else if (writes && shared->latest != number)
        hand_over(finder, shared, side, side_at(finder, shared->latest), touch);
    count_access(side, writes, bytes);
    uint64_t accesses = zs_sharer_accesses(&side->sharer);
    if (!side->address || (accesses >= MANY_ACCESSES && is_power_of_two(accesses)))
        vote(finder, side, touch, shared->line.address);
    side->moment = touch->moment;
    shared->latest = number;
    if (!writes) {
        shared->read_bytes |= number == shared->writer ? 0 : bytes;
    } else if (number == shared->writer && !shared->read_bytes) {
        shared->written_bytes |= bytes;
        write_lately(&shared->lately_written, side->tenure.writes, bytes);
    } else {
        side->version = ++shared->version;
        shared->writer = number;
        shared->written_bytes = shared->lately_written = bytes;
        shared->read_bytes = 0;
    }
}

/* The holder's moment was not kept, so the first hand-over does not count as ordered. */
static bool share(struct finder *finder, struct line *line, uint32_t space, uint64_t address)
{
    struct shared shared = {.line = {.address = address, .space = space},
                            .version = line->written_bytes != 0,
                            .written_bytes = line->written_bytes,
                            .lately_written = line->lately_written,
                            .read_bytes = line->written_bytes ? 0 : line->read_bytes};
    shared.latest = side_of(finder, &shared, line->holder - 1);
    shared.writer = line->written_bytes ? shared.latest : 0;
    if (!shared.latest || !zs_vec_push(&finder->shared, shared))
        return false;
    struct side *side = side_at(finder, shared.latest);
    side->sharer.read_bytes = line->read_bytes;
    side->sharer.written_bytes = line->written_bytes;
    side->sharer.reads = line->reads;
    side->sharer.writes = line->writes;
    side->version = shared.version;
    side->tenure.accesses = (uint64_t)line->reads + line->writes;
    side->tenure.writes = line->writes;
    side->moment = (struct zs_moment){.latest = UINT64_MAX, .thread = line->holder - 1};
    uint64_t first =
        (uint64_t)__builtin_ctzll(line->written_bytes ? line->written_bytes : line->read_bytes);
    place_side(finder, side, space, line->site, address + first);
    *line = (struct line){.holder = SHARED, .shared = (uint32_t)(finder->shared.count - 1)};
    return true;
}

static inline void touch_private(struct line *line, const struct zs_touch *touch, uint64_t bytes)
{
    bool writes = touch->action != ZS_ACTION_READ;
    uint32_t *count = writes ? &line->writes : &line->reads;
    *(writes ? &line->written_bytes : &line->read_bytes) |= bytes;
    *count += *count < UINT32_MAX;
    if (writes)
        write_lately(&line->lately_written, *count, bytes);
    if (is_power_of_two(*count) && (writes || !line->writes))
        line->site = site_of(touch);
}

/* Whether a private line that another thread touches needs no row of its own. */
static bool stays_private(struct finder *finder, const struct line *line,
                          const struct zs_touch *touch, uint64_t bytes)
{
    if (line->holder == NOBODY || (!line->written_bytes && touch->action == ZS_ACTION_READ))
        return true;
    bool unlisted = finder->shared.count >= MANY_LINES && (line->written_bytes & bytes);
    finder->unlisted += unlisted;
    return unlisted;
}

static void touch_line(struct finder *finder, const struct zs_touch *touch, uint64_t address)
{
    struct line *line = line_at(finder, touch->space, address);
    if (!line)
        return;
    uint32_t holder = touch->moment.thread + 1;
    uint64_t bytes = zs_line_bytes(address, touch->address, touch->size);
    if (line->holder != holder && line->holder != SHARED) {
        if (stays_private(finder, line, touch, bytes))
            *line = (struct line){.holder = holder};
        else if (!share(finder, line, touch->space, address)) {
            finder->out_of_memory = true;
            return;
        }
    }
    if (line->holder == SHARED)
        touch_shared(finder, &finder->shared.items[line->shared], touch, bytes);
    else
        touch_private(line, touch, bytes);
}

static void visit(void *context, const struct zs_touch *touch)
{
    struct finder *finder = context;
    if (touch->action > ZS_ACTION_KERNEL_WRITE)
        return;
    finder->accesses++;
    for (uint64_t line = zs_align_down(touch->address, ZS_CACHE_LINE_SIZE);
         line < touch->address + touch->size && !finder->out_of_memory; line += ZS_CACHE_LINE_SIZE)
        touch_line(finder, touch, line);
}

static void prefetch_bytes(const void *start, size_t size)
{
    for (size_t at = 0; at < size; at += ZS_CACHE_LINE_SIZE)
        __builtin_prefetch((const char *)start + at);
}

/* Each pass fetches what the one before has led to, so that many misses overlap. */
static void foresee(void *context, const struct zs_cold_line *cold, size_t count)
{
    struct finder *finder = context;
    const struct line *lines[MOST_FORESEEN];
    const struct shared *shared[MOST_FORESEEN];
    size_t found = 0, shared_count = 0;
    for (size_t i = 0; i < count && found < MOST_FORESEEN; i++) {
        lines[found] = line_at(finder, cold[i].space, cold[i].address);
        __builtin_prefetch(lines[found]);
        found += lines[found] != NULL;
    }
    for (size_t i = 0; i < found; i++)
        if (lines[i]->holder == SHARED) {
            shared[shared_count] = &finder->shared.items[lines[i]->shared];
            prefetch_bytes(shared[shared_count++], sizeof **shared);
        }
    for (size_t i = 0; i < shared_count; i++) {
        prefetch_bytes(side_at(finder, shared[i]->latest), offsetof(struct side, site));
        prefetch_bytes(side_at(finder, shared[i]->sides), offsetof(struct side, site));
    }
}

static bool add_sharer(const struct finder *finder, const struct side *side,
                       struct zs_sharing *sharing)
{
    const struct zs_recording *recording = finder->walk.recording;
    const struct zs_object *object = &side->object;
    struct zs_sharer sharer = side->sharer;
    sharer.object = zs_object_name_at(object, side->address, recording->program, &sharing->texts);
    sharer.object_kind = object->kind;
    sharer.allocated_by = object->stack;
    sharer.allocated_at = zs_object_allocated_at(object, recording->program);
    sharer.stack = side->site.stack;
    sharer.module = zs_recording_module(recording, side->site.id);
    sharer.code = zs_recording_address(recording, side->site.id);
    sharer.is_left_out = !zs_program_keeps(recording->program, finder->walk.query,
                                           recording->functions[side->site.id], sharer.code);
    return sharer.object && zs_vec_push(&sharing->sharers, sharer);
}

/* A third thread that comes between two long tenures hides them from each other. So this goes by
 * the totals of the two busiest threads, if neither ever needs the other's bytes. */
static uint64_t false_possible(const struct zs_sharer *sharers, size_t count)
{
    static const struct zs_sharer nobody;
    const struct zs_sharer *a = &nobody, *b = &nobody;
    for (const struct zs_sharer *next = sharers; next < sharers + count; next++) {
        if (next->taken + next->lost == 0)
            continue;
        if (zs_sharer_accesses(next) > zs_sharer_accesses(a)) {
            b = a;
            a = next;
        } else if (zs_sharer_accesses(next) > zs_sharer_accesses(b)) {
            b = next;
        }
    }
    if (a->written_bytes & (b->read_bytes | b->written_bytes) || b->written_bytes & a->read_bytes)
        return 0;
    return possible_between(zs_sharer_accesses(a), a->writes, zs_sharer_accesses(b), b->writes);
}

/* The kind goes by the hand-overs that were possible, so that it depends little on this run. */
static bool add_line(const struct finder *finder, struct shared *shared, struct zs_sharing *sharing)
{
    struct zs_shared_line *line = &shared->line;
    for (uint32_t number = shared->sides; number; number = side_at(finder, number)->next)
        end_tenure(shared, &side_at(finder, number)->tenure);
    if (!line->handoffs)
        return true;
    line->first_sharer = sharing->sharers.count;
    for (uint32_t number = shared->sides; number; number = side_at(finder, number)->next)
        if (!add_sharer(finder, side_at(finder, number), sharing))
            return false;
    line->sharer_count = sharing->sharers.count - line->first_sharer;
    uint64_t by_totals =
        false_possible(sharing->sharers.items + line->first_sharer, line->sharer_count);
    line->possible = ZS_MAX(line->possible, by_totals);
    bool is_true = shared->on_return >= MANY_POSSIBLE
                       ? 2 * shared->true_on_return >= shared->on_return
                       : 2 * shared->true_possible >= line->possible;
    line->kind = is_true ? ZS_SHARING_TRUE : ZS_SHARING_FALSE;
    return zs_vec_push(&sharing->lines, *line);
}

static int check_order(const struct zs_recording *recording, struct zs_error *error)
{
    ZS_TRY(zs_recording_need_memory(recording, error));
    if (zs_recording_orders_threads(recording) || recording->info->thread_count < 2)
        return ZS_OK;
    zs_error_set(error, ZS_ERR_FORMAT, "%s has no clock by which to order its threads",
                 recording->name);
    zs_error_advise(error, "record it again with this version of `zenscope trace --memory`");
    return ZS_ERR_FORMAT;
}

int zs_sharing_find(const struct zs_recording *recording, const struct zs_query *query,
                    uint64_t budget, struct zs_sharing *sharing, struct zs_error *error)
{
    *sharing = (struct zs_sharing){0};
    ZS_TRY(check_order(recording, error));
    struct finder finder = {
        .walk = {.recording = recording,
                 .query = query,
                 .stacks = &sharing->stacks,
                 .visit = visit,
                 .foresee = foresee,
                 .forget = forget,
                 .context = &finder,
                 .budget = budget},
    };
    int status = zs_data_walk_run(&finder.walk, error);
    zs_map_each (page, &finder.pages)
        free((void *)(uintptr_t)page->value);
    zs_map_free(&finder.pages);
    zs_map_free(&finder.newest_pages);
    zs_vec_each (shared, &finder.shared)
        finder.out_of_memory |= status == ZS_OK && !add_line(&finder, shared, sharing);
    sharing->accesses = finder.accesses;
    sharing->instructions = finder.walk.instructions;
    zs_sharing_rank(sharing);
    if (sharing->lines.count && !zs_sharing_came_back(sharing, sharing->lines.items))
        zs_note(query->notes,
                "no thread took the first line back, so it is contended only if its threads "
                "can run at the same time");
    if (finder.unlisted)
        zs_note(query->notes,
                "so many lines were shared that %s hand-overs of data, each of a line that "
                "did not come back, are not counted",
                zs_grouped(finder.unlisted));
    zs_data_walk_free(&finder.walk);
    zs_vec_free(&finder.shared);
    zs_vec_free(&finder.sides);
    return finder.out_of_memory ? zs_fail_memory(error) : status;
}

bool zs_sharing_came_back(const struct zs_sharing *sharing, const struct zs_shared_line *line)
{
    for (size_t i = 0; i < line->sharer_count; i++)
        if (sharing->sharers.items[line->first_sharer + i].taken > 1)
            return true;
    return false;
}

/* On a busy machine threads seldom run at once, so the hand-overs alone would rank by chance. */
static double involvement(const struct zs_sharer *sharer)
{
    return (double)(sharer->taken + sharer->lost + 1) * (double)zs_sharer_accesses(sharer);
}

static double contention(const struct zs_shared_line *line)
{
    return (double)line->handoffs * (double)ZS_MAX(line->possible, line->handoffs);
}

static int most_involved_first(const void *left, const void *right)
{
    const struct zs_sharer *a = left, *b = right;
    if (a->is_left_out != b->is_left_out)
        return ZS_COMPARE(a->is_left_out, b->is_left_out);
    int order = ZS_COMPARE(involvement(b), involvement(a));
    return order ? order : ZS_COMPARE(a->thread, b->thread);
}

static int most_contended_first(const void *left, const void *right)
{
    const struct zs_shared_line *a = left, *b = right;
    int order = ZS_COMPARE(contention(b), contention(a));
    if (order)
        return order;
    return a->space != b->space ? ZS_COMPARE(a->space, b->space)
                                : ZS_COMPARE(a->address, b->address);
}

void zs_sharing_rank(struct zs_sharing *sharing)
{
    zs_vec_sort(&sharing->lines, most_contended_first);
    zs_vec_each (line, &sharing->lines) {
        sharing->handoffs[line->kind] += line->handoffs;
        qsort(sharing->sharers.items + line->first_sharer, line->sharer_count,
              sizeof *sharing->sharers.items, most_involved_first);
    }
}

void zs_sharing_free(struct zs_sharing *sharing)
{
    zs_vec_free(&sharing->lines);
    zs_vec_free(&sharing->sharers);
    zs_stack_table_free(&sharing->stacks);
    zs_intern_free(&sharing->texts);
}
