/* The feature sections of perf.data, to and from a struct zs_meta. */
#ifndef ZS_PERF_FEATURES_H
#define ZS_PERF_FEATURES_H

#include "perf/layout.h"
#include "perf/meta.h"

/* Whether parsing the feature adds anything. The others need not be read. */
bool zs_feature_is_known(uint64_t feature);

/* Sets the scan's `overrun` if the section is shorter than its own counts say. */
int zs_feature_parse(struct zs_meta *meta, uint64_t feature, struct zs_scan *in,
                     struct zs_error *error);

/* Bytes being put together. Once memory has run out, `failed` is set and appending does nothing. */
struct zs_perf_bytes {
    ZS_VEC(uint8_t) bytes;
    bool failed;
};
void zs_perf_bytes_put(struct zs_perf_bytes *out, const void *bytes, size_t size);

/* Appends the feature's section. False if `meta` has nothing to say under it. */
bool zs_feature_format(const struct zs_meta *meta, unsigned feature, struct zs_perf_bytes *out);

/* The size at which attrs are written: the least that holds every event, because perf refuses
 * a file whose attrs are larger than its own. */
uint32_t zs_feature_attr_size(const struct zs_meta *meta);
void zs_feature_put_attr(struct zs_perf_bytes *out, const struct perf_event_attr *attr,
                         uint32_t size);

#endif
