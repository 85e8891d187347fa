#include "perf/order.h"

#include "base/util.h"

static size_t end_of_run(const struct zs_order_entry *entries, size_t start, size_t count)
{
    size_t end = ZS_MIN(start + 1, count);
    while (end < count && entries[end - 1].time <= entries[end].time)
        end++;
    return end;
}

/* A stable merge of runs. Each ring's records arrive in order, so there are few runs. */
static bool sort_entries(struct zs_order *order)
{
    size_t count = order->entries.count;
    while (end_of_run(order->entries.items, 0, count) < count) {
        if (!zs_vec_reserve(&order->spare_entries, count))
            return false;
        const struct zs_order_entry *in = order->entries.items;
        struct zs_order_entry *out = order->spare_entries.items;
        for (size_t start = 0, end; start < count; start = end) {
            size_t middle = end_of_run(in, start, count);
            end = end_of_run(in, middle, count);
            for (size_t left = start, right = middle, i = start; i < end; i++) {
                bool take_left = right == end || (left < middle && in[left].time <= in[right].time);
                out[i] = in[take_left ? left++ : right++];
            }
        }
        __auto_type sorted = order->spare_entries;
        order->spare_entries = order->entries;
        order->spare_entries.count = 0;
        order->entries = sorted;
        order->entries.count = count;
    }
    return true;
}

static struct zs_perf_item item_of(const struct zs_order *order, const struct zs_order_entry *entry)
{
    const uint8_t *stored = order->bytes.items + entry->at;
    return (struct zs_perf_item){zs_record_at(stored + sizeof(uint64_t)), zs_load_u64(stored),
                                 entry->event};
}

/* Moves the entries from `first` on, and their bytes, to the front of the queue. */
static bool keep_from(struct zs_order *order, size_t first)
{
    if (!zs_vec_reserve(&order->spare_bytes, order->bytes.count))
        return false;
    __auto_type kept = order->spare_bytes;
    for (size_t i = first; i < order->entries.count; i++) {
        struct zs_order_entry entry = order->entries.items[i];
        size_t size = sizeof(uint64_t) + item_of(order, &entry).record.size;
        memcpy(kept.items + kept.count, order->bytes.items + entry.at, size);
        entry.at = (uint32_t)kept.count;
        order->entries.items[i - first] = entry;
        kept.count += size;
    }
    order->entries.count -= first;
    order->spare_bytes = order->bytes;
    order->spare_bytes.count = 0;
    order->bytes = kept;
    return true;
}

/* Visits the records up to `time`, and also the `forced` oldest whatever their time. */
static int release(struct zs_order *order, uint64_t time, size_t forced, struct zs_error *error)
{
    if (!sort_entries(order))
        return zs_fail_memory(error);
    size_t done = 0;
    for (; done < order->entries.count; done++) {
        const struct zs_order_entry *entry = &order->entries.items[done];
        if (entry->time > time && done >= forced)
            break;
        struct zs_perf_item item = item_of(order, entry);
        if (forced) {
            order->forced = entry->time;
            if (item.record.type != PERF_RECORD_SAMPLE)
                order->forced_side = entry->time;
        }
        ZS_TRY(order->visit(order->context, &item, error));
    }
    return !done || keep_from(order, done) ? ZS_OK : zs_fail_memory(error);
}

static int enqueue(struct zs_order *order, const struct zs_perf_item *item, uint64_t time,
                   struct zs_error *error)
{
    size_t size = sizeof item->position + item->record.size;
    struct zs_order_entry entry = {time, (uint32_t)order->bytes.count, item->event};
    if (!zs_vec_reserve(&order->bytes, size) || !zs_vec_push(&order->entries, entry))
        return zs_fail_memory(error);
    uint8_t *stored = order->bytes.items + entry.at;
    memcpy(stored, &item->position, sizeof item->position);
    memcpy(stored + sizeof item->position, item->record.bytes, item->record.size);
    order->bytes.count += size;
    order->newest = ZS_MAX(order->newest, time);
    order->late +=
        time < (item->record.type == PERF_RECORD_SAMPLE ? order->forced_side : order->forced);
    if (order->bytes.count > ZS_ORDER_MAX_BYTES)
        return release(order, 0, order->entries.count / 2, error);
    return ZS_OK;
}

int zs_order_push(struct zs_order *order, const struct zs_record *record, uint64_t position,
                  struct zs_error *error)
{
    struct zs_perf_item item = {*record, position, ZS_NO_EVENT};
    if (record->type == ZS_RECORD_FINISHED_ROUND) {
        /* A ring that was read early in this round may yet bring records as old as the round's
         * start, so only those from before it are safe. */
        ZS_TRY(release(order, order->safe, 0, error));
        order->safe = order->newest;
    } else if (record->type < ZS_RECORD_FIRST_TOOL_TYPE) {
        item.event = zs_meta_event_of(order->meta, record);
    }
    if (item.event != ZS_NO_EVENT) {
        uint64_t time = zs_record_time(&order->meta->events.items[item.event].attr, record);
        if (time && time != UINT64_MAX)
            return enqueue(order, &item, time, error);
    }
    return order->visit(order->context, &item, error);
}

int zs_order_finish(struct zs_order *order, struct zs_error *error)
{
    return release(order, UINT64_MAX, 0, error);
}

void zs_order_free(struct zs_order *order)
{
    zs_vec_free(&order->entries);
    zs_vec_free(&order->spare_entries);
    zs_vec_free(&order->bytes);
    zs_vec_free(&order->spare_bytes);
}
