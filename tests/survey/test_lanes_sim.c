/* What each machine, kernel and user gets: the lane and its attributes, or the refusal. */
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "check.h"
#include "sim/sim.h"
#include "survey/sampler.h"

enum { EDGES = ZS_SAMPLER_BRANCHES, ALL = ZS_SAMPLER_ALL_CPUS, CHAINS = ZS_SAMPLER_CALL_CHAINS };

static const struct choice {
    const char *machine, *events;
    uint32_t flags;
    uint64_t period;
    const char *expected; /* the start of describe()'s text, or part of a refusal */
    const char *remark;   /* part of the reason, a warning or the remedy */
} choices[] = {
    /* The best lane. */
    {"zen2,root", NULL, 0, 0, "ibs type=11 config=0/0/0 4000Hz all raw", "no skid"},
    {"zen2,kernel=6.12", NULL, 0, 0, "cycles type=0 config=0/0/0 4000Hz user", "without swfilt"},
    {"zen2,kernel=6.14", NULL, CHAINS, 0, "ibs type=11 config=0/0/1 4000Hz user raw",
     "only user mode"},
    {"zen2,kernel=6.12,paranoid=1", NULL, 0, 0, "ibs type=11 config=0/0/0 4000Hz all raw", ""},
    {"zen3,kernel=5.15,root", NULL, 0, 0, "cycles type=0 config=0/0/0 4000Hz all",
     "only whole CPUs"},
    {"zen3,kernel=5.15,root", NULL, ALL, 0, "ibs type=11 config=0/0/0 4000Hz all raw", ""},
    {"zen4,kernel=6.12,perfmon", NULL, 0, 0, "ibs type=11 config=0/0/0 4000Hz all raw", ""},
    {"zen5,kernel=6.17,rate=1000", NULL, 0, 0, "ibs type=11 config=0/0/1 1000Hz user raw", ""},
    {"zen6,kernel=7.1", NULL, 0, 0, "ibs type=11 config=0/0/0 4000Hz user raw", ""},
    {"zen4,guest", NULL, 0, 0, "cycles type=0 config=0/0/0 4000Hz user", "hypervisor"},
    {"zen4,nopmu,root", NULL, ALL, 0, "timer type=1 config=0/0/0 4000Hz all", "no cycles lane"},
    {"icelake", NULL, 0, 0, "cycles type=0", "no ibs lane"},
    /* For edges. */
    {"zen2,root", NULL, EDGES, 0, "ibs type=11 config=0x80000/0/0 4000Hz all raw", "no lbr lane"},
    {"zen2,kernel=6.12", NULL, EDGES, 0, "cycles type=0", "has no edges"},
    {"zen3", NULL, EDGES, 0, "brs type=4 config=0xc4/0/0 period=100003 user stack=0x9", ""},
    {"zen3,root", NULL, EDGES, 5000, "brs type=4 config=0xc4/0/0 period=5000 all stack=0xb", ""},
    {"zen3,brs=0,kernel=6.14", NULL, EDGES, 0, "ibs type=11 config=0x80000/0/1", "no brs lane"},
    {"zen4", NULL, EDGES, 0, "lbr type=4 config=0xc4/0/0 4000Hz user stack=0x9", ""},
    {"zen4,kernel=5.19,root", NULL, EDGES | ALL, 0, "ibs type=11 config=0x80000/0/0",
     "no lbr lane"},
    {"zen5,root", NULL, EDGES, 0, "lbr type=4 config=0xc4/0/0 4000Hz all stack=0xb", ""},
    {"skylake", NULL, EDGES, 0, "lbr type=0 config=0x4/0/0 4000Hz user stack=0x9", ""},
    /* Given events. */
    {"zen4,root", "ibs_op/l3missonly=1/", ALL, 0, "given type=11 config=0x10000/0/0 4000Hz all raw",
     "skews"},
    {"zen4,kernel=6.14", "ibs_fetch/l3missonly,rand_en/", 0, 0,
     "given type=10 config=0xa00000000000000/0/1 4000Hz user raw", "skews"},
    {"zen5,kernel=6.15", "ibs_op/ldlat=256/", 0, 0, "given type=11 config=0/0x100/1",
     "ldlat skews"},
    {"zen5,kernel=6.14,root", "ibs_op//k", 0, 0, "given type=11 config=0/0/1 4000Hz kernel", ""},
    {"zen2,root", "ibs_op/cnt_ctl=1/", 0, 100003, "given type=11 config=0x80000/0/0 period=100000",
     "steps of 16"},
    {"zen2,root", "ibs_op/period=128/", 0, 5000, "given type=11 config=0/0/0 period=128", ""},
    {"zen4,rate=1000", "cycles/freq=5000/", 0, 0, "given type=0 config=0/0/0 1000Hz", "lowered"},
    {"zen4", "cycles", EDGES, 0, "given type=0 config=0/0/0 4000Hz user stack=0x9", ""},
    /* Refusals. */
    {"zen3,root", "ibs_op/l3missonly=1/", 0, 0, "!zen4_ibs_extensions", ""},
    {"zen4,kernel=6.15,root", "ibs_op/ldlat=256/", 0, 0, "!ldlat", ""},
    {"zen5,kernel=6.12,root", "ibs_op/config1=256/", 0, 0, "!ldlat", ""},
    {"zen5,kernel=6.15,root", "ibs_op/ldlat=100/", 0, 0, "!from 128 to 2048", ""},
    {"zen5,kernel=6.15,root", "ibs_op//", 0, 128, "!no period below 144", ""},
    {"zen4,kernel=6.12", "ibs_op//", 0, 0, "!perf_event_paranoid is 2", "Linux 6.14"},
    {"zen4,kernel=6.12,root", "ibs_op//u", 0, 0, "!swfilt", "drop the modifier"},
    {"zen4,kernel=6.12", "ibs_op/swfilt=1/", 0, 0, "!swfilt", ""},
    {"zen4,kernel=6.12", "ibs_op//", ALL, 0, "!whole CPUs", "paranoid=0"},
    {"zen4,kernel=6.14", NULL, ALL, 0, "!whole CPUs", "paranoid=0"},
    {"zen4,guest,root", "ibs_op//", 0, 0, "!IBS", ""},
    {"zen4,root", "{ibs_op//,ibs_op/cnt_ctl/}", 0, 0, "!one group", ""},
    {"zen4,root", "ibs_fetch//", EDGES, 0, "!cannot record branches", ""},
    {"zen3", "cycles", EDGES, 0, "!only with the event rc4", ""},
    {"zen2", "cycles", EDGES, 0, "!Zen 4", ""},
    {"zen5,paranoid=3", NULL, 0, 0, "!perf_event_paranoid is 3", "sysctl"},
    {"zen5,seccomp", NULL, 0, 0, "!seccomp", ""},
};

static void describe(const struct zs_sampler *sampler, FILE *out)
{
    const struct perf_event_attr *attr = &sim_next_event(NULL)->attr;
    fprintf(out, "%s type=%u config=%#llx/%#llx/%llu ", zs_lane_name(sampler->plan.lane),
            attr->type, attr->config, attr->config1, attr->config2);
    fprintf(out, attr->freq ? "%lluHz" : "period=%llu", attr->sample_period);
    fprintf(out, " %s%s",
            attr->exclude_kernel ? "user"
            : attr->exclude_user ? "kernel"
                                 : "all",
            attr->sample_type & PERF_SAMPLE_RAW ? " raw" : "");
    fprintf(out, " stack=%#llx; %s", attr->branch_sample_type, zs_sampler_explain(sampler));
    zs_vec_each (warning, &sampler->plan.warnings)
        fprintf(out, "; %s", *warning);
}

static void each_machine_gets_its_lane_or_refusal(void **state)
{
    (void)state;
    for (const struct choice *choice = choices; choice < choices + ZS_COUNT(choices); choice++) {
        struct zs_sampler_options options = {sizeof options, .pid = getpid(),
                                             .flags = choice->flags, .events = choice->events,
                                             .period = choice->period};
        struct zs_sampler *sampler;
        struct zs_error error;
        char text[2048] = "";
        FILE *out = fmemopen(text, sizeof text - 1, "w");
        sim_boot(choice->machine);
        bool refused = zs_sampler_prepare(&options, NULL, -1, &sampler, &error) != ZS_OK;
        if (refused)
            fprintf(out, "%s; %s", error.message, error.remedy);
        else
            describe(sampler, out);
        fclose(out);
        zs_sampler_free(sampler);
        bool right = refused ? *choice->expected == '!' && strstr(text, choice->expected + 1)
                             : strstr(text, choice->expected) == text;
        if (!right || !strstr(text, choice->remark))
            fail_msg("%s, %s: expected \"%s\" and \"%s\" in: %s", choice->machine, choice->events,
                     choice->expected, choice->remark, text);
        assert_int_equal(sim_open_count(), 0);
    }
}

static void a_ring_shrinks_to_what_may_be_locked(void **state)
{
    (void)state;
    struct zs_sampler_options options = {sizeof options, .pid = getpid(), .ring_size = 1 << 30};
    struct zs_sampler *sampler;
    struct zs_error error;
    char machine[48];
    snprintf(machine, sizeof machine, "zen4,mlock=%ld", 200 * sysconf(_SC_NPROCESSORS_ONLN));
    sim_boot(machine);
    assert_ok(zs_sampler_prepare(&options, NULL, -1, &sampler, &error));
    zs_vec_each (ring, &sampler->taps.rings)
        assert_in_range(ring->ring.size, 64 << 10, 200 << 10);
    zs_sampler_free(sampler);
}

static void self_tests_pass_on_good_hardware_only(void **state)
{
    (void)state;
    static const struct {
        const char *machine;
        enum zs_lane lane;
    } cases[] = {{"zen5,kernel=6.14", ZS_LANE_IBS}, {"zen3", ZS_LANE_BRS}, {"zen4", ZS_LANE_LBR}};
    struct zs_error error;
    char detail[200], faulty[64];
    sim_boot("nopmu");
    if (zs_survey_available(ZS_LANE_TIMER, &error) != ZS_OK)
        skip_because(error.message);
    assert_ok(zs_survey_self_test(ZS_LANE_TIMER, detail, sizeof detail, &error));
    assert_int_equal(zs_survey_available(ZS_LANE_IBS, &error), ZS_ERR_UNAVAILABLE);
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        sim_boot(cases[i].machine);
        assert_ok(zs_survey_self_test(cases[i].lane, detail, sizeof detail, &error));
        snprintf(faulty, sizeof faulty, "%s,wrong", cases[i].machine);
        sim_boot(faulty);
        assert_int_equal(zs_survey_self_test(cases[i].lane, detail, sizeof detail, &error),
                         ZS_ERR_UNAVAILABLE);
        assert_contains(error.message, "have the wrong");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_machine_gets_its_lane_or_refusal),
        cmocka_unit_test(a_ring_shrinks_to_what_may_be_locked),
        cmocka_unit_test(self_tests_pass_on_good_hardware_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
