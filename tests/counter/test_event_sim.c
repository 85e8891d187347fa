#include "check.h"

#include <stdio.h>

#include "base/util.h"
#include "host/sysfs.h"
#include "perf/event.h"
#include "sim/sim.h"

static struct zs_error error;
static struct zs_event event;

static void names_and_terms_give_the_documented_configs(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint32_t type;
        uint64_t config;
    } cases[] = {
        {"instructions", PERF_TYPE_HARDWARE, 1},
        {" Page-Faults ", PERF_TYPE_SOFTWARE, 2},
        {"L1-dcache-load-misses", PERF_TYPE_HW_CACHE, 0x10000},
        {"dTLB-stores", PERF_TYPE_HW_CACHE, 0x103},
        {"r1A0", PERF_TYPE_RAW, 0x1a0},
        {"cpu/event=0x1a0,umask=0x1/", PERF_TYPE_RAW, 0x1000001a0},
        {"cpu/event=0x1a0, umask=30, cmask=6, edge, inv/u", PERF_TYPE_RAW, 0x106841ea0},
        {"cpu/event=0xfff,event=1/", PERF_TYPE_RAW, 1},
        {"cpu/config=0x1000060a0/", PERF_TYPE_RAW, 0x1000060a0},
        {"cpu/r76/", PERF_TYPE_RAW, 0x76},
        {"ex_ret_ucode_ops", PERF_TYPE_RAW, 0x1000000c2},
        {"cpu/de_no_dispatch_per_slot.no_ops_from_frontend,cmask=0x6/", PERF_TYPE_RAW, 0x1060001a0},
        {"ex_ret_ops/cmask=1/", PERF_TYPE_RAW, 0x10000c1},
        {"mem:0x1000/8:w", PERF_TYPE_BREAKPOINT, 0},
    };
    sim_boot("zen4");
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        assert_ok(zs_event_parse_one(cases[i].text, &event, &error));
        assert_int_equal(event.attr.type, cases[i].type);
        assert_int_equal(event.attr.config, cases[i].config);
        assert_false(event.unsupported);
    }
    uint64_t code;
    assert_ok(zs_event_parse_one("r1000001a0", &event, &error));
    assert_true(zs_event_get_term(&event, "event", &code));
    assert_int_equal(code, 0x1a0);
}

static void groups_and_modifiers(void **state)
{
    (void)state;
    struct zs_event_list list = {0};
    sim_boot("zen4");
    assert_ok(zs_event_parse("cs,{cycles:k,cpu/event=1,period=50,name=one/}:uD, cycles:pp", &list,
                             &error));
    const struct zs_event *events = list.events.items;
    assert_int_equal(list.events.count, 4);
    assert_true(!events[1].follows && events[2].follows && !events[3].follows);
    assert_true(!events[0].has_privilege && !events[0].attr.exclude_kernel);
    assert_true(!events[1].attr.exclude_user && !events[1].attr.exclude_kernel);
    assert_true(events[1].attr.pinned && !events[2].attr.pinned && events[2].attr.exclude_kernel);
    assert_string_equal(events[2].name, "one");
    assert_int_equal(events[2].attr.sample_period, 50);
    assert_int_equal(events[3].attr.precise_ip, 2);
    assert_int_equal(zs_event_parse("cycles,bad", &list, &error), ZS_ERR_NOT_FOUND);
    assert_int_equal(list.events.count, 4);
    zs_event_list_free(&list);
}

static void sysfs_gives_aliases_scales_and_split_fields(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"type", "77"},
        {"cpumask", "0"},
        {"format/event", "config:0-1,8,62-63"},
        {"format/node", "config2:4-7"},
        {"events/watts", "event=0x1d,node=?"},
        {"events/watts.scale", "2.5e-1"},
        {"events/watts.unit", "Joules"},
    };
    sim_boot("zen4");
    for (size_t i = 0; i < ZS_COUNT(files); i++)
        sim_file(files[i][1], ZS_SYSFS_PMUS "/meter/%s", files[i][0]);
    assert_ok(zs_event_parse_one("meter/watts,node=3/", &event, &error));
    assert_int_equal(event.attr.type, 77);
    assert_int_equal(event.attr.config, 0xc000000000000101);
    assert_int_equal(event.attr.config2, 0x30);
    assert_true(event.per_cpu && event.scale == 0.25);
    assert_string_equal(event.unit, "Joules");
    assert_int_equal(zs_event_parse_one("watts", &event, &error), ZS_ERR_ARGUMENT);
    assert_contains(error.message, "its term node");
}

static void refusals_name_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *machine, *text;
        int status;
        const char *part;
    } cases[] = {
        {"zen4", "cylces", ZS_ERR_NOT_FOUND, "'cycles'"},
        {"zen4", "cpu/umaks=1/", ZS_ERR_NOT_FOUND, "'umask'"},
        {"zen4", "cpuu/event=1/", ZS_ERR_NOT_FOUND, "'cpu'"},
        {"zen4", "../x/", ZS_ERR_NOT_FOUND, "no PMU"},
        {"zen4", "cpu/event=0x1000/", ZS_ERR_ARGUMENT, "12 bits"},
        {"zen4", "cpu/event=-1/", ZS_ERR_ARGUMENT, "'-1'"},
        {"zen4", "cpu/event=99999999999999999999/", ZS_ERR_ARGUMENT, "64 bits"},
        {"zen4", "cpu/event=1", ZS_ERR_ARGUMENT, "'/'"},
        {"zen4", "cycles:x", ZS_ERR_ARGUMENT, "modifiers"},
        {"zen4", "cycles:pppp", ZS_ERR_ARGUMENT, "three"},
        {"zen4", "{cycles", ZS_ERR_ARGUMENT, "'}'"},
        {"zen4", "cycles}", ZS_ERR_ARGUMENT, "comma"},
        {"zen4", "cycles,", ZS_ERR_ARGUMENT, "missing"},
        {"zen4", "", ZS_ERR_ARGUMENT, "missing"},
        {"zen4", "cycles,cs", ZS_ERR_ARGUMENT, "2 events"},
        {"zen3", "ibs_op/l3missonly=1/", ZS_ERR_UNAVAILABLE, "zen4_ibs_extensions"},
        {"zen4", "ibs_op/ldlat=128/", ZS_ERR_UNAVAILABLE, "Zen 5"},
        {"zen4,kernel=6.12", "ibs_op/swfilt=1/", ZS_ERR_UNAVAILABLE, "6.14"},
        {"zen4,guest", "ibs_op//", ZS_ERR_UNAVAILABLE, "hypervisor"},
        {"nopmu", "cpu/event=1/", ZS_ERR_UNAVAILABLE, "hypervisor"},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        char both[sizeof error];
        sim_boot(cases[i].machine);
        int status = zs_event_parse_one(cases[i].text, &event, &error);
        snprintf(both, sizeof both, "%s; %s", error.message, error.remedy);
        assert_contains(both, cases[i].part);
        assert_int_equal(status, cases[i].status);
    }
}

/* The kernel would accept the code, and count something else. */
static void a_name_from_another_generation_is_never_opened(void **state)
{
    (void)state;
    int fd;
    sim_boot("zen3");
    assert_ok(zs_event_parse_one("de_no_dispatch_per_slot.backend_stalls", &event, &error));
    assert_int_equal(zs_event_open(&event, 0, -1, -1, &fd, &error), ZS_ERR_UNAVAILABLE);
    assert_contains(error.message, "Zen 3 has no such event");
}

static void only_an_unspecified_mode_is_narrowed(void **state)
{
    (void)state;
    int fd;
    sim_boot("zen4,paranoid=2");
    assert_ok(zs_event_parse_one("cycles", &event, &error));
    assert_ok(zs_event_open(&event, 0, -1, -1, &fd, &error));
    assert_true(event.attr.exclude_kernel);
    assert_ok(zs_event_parse_one("cycles:uk", &event, &error));
    assert_int_equal(zs_event_open(&event, 0, -1, -1, &fd, &error), ZS_ERR_PERMISSION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_terms_give_the_documented_configs),
        cmocka_unit_test(groups_and_modifiers),
        cmocka_unit_test(sysfs_gives_aliases_scales_and_split_fields),
        cmocka_unit_test(refusals_name_the_cause),
        cmocka_unit_test(a_name_from_another_generation_is_never_opened),
        cmocka_unit_test(only_an_unspecified_mode_is_narrowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
