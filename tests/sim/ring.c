/* The kernel's side of a ring: mapping, writing records, loss, wake-ups and throttling. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "sim/internal.h"

struct sim_ring {
    struct sim_ring *next;
    struct perf_event_mmap_page *page;
    uint64_t size, lost, woken_at, samples;
    unsigned to_drop;
    bool wakeup;
};

static struct sim_ring *rings;

static bool may_lock(size_t size)
{
    for (const struct sim_ring *ring = rings; ring; ring = ring->next)
        size += ring->size + ZS_PAGE_SIZE;
    return sim_machine()->root || size / 1024 <= (size_t)sim_option("mlock", INT32_MAX);
}

static void *map_memory(size_t size, int flags, int fd)
{
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

void *zs_door_perf_map(int fd, size_t size)
{
    SIM_LOCKED;
    struct sim_event *event = sim_event_of(fd);
    if (!event)
        return map_memory(size, MAP_SHARED, fd);
    uint64_t data = size - ZS_PAGE_SIZE;
    bool valid = size && size % ZS_PAGE_SIZE == 0 && (data & (data - 1)) == 0 && !event->ring &&
                 !(event->attr.inherit && event->cpu == -1);
    if (!valid || !may_lock(size)) {
        errno = valid ? EPERM : EINVAL;
        return NULL;
    }
    struct perf_event_mmap_page *page = map_memory(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (!page)
        return NULL;
    page->data_offset = ZS_PAGE_SIZE;
    page->data_size = data;
    event->page = page;
    event->ring = malloc(sizeof *event->ring);
    *event->ring = (struct sim_ring){.next = rings, .page = page, .size = data};
    rings = event->ring;
    if (event->pmu->update)
        event->pmu->update(event);
    return page;
}

void zs_door_perf_unmap(void *mapping, size_t size)
{
    SIM_LOCKED;
    struct sim_ring **link = &rings;
    while (*link && (void *)(*link)->page != mapping)
        link = &(*link)->next;
    struct sim_ring *ring = *link;
    if (ring) {
        for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
            if (event->ring == ring)
                sim_ring_detach(event);
        *link = ring->next;
        free(ring);
    }
    munmap(mapping, size);
}

void sim_ring_detach(struct sim_event *event)
{
    event->ring = NULL;
    event->page = NULL;
}

int sim_ring_share(struct sim_event *event, struct sim_event *owner)
{
    if (!owner || !owner->ring || event->page || owner->cpu != event->cpu ||
        (owner->cpu == -1 && owner->pid != event->pid) ||
        owner->attr.use_clockid != event->attr.use_clockid)
        return sim_fail(EINVAL);
    event->ring = owner->ring;
    return 0;
}

bool sim_ring_take_wakeup(struct sim_event *event)
{
    bool wakeup = event->ring->wakeup;
    event->ring->wakeup = false;
    return wakeup;
}

size_t sim_ring_count(void)
{
    size_t count = 0;
    for (const struct sim_ring *ring = rings; ring; ring = ring->next)
        count++;
    return count;
}

void sim_reset_rings(void)
{
    while (rings)
        zs_door_perf_unmap(rings->page, rings->size + ZS_PAGE_SIZE);
}

struct record {
    size_t size;
    uint8_t bytes[8192];
};

static void put_bytes(struct record *record, const void *bytes, size_t size)
{
    if (record->size + size > sizeof record->bytes)
        abort();
    if (size)
        memcpy(record->bytes + record->size, bytes, size);
    record->size += size;
}

static void put(struct record *record, uint64_t word)
{
    put_bytes(record, &word, sizeof word);
}

static void pad(struct record *record)
{
    static const uint8_t zeros[8];
    put_bytes(record, zeros, -record->size % 8);
}

static void seal(struct record *record, uint32_t type, uint16_t misc)
{
    struct perf_event_header header = {type, misc, (uint16_t)record->size};
    memcpy(record->bytes, &header, sizeof header);
}

static void put_if(struct record *record, const struct sim_event *event, uint64_t field,
                   uint64_t word)
{
    if (event->attr.sample_type & field)
        put(record, word);
}

static void build_record(struct record *record, const struct sim_event *event, uint32_t type,
                         uint16_t misc, const void *body, size_t size)
{
    record->size = sizeof(struct perf_event_header);
    put_bytes(record, body, size);
    pad(record);
    if (event->attr.sample_id_all) {
        put_if(record, event, PERF_SAMPLE_TID, (uint64_t)event->pid << 32 | (uint32_t)event->pid);
        put_if(record, event, PERF_SAMPLE_TIME, event->time ? event->time : zs_now_ns());
        put_if(record, event, PERF_SAMPLE_ID, event->id);
        put_if(record, event, PERF_SAMPLE_STREAM_ID, event->id);
        put_if(record, event, PERF_SAMPLE_CPU, (uint64_t)ZS_MAX(event->cpu, 0));
        put_if(record, event, PERF_SAMPLE_IDENTIFIER, event->id);
    }
    seal(record, type, misc);
}

static void copy_in(struct sim_ring *ring, uint64_t position, const struct record *record)
{
    uint8_t *data = (uint8_t *)ring->page + ZS_PAGE_SIZE;
    size_t at = position % ring->size, first = ZS_MIN(record->size, ring->size - at);
    memcpy(data + at, record->bytes, first);
    memcpy(data, record->bytes + first, record->size - first);
}

static void consider_wakeup(const struct sim_event *event, bool is_sample)
{
    struct sim_ring *ring = event->ring;
    const struct perf_event_attr *attr = &event->attr;
    uint64_t mark =
        attr->watermark && attr->wakeup_watermark ? attr->wakeup_watermark : ring->size / 2;
    if (ring->page->data_head - ring->woken_at > mark) {
        ring->woken_at = ring->page->data_head;
        ring->wakeup = true;
    }
    if (is_sample && !attr->watermark && attr->wakeup_events &&
        ++ring->samples % attr->wakeup_events == 0)
        ring->wakeup = true;
}

static bool output(struct sim_event *event, const struct record *record, bool is_sample)
{
    struct sim_ring *ring = event->ring;
    if (!ring)
        return false;
    struct record lost;
    lost.size = 0;
    if (ring->lost)
        build_record(&lost, event, PERF_RECORD_LOST, 0, (uint64_t[]){event->id, ring->lost}, 16);
    uint64_t head = ring->page->data_head;
    uint64_t used = head - __atomic_load_n(&ring->page->data_tail, __ATOMIC_ACQUIRE);
    if (ring->to_drop || used + lost.size + record->size >= ring->size) {
        ring->to_drop -= ring->to_drop > 0;
        ring->lost++;
        event->lost++;
        return false;
    }
    copy_in(ring, head, &lost);
    copy_in(ring, head + lost.size, record);
    ring->lost = 0;
    __atomic_store_n(&ring->page->data_head, head + lost.size + record->size, __ATOMIC_RELEASE);
    consider_wakeup(event, is_sample);
    return true;
}

bool sim_write_record(struct sim_event *event, uint32_t type, uint16_t misc, const void *body,
                      size_t size)
{
    struct record record;
    build_record(&record, event, type, misc, body, size);
    return output(event, &record, false);
}

static void put_variable_fields(struct record *record, struct sim_event *event,
                                const struct sim_sample *sample)
{
    uint64_t type = event->attr.sample_type;
    if (type & PERF_SAMPLE_READ) {
        uint64_t words[SIM_MAX_READ_WORDS];
        put_bytes(record, words, sim_read_values(event, words) * sizeof words[0]);
    }
    if (type & PERF_SAMPLE_CALLCHAIN) {
        put(record, sample->callchain_count);
        put_bytes(record, sample->callchain, sample->callchain_count * sizeof(uint64_t));
    }
    if (type & PERF_SAMPLE_RAW) {
        uint32_t size = (uint32_t)(zs_align_up(sample->raw_size + sizeof size, 8) - sizeof size);
        put_bytes(record, &size, sizeof size);
        put_bytes(record, sample->raw, sample->raw_size);
        pad(record);
    }
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        put(record, sample->branch_count);
        if (event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
            put(record, 0);
        put_bytes(record, sample->branches, sample->branch_count * sizeof *sample->branches);
    }
    if (type & PERF_SAMPLE_REGS_USER) {
        enum { REGISTER_IP = 8 };
        put(record, PERF_SAMPLE_REGS_ABI_64);
        for (unsigned bit = 0; bit < 64; bit++)
            if (event->attr.sample_regs_user >> bit & 1)
                put(record, bit == REGISTER_IP ? sample->ip : 0);
    }
}

bool sim_write_sample(struct sim_event *event, const struct sim_sample *sample)
{
    uint32_t pid = sample->pid ? sample->pid : (uint32_t)event->pid;
    struct record record;
    record.size = sizeof(struct perf_event_header);
    put_if(&record, event, PERF_SAMPLE_IDENTIFIER, event->id);
    put_if(&record, event, PERF_SAMPLE_IP, sample->ip);
    put_if(&record, event, PERF_SAMPLE_TID,
           (uint64_t)(sample->tid ? sample->tid : pid) << 32 | pid);
    put_if(&record, event, PERF_SAMPLE_TIME, sample->time ? sample->time : zs_now_ns());
    put_if(&record, event, PERF_SAMPLE_ADDR, sample->addr);
    put_if(&record, event, PERF_SAMPLE_ID, event->id);
    put_if(&record, event, PERF_SAMPLE_STREAM_ID, event->id);
    put_if(&record, event, PERF_SAMPLE_CPU, event->cpu >= 0 ? (uint32_t)event->cpu : sample->cpu);
    put_if(&record, event, PERF_SAMPLE_PERIOD,
           sample->period ? sample->period : event->attr.sample_period);
    put_variable_fields(&record, event, sample);
    put_if(&record, event, PERF_SAMPLE_STACK_USER, 0);
    put_if(&record, event, PERF_SAMPLE_WEIGHT_TYPE, sample->weight);
    put_if(&record, event, PERF_SAMPLE_DATA_SRC, sample->data_src);
    put_if(&record, event, PERF_SAMPLE_TRANSACTION, 0);
    put_if(&record, event, PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_REGS_ABI_NONE);
    put_if(&record, event, PERF_SAMPLE_PHYS_ADDR, sample->phys_addr);
    seal(&record, PERF_RECORD_SAMPLE, sample->misc ? sample->misc : PERF_RECORD_MISC_USER);
    return output(event, &record, true);
}

void sim_drop_records(struct sim_event *event, unsigned count)
{
    if (event->ring)
        event->ring->to_drop = count;
}

static void set_throttled(struct sim_event *event, bool throttled)
{
    const uint64_t body[] = {zs_now_ns(), event->id, event->id};
    event->throttled = throttled;
    sim_write_record(event, throttled ? PERF_RECORD_THROTTLE : PERF_RECORD_UNTHROTTLE, 0, body,
                     sizeof body);
}

void sim_interrupt(struct sim_event *event)
{
    int64_t hz = sim_option("hz", 1000), limit = (sim_option("rate", 100000) + hz - 1) / hz;
    if (++event->interrupts >= (uint64_t)limit && !event->throttled)
        set_throttled(event, true);
}

void sim_tick(struct sim_event *event)
{
    event->interrupts = 0;
    if (event->throttled)
        set_throttled(event, false);
}
