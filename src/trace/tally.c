#include "trace/tally.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/large.h"
#include "base/util.h"
#include "base/worker.h"
#include "trace/unpack.h"

/* Starting a thread costs about as much as counting a few chunks. */
enum { TASKS_PER_WORKER = 8, PREFETCH_PAIRS = 16 };

struct task {
    const struct zs_chunk *chunk;
    uint32_t skip; /* instructions at its start that do not count */
    bool starts_thread;
    /* Found by counting it. Its first word's pair needs the task before, so it is added later. */
    uint32_t first, first_word, last_word;
};

struct counting {
    const struct zs_reader *reader;
    ZS_VEC(struct task) tasks;
    uint64_t total;
    uint64_t *branches; /* `without_edges`: a bit for each id; else NULL */
    _Atomic size_t next_task;
    _Atomic uint64_t done;
    _Atomic bool failed;
};

struct scratch {
    uint32_t counts[ZS_CHUNK_WORDS]; /* by link */
    uint32_t kept[ZS_CHUNK_WORDS];   /* the links that become pairs */
    /* By node. */
    uint32_t arrivals[ZS_CHUNK_MAX_NODES + 1]; /* the first link to it from a branch, plus 1 */
    bool is_branch[ZS_CHUNK_MAX_NODES + 1];
};

struct worker {
    struct counting *counting;
    struct zs_progress progress;
    pthread_t thread;
    struct zs_pair_table pairs;
    struct scratch *scratch;
    struct zs_error error;
};

/* A chunk makes its links in the order in which they first occur. */
static uint64_t order_of(const struct counting *counting, const struct task *task, uint32_t link)
{
    return (uint64_t)(task - counting->tasks.items) << 32 | link;
}

static void count_stretch(const uint32_t *links, size_t length, uint32_t times, uint32_t *counts)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < length; i++)
        counts[links[i]] += times;
}

/* Counts the links of the words from index `at` on. A periodic copy needs only its first period. */
static void count_links(const struct zs_unpacker *unpacker, uint32_t at, uint32_t *counts)
{
    const uint32_t *history = unpacker->history;
    memset(counts, 0, unpacker->link_count * sizeof *counts);
    zs_vec_each (copy, &unpacker->copies) {
        if (copy->at < at || copy->length <= copy->distance)
            continue;
        uint32_t periods = copy->length / copy->distance;
        count_stretch(history + at, copy->at - at, 1, counts);
        count_stretch(history + copy->at, copy->distance, periods, counts);
        at = copy->at + periods * copy->distance;
    }
    count_stretch(history + at, unpacker->word_count - at, 1, counts);
}

static bool is_branch(const struct counting *counting, uint32_t word)
{
    return counting->branches && !zs_word_is_marker(word) &&
           counting->branches[word / 64] >> word % 64 & 1;
}

/* Merges the links to each node from all branches into the first. Returns how many are kept. */
static uint32_t merge_links(const struct counting *counting, const struct zs_unpacker *unpacker,
                            struct scratch *scratch)
{
    for (uint32_t node = 0; node <= unpacker->node_count; node++) {
        scratch->is_branch[node] = is_branch(counting, unpacker->nodes[node].word);
        scratch->arrivals[node] = 0;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < unpacker->link_count; i++) {
        struct zs_link link = unpacker->links[i];
        uint32_t *arrival = &scratch->arrivals[link.to], count = scratch->counts[i];
        bool merges = scratch->is_branch[link.from];
        uint32_t into = merges && *arrival ? *arrival - 1 : i;
        *arrival = merges ? into + 1 : *arrival;
        scratch->counts[i] = 0;
        scratch->counts[into] += count;
        scratch->kept[kept] = i;
        kept += into == i;
    }
    return kept;
}

static uint32_t previous_of(const struct zs_unpacker *unpacker, const struct scratch *scratch,
                            struct zs_link link)
{
    return scratch->is_branch[link.from] ? ZS_WORD_NONE : unpacker->nodes[link.from].word;
}

/* Returns their instructions. */
static uint64_t add_pairs(struct worker *worker, const struct zs_unpacker *unpacker,
                          const struct task *task)
{
    const struct scratch *scratch = worker->scratch;
    uint32_t count = merge_links(worker->counting, unpacker, worker->scratch);
    uint64_t instructions = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct zs_link ahead =
            unpacker->links[scratch->kept[ZS_MIN(i + PREFETCH_PAIRS, count - 1)]];
        const struct zs_pair *home = zs_pair_table_home(
            &worker->pairs, previous_of(unpacker, scratch, ahead), unpacker->nodes[ahead.to].word);
        __builtin_prefetch(home);
        __builtin_prefetch(home + 1);
        uint32_t link = scratch->kept[i];
        const struct zs_node *to = &unpacker->nodes[unpacker->links[link].to];
        instructions += (uint64_t)scratch->counts[link] * to->instructions;
        struct zs_pair pair = {.previous = previous_of(unpacker, scratch, unpacker->links[link]),
                               .first = to->word - (to->instructions ? to->instructions - 1 : 0),
                               .last = to->word,
                               .count = scratch->counts[link],
                               .order = order_of(worker->counting, task, link)};
        zs_pair_table_add(&worker->pairs, &pair);
    }
    return instructions;
}

static int count_task(struct worker *worker, struct zs_unpacker *unpacker, struct task *task)
{
    ZS_TRY(zs_unpacker_load(unpacker, task->chunk, 0, &worker->error));
    uint32_t at = 0;
    uint64_t instructions = 0;
    for (; at < unpacker->word_count && instructions < task->skip; at++)
        instructions += zs_unpacker_node_at(unpacker, at)->instructions;
    uint32_t left_over = instructions > task->skip ? (uint32_t)(instructions - task->skip) : 0;
    task->first_word = task->last_word = ZS_WORD_NONE;
    if (left_over > 0) {
        task->first_word = zs_unpacker_node_at(unpacker, at - 1)->word;
    } else if (at < unpacker->word_count) {
        const struct zs_node *node = zs_unpacker_node_at(unpacker, at++);
        task->first_word = node->word;
        instructions += left_over = node->instructions;
    }
    task->first = task->first_word - (left_over ? left_over - 1 : 0);
    if (task->first_word != ZS_WORD_NONE)
        task->last_word = zs_unpacker_node_at(unpacker, unpacker->word_count - 1)->word;

    count_links(unpacker, at, worker->scratch->counts);
    if (!zs_pair_table_reserve(&worker->pairs, unpacker->link_count))
        return zs_fail_memory(&worker->error);
    instructions += add_pairs(worker, unpacker, task);
    if (instructions != task->chunk->instructions)
        return zs_unpacker_refuse(unpacker, task->chunk, &worker->error);
    return ZS_OK;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct counting *counting = worker->counting;
    struct zs_unpacker *unpacker = zs_unpacker_new(counting->reader);
    worker->scratch = malloc(sizeof *worker->scratch);
    int status = unpacker && worker->scratch ? ZS_OK : zs_fail_memory(&worker->error);
    while (status == ZS_OK && !counting->failed) {
        size_t index = atomic_fetch_add(&counting->next_task, 1);
        if (index >= counting->tasks.count)
            break;
        struct task *task = &counting->tasks.items[index];
        status = count_task(worker, unpacker, task);
        atomic_fetch_add(&counting->done, task->chunk->instructions - task->skip);
        if (worker->progress.update)
            worker->progress.update(worker->progress.context, counting->done, counting->total);
    }
    if (status != ZS_OK)
        counting->failed = true;
    free(worker->scratch);
    zs_unpacker_delete(unpacker);
    return NULL;
}

static bool plan_thread(struct counting *counting, uint32_t thread, uint64_t last)
{
    const struct zs_chunk_list *list = &counting->reader->chunks.items[thread];
    uint64_t instructions = counting->reader->facts.threads.items[thread].instructions;
    uint64_t start = last && last < instructions ? instructions - last : 0;
    size_t first = zs_chunk_list_find(list, start);
    counting->total += instructions - start;
    for (size_t i = first; i < list->count; i++) {
        struct task task = {.chunk = &list->items[i], .starts_thread = i == first};
        task.skip = i == first ? (uint32_t)(start - task.chunk->position) : 0;
        if (!zs_vec_push(&counting->tasks, task))
            return false;
    }
    return true;
}

static bool absorb(struct zs_pair_table *table, struct zs_pair_table *other)
{
    enum { BATCH = 4096 };
    zs_pair_table_flatten(other);
    for (size_t i = 0; i < other->count; i++) {
        if (i % BATCH == 0 && !zs_pair_table_reserve(table, BATCH))
            return false;
        const struct zs_pair *ahead = &other->slots[ZS_MIN(i + PREFETCH_PAIRS, other->count - 1)];
        __builtin_prefetch(zs_pair_table_home(table, ahead->previous, ahead->last));
        zs_pair_table_add(table, &other->slots[i]);
    }
    return true;
}

/* The first worker is the calling thread, and ends up with every pair inside a chunk. */
static int run_workers(struct worker *workers, size_t wanted, struct zs_error *error)
{
    size_t count = 1;
    while (count < wanted && zs_worker_start(&workers[count].thread, work, &workers[count]))
        count++;
    work(&workers[0]);
    int status = ZS_OK;
    for (size_t i = 0; i < count; i++) {
        if (i > 0) {
            pthread_join(workers[i].thread, NULL);
            if (!absorb(&workers[0].pairs, &workers[i].pairs))
                status = zs_fail_memory(error);
            zs_pair_table_free(&workers[i].pairs);
        }
        if (workers[i].error.status != ZS_OK) {
            status = workers[i].error.status;
            if (error)
                *error = workers[i].error;
        }
    }
    return status;
}

/* Adds the pair that leads into each chunk, and hands them all to the tally. */
static bool list_pairs(const struct counting *counting, struct zs_pair_table *pairs,
                       struct zs_tally *tally)
{
    const struct zs_trace_insn *insns = counting->reader->facts.info.insns;
    uint32_t previous = ZS_WORD_NONE;
    ZS_VEC(struct zs_pair) partial = {0}; /* records whose start does not count */
    if (!zs_pair_table_reserve(pairs, counting->tasks.count))
        return false;
    zs_vec_each (task, &counting->tasks) {
        if (task->starts_thread)
            previous = ZS_WORD_NONE;
        if (task->first_word == ZS_WORD_NONE)
            continue;
        struct zs_pair pair = {.previous = previous,
                               .first = task->first,
                               .last = task->first_word,
                               .count = 1,
                               .order = order_of(counting, task, 0)};
        bool whole = zs_word_is_marker(pair.last) || pair.first == insns[pair.last].first;
        if (whole) {
            zs_pair_table_add(pairs, &pair);
        } else if (!zs_vec_push(&partial, pair)) {
            zs_vec_free(&partial);
            return false;
        }
        previous = task->last_word;
    }
    zs_pair_table_flatten(pairs);
    zs_vec_each (pair, &partial)
        pairs->slots[pairs->count++] = *pair;
    zs_vec_free(&partial);
    tally->pairs = pairs->slots;
    tally->pair_count = pairs->count;
    pairs->slots = NULL;
    return true;
}

/* Notes where each record starts and ends; a running sum then gives the counts. */
static bool count_instructions(const struct zs_trace_info *info, struct zs_tally *tally)
{
    tally->counts = calloc(info->insn_count + 1, sizeof *tally->counts);
    tally->stops = calloc(info->insn_count + 1, sizeof *tally->stops);
    size_t size = info->insn_count * sizeof *tally->counts;
    if (!zs_large(tally->counts, size) || !zs_large(tally->stops, size))
        return false;
    for (size_t i = 0; i < tally->pair_count; i++) {
        const struct zs_pair *pair = &tally->pairs[i];
        const struct zs_pair *ahead =
            &tally->pairs[ZS_MIN(i + PREFETCH_PAIRS, tally->pair_count - 1)];
        if (!zs_word_is_marker(ahead->last)) {
            __builtin_prefetch(&tally->counts[ahead->first]);
            __builtin_prefetch(&tally->stops[ahead->last]);
        }
        if (zs_word_is_marker(pair->last))
            continue;
        tally->counts[pair->first] += pair->count;
        tally->stops[pair->last] += pair->count;
    }
    for (uint32_t id = 1; id < info->insn_count; id++)
        tally->counts[id] += tally->counts[id - 1] - tally->stops[id - 1];
    return true;
}

static int count_tasks(struct counting *counting, struct zs_progress progress,
                       struct zs_tally *tally, struct zs_error *error)
{
    struct worker workers[ZS_MAX_WORKERS] = {{.progress = progress}};
    for (size_t i = 0; i < ZS_COUNT(workers); i++)
        workers[i].counting = counting;
    size_t cores = zs_worker_limit(), useful = counting->tasks.count / TASKS_PER_WORKER;
    int status = run_workers(workers, ZS_MIN(cores, useful), error);
    if (status == ZS_OK && !(list_pairs(counting, &workers[0].pairs, tally) &&
                             count_instructions(&counting->reader->facts.info, tally)))
        status = zs_fail_memory(error);
    zs_pair_table_free(&workers[0].pairs);
    tally->instructions = counting->total;
    return status;
}

static uint64_t *find_branches(const struct zs_trace_info *info)
{
    uint64_t *bits = calloc(info->insn_count / 64 + 1, sizeof *bits);
    for (uint32_t id = 0; bits && id < info->insn_count; id++)
        bits[id / 64] |= (uint64_t)zs_flow_is_branch(info->insns[id].flow) << id % 64;
    return bits;
}

int zs_tally_count(const struct zs_reader *reader, const struct zs_tally_options *options,
                   struct zs_tally *tally, struct zs_error *error)
{
    *tally = (struct zs_tally){0};
    if (options->thread != ZS_ALL_THREADS && options->thread >= reader->chunks.count)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "%s has no thread %" PRIu32, reader->name,
                       options->thread);
    struct counting counting = {.reader = reader};
    if (options->without_edges)
        counting.branches = find_branches(&reader->facts.info);
    bool planned = counting.branches || !options->without_edges;
    for (uint32_t thread = 0; thread < reader->chunks.count; thread++)
        if (options->thread == ZS_ALL_THREADS || options->thread == thread)
            planned &= plan_thread(&counting, thread, options->last);
    int status =
        planned ? count_tasks(&counting, options->progress, tally, error) : zs_fail_memory(error);
    zs_vec_free(&counting.tasks);
    free(counting.branches);
    if (status != ZS_OK)
        zs_tally_free(tally);
    return status;
}

void zs_tally_free(struct zs_tally *tally)
{
    free(tally->pairs);
    free(tally->counts);
    free(tally->stops);
    *tally = (struct zs_tally){0};
}
