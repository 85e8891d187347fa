#include "perf/record.h"

#include <sys/mman.h>

#include "base/util.h"

enum {
    BRANCH_ENTRY_SIZE = 24,
    BRANCH_COUNTERS = 1 << 19, /* in branch_sample_type; newer than some distributions' headers */
    MMAP2_IDENTITY_SIZE = 24,
    MMAP2_BUILD_ID_AT = 4,
    MMAP2_INODE_AT = 8,
    MMAP2_GENERATION_AT = 16,
    MMAP2_BUILD_ID_MAX = 20,
};

#define TRAILER_FIELDS                                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

const char *zs_record_name(uint32_t type)
{
    /* clang-format off */
    static const char *const names[] = {
        [1] = "MMAP", "LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "READ", "SAMPLE",
        "MMAP2", "AUX", "ITRACE_START", "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE", "NAMESPACES",
        "KSYMBOL", "BPF_EVENT", "CGROUP", "TEXT_POKE", "AUX_OUTPUT_HW_ID",
        [ZS_RECORD_FIRST_TOOL_TYPE] = "HEADER_ATTR", "HEADER_EVENT_TYPE", "HEADER_TRACING_DATA",
        "HEADER_BUILD_ID", "FINISHED_ROUND", "ID_INDEX", "AUXTRACE_INFO", "AUXTRACE",
        "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP", "STAT_CONFIG", "STAT", "STAT_ROUND",
        "EVENT_UPDATE", "TIME_CONV", "HEADER_FEATURE", "COMPRESSED", "FINISHED_INIT", "COMPRESSED2",
    };
    /* clang-format on */
    return type < ZS_COUNT(names) ? names[type] : NULL;
}

static size_t count_bits(uint64_t bits)
{
    return (size_t)__builtin_popcountll(bits);
}

static inline uint64_t take_if(struct zs_scan *in, uint64_t selected)
{
    return selected ? zs_scan_u64(in) : 0;
}

/* Takes a count and that many items. A count that fits in a record also fits in 32 bits. */
static const uint8_t *take_array(struct zs_scan *in, uint64_t count, size_t size, uint32_t *taken)
{
    const uint8_t *items = zs_scan_take(in, count, size);
    *taken = items ? (uint32_t)count : 0;
    return items;
}

static void take_read(struct zs_scan *in, uint64_t format, struct zs_sample *sample)
{
    size_t times =
        count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    size_t words = 1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
    uint64_t count = 1;
    if (format & PERF_FORMAT_GROUP) {
        count = zs_scan_u64(in);
        zs_scan_take(in, times, sizeof(uint64_t));
    } else {
        words += times;
    }
    sample->read_stride = (uint32_t)(words * sizeof(uint64_t));
    sample->read_values = take_array(in, count, sample->read_stride, &sample->read_count);
}

static void take_branches(struct zs_scan *in, uint64_t filter, struct zs_sample *sample)
{
    uint64_t count = zs_scan_u64(in);
    /* A driver that supplies no stack writes the count alone, even if an index was asked for. */
    if (filter & PERF_SAMPLE_BRANCH_HW_INDEX && (count || in->left))
        zs_scan_u64(in);
    sample->branches = take_array(in, count, BRANCH_ENTRY_SIZE, &sample->branch_count);
    if (filter & BRANCH_COUNTERS)
        zs_scan_take(in, count, sizeof(uint64_t));
}

static const uint8_t *take_registers(struct zs_scan *in, uint64_t mask)
{
    if (zs_scan_u64(in) == PERF_SAMPLE_REGS_ABI_NONE)
        return NULL;
    return zs_scan_take(in, count_bits(mask), sizeof(uint64_t));
}

static void take_dump(struct zs_scan *in, const struct perf_event_attr *attr,
                      struct zs_sample *sample)
{
    if (attr->sample_type & PERF_SAMPLE_REGS_USER)
        sample->user_registers = take_registers(in, attr->sample_regs_user);
    uint64_t size = take_if(in, attr->sample_type & PERF_SAMPLE_STACK_USER);
    if (!size)
        return;
    sample->user_stack = zs_scan_take(in, size, 1);
    uint64_t filled = zs_scan_u64(in);
    sample->user_stack_size = (uint32_t)ZS_MIN(size, filled);
}

static void take_tail(struct zs_scan *in, const struct perf_event_attr *attr,
                      struct zs_sample *sample)
{
    uint64_t type = attr->sample_type;
    sample->weight = take_if(in, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
    if (type & PERF_SAMPLE_WEIGHT_STRUCT)
        sample->weight &= UINT32_MAX;
    sample->data_source = take_if(in, type & PERF_SAMPLE_DATA_SRC);
    take_if(in, type & PERF_SAMPLE_TRANSACTION);
    if (type & PERF_SAMPLE_REGS_INTR)
        take_registers(in, attr->sample_regs_intr);
    sample->physical_address = take_if(in, type & PERF_SAMPLE_PHYS_ADDR);
    take_if(in, type & PERF_SAMPLE_CGROUP);
    sample->data_page_size = take_if(in, type & PERF_SAMPLE_DATA_PAGE_SIZE);
}

static inline void clear_sample(struct zs_sample *sample)
{
    static const struct zs_sample empty = {
        .pid = ZS_SAMPLE_UNKNOWN, .tid = ZS_SAMPLE_UNKNOWN, .cpu = ZS_SAMPLE_UNKNOWN};
    *sample = empty;
}

static inline void take_task_and_time(struct zs_scan *in, uint64_t type, struct zs_sample *sample)
{
    if (type & PERF_SAMPLE_TID) {
        sample->pid = zs_scan_u32(in);
        sample->tid = zs_scan_u32(in);
    }
    sample->time = take_if(in, type & PERF_SAMPLE_TIME);
}

static inline void take_ids_and_cpu(struct zs_scan *in, uint64_t type, struct zs_sample *sample)
{
    if (type & PERF_SAMPLE_ID)
        sample->id = zs_scan_u64(in);
    take_if(in, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU)
        sample->cpu = (uint32_t)zs_scan_u64(in);
}

bool zs_sample_parse(const struct perf_event_attr *attr, const struct zs_record *record,
                     struct zs_sample *sample)
{
    struct zs_scan in = zs_record_body(record);
    uint64_t type = attr->sample_type;
    clear_sample(sample);
    sample->id = take_if(&in, type & PERF_SAMPLE_IDENTIFIER);
    sample->ip = take_if(&in, type & PERF_SAMPLE_IP);
    take_task_and_time(&in, type, sample);
    sample->address = take_if(&in, type & PERF_SAMPLE_ADDR);
    take_ids_and_cpu(&in, type, sample);
    sample->period = type & PERF_SAMPLE_PERIOD ? zs_scan_u64(&in) : attr->sample_period;
    if (type & PERF_SAMPLE_READ)
        take_read(&in, attr->read_format, sample);
    if (type & PERF_SAMPLE_CALLCHAIN)
        sample->chain = take_array(&in, zs_scan_u64(&in), sizeof(uint64_t), &sample->chain_count);
    if (type & PERF_SAMPLE_RAW)
        sample->raw = take_array(&in, zs_scan_u32(&in), 1, &sample->raw_size);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        take_branches(&in, attr->branch_sample_type, sample);
    sample->dump_start = (uint16_t)(record->size - in.left);
    take_dump(&in, attr, sample);
    sample->dump_end = (uint16_t)(record->size - in.left);
    take_tail(&in, attr, sample);
    return !in.overrun;
}

static uint8_t *put_span(uint8_t *out, const uint8_t *start, const uint8_t *end)
{
    return mempcpy(out, start, (size_t)(end - start));
}

static uint8_t *put_word(uint8_t *out, uint64_t word)
{
    return mempcpy(out, &word, sizeof word);
}

/* Ends a rewritten sample with the fields after its dump. */
static struct zs_record put_tail(const struct zs_record *record, const struct zs_sample *sample,
                                 uint8_t *room, uint8_t *out)
{
    out = put_span(out, record->bytes + sample->dump_end, record->bytes + record->size);
    struct perf_event_header header = {record->type, record->misc, (uint16_t)(out - room)};
    memcpy(room, &header, sizeof header);
    return zs_record_at(room);
}

struct zs_record zs_sample_trim_dump(const struct zs_record *record, const struct zs_sample *sample,
                                     uint8_t *room)
{
    uint64_t size = zs_align_down(sample->user_stack_size, sizeof size);
    uint8_t *out = put_span(room, record->bytes, sample->user_stack - sizeof size);
    out = put_word(out, size);
    out = put_span(out, sample->user_stack, sample->user_stack + size);
    if (size)
        out = put_word(out, size);
    return put_tail(record, sample, room, out);
}

struct zs_record zs_sample_replace_dump(const struct zs_record *record,
                                        const struct zs_sample *sample, const uint8_t *chain,
                                        size_t count, uint8_t *room)
{
    const size_t word = sizeof(uint64_t);
    size_t spare =
        (size_t)ZS_RECORD_MAX_SIZE - record->size + sample->dump_end - sample->dump_start;
    count = ZS_MIN(count, sample->chain_count + spare / word);
    uint8_t *out = put_span(room, record->bytes, sample->chain - word);
    out = put_word(out, count);
    out = put_span(out, chain, chain + count * word);
    out = put_span(out, sample->chain + sample->chain_count * word,
                   record->bytes + sample->dump_start);
    return put_tail(record, sample, room, out);
}

struct zs_sample_branch zs_sample_branch_at(const struct zs_sample *sample, size_t index)
{
    struct perf_branch_entry entry;
    _Static_assert(sizeof entry == BRANCH_ENTRY_SIZE, "the layout is the kernel's");
    memcpy(&entry, sample->branches + index * sizeof entry, sizeof entry);
    return (struct zs_sample_branch){
        .from = entry.from,
        .to = entry.to,
        .mispredicted = entry.mispred,
        .predicted = entry.predicted,
        .cycles = entry.cycles,
        .type = entry.type,
        .speculation = entry.spec,
    };
}

size_t zs_record_trailer_size(const struct perf_event_attr *attr)
{
    return attr->sample_id_all ? count_bits(attr->sample_type & TRAILER_FIELDS) * sizeof(uint64_t)
                               : 0;
}

bool zs_record_parse_trailer(const struct perf_event_attr *attr, const struct zs_record *record,
                             struct zs_sample *sample)
{
    struct zs_scan in = zs_record_body(record);
    uint64_t type = attr->sample_id_all ? attr->sample_type : 0;
    size_t size = zs_record_trailer_size(attr);
    clear_sample(sample);
    if (size > in.left)
        return false;
    zs_scan_take(&in, in.left - size, 1);
    take_task_and_time(&in, type, sample);
    take_ids_and_cpu(&in, type, sample);
    if (type & PERF_SAMPLE_IDENTIFIER)
        sample->id = zs_scan_u64(&in);
    return true;
}

/* One word, found by the fields that lie `before` it in a sample or `after` it in a trailer. */
static inline uint64_t peek_field(const struct perf_event_attr *attr,
                                  const struct zs_record *record, uint64_t before, uint64_t after)
{
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    size_t distance = count_bits(attr->sample_type & (is_sample ? before : after));
    size_t reach = (distance + 1) * sizeof(uint64_t);
    struct zs_scan body = zs_record_body(record);
    if (reach > body.left || (!is_sample && !attr->sample_id_all))
        return 0;
    return zs_load_u64(body.at + (is_sample ? reach - sizeof(uint64_t) : body.left - reach));
}

uint64_t zs_record_event_id(const struct perf_event_attr *attr, const struct zs_record *record)
{
    if (attr->sample_type & PERF_SAMPLE_IDENTIFIER)
        return peek_field(attr, record, 0, 0);
    if (!(attr->sample_type & PERF_SAMPLE_ID))
        return 0;
    return peek_field(attr, record,
                      PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR,
                      PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
}

uint64_t zs_record_time(const struct perf_event_attr *attr, const struct zs_record *record)
{
    if (!(attr->sample_type & PERF_SAMPLE_TIME))
        return 0;
    return peek_field(attr, record, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID,
                      TRAILER_FIELDS & ~(PERF_SAMPLE_TID | PERF_SAMPLE_TIME));
}

bool zs_record_parse_mmap(const struct zs_record *record, struct zs_mmap_record *mapping)
{
    struct zs_scan in = zs_record_body(record);
    *mapping = (struct zs_mmap_record){.executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA)};
    mapping->pid = zs_scan_u32(&in);
    mapping->tid = zs_scan_u32(&in);
    mapping->address = zs_scan_u64(&in);
    mapping->size = zs_scan_u64(&in);
    mapping->offset = zs_scan_u64(&in);
    if (record->type == PERF_RECORD_MMAP2) {
        const uint8_t *identity = zs_scan_take(&in, 1, MMAP2_IDENTITY_SIZE);
        if (identity && record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            mapping->build_id.size = ZS_MIN(identity[0], (uint8_t)MMAP2_BUILD_ID_MAX);
            memcpy(mapping->build_id.bytes, identity + MMAP2_BUILD_ID_AT, mapping->build_id.size);
        } else if (identity) {
            mapping->inode = zs_load_u64(identity + MMAP2_INODE_AT);
            mapping->generation = zs_load_u64(identity + MMAP2_GENERATION_AT);
        }
        mapping->executable |= (zs_scan_u32(&in) & PROT_EXEC) != 0;
        zs_scan_u32(&in);
    }
    mapping->path = zs_scan_text(&in, in.left);
    return !in.overrun;
}

bool zs_record_parse_task(const struct zs_record *record, struct zs_task_record *task)
{
    struct zs_scan in = zs_record_body(record);
    *task = (struct zs_task_record){.pid = zs_scan_u32(&in), .name = ""};
    if (record->type == PERF_RECORD_COMM) {
        task->tid = zs_scan_u32(&in);
        task->name = zs_scan_text(&in, in.left);
        task->is_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
    } else {
        task->parent_pid = zs_scan_u32(&in);
        task->tid = zs_scan_u32(&in);
        task->parent_tid = zs_scan_u32(&in);
    }
    return !in.overrun;
}

bool zs_record_parse_lost(const struct zs_record *record, uint64_t *count)
{
    struct zs_scan in = zs_record_body(record);
    take_if(&in, record->type == PERF_RECORD_LOST);
    *count = zs_scan_u64(&in);
    return !in.overrun;
}
