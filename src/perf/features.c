#include "perf/features.h"

#include "base/util.h"

enum { TEXT_ALIGNMENT = 64 };

static const uint8_t text_features[ZS_META_TEXT_COUNT] = {
    [ZS_META_HOSTNAME] = ZS_FEATURE_HOSTNAME,    [ZS_META_OS_RELEASE] = ZS_FEATURE_OS_RELEASE,
    [ZS_META_TOOL_VERSION] = ZS_FEATURE_VERSION, [ZS_META_ARCH] = ZS_FEATURE_ARCH,
    [ZS_META_CPU_NAME] = ZS_FEATURE_CPU_NAME,    [ZS_META_CPUID] = ZS_FEATURE_CPUID,
};

static int text_of_feature(uint64_t feature)
{
    for (int i = 0; i < ZS_META_TEXT_COUNT; i++)
        if (text_features[i] == feature)
            return i;
    return -1;
}

static const char *take_text(struct zs_scan *in)
{
    uint32_t size = zs_scan_u32(in);
    return size ? zs_scan_text(in, size) : "";
}

static int parse_build_ids(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    while (in->left) {
        const uint8_t *header = zs_scan_take(in, 1, ZS_RECORD_HEADER_SIZE);
        const uint8_t *fixed = zs_scan_take(in, 1, sizeof(struct zs_perf_build_id));
        if (in->overrun)
            break;
        struct zs_record record = zs_record_at(header);
        struct zs_perf_build_id entry;
        memcpy(&entry, fixed, sizeof entry);
        /* A size below that of the fixed part wraps round, and so overruns. */
        const char *path = zs_scan_text(in, record.size - ZS_RECORD_HEADER_SIZE - sizeof entry);
        struct zs_build_id id = {.size = sizeof entry.bytes};
        if (record.misc & ZS_BUILD_ID_HAS_SIZE)
            id.size = ZS_MIN(id.size, entry.size);
        memcpy(id.bytes, entry.bytes, id.size);
        bool in_kernel = zs_record_mode(&record) == PERF_RECORD_MISC_KERNEL;
        ZS_TRY(zs_meta_add_binary(meta, path, &id, in_kernel, error));
    }
    return ZS_OK;
}

static int parse_cpu_counts(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    (void)error;
    meta->cpus_available = zs_scan_u32(in);
    meta->cpus_online = zs_scan_u32(in);
    return ZS_OK;
}

static int parse_command(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    for (uint32_t left = zs_scan_u32(in); left && !in->overrun; left--)
        ZS_TRY(zs_meta_add_argument(meta, take_text(in), error));
    return ZS_OK;
}

static int parse_event_names(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    uint32_t count = zs_scan_u32(in);
    uint32_t attr_size = zs_scan_u32(in);
    for (uint32_t i = 0; i < count && !in->overrun; i++) {
        zs_scan_take(in, 1, attr_size);
        uint32_t id_count = zs_scan_u32(in);
        const char *name = take_text(in);
        const uint8_t *ids = zs_scan_take(in, id_count, sizeof(uint64_t));
        const uint64_t *by_id =
            ids && id_count ? zs_map_find(&meta->event_of_id, zs_load_u64(ids)) : NULL;
        size_t event = by_id ? *by_id : i;
        if (event < meta->events.count && *name)
            ZS_TRY(zs_meta_set_text(&meta->events.items[event].name, name, error));
    }
    return ZS_OK;
}

static int parse_pmu_mappings(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    for (uint32_t left = zs_scan_u32(in); left && !in->overrun; left--) {
        uint32_t type = zs_scan_u32(in);
        struct zs_meta_pmu *pmu;
        ZS_TRY(zs_meta_add_pmu(meta, take_text(in), &pmu, error));
        pmu->type = type;
    }
    return ZS_OK;
}

/* With no `pmu_name`, the list is only stepped over. */
static int parse_capabilities(struct zs_meta *meta, const char *pmu_name, struct zs_scan *in,
                              struct zs_error *error)
{
    struct zs_meta_pmu *pmu = NULL;
    if (pmu_name)
        ZS_TRY(zs_meta_add_pmu(meta, pmu_name, &pmu, error));
    for (uint32_t left = zs_scan_u32(in); left && !in->overrun; left--) {
        const char *name = take_text(in);
        const char *value = take_text(in);
        if (pmu)
            ZS_TRY(zs_meta_add_capability(pmu, name, value, error));
    }
    return ZS_OK;
}

static int parse_core_capabilities(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    return parse_capabilities(meta, ZS_PERF_CORE_PMU, in, error);
}

static int parse_pmu_capabilities(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    for (uint32_t left = zs_scan_u32(in); left && !in->overrun; left--) {
        /* The PMU's name follows its list. */
        struct zs_scan list = *in;
        ZS_TRY(parse_capabilities(meta, NULL, in, error));
        ZS_TRY(parse_capabilities(meta, take_text(in), &list, error));
    }
    return ZS_OK;
}

/* The fixed parts of ZS_FEATURE_CODE_SOURCES. Each is followed by a terminated path or name, and a
 * source then by its symbols. */
struct stored_source {
    uint64_t key, since, bias;
    uint32_t symbol_count;
    uint8_t is_timed, is_of_content, identity_size, spare;
    uint8_t identity[sizeof(struct zs_build_id){0}.bytes];
};

struct stored_symbol {
    uint64_t address, size, since, flags;
};

enum { SYMBOL_IFUNC = 1 << 0, SYMBOL_LOCAL = 1 << 1, SYMBOL_LABEL = 1 << 2 };

/* NULL if the section ends first. */
static const char *take_with_text(struct zs_scan *in, void *fixed, size_t size)
{
    const uint8_t *bytes = zs_scan_take(in, 1, size);
    if (!bytes)
        return NULL;
    memcpy(fixed, bytes, size);
    const char *text = zs_scan_text(in, strnlen((const char *)in->at, in->left) + 1);
    return in->overrun ? NULL : text;
}

static bool parse_symbols(struct zs_symtab *table, uint32_t count, struct zs_scan *in)
{
    struct stored_symbol stored;
    for (const char *name; count && (name = take_with_text(in, &stored, sizeof stored)); count--) {
        struct zs_symbol symbol = {name,
                                   stored.address,
                                   stored.size,
                                   .is_ifunc = stored.flags & SYMBOL_IFUNC,
                                   .is_local = stored.flags & SYMBOL_LOCAL,
                                   .is_label = stored.flags & SYMBOL_LABEL,
                                   .since = stored.since};
        if (!zs_symtab_add(table, &symbol))
            return false;
    }
    return zs_symtab_index(table);
}

static int parse_code_sources(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error)
{
    struct stored_source stored;
    for (const char *path; in->left && (path = take_with_text(in, &stored, sizeof stored));) {
        struct zs_code_source *source =
            zs_code_sources_add(&meta->sources, path, stored.key, stored.since);
        if (!source || !parse_symbols(&source->names, stored.symbol_count, in))
            return zs_fail_memory(error);
        source->identity = zs_build_id_of(stored.identity, stored.identity_size);
        source->identity.of_content = stored.is_of_content;
        source->bias = stored.bias;
        source->is_timed = stored.is_timed;
    }
    return ZS_OK;
}

void zs_perf_bytes_put(struct zs_perf_bytes *out, const void *bytes, size_t size)
{
    out->failed = out->failed || !zs_vec_reserve(&out->bytes, size);
    if (out->failed || !size)
        return;
    memcpy(out->bytes.items + out->bytes.count, bytes, size);
    out->bytes.count += size;
}

static void put_u32(struct zs_perf_bytes *out, size_t value)
{
    zs_perf_bytes_put(out, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static size_t padded_size(const char *text)
{
    return zs_align_up(strlen(text) + 1, TEXT_ALIGNMENT);
}

static void put_padded(struct zs_perf_bytes *out, const char *text)
{
    static const uint8_t zeros[TEXT_ALIGNMENT];
    zs_perf_bytes_put(out, text, strlen(text));
    zs_perf_bytes_put(out, zeros, padded_size(text) - strlen(text));
}

static void put_text(struct zs_perf_bytes *out, const char *text)
{
    put_u32(out, padded_size(text));
    put_padded(out, text);
}

uint32_t zs_feature_attr_size(const struct zs_meta *meta)
{
    static const uint8_t zeros[sizeof(struct perf_event_attr)];
    uint32_t size = PERF_ATTR_SIZE_VER5;
    zs_vec_each (event, &meta->events)
        while (memcmp((const uint8_t *)&event->attr + size, zeros, sizeof zeros - size) != 0)
            size += sizeof(uint64_t);
    return size;
}

void zs_feature_put_attr(struct zs_perf_bytes *out, const struct perf_event_attr *attr,
                         uint32_t size)
{
    struct perf_event_attr sized = *attr;
    sized.size = size;
    zs_perf_bytes_put(out, &sized, size);
}

static bool format_build_ids(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    zs_vec_each (binary, &meta->binaries) {
        struct zs_perf_build_id entry = {.pid = -1};
        entry.size = ZS_MIN(binary->build_id.size, (uint8_t)sizeof entry.bytes);
        memcpy(entry.bytes, binary->build_id.bytes, entry.size);
        struct perf_event_header header = {
            .misc = ZS_BUILD_ID_HAS_SIZE |
                    (binary->in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER),
            .size = (uint16_t)(sizeof header + sizeof entry + padded_size(binary->path)),
        };
        zs_perf_bytes_put(out, &header, sizeof header);
        zs_perf_bytes_put(out, &entry, sizeof entry);
        put_padded(out, binary->path);
    }
    return meta->binaries.count;
}

static bool format_cpu_counts(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    put_u32(out, meta->cpus_available);
    put_u32(out, meta->cpus_online);
    return meta->cpus_available;
}

static bool format_command(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    put_u32(out, meta->command.count);
    zs_vec_each (argument, &meta->command)
        put_text(out, *argument);
    return meta->command.count;
}

static bool format_event_names(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    uint32_t attr_size = zs_feature_attr_size(meta);
    put_u32(out, meta->events.count);
    put_u32(out, attr_size);
    zs_vec_each (event, &meta->events) {
        zs_feature_put_attr(out, &event->attr, attr_size);
        put_u32(out, event->ids.count);
        put_text(out, event->name ? event->name : "");
        zs_perf_bytes_put(out, event->ids.items, event->ids.count * sizeof(uint64_t));
    }
    return true;
}

static bool format_branch_stack(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    (void)out;
    zs_vec_each (event, &meta->events)
        if (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
            return true;
    return false;
}

static bool format_pmu_mappings(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    put_u32(out, meta->pmus.count);
    zs_vec_each (pmu, &meta->pmus) {
        put_u32(out, pmu->type);
        put_text(out, pmu->name);
    }
    return meta->pmus.count;
}

static void put_capabilities(struct zs_perf_bytes *out, const struct zs_meta_pmu *pmu)
{
    put_u32(out, pmu->capabilities.count);
    zs_vec_each (capability, &pmu->capabilities) {
        put_text(out, capability->name);
        put_text(out, capability->value);
    }
}

static bool has_capabilities(const struct zs_meta_pmu *pmu, bool core)
{
    return pmu->capabilities.count && (strcmp(pmu->name, ZS_PERF_CORE_PMU) == 0) == core;
}

static bool format_core_capabilities(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    zs_vec_each (pmu, &meta->pmus) {
        if (has_capabilities(pmu, true)) {
            put_capabilities(out, pmu);
            return true;
        }
    }
    return false;
}

static bool format_pmu_capabilities(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    size_t count = 0;
    zs_vec_each (pmu, &meta->pmus)
        count += has_capabilities(pmu, false);
    put_u32(out, count);
    zs_vec_each (pmu, &meta->pmus) {
        if (has_capabilities(pmu, false)) {
            put_capabilities(out, pmu);
            put_text(out, pmu->name);
        }
    }
    return count;
}

static void put_with_text(struct zs_perf_bytes *out, const void *fixed, size_t size,
                          const char *text)
{
    zs_perf_bytes_put(out, fixed, size);
    zs_perf_bytes_put(out, text, strlen(text) + 1);
}

static void put_source(struct zs_perf_bytes *out, const struct zs_code_source *source)
{
    struct stored_source stored = {source->key,
                                   source->since,
                                   source->bias,
                                   (uint32_t)source->names.symbols.count,
                                   source->is_timed,
                                   source->identity.of_content,
                                   .identity_size = source->identity.size};
    memcpy(stored.identity, source->identity.bytes, sizeof stored.identity);
    put_with_text(out, &stored, sizeof stored, source->path);
    zs_vec_each (symbol, &source->names.symbols) {
        struct stored_symbol fixed = {symbol->address, symbol->size, symbol->since,
                                      (symbol->is_ifunc ? SYMBOL_IFUNC : 0U) |
                                          (symbol->is_local ? SYMBOL_LOCAL : 0U) |
                                          (symbol->is_label ? SYMBOL_LABEL : 0U)};
        put_with_text(out, &fixed, sizeof fixed, symbol->name);
    }
}

static bool format_code_sources(const struct zs_meta *meta, struct zs_perf_bytes *out)
{
    zs_vec_each (source, &meta->sources.all)
        put_source(out, *source);
    return meta->sources.all.count;
}

static const struct {
    int (*parse)(struct zs_meta *meta, struct zs_scan *in, struct zs_error *error);
    bool (*format)(const struct zs_meta *meta, struct zs_perf_bytes *out);
} codecs[] = {
    [ZS_FEATURE_BUILD_ID] = {parse_build_ids, format_build_ids},
    [ZS_FEATURE_CPU_COUNTS] = {parse_cpu_counts, format_cpu_counts},
    [ZS_FEATURE_COMMAND] = {parse_command, format_command},
    [ZS_FEATURE_EVENT_NAMES] = {parse_event_names, format_event_names},
    [ZS_FEATURE_BRANCH_STACK] = {NULL, format_branch_stack},
    [ZS_FEATURE_PMU_MAPPINGS] = {parse_pmu_mappings, format_pmu_mappings},
    [ZS_FEATURE_CORE_PMU_CAPABILITIES] = {parse_core_capabilities, format_core_capabilities},
    [ZS_FEATURE_PMU_CAPABILITIES] = {parse_pmu_capabilities, format_pmu_capabilities},
    [ZS_FEATURE_CODE_SOURCES] = {parse_code_sources, format_code_sources},
};

bool zs_feature_is_known(uint64_t feature)
{
    return text_of_feature(feature) >= 0 || (feature < ZS_COUNT(codecs) && codecs[feature].parse);
}

int zs_feature_parse(struct zs_meta *meta, uint64_t feature, struct zs_scan *in,
                     struct zs_error *error)
{
    /* perf leaves a section empty when it cannot find out the contents. */
    if (!in->left || !zs_feature_is_known(feature))
        return ZS_OK;
    int text = text_of_feature(feature);
    if (text >= 0)
        return zs_meta_set_text(&meta->texts[text], take_text(in), error);
    return codecs[feature].parse(meta, in, error);
}

bool zs_feature_format(const struct zs_meta *meta, unsigned feature, struct zs_perf_bytes *out)
{
    int text = text_of_feature(feature);
    if (text >= 0 && meta->texts[text]) {
        put_text(out, meta->texts[text]);
        return true;
    }
    size_t start = out->bytes.count;
    if (feature < ZS_COUNT(codecs) && codecs[feature].format && codecs[feature].format(meta, out))
        return true;
    out->bytes.count = start;
    return false;
}
