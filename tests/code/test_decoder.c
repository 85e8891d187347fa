/* The decoder that remembers, against the one that does not. */
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "code/decoder.h"

static size_t check_at(struct zs_decoder *decoder, const uint8_t *bytes, uint64_t address)
{
    struct zs_insn plain, quick;
    enum zs_decode result = zs_insn_decode(bytes, ZS_INSN_MAX_LENGTH, address, &plain);
    assert_int_equal(zs_decoder_decode(decoder, bytes, ZS_INSN_MAX_LENGTH, address, &quick),
                     result);
    if (result != ZS_DECODE_OK)
        return 0;
    assert_int_equal(quick.length, plain.length);
    assert_memory_equal(quick.bytes, plain.bytes, plain.length);
    assert_int_equal(quick.address, plain.address);
    assert_int_equal(quick.target, plain.target);
    assert_int_equal(quick.flow, plain.flow);
    assert_int_equal(quick.traits, plain.traits);
    assert_int_equal(quick.rip_offset, plain.rip_offset);
    assert_int_equal(quick.gprs_used, plain.gprs_used);
    assert_int_equal(quick.gprs_written, plain.gprs_written);
    assert_int_equal(quick.gprs_replaced, plain.gprs_replaced);
    return plain.length;
}

/* Each random instruction comes again with one byte changed, so that its form is known by then. */
static void random_bytes_decode_alike(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct zs_decoder decoder = {0};
    size_t valid = 0;
    for (int round = 0; round < 60000; round++) {
        uint64_t words[] = {zs_random(&seed), zs_random(&seed)};
        uint8_t bytes[sizeof words];
        memcpy(bytes, words, sizeof bytes);
        size_t length = check_at(&decoder, bytes, zs_random(&seed));
        valid += length > 0;
        for (size_t i = length; i-- > 0;) {
            bytes[i] = (uint8_t)zs_random(&seed);
            check_at(&decoder, bytes, zs_random(&seed));
        }
    }
    assert_true(valid > 30000 && decoder.forms.count > 10000);
    zs_decoder_free(&decoder);
}

static void targets_are_those_of_the_manual(void **state)
{
    (void)state;
    static const struct {
        uint8_t bytes[ZS_INSN_MAX_LENGTH];
        uint64_t target;
    } cases[] = {
        {{0xeb, 0xfe}, 0x1000},                                        /* jmp . */
        {{0xe8, 0xfb, 0xef, 0xff, 0xff}, 0},                           /* call 0 */
        {{0x48, 0xc7, 0x05, 0x10, 0, 0, 0, 1, 0, 0, 0}, 0x101b},       /* movq $1, 16(%rip) */
        {{0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 0x88}, 0x8807060504030201}, /* movabs */
        {{0x48, 0xc7, 0xc0, 0xf0, 0xff, 0xff, 0xff}, (uint64_t)-0x10}, /* mov $-16, %rax */
    };
    struct zs_decoder decoder = {0};
    for (size_t i = 0; i < 2 * sizeof cases / sizeof *cases; i++) {
        struct zs_insn insn;
        zs_decoder_decode(&decoder, cases[i / 2].bytes, ZS_INSN_MAX_LENGTH, 0x1000, &insn);
        assert_int_equal(insn.target, cases[i / 2].target);
    }
    zs_decoder_free(&decoder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_bytes_decode_alike),
        cmocka_unit_test(targets_are_those_of_the_manual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
