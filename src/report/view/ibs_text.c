#include "report/view/ibs_text.h"

#include <inttypes.h>

#include "base/util.h"

static void start(struct zs_sink *sink, const char *label, uint64_t value)
{
    zs_sink_format(sink, "%s:\t%016" PRIx64, label, value);
}

static void address(struct zs_sink *sink, const char *label, uint64_t value)
{
    start(sink, label, value);
    zs_sink_byte(sink, '\n');
}

static void number(struct zs_sink *sink, const char *name, int width, unsigned value)
{
    zs_sink_format(sink, " %s %*u", name, width, value);
}

static void bit(struct zs_sink *sink, const char *name, bool value)
{
    number(sink, name, 1, value);
}

static void write_page_size(struct zs_sink *sink, const char *name, int width, uint64_t bytes,
                            const char *unit)
{
    char text[16] = "RESERVED";
    int scale = bytes >> 30 ? 2 : bytes >> 20 ? 1 : 0;
    if (bytes)
        snprintf(text, sizeof text, "%u%c%s", (unsigned)(bytes >> 10 * (scale + 1)), "KMG"[scale],
                 unit);
    zs_sink_format(sink, " %s %*s", name, width, text);
}

static void write_fetch_status(struct zs_sink *sink, const struct zs_ibs_sample *ibs)
{
    union zs_ibs_fetch_control fetch = ibs->fetch;
    bit(sink, "Comp", fetch.completed);
    if (!(ibs->event.errata & ZS_ERRATUM_1238))
        bit(sink, "IcMiss", fetch.cache_miss);
    bit(sink, "PhyAddrValid", fetch.physical_valid);
    if (fetch.physical_valid)
        write_page_size(sink, "L1TlbPgSz", 1, zs_ibs_page_size(ibs), "B");
    bit(sink, "L1TlbMiss", fetch.l1_tlb_miss);
    bit(sink, "L2TlbMiss", fetch.l2_tlb_miss);
}

static void write_fetch(struct zs_sink *sink, const struct zs_ibs_sample *ibs)
{
    union zs_ibs_fetch_control fetch = ibs->fetch;
    bool has_status = zs_ibs_fetch_status_valid(ibs);
    start(sink, "ibs_fetch_ctl", fetch.value);
    number(sink, "MaxCnt", 7, (unsigned)fetch.max_count * ZS_IBS_PERIOD_STEP);
    number(sink, "Cnt", 7, (unsigned)fetch.count * ZS_IBS_PERIOD_STEP);
    if (has_status)
        number(sink, "Lat", 5, fetch.latency);
    bit(sink, "En", fetch.enabled);
    bit(sink, "Val", fetch.valid);
    if (has_status)
        write_fetch_status(sink, ibs);
    else
        bit(sink, "PhyAddrValid", false);
    bit(sink, "RandEn", fetch.randomized);
    if (has_status && fetch.completed)
        bit(sink, "L2Miss", fetch.l2_miss);
    if (zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4))
        bit(sink, "L3MissOnly", fetch.l3_miss_only);
    if (zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4) && has_status) {
        bit(sink, "FetchOcMiss", fetch.op_cache_miss);
        bit(sink, "FetchL3Miss", fetch.l3_miss);
    }
    zs_sink_byte(sink, '\n');
    address(sink, "IbsFetchLinAd", ibs->linear);
    if (fetch.physical_valid)
        address(sink, "IbsFetchPhysAd", ibs->physical);
    if (ibs->has_fetch_extended && has_status) {
        start(sink, "ic_ibs_ext_ctl", ibs->fetch_extended);
        number(sink, "IbsItlbRefillLat", 3, (uint16_t)ibs->fetch_extended);
        zs_sink_byte(sink, '\n');
    }
}

static void write_op_control(struct zs_sink *sink, const struct zs_ibs_sample *ibs)
{
    union zs_ibs_op_control control = ibs->control;
    start(sink, "ibs_op_ctl", control.value);
    number(sink, "MaxCnt", 9,
           ((unsigned)control.max_count_high << 16 | control.max_count_low) * ZS_IBS_PERIOD_STEP);
    if (zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4))
        bit(sink, "L3MissOnly", control.l3_miss_only);
    bit(sink, "En", control.enabled);
    bit(sink, "Val", control.valid);
    zs_sink_text(sink, control.counts_ops ? " CntCtl 1=uOps" : " CntCtl 0=cycles");
    number(sink, "CurCnt", 9, control.count);
    if (zs_ibs_has(ibs, ZS_IBS_CAP_LOAD_LATENCY)) {
        number(sink, "LdLatThrsh", 2, control.latency_threshold);
        bit(sink, "LdLatEn", control.latency_filter);
    }
    zs_sink_byte(sink, '\n');
}

static void write_op_data(struct zs_sink *sink, union zs_ibs_op_data data)
{
    start(sink, "ibs_op_data", data.value);
    number(sink, "CompToRetCtr", 5, data.completion_to_retire);
    number(sink, "TagToRetCtr", 5, data.tag_to_retire);
    if (data.is_branch) {
        bit(sink, "OpReturn", data.is_return);
        bit(sink, "OpBrnTaken", data.taken);
        bit(sink, "OpBrnMisp", data.mispredicted);
    }
    bit(sink, "BrnRet", data.is_branch);
    bit(sink, " RipInvalid", data.rip_invalid);
    bit(sink, "BrnFuse", data.fused);
    bit(sink, "Microcode", data.microcode);
    zs_sink_byte(sink, '\n');
}

static void write_op_data2(struct zs_sink *sink, const struct zs_ibs_sample *ibs)
{
    static const struct source {
        const char *text;
        bool is_cache;
    } narrow[8] = {[2] = {"Local node cache", true},
                   [3] = {"DRAM"},
                   [4] = {"Remote node cache"},
                   [7] = {"Other"}},
      wide[] = {[1] = {"Local L3 or other L1/L2 in CCX", true},
                [2] = {"A peer cache in a near CCX", true},
                [3] = {"Data returned from DRAM"},
                [5] = {"A peer cache in a far CCX", true},
                [6] = {"DRAM address map with \"long latency\" bit set"},
                [7] = {"Data returned from MMIO/Config/PCI/APIC"},
                [8] = {"Extension Memory (S-Link, GenZ, etc)"},
                [12] = {"Peer Agent Memory"}};
    unsigned value = zs_ibs_data_source(ibs);
    const struct source *source = !value || value >= ZS_COUNT(wide)  ? NULL
                                  : zs_ibs_has(ibs, ZS_IBS_CAP_ZEN4) ? &wide[value]
                                                                     : &narrow[value];
    start(sink, "ibs_op_data2", ibs->data2.value);
    if (zs_ibs_has(ibs, ZS_IBS_CAP_STREAMING_AND_SOCKET)) {
        bit(sink, "RmtSocket", ibs->data2.remote_socket);
        bit(sink, "StrmSt", ibs->data2.streaming_store);
    }
    if (source && source->is_cache)
        zs_sink_text(sink,
                     ibs->data2.hit_owned ? " CacheHitSt 1=O-State" : " CacheHitSt 0=M-state");
    bit(sink, "RmtNode", ibs->data2.remote_node);
    if (source)
        zs_sink_format(sink, " DataSrc %u=%s", value, source->text ? source->text : "(reserved)");
    zs_sink_byte(sink, '\n');
}

static void write_translation(struct zs_sink *sink, const struct zs_ibs_sample *ibs)
{
    union zs_ibs_op_data3 data3 = ibs->data3;
    bool has_page_size = zs_ibs_has(ibs, ZS_IBS_CAP_PAGE_SIZE);
    if (has_page_size && !data3.physical_valid)
        return;
    bit(sink, "DcL1TlbMiss", data3.l1_tlb_miss);
    bit(sink, "DcL2TlbMiss", data3.l2_tlb_miss);
    if (has_page_size) {
        write_page_size(sink, "DcPageSize", 4, zs_ibs_page_size(ibs), "");
        return;
    }
    bit(sink, "DcL1TlbHit2M", data3.l1_tlb_hit_2m);
    bit(sink, "DcL1TlbHit1G", data3.l1_tlb_hit_1g);
    bit(sink, "DcL2TlbHit2M", data3.l2_tlb_hit_2m);
}

static void write_op_data3(struct zs_sink *sink, const struct zs_ibs_sample *ibs)
{
    union zs_ibs_op_data3 data3 = ibs->data3;
    bool spoiled = zs_ibs_miss_fields_spoiled(ibs);
    start(sink, "ibs_op_data3", data3.value);
    bit(sink, "LdOp", data3.load);
    bit(sink, "StOp", data3.store);
    write_translation(sink, ibs);
    bit(sink, "DcMiss", data3.cache_miss);
    bit(sink, "DcMisAcc", data3.misaligned);
    bit(sink, "DcWcMemAcc", data3.write_combining);
    bit(sink, "DcUcMemAcc", data3.uncached);
    bit(sink, "DcLockedOp", data3.locked);
    bit(sink, "DcMissNoMabAlloc", data3.joined_miss);
    bit(sink, "DcLinAddrValid", data3.linear_valid);
    bit(sink, "DcPhyAddrValid", data3.physical_valid);
    if (!zs_ibs_has(ibs, ZS_IBS_CAP_PAGE_SIZE))
        bit(sink, "DcL2TlbHit1G", data3.l2_tlb_hit_1g);
    if (!spoiled)
        bit(sink, "L2Miss", data3.l2_miss);
    bit(sink, "SwPf", data3.software_prefetch);
    if (data3.width)
        zs_sink_format(sink, " OpMemWidth %2u bytes", 1u << (data3.width - 1));
    if (!spoiled)
        number(sink, "OpDcMissOpenMemReqs", 2, data3.open_requests);
    number(sink, "DcMissLat", 5, data3.miss_latency);
    number(sink, "TlbRefillLat", 5, data3.tlb_refill_latency);
    zs_sink_byte(sink, '\n');
}

void zs_ibs_write(struct zs_sink *sink, const struct zs_ibs_sample *ibs)
{
    if (ibs->event.unit == ZS_IBS_FETCH) {
        write_fetch(sink, ibs);
        return;
    }
    write_op_control(sink, ibs);
    if (!ibs->data.rip_invalid)
        address(sink, "IbsOpRip", ibs->rip);
    write_op_data(sink, ibs->data);
    if (!zs_ibs_miss_fields_spoiled(ibs))
        write_op_data2(sink, ibs);
    write_op_data3(sink, ibs);
    if (ibs->data3.linear_valid)
        address(sink, "IbsDCLinAd", ibs->linear);
    if (ibs->data3.physical_valid)
        address(sink, "IbsDCPhysAd", ibs->physical);
    if (ibs->branch_target)
        address(sink, "IbsBrTarget", ibs->branch_target);
}
