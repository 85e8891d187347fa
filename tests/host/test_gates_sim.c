/* Each refusal must name the gate that made it and the smallest fix. */
#include <errno.h>

#include "base/util.h"
#include "check.h"
#include "host/sysfs.h"
#include "sim/sim.h"

static struct zs_host boot(const char *words)
{
    struct zs_host host;
    sim_boot(words);
    zs_host_probe(&host);
    return host;
}

static void every_profile_is_recognised(void **state)
{
    (void)state;
    for (enum zs_generation generation = ZS_CPU_ZEN2; generation < ZS_CPU_GENERATIONS;
         generation++) {
        struct zs_host host = boot(zs_cpu_facts(generation)->name);
        assert_int_equal(host.cpu.facts->generation, generation);
        assert_string_equal(host.cpu.assumption, "");
        assert_string_equal(host.cpu.brand, "Simulated processor");
        assert_int_equal(host.kernel, ZS_KERNEL(6, 12));
    }
}

static void models_map_to_generations(void **state)
{
    (void)state;
    static const struct {
        uint32_t family, model;
        const char *name;
        bool assumed;
    } cases[] = {
        {0x17, 0x01, "zen1", false}, {0x17, 0x50, "zen1", false},    {0x17, 0x91, "zen2", false},
        {0x19, 0x30, "zen3", false}, {0x19, 0x1F, "zen4", false},    {0x1A, 0xD7, "zen5", false},
        {0x1A, 0xD8, "zen6", false}, {0x19, 0xB0, "zen4", true},     {0x1A, 0x30, "zen5", true},
        {0x1B, 0x00, "zen6", true},  {0x15, 0x02, "unknown", false},
    };
    struct zs_cpu cpu;
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        zs_cpu_identify(&cpu, "AuthenticAMD", cases[i].family, cases[i].model, 0);
        assert_string_equal(cpu.facts->name, cases[i].name);
        assert_int_equal(cpu.assumption[0] != '\0', cases[i].assumed);
    }
    zs_cpu_identify(&cpu, "GenuineIntel", 6, 0x56, 0);
    assert_int_equal(cpu.facts->generation, ZS_CPU_UNKNOWN);
    zs_cpu_identify(&cpu, "AuthenticAMD", 0x19, 0x0F, 0);
    assert_true(cpu.errata & ZS_ERRATUM_1293);
    zs_cpu_identify(&cpu, "AuthenticAMD", 0x19, 0x21, 0);
    assert_int_equal(cpu.errata, ZS_ERRATUM_CACHE_HIT_ST);
}

static void missing_facilities_name_their_gate(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        enum zs_facility facility;
        const char *message, *remedy;
    } cases[] = {
        {"zen2", ZS_FACILITY_LBR, "silicon: ", "Zen 4"},
        {"zen3", ZS_FACILITY_LBR, "silicon: ", "Zen 4"},
        {"skylake", ZS_FACILITY_LBR, "silicon: ", "Zen 4"},
        {"zen5,guest", ZS_FACILITY_LBR, "hypervisor: ", "bare metal"},
        {"zen4,kernel=5.15", ZS_FACILITY_LBR, "kernel: ", "6.1"},
        {"zen3,kernel=5.15", ZS_FACILITY_BRS, "kernel: ", "5.19"},
        {"zen3,brs=0", ZS_FACILITY_BRS, "silicon: ", "firmware"},
        {"zen4,nopmu", ZS_FACILITY_COUNTERS, "hypervisor: ", "pmu=on"},
        {"zen4,guest", ZS_FACILITY_IBS, "hypervisor: ", "bare metal"},
        {"icelake", ZS_FACILITY_IBS, "silicon: ", "AMD"},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        struct zs_host host = boot(cases[i].machine);
        struct zs_error error;
        assert_int_equal(zs_host_offers(&host, cases[i].facility, &error), ZS_ERR_UNAVAILABLE);
        assert_contains(error.message, cases[i].message);
        assert_contains(error.remedy, cases[i].remedy);
    }
}

static void refused_opens_name_their_gate(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        bool sees_kernel;
        const char *message, *remedy;
    } cases[] = {
        {"paranoid=3", false, "privilege: ", "paranoid=2"},
        {"paranoid=4,perfmon", true, "privilege: ", "paranoid=2"},
        {"paranoid=2", true, "privilege: ", "paranoid=1"},
        {"paranoid=2,root,userns", true, "privilege: ", "paranoid=1"},
        {"seccomp,root", false, "seccomp: ", "PERFMON"},
        {"nopmu", false, "hypervisor: ", "pmu=on"},
        /* The kernel says EACCES, but more privilege would not help. */
        {"nopmu,paranoid=3", false, "hypervisor: ", "pmu=on"},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        struct zs_host host = boot(cases[i].machine);
        struct perf_event_attr attr = {.size = sizeof attr,
                                       .exclude_kernel = !cases[i].sees_kernel};
        struct zs_error error;
        assert_int_equal(zs_door_perf_open(&attr, 0, -1, -1), -1);
        assert_true(zs_host_explain_open(&host, &attr, 0, errno, &error) < 0);
        assert_contains(error.message, cases[i].message);
        assert_contains(error.remedy, cases[i].remedy);
    }
}

static void sysfs_text_is_never_cut_short(void **state)
{
    (void)state;
    char text[8];
    sim_boot("");
    sim_file("123456", ZS_SYSFS_PMUS "/x/short");
    sim_file("123456789", ZS_SYSFS_PMUS "/x/long");
    assert_true(zs_sysfs_text(text, sizeof text, ZS_SYSFS_PMUS "/x/%s", "short"));
    assert_string_equal(text, "123456");
    assert_false(zs_sysfs_text(text, sizeof text, ZS_SYSFS_PMUS "/x/long"));
    assert_int_equal(zs_sysfs_number(-1, ZS_SYSFS_PMUS "/x/absent"), -1);
    assert_true(zs_sysfs_exists(ZS_SYSFS_PMUS "/x"));
    assert_false(zs_sysfs_exists(ZS_SYSFS_PMUS "/y"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_profile_is_recognised),
        cmocka_unit_test(models_map_to_generations),
        cmocka_unit_test(missing_facilities_name_their_gate),
        cmocka_unit_test(refused_opens_name_their_gate),
        cmocka_unit_test(sysfs_text_is_never_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
