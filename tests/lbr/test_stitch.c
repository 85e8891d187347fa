/* Reconstruction alone, on evidence written out by hand. */
#include <stdio.h>

#include "base/util.h"
#include "check.h"
#include "lbr/stitch.h"

#define BASE UINT64_C(0x1000)
#define EDGE(from, to)                                                                             \
    {                                                                                              \
        BASE + 0x##from, BASE + 0x##to                                                             \
    }

static const uint8_t bytes[] = {
    0x74, 0x01, /* 0: jz 3 */
    0x90,       /* 2: nop */
    0x74, 0x01, /* 3: jz 6 */
    0x90,       /* 5: nop */
    0x75, 0xFE, /* 6: jnz 6 */
    0x74, 0x02, /* 8: jz c */
    0xEB, 0xFC, /* a: jmp 8 */
    0xC3,       /* c: ret */
};

static size_t read_bytes(void *context, uint64_t address, void *into, size_t size)
{
    (void)context;
    if (address - BASE >= sizeof bytes)
        return 0;
    size = ZS_MIN(size, sizeof bytes - (address - BASE));
    memcpy(into, bytes + (address - BASE), size);
    return size;
}

/* The path is spelt with one hexadecimal digit for each instruction, and a dot for a gap. */
static void spell_step(void *text, const struct zs_insn *insn)
{
    sprintf(strchr(text, '\0'), "%x", (unsigned)(insn->address - BASE));
}

static void spell_gap(void *text, unsigned reasons)
{
    assert_int_not_equal(reasons, 0);
    *strchr(text, '\0') = '.';
}

struct stretch {
    uint64_t start;
    struct zs_lbr_anchor end;
    struct zs_lbr_edge window[4]; /* newest first */
    bool jumps_filtered, frozen;
};

static void expect(struct stretch stretch, const char *path)
{
    struct zs_error error;
    struct zs_lbr_anchor *end = &stretch.end;
    while (stretch.window[end->edge_count].from)
        end->edge_count++;
    end->sure_count = end->bounded ? end->edge_count : 0;
    end->lengths = end->lengths ? end->lengths : 1u << end->edge_count;
    end->ip += BASE;
    end->kind = end->kind ? end->kind : ZS_LBR_AT_SAMPLE;
    end->blame = ZS_LBR_STITCH_GAP;
    struct zs_lbr_anchor anchors[] = {{.ip = BASE + stretch.start}, *end};
    struct zs_lbr_evidence evidence = {.anchors = {anchors, 2, 2},
                                       .edges = {stretch.window, 4, 4},
                                       .depth = 16,
                                       .jumps_filtered = stretch.jumps_filtered,
                                       .frozen = stretch.frozen,
                                       .return_address = BASE + sizeof bytes};
    struct zs_lbr_code code = {.read = read_bytes};
    char text[64] = "";
    assert_ok(zs_lbr_stitch(&evidence, &code,
                            &(struct zs_lbr_sink){spell_step, spell_gap, NULL, text}, &error));
    zs_lbr_code_free(&code);
    assert_string_equal(text, path);
}

#define COUNTS(t, n, c)                                                                            \
    .counted = true, .counts = {.taken = (t), .branches = (t) + (n), .conditional = (c)}
#define BOUNDED .kind = ZS_LBR_AT_RETURN, .bounded = true
#define STRETCH(...) ((struct stretch){__VA_ARGS__})

static void bounded_edges_give_the_path_whatever_the_counts(void **state)
{
    (void)state;
    expect(STRETCH(.end = {.ip = 6, BOUNDED}, .window = {EDGE(0, 3)}), "035");
    expect(STRETCH(.start = 6, .end = {.ip = 8, BOUNDED, COUNTS(2, 1, 3)}, .window = {EDGE(6, 6)}),
           "66");
}

static void a_hole_is_not_read_as_not_taken(void **state)
{
    (void)state;
    expect(STRETCH(.end = {.ip = 6, BOUNDED, .holes = 1}, .window = {EDGE(0, 3)}), "0.3.");
    expect(STRETCH(.end = {.ip = 6, BOUNDED, .holes = 1, COUNTS(1, 1, 2)}, .window = {EDGE(0, 3)}),
           "035");
    expect(STRETCH(.end = {.ip = 6, COUNTS(2, 0, 2)}, .window = {EDGE(0, 3)}), ".");
}

static void counts_align_a_sample_only_if_they_all_agree(void **state)
{
    (void)state;
#define ANY_LENGTH .lengths = 0xF
#define THREE_TRIPS .start = 6, .window = {EDGE(6, 6), EDGE(6, 6), EDGE(6, 6)}
    expect(STRETCH(THREE_TRIPS, .end = {.ip = 6, ANY_LENGTH, COUNTS(2, 0, 2)}), "66");
    expect(STRETCH(THREE_TRIPS, .end = {.ip = 6, ANY_LENGTH, COUNTS(3, 0, 2)}), ".");
    expect(STRETCH(THREE_TRIPS, .end = {.ip = 6, ANY_LENGTH, COUNTS(2, 0, 3)}), ".");
    expect(STRETCH(THREE_TRIPS, .end = {.ip = 6, ANY_LENGTH, COUNTS(4, 0, 4)}), ".");
}

static void a_frozen_stack_proves_no_branch_untaken_after_its_newest_edge(void **state)
{
    (void)state;
    expect(STRETCH(.end = {.ip = 6, COUNTS(1, 1, 2)}, .window = {EDGE(0, 3)}), "035");
    expect(STRETCH(.end = {.ip = 6, COUNTS(1, 1, 2)}, .window = {EDGE(0, 3)}, .frozen = true), ".");
    expect(STRETCH(.end = {.ip = 6, COUNTS(1, 1, 2)}, .window = {EDGE(3, 6)}, .frozen = true),
           "023");
}

static void counts_alone_give_what_all_candidates_share(void **state)
{
    (void)state;
#define RETURNED .ip = sizeof bytes, .kind = ZS_LBR_AT_RETURN, .windowless = true
    expect(STRETCH(.start = 0xc, .end = {RETURNED, COUNTS(1, 0, 0)}), "c");
    expect(STRETCH(.start = 2, .end = {RETURNED, COUNTS(3, 2, 4)}), "23.");
}

static void trips_that_the_filter_hides_need_the_counts(void **state)
{
    (void)state;
#define ONE_EXIT .start = 8, .window = {EDGE(8, c)}
    expect(STRETCH(ONE_EXIT, .end = {.ip = 0xc, COUNTS(2, 1, 2)}, .jumps_filtered = true), "8a8");
    expect(STRETCH(ONE_EXIT, .end = {.ip = 0xc, BOUNDED}, .jumps_filtered = true), "8.");
    expect(STRETCH(ONE_EXIT, .end = {.ip = 0xc, BOUNDED}), "8");
}

static void an_edge_must_agree_with_the_code(void **state)
{
    (void)state;
    expect(STRETCH(.end = {.ip = 6, BOUNDED}, .window = {EDGE(0, 6)}), ".");
    expect(STRETCH(.start = 0x500, .end = {.ip = 3, BOUNDED}, .window = {EDGE(0, 3)}), ".");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounded_edges_give_the_path_whatever_the_counts),
        cmocka_unit_test(a_hole_is_not_read_as_not_taken),
        cmocka_unit_test(counts_align_a_sample_only_if_they_all_agree),
        cmocka_unit_test(a_frozen_stack_proves_no_branch_untaken_after_its_newest_edge),
        cmocka_unit_test(counts_alone_give_what_all_candidates_share),
        cmocka_unit_test(trips_that_the_filter_hides_need_the_counts),
        cmocka_unit_test(an_edge_must_agree_with_the_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
