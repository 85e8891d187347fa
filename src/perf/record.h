/* The records of a perf ring or a perf.data file. Parsing is pure, allocates nothing, and leaves
 * pointers into the record's own bytes. Each parser returns false if the record is too short. */
#ifndef ZS_PERF_RECORD_H
#define ZS_PERF_RECORD_H

#include <linux/perf_event.h>

#include "code/image.h"
#include "perf/scan.h"

#define ZS_RECORD_HEADER_SIZE sizeof(struct perf_event_header)
#define ZS_RECORD_MAX_SIZE UINT16_MAX

/* Types that the perf tool adds to the kernel's PERF_RECORD_*. */
enum zs_tool_record {
    ZS_RECORD_FIRST_TOOL_TYPE = 64,
    ZS_RECORD_ATTR = 64,
    ZS_RECORD_EVENT_TYPE = 65,
    ZS_RECORD_TRACING_DATA = 66,
    ZS_RECORD_BUILD_ID = 67,
    ZS_RECORD_FINISHED_ROUND = 68,
    ZS_RECORD_ID_INDEX = 69,
    ZS_RECORD_AUXTRACE = 71,
    ZS_RECORD_EVENT_UPDATE = 78,
    ZS_RECORD_FEATURE = 80,
    ZS_RECORD_COMPRESSED = 81,
    ZS_RECORD_FINISHED_INIT = 82,
    ZS_RECORD_COMPRESSED2 = 83,
};

struct zs_record {
    uint32_t type;
    uint16_t misc;
    uint16_t size;        /* at least ZS_RECORD_HEADER_SIZE, once validated */
    const uint8_t *bytes; /* all `size` of them, from the header on; not always aligned */
};

static inline struct zs_record zs_record_at(const uint8_t *bytes)
{
    struct perf_event_header header;
    memcpy(&header, bytes, sizeof header);
    return (struct zs_record){header.type, header.misc, header.size, bytes};
}

static inline struct zs_scan zs_record_body(const struct zs_record *record)
{
    return (struct zs_scan){.at = record->bytes + ZS_RECORD_HEADER_SIZE,
                            .left = record->size - ZS_RECORD_HEADER_SIZE};
}

/* One of PERF_RECORD_MISC_USER, PERF_RECORD_MISC_KERNEL and so on. */
static inline unsigned zs_record_mode(const struct zs_record *record)
{
    return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

/* "SAMPLE", "MMAP2" and so on, or NULL for an unknown type. */
const char *zs_record_name(uint32_t type);

/* Fields that attr.sample_type does not select are 0, except that `period` is then the attr's,
 * and `pid`, `tid` and `cpu` are ZS_SAMPLE_UNKNOWN. */
#define ZS_SAMPLE_UNKNOWN UINT32_MAX
struct zs_sample {
    uint64_t ip, time, address, id, period;
    uint32_t pid, tid, cpu;
    uint32_t raw_size;
    uint32_t read_count, chain_count, branch_count;
    uint32_t read_stride;
    const uint8_t *raw, *read_values, *chain, *branches;
    const uint8_t *user_registers; /* one word for each bit of attr.sample_regs_user, or NULL */
    const uint8_t *user_stack;     /* a copy from the stack pointer up, or NULL */
    uint32_t user_stack_size;      /* as much of it as the kernel filled */
    uint16_t dump_start, dump_end; /* where in the record those two fields lie */
    uint64_t weight, data_source, physical_address, data_page_size;
};

bool zs_sample_parse(const struct perf_event_attr *attr, const struct zs_record *record,
                     struct zs_sample *sample);

/* These rewrite a parsed sample into `room`, which takes the largest record. The first cuts its
 * copy of the stack to what was filled. The second drops that and the registers, and gives it
 * another call chain, or as much of it as fits. */
struct zs_record zs_sample_trim_dump(const struct zs_record *record, const struct zs_sample *sample,
                                     uint8_t *room);
struct zs_record zs_sample_replace_dump(const struct zs_record *record,
                                        const struct zs_sample *sample, const uint8_t *chain,
                                        size_t count, uint8_t *room);

/* The value of the group's counter `index`, from PERF_SAMPLE_READ. The leader is 0. */
static inline uint64_t zs_sample_counter(const struct zs_sample *sample, size_t index)
{
    return zs_load_u64(sample->read_values + index * sample->read_stride);
}

/* Innermost first. Values from PERF_CONTEXT_MAX up are markers, not addresses. */
static inline uint64_t zs_sample_frame(const struct zs_sample *sample, size_t index)
{
    return zs_load_u64(sample->chain + index * sizeof(uint64_t));
}

/* Values of a branch entry's `spec`. */
enum zs_speculation {
    ZS_SPECULATION_UNKNOWN,
    ZS_SPECULATION_WRONG_PATH, /* delivered, though it never retired */
    ZS_SPECULATION_NONE,
    ZS_SPECULATION_CORRECT_PATH,
};

struct zs_sample_branch {
    uint64_t from, to;
    bool mispredicted, predicted; /* neither, where the hardware does not tell */
    uint16_t cycles;
    uint8_t type;        /* PERF_BR_*, with PERF_SAMPLE_BRANCH_TYPE_SAVE */
    uint8_t speculation; /* enum zs_speculation */
};

/* Newest first. */
struct zs_sample_branch zs_sample_branch_at(const struct zs_sample *sample, size_t index);

/* Fills pid, tid, time, id and cpu from the words that attr.sample_id_all appends to the kernel's
 * other records. */
bool zs_record_parse_trailer(const struct perf_event_attr *attr, const struct zs_record *record,
                             struct zs_sample *sample);

/* The size of those words. */
size_t zs_record_trailer_size(const struct perf_event_attr *attr);

/* The id of the event that made a kernel record, or 0 if it carries none. All events that share a
 * ring or a file keep it in the same place, so the attr of any of them will do. */
uint64_t zs_record_event_id(const struct perf_event_attr *attr, const struct zs_record *record);

/* The time of a kernel record, or 0 if it carries none. */
uint64_t zs_record_time(const struct perf_event_attr *attr, const struct zs_record *record);

/* MMAP and MMAP2. */
struct zs_mmap_record {
    uint32_t pid, tid;
    uint64_t address, size, offset;
    bool executable;
    struct zs_build_id build_id;
    uint64_t inode, generation; /* in place of a build id; or 0 */
    const char *path;
};
bool zs_record_parse_mmap(const struct zs_record *record, struct zs_mmap_record *mapping);

/* COMM fills pid, tid, name and is_exec; FORK and EXIT fill the four ids. */
struct zs_task_record {
    uint32_t pid, tid, parent_pid, parent_tid;
    const char *name;
    bool is_exec;
};
bool zs_record_parse_task(const struct zs_record *record, struct zs_task_record *task);

/* LOST and LOST_SAMPLES. */
bool zs_record_parse_lost(const struct zs_record *record, uint64_t *count);

#endif
