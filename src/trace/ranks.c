#include "trace/ranks.h"

#include "base/util.h"

/* A thread's buffers hold some thousands of calls. */
enum { STARTS_PER_THREAD = 1 << 14, MAX_THREADS = 32 };

static int compare_stretches(const void *a, const void *b)
{
    return ZS_COMPARE(((const struct zs_rank_stretch *)a)->first,
                      ((const struct zs_rank_stretch *)b)->first);
}

static int compare_ranks(const void *a, const void *b)
{
    return ZS_COMPARE(((const struct zs_rank *)a)->start, ((const struct zs_rank *)b)->start);
}

static size_t room(const struct zs_ranks *ranks)
{
    return STARTS_PER_THREAD * ZS_MIN(ZS_MAX(ranks->threads, 1), (size_t)MAX_THREADS);
}

/* Leaves the newest as they are, and gives the others a weight that only doubles with their sum. */
static void merge_old(struct zs_ranks *ranks)
{
    zs_vec_sort(&ranks->dropped, compare_stretches);
    zs_vec_sort(&ranks->kept, compare_ranks);
    struct zs_rank_stretch *all = ranks->dropped.items, *out = all;
    size_t old = ranks->dropped.count - room(ranks), next_kept = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < old; i++)
        total += all[i].count;
    uint64_t heaviest = 2 + 2 * total / room(ranks);
    for (size_t i = 1; i < ranks->dropped.count; i++) {
        while (next_kept < ranks->kept.count && ranks->kept.items[next_kept].start <= out->first)
            next_kept++;
        uint64_t last = ZS_MAX(out->last, all[i].last);
        bool spans_kept =
            next_kept < ranks->kept.count && ranks->kept.items[next_kept].start <= last;
        if (i < old && !spans_kept && out->count + all[i].count <= heaviest)
            *out = (struct zs_rank_stretch){out->first, last, out->count + all[i].count};
        else
            *++out = all[i];
    }
    ranks->merged = ranks->dropped.count = (size_t)(out - all) + 1;
}

bool zs_ranks_add(struct zs_ranks *ranks, uint64_t start, bool is_kept)
{
    if (is_kept)
        return zs_vec_push(&ranks->kept, (struct zs_rank){start, 0});
    if (ranks->dropped.count > ranks->merged + ZS_MAX(room(ranks), ranks->kept.count))
        merge_old(ranks);
    return zs_vec_push(&ranks->dropped, (struct zs_rank_stretch){start, start, 1});
}

bool zs_ranks_settle(struct zs_ranks *ranks)
{
    zs_vec_sort(&ranks->dropped, compare_stretches);
    zs_vec_sort(&ranks->kept, compare_ranks);
    const struct zs_rank_stretch *all = ranks->dropped.items;
    size_t begun = 0, ended = 0;
    uint64_t sum = 0;
    bool is_exact = true;
    zs_vec_each (rank, &ranks->kept) {
        for (; begun < ranks->dropped.count && all[begun].first < rank->start; begun++)
            sum += all[begun].count;
        while (ended < begun && all[ended].last < rank->start)
            ended++;
        rank->dropped_before = sum;
        for (const struct zs_rank_stretch *open = all + ended; open < all + begun; open++) {
            if (open->last < rank->start)
                continue;
            double later = (double)(open->last - rank->start) / (double)(open->last - open->first);
            rank->dropped_before -= (uint64_t)(later * (double)open->count);
            is_exact = false;
        }
    }
    return is_exact;
}

void zs_ranks_free(struct zs_ranks *ranks)
{
    zs_vec_free(&ranks->dropped);
    zs_vec_free(&ranks->kept);
}
