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
    bool jumps_filtered;
};

static void expect(struct stretch stretch, const char *path)
{
    struct zs_error error;
    while (stretch.window[stretch.end.edge_count].from)
        stretch.end.edge_count++;
    stretch.end.sure_count = stretch.end.edge_count;
    stretch.end.ip += BASE;
    stretch.end.kind = stretch.end.kind ? stretch.end.kind : ZS_LBR_AT_INTERRUPT;
    struct zs_lbr_anchor anchors[] = {{.ip = BASE + stretch.start}, stretch.end};
    struct zs_lbr_evidence evidence = {.anchors = {anchors, 2, 2},
                                       .edges = {stretch.window, 4, 4},
                                       .depth = 16,
                                       .jumps_filtered = stretch.jumps_filtered};
    struct zs_lbr_code code = {.read = read_bytes};
    char text[64] = "";
    assert_ok(zs_lbr_stitch(&evidence, &code, &(struct zs_lbr_sink){spell_step, spell_gap, text},
                            &error));
    zs_lbr_code_free(&code);
    assert_string_equal(text, path);
}

#define COUNTS(t, n, c) .taken = (t), .not_taken = (n), .conditional = (c)
#define STRETCH(...) ((struct stretch){__VA_ARGS__})

static void edges_and_counts_give_the_path(void **state)
{
    (void)state;
    expect(STRETCH(.end = {.ip = 6, COUNTS(1, 1, 2)}, .window = {EDGE(0, 3)}), "035");
    expect(STRETCH(.end = {.ip = 6, COUNTS(1, 1, 2)}, .window = {EDGE(3, 6)}), "023");
}

static void a_deleted_edge_is_not_read_as_not_taken(void **state)
{
    (void)state;
    expect(STRETCH(.end = {.ip = 6, COUNTS(2, 0, 2), .vacant = 15}, .window = {EDGE(0, 3)}), ".");
}

static void skid_is_filled_in_only_if_one_path_fits(void **state)
{
    (void)state;
    expect(STRETCH(.start = 6, .end = {.ip = 6, COUNTS(4, 0, 4), .unrecorded = 2},
                   .window = {EDGE(6, 6), EDGE(6, 6)}),
           "6666");
    expect(STRETCH(.end = {.ip = 6, COUNTS(1, 1, 2), .unrecorded = 1}), ".");
    expect(STRETCH(.start = 0xc, .end = {.ip = 0, COUNTS(1, 0, 0), .unrecorded = 1}), ".");
}

static void trips_that_the_filter_hides_need_the_counts(void **state)
{
    (void)state;
    expect(STRETCH(.start = 8, .end = {.ip = 0xc, COUNTS(2, 1, 2)}, .window = {EDGE(8, c)},
                   .jumps_filtered = true),
           "8a8");
    expect(STRETCH(.start = 8, .end = {.ip = 0xc, .kind = ZS_LBR_AT_EDGE}, .window = {EDGE(8, c)},
                   .jumps_filtered = true),
           ".");
    expect(STRETCH(.start = 8, .end = {.ip = 0xc, .kind = ZS_LBR_AT_EDGE}, .window = {EDGE(8, c)}),
           "8");
}

static void an_edge_must_agree_with_the_code(void **state)
{
    (void)state;
    expect(STRETCH(.end = {.ip = 6, COUNTS(1, 0, 1)}, .window = {EDGE(0, 6)}), ".");
    expect(STRETCH(.start = 0x500, .end = {.ip = 3, COUNTS(1, 0, 1)}, .window = {EDGE(0, 3)}), ".");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges_and_counts_give_the_path),
        cmocka_unit_test(a_deleted_edge_is_not_read_as_not_taken),
        cmocka_unit_test(skid_is_filled_in_only_if_one_path_fits),
        cmocka_unit_test(trips_that_the_filter_hides_need_the_counts),
        cmocka_unit_test(an_edge_must_agree_with_the_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
