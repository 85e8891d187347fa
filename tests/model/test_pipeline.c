/* Loops whose speed follows from the made-up core's figures by hand. */
#include "base/util.h"
#include "code/insn.h"
#include "core.h"
#include "model/model.h"
#include "model/pipeline.h"

#define CODE 0x400000
#define DATA 0x10000000
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

#define ADD_RAX "\x48\x01\xd8"
#define ADD_RCX "\x48\x01\xd9"
#define IMUL_RAX "\x48\x0f\xaf\xc3"
#define IMUL_RCX "\x48\x0f\xaf\xcb"
#define IMUL_RDX "\x48\x0f\xaf\xd3"
#define IMUL_RSI "\x48\x0f\xaf\xf3"
#define MOV_RAX_TO_RCX "\x48\x89\xc1"
#define MOV_RCX_TO_RAX "\x48\x89\xc8"
#define MOV_BL_TO_AL "\x88\xd8"
#define ZERO_EAX "\x31\xc0"
#define CMP_RCX_RBX "\x48\x39\xd9"
#define DIVSD "\xf2\x0f\x5e\xc1"
#define ADDSD "\xf2\x0f\x58\xc1"
#define MULSD "\xf2\x0f\x59\xc1"
#define CMOVL_RCX "\x48\x0f\x4c\xcb"
#define CMOVE_RCX "\x48\x0f\x44\xcb"
#define TEST_RAX "\x48\x85\xc0"
#define NOP "\x90"
#define CHASE "\x48\x8b\x40\x08"       /* mov rax, [rax + 8] */
#define LOAD "\x48\x8b\x06"            /* mov rax, [rsi] */
#define STORE "\x48\x89\x06"           /* mov [rsi], rax */
#define STORE_ELSEWHERE "\x48\x89\x07" /* mov [rdi], rax */
#define STORE_HALF "\x89\x06"          /* mov [rsi], eax */
#define SKIP "\x75\x01"                /* jne over one byte */
#define REP_STOSB "\xf3\xaa"

enum { MOST_INSNS = 32 };

struct loop {
    const char *code; /* a conditional branch back to its start is added */
    size_t trips;     /* counted, after as many again */
    uint64_t (*address)(size_t trip, uint64_t argument);
    bool (*taken)(size_t trip, uint64_t argument); /* of the other branch */
    uint64_t argument, size;
    struct zs_contention *contention;
};

struct outcome {
    double cycles; /* per trip, as is each count */
    struct zs_model_counts total, counts[MOST_INSNS];
};

static size_t decode(const char *code, struct zs_insn *insns, struct zs_op *ops)
{
    uint8_t bytes[128];
    size_t size = strlen(code), count = 0;
    memcpy(bytes, code, size + 1);
    bytes[size] = 0x75;
    bytes[size + 1] = (uint8_t) - (size + 2);
    for (size_t at = 0; at < size + 2; at += insns[count++].length) {
        assert_int_equal(zs_insn_decode(bytes + at, size + 2 - at, CODE + at, &insns[count]),
                         ZS_DECODE_OK);
        zs_op_decode(insns[count].bytes, insns[count].length, &ops[count]);
    }
    return count;
}

static struct zs_access access_of(const struct loop *loop, const struct zs_insn *insn, size_t trip)
{
    bool writes = insn->traits & ZS_INSN_STORES;
    return (struct zs_access){.address = loop->address ? loop->address(trip, loop->argument) : DATA,
                              .size = loop->size               ? loop->size
                                      : insn->bytes[0] == 0x48 ? 8
                                                               : 4,
                              .reads = !writes,
                              .writes = writes};
}

static struct outcome run_on(const struct zs_machine *machine, struct loop loop)
{
    struct zs_insn insns[MOST_INSNS];
    struct zs_op ops[MOST_INSNS];
    size_t count = decode(loop.code, insns, ops), trips = loop.trips ? loop.trips : 4000;
    struct outcome outcome = {0};
    struct zs_pipeline *pipeline = zs_pipeline_new(machine, loop.contention);
    assert_non_null(pipeline);
    double start = 0;
    for (size_t trip = 0; trip < 2 * trips; trip++) {
        start = trip == trips ? zs_pipeline_now(pipeline) : start;
        for (size_t i = 0; i < count; i++) {
            struct zs_access access = access_of(&loop, &insns[i], trip);
            bool last = i + 1 == count;
            bool skips =
                !last && insns[i].flow == ZS_FLOW_CONDITIONAL && loop.taken(trip, loop.argument);
            zs_pipeline_run(
                pipeline,
                &(struct zs_step){.op = &ops[i],
                                  .address = insns[i].address,
                                  .next = last || skips ? insns[i].target : zs_insn_end(&insns[i]),
                                  .length = insns[i].length,
                                  .flow = insns[i].flow,
                                  .accesses = &access,
                                  .access_count = (ops[i].traits & ZS_OP_MEMORY) != 0,
                                  .counts = &outcome.counts[i],
                                  .weight = trip < trips ? 0 : 1 / (double)trips});
            i += skips;
        }
    }
    outcome.cycles = (zs_pipeline_now(pipeline) - start) / (double)trips;
    zs_pipeline_delete(pipeline);

    double slots = 0;
    for (size_t i = 0; i < count; i++)
        zs_model_counts_add(&outcome.total, &outcome.counts[i]);
    for (int use = 0; use < ZS_USES; use++)
        slots += outcome.total.slots[use];
    /* Every slot of every loop goes to exactly one use. */
    assert_near(slots, outcome.cycles * machine->width, 1e-4);
    return outcome;
}

static struct outcome run(struct loop loop)
{
    struct zs_machine machine = made_up_core();
    return run_on(&machine, loop);
}

static double cycles(const char *code)
{
    return run((struct loop){.code = code}).cycles;
}

static double share(const struct outcome *outcome, enum zs_slot_use use)
{
    return outcome->total.slots[use] / outcome->cycles / made_up_core().width;
}

static void chains_run_at_their_latency(void **state)
{
    (void)state;
    assert_near(cycles(ADD_RAX ADD_RAX ADD_RAX), 3, 1);
    assert_near(cycles(IMUL_RAX ADD_RAX), 4, 1);
    assert_near(cycles(CHASE), 4, 1);
    struct outcome divisions = run((struct loop){.code = DIVSD});
    assert_near(divisions.cycles, 14, 1);
    assert_true(divisions.counts[0].slots[ZS_USE_CORE] > 0.9 * 14 * 4);
}

static void results_can_take_longer_to_reach_some_units(void **state)
{
    (void)state;
    struct zs_machine machine = made_up_core();
    machine.adder_exit = machine.joined_flags = 1;
    assert_near(run_on(&machine, (struct loop){.code = ADDSD ADDSD}).cycles, 3 + 3, 1);
    assert_near(run_on(&machine, (struct loop){.code = ADDSD MULSD}).cycles, 3 + 1 + 4, 1);
    assert_near(run_on(&machine, (struct loop){.code = CMP_RCX_RBX CMOVE_RCX}).cycles, 2, 1);
    assert_near(run_on(&machine, (struct loop){.code = CMP_RCX_RBX CMOVL_RCX}).cycles, 3, 1);
}

static void independent_work_runs_at_the_width_or_its_units(void **state)
{
    (void)state;
    struct outcome wide = run((struct loop){.code = NOP NOP NOP NOP ADD_RAX ADD_RCX NOP});
    assert_near(wide.cycles, 2, 1);
    assert_near(share(&wide, ZS_USE_FASTPATH), 1, 1);
    assert_near(cycles(IMUL_RAX IMUL_RCX IMUL_RDX IMUL_RSI), 4, 1);
}

static void renaming_breaks_some_chains_and_not_others(void **state)
{
    (void)state;
    assert_near(cycles(IMUL_RAX MOV_RAX_TO_RCX MOV_RCX_TO_RAX), 3, 1);
    assert_near(cycles(IMUL_RAX IMUL_RAX ZERO_EAX), 2, 2);
    assert_near(cycles(IMUL_RAX IMUL_RAX MOV_BL_TO_AL), 7, 1);
}

static void a_comparison_shares_its_slot_with_the_branch(void **state)
{
    (void)state;
    assert_near(run((struct loop){.code = NOP NOP NOP CMP_RCX_RBX}).total.slots[ZS_USE_FASTPATH], 4,
                0.1);
    assert_near(run((struct loop){.code = CMP_RCX_RBX NOP NOP NOP}).total.slots[ZS_USE_FASTPATH], 5,
                0.1);
}

static void loads_wait_for_the_stores_that_they_read(void **state)
{
    (void)state;
    assert_near(cycles(STORE LOAD IMUL_RAX), 3, 1);
    assert_near(cycles(STORE_ELSEWHERE LOAD IMUL_RAX), 5 + 3, 1);
    struct outcome blocked = run((struct loop){.code = STORE_HALF LOAD IMUL_RAX});
    /* The store reaches the cache only once the branch before it has retired. */
    assert_near(blocked.cycles, 18 + 3 + 1, 1);
    assert_true(share(&blocked, ZS_USE_MEMORY) > 0.7);
}

/* Visits every line of `bytes`, a power of two, once in each lap, in an order with no stride. */
static uint64_t scrambled(size_t trip, uint64_t bytes)
{
    uint64_t mask = bytes / 64 - 1, line = trip & mask;
    for (int round = 0; round < 3; round++)
        line = ((line ^ line >> 4) * 0x9e3779b1 + 7) & mask;
    return DATA + 64 * line;
}

static uint64_t strided(size_t trip, uint64_t stride)
{
    return DATA + trip * stride;
}

static void a_chase_takes_the_latency_of_the_level_that_holds_it(void **state)
{
    (void)state;
    struct outcome first = run(
        (struct loop){.code = CHASE, .trips = 4000, .address = scrambled, .argument = 16 * KIB});
    assert_near(first.cycles, 4, 1);
    assert_true(first.total.slots[ZS_USE_MEMORY] == 0);

    struct outcome second = run(
        (struct loop){.code = CHASE, .trips = 4096, .address = scrambled, .argument = 128 * KIB});
    assert_near(second.cycles, 12, 3);
    assert_near(second.total.events[ZS_MODEL_L1_MISS], 1, 0.1);
    assert_true(second.total.events[ZS_MODEL_L2_MISS] == 0);

    /* Seven loads in eight also miss the first TLB. */
    struct outcome third = run(
        (struct loop){.code = CHASE, .trips = 32768, .address = scrambled, .argument = 2 * MIB});
    assert_near(third.cycles, 40 + 7 * 7 / 8.0, 3);

    struct outcome far = run(
        (struct loop){.code = CHASE, .trips = 20000, .address = scrambled, .argument = 1024 * MIB});
    assert_near(far.cycles, 300 + 50, 2);
    assert_near(far.counts[0].slots[ZS_USE_MEMORY], 4 * far.cycles, 1);
    assert_near(far.total.events[ZS_MODEL_PAGE_WALK], 1, 2);
}

static void misses_that_do_not_depend_on_each_other_overlap(void **state)
{
    (void)state;
    assert_near(run((struct loop){
                        .code = LOAD, .trips = 20000, .address = scrambled, .argument = 1024 * MIB})
                    .cycles,
                (300 + 50) / 10.0, 3);
    struct outcome stores = run(
        (struct loop){.code = STORE, .trips = 20000, .address = scrambled, .argument = 1024 * MIB});
    assert_near(stores.cycles, (300 + 50) / 10.0, 3);
    assert_true(stores.counts[0].slots[ZS_USE_MEMORY] > 0.9 * 4 * stores.cycles);
}

static void prefetching_leaves_only_the_bandwidth(void **state)
{
    (void)state;
    struct outcome stream =
        run((struct loop){.code = CHASE, .trips = 70000, .address = strided, .argument = 64});
    assert_near(stream.cycles, 10, 3);
    assert_near(stream.total.events[ZS_MODEL_PREFETCHED], 1, 1);
    assert_near(
        run((struct loop){.code = STORE, .trips = 70000, .address = strided, .argument = 64})
            .cycles,
        14, 3);
    assert_near(
        run((struct loop){.code = CHASE, .trips = 20000, .address = strided, .argument = 320})
            .cycles,
        30, 5);
    assert_near(
        run((struct loop){.code = CHASE, .trips = 20000, .address = strided, .argument = 8256})
            .cycles,
        350, 2);
}

static uint64_t on_many_pages(size_t trip, uint64_t pages)
{
    return DATA + trip * 2741 % pages * (4096 + 64);
}

static void page_walks_take_turns(void **state)
{
    (void)state;
    struct zs_machine machine = made_up_core();
    machine.walk_interval = 40;
    struct loop loop = {.code = LOAD, .trips = 8192, .address = on_many_pages, .argument = 4096};
    assert_near(run_on(&machine, loop).cycles, 40, 3);
}

static uint64_t down_a_column(size_t trip, uint64_t stride)
{
    return DATA + trip % 32 * stride;
}

static void misses_in_one_set_take_turns(void **state)
{
    (void)state;
    struct zs_machine machine = made_up_core();
    machine.levels[ZS_L2].set_interval[false] = 9;
    struct loop column = {.code = LOAD, .address = down_a_column, .argument = 4096};
    assert_near(run_on(&machine, column).cycles, 9, 3);
    column.argument += 64;
    assert_near(run_on(&machine, column).cycles, 1, 3);
}

static void an_access_across_two_lines_takes_its_port_twice(void **state)
{
    (void)state;
    struct loop split = {.code = STORE, .address = down_a_column, .argument = 64, .size = 64};
    assert_near(run(split).cycles, 1, 1);
    split.argument += 1;
    assert_near(run(split).cycles, 2, 3);
}

static void a_stream_that_is_behind_takes_the_blame(void **state)
{
    (void)state;
    struct outcome stream = run((struct loop){
        .code = LOAD IMUL_RAX IMUL_RAX, .trips = 70000, .address = strided, .argument = 64});
    assert_near(stream.cycles, 10, 3);
    assert_true(share(&stream, ZS_USE_CORE) < 0.01);
}

static void a_contended_line_is_lost_and_regained(void **state)
{
    (void)state;
    struct zs_contention contention = {0};
    assert_true(zs_vec_push(&contention.lines, (struct zs_contended_line){.chance = 1}));
    assert_non_null(zs_map_insert(&contention.by_line, DATA / 64));
    /* It takes 80 cycles to come, and stays for 56, in which 15 loads start. */
    struct outcome lost = run((struct loop){.code = CHASE, .contention = &contention});
    assert_near(lost.cycles, (80 + 60) / 15.0, 5);
    assert_near(contention.lines.items[0].handoffs, 1 / 15.0, 5);
    assert_true(share(&lost, ZS_USE_MEMORY) > 0.5);
    contention.lines.items[0].chance = 0;
    assert_near(run((struct loop){.code = CHASE, .contention = &contention}).cycles, 4, 1);
    zs_contention_free(&contention);
}

static void a_string_costs_by_its_length(void **state)
{
    (void)state;
    assert_near(run((struct loop){.code = REP_STOSB, .trips = 500, .size = 6400}).cycles,
                30 + 100 * 2, 25);
}

static bool every_nth(size_t trip, uint64_t period)
{
    return trip % period != 0;
}

static bool coin(size_t trip, uint64_t seed)
{
    seed += trip * 977;
    return zs_random(&seed) & 1;
}

static double mispredictions(bool (*taken)(size_t, uint64_t), uint64_t argument)
{
    return run((struct loop){
                   .code = SKIP NOP, .trips = 20000, .taken = taken, .argument = argument})
        .total.events[ZS_MODEL_MISPREDICT];
}

static void patterns_are_learnt_as_far_as_the_history_reaches(void **state)
{
    (void)state;
    assert_true(mispredictions(every_nth, 2) == 0);
    assert_true(mispredictions(every_nth, 25) < 0.001);
    assert_near(mispredictions(every_nth, 200), 1 / 200.0, 10);

    struct outcome tosses = run((struct loop){.code = SKIP NOP, .trips = 20000, .taken = coin});
    assert_near(tosses.counts[0].events[ZS_MODEL_MISPREDICT], 0.5, 4);
    assert_near(tosses.cycles, 16 / 2.0 + 1, 15);
    assert_true(share(&tosses, ZS_USE_MISPREDICT) > 0.75);
}

static void the_wrong_path_starts_the_next_miss(void **state)
{
    (void)state;
    struct loop probing = {.code = LOAD TEST_RAX SKIP NOP,
                           .trips = 20000,
                           .address = scrambled,
                           .taken = coin,
                           .argument = 1024 * MIB};
    /* Without it, every other load would start only when the one before it had arrived. */
    assert_in_range(run(probing).cycles, 350 / 10, 350 / 2.0 * 0.7);
}

static bool repeating_coin(size_t trip, uint64_t period)
{
    return coin(trip % period, 0);
}

static void a_random_pattern_is_learnt_up_to_the_calibrated_length(void **state)
{
    (void)state;
    struct zs_machine machine = made_up_core();
    struct loop loop = {
        .code = SKIP NOP, .trips = 40000, .taken = repeating_coin, .argument = 2000};
    assert_true(run_on(&machine, loop).total.events[ZS_MODEL_MISPREDICT] < 0.03);
    machine.direction_pattern = 500;
    assert_true(run_on(&machine, loop).total.events[ZS_MODEL_MISPREDICT] > 0.35);
}

static void some_cores_take_a_skip_with_the_next_branch(void **state)
{
    (void)state;
    struct zs_machine machine = made_up_core();
    struct loop loop = {.code = SKIP NOP, .taken = every_nth, .argument = UINT64_MAX};
    assert_near(run_on(&machine, loop).cycles, 2, 1);
    machine.skip_interval = 0.5;
    assert_near(run_on(&machine, loop).cycles, 1, 1);
}

/* Returns the front end's share of slots over straight code of `bytes`. */
static double frontend_share(uint64_t bytes)
{
    static const uint8_t long_nop[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    struct zs_machine machine = made_up_core();
    struct zs_pipeline *pipeline = zs_pipeline_new(&machine, NULL);
    struct zs_model_counts counts = {0};
    struct zs_op op;
    zs_op_decode(long_nop, sizeof long_nop, &op);
    for (uint64_t at = 0; at < 4 * bytes; at += sizeof long_nop) {
        struct zs_step step = {&op, CODE + at % bytes, .length = sizeof long_nop, .counts = &counts,
                               .weight = 1};
        (at < bytes ? zs_pipeline_warm : zs_pipeline_run)(pipeline, &step);
    }
    double slots = zs_pipeline_now(pipeline) * machine.width;
    zs_pipeline_delete(pipeline);
    return (counts.slots[ZS_USE_FETCH_LATENCY] + counts.slots[ZS_USE_FETCH_BANDWIDTH]) / slots;
}

static void large_code_starves_dispatch(void **state)
{
    (void)state;
    assert_true(frontend_share(8 * KIB) < 0.01);
    /* A line holds two cycles of work, and arrives in four or six. */
    assert_near(frontend_share(128 * KIB), 1 - 2 / 4.0, 3);
    assert_near(frontend_share(2 * MIB), 1 - 2 / 6.0, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chains_run_at_their_latency),
        cmocka_unit_test(results_can_take_longer_to_reach_some_units),
        cmocka_unit_test(independent_work_runs_at_the_width_or_its_units),
        cmocka_unit_test(renaming_breaks_some_chains_and_not_others),
        cmocka_unit_test(a_comparison_shares_its_slot_with_the_branch),
        cmocka_unit_test(loads_wait_for_the_stores_that_they_read),
        cmocka_unit_test(a_chase_takes_the_latency_of_the_level_that_holds_it),
        cmocka_unit_test(misses_that_do_not_depend_on_each_other_overlap),
        cmocka_unit_test(prefetching_leaves_only_the_bandwidth),
        cmocka_unit_test(page_walks_take_turns),
        cmocka_unit_test(misses_in_one_set_take_turns),
        cmocka_unit_test(an_access_across_two_lines_takes_its_port_twice),
        cmocka_unit_test(a_stream_that_is_behind_takes_the_blame),
        cmocka_unit_test(a_contended_line_is_lost_and_regained),
        cmocka_unit_test(a_string_costs_by_its_length),
        cmocka_unit_test(patterns_are_learnt_as_far_as_the_history_reaches),
        cmocka_unit_test(the_wrong_path_starts_the_next_miss),
        cmocka_unit_test(a_random_pattern_is_learnt_up_to_the_calibrated_length),
        cmocka_unit_test(some_cores_take_a_skip_with_the_next_branch),
        cmocka_unit_test(large_code_starves_dispatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
