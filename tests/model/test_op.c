#include "base/util.h"
#include "code/insn.h"
#include "core.h"
#include "model/pipeline.h"

#define CODE(text) (const uint8_t *)(text), sizeof(text) - 1

static void instructions_fall_into_their_classes(void **state)
{
    (void)state;
    static const struct {
        const uint8_t *bytes;
        size_t length;
        const char *mnemonic;
        enum zs_class class;
    } cases[] = {
        {CODE("\x48\x89\xc1"), "mov", ZS_CLASS_MOVE},
        {CODE("\x48\x8b\x06"), "mov", ZS_CLASS_NONE},
        {CODE("\x0f\xb6\xc1"), "movzx", ZS_CLASS_ALU},
        {CODE("\x48\x98"), "cdqe", ZS_CLASS_ALU},
        {CODE("\x48\x99"), "cqo", ZS_CLASS_ALU},
        {CODE("\x48\x8d\x04\x0b"), "lea", ZS_CLASS_ALU},
        {CODE("\x48\x8d\x44\x8b\x01"), "lea", ZS_CLASS_ADDRESS},
        {CODE("\x48\xf7\xe9"), "imul", ZS_CLASS_WIDE_MULTIPLY},
        {CODE("\xf7\xf9"), "idiv", ZS_CLASS_DIVIDE_32},
        {CODE("\x48\x87\x06"), "xchg", ZS_CLASS_ATOMIC},
        {CODE("\xf0\xff\x06"), "inc", ZS_CLASS_ATOMIC},
        {CODE("\xf3\x48\xa5"), "movsq", ZS_CLASS_STRING},
        {CODE("\xf3\xc3"), "ret", ZS_CLASS_BRANCH},
        {CODE("\xf3\x0f\x1e\xfa"), "endbr64", ZS_CLASS_NONE},
        {CODE("\x0f\x05"), "syscall", ZS_CLASS_KERNEL},
        {CODE("\xf2\x0f\x10\x06"), "movsd", ZS_CLASS_NONE},
        {CODE("\xf2\x0f\x10\xc1"), "movsd", ZS_CLASS_VECTOR_ALU},
        {CODE("\x66\x0f\xef\xc0"), "pxor", ZS_CLASS_NONE},
        {CODE("\x66\x0f\xef\xc1"), "pxor", ZS_CLASS_VECTOR_ALU},
        {CODE("\xc5\xfd\xd7\xc1"), "vpmovmskb", ZS_CLASS_TRANSFER},
        {CODE("\xf2\x0f\x2a\xc0"), "cvtsi2sd", ZS_CLASS_TRANSFER_CONVERT},
        {CODE("\xc4\xe2\xf5\xb8\xc2"), "vfmadd231pd", ZS_CLASS_FLOAT_FUSED},
        {CODE("\x62\xf1\x74\x48\x5e\xc2"), "vdivps", ZS_CLASS_SINGLE_DIVIDE},
        {CODE("\xc5\xfb\x93\xc1"), "kmovd", ZS_CLASS_TRANSFER},
        {CODE("\xd9\xfe"), "fsin", ZS_CLASS_UNKNOWN},
        {CODE("\x0f\xa2"), "cpuid", ZS_CLASS_UNKNOWN},
        {CODE("\x06"), "invalid", ZS_CLASS_UNKNOWN},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        struct zs_op op;
        zs_op_decode(cases[i].bytes, cases[i].length, &op);
        assert_string_equal(zs_op_mnemonic(op.mnemonic), cases[i].mnemonic);
        if (op.class != cases[i].class)
            fail_msg("case %zu, %s, is of class %d, not %d", i, cases[i].mnemonic, op.class,
                     cases[i].class);
    }
}

static bool reads(const uint8_t *bytes, size_t length, uint8_t reg)
{
    struct zs_op op;
    zs_op_decode(bytes, length, &op);
    return memchr(op.sources, reg, op.source_count);
}

static void a_partial_write_depends_on_the_old_value(void **state)
{
    (void)state;
    assert_true(reads(CODE("\x48\x0f\x44\xc1"), ZS_RAX)); /* cmove rax, rcx */
    assert_true(reads(CODE("\x48\x0f\x44\xc1"), ZS_REG_FLAGS));
    assert_true(reads(CODE("\xf2\x0f\x2a\xc0"), ZS_REG_VECTOR));          /* cvtsi2sd xmm0, eax */
    assert_true(reads(CODE("\xf2\x0f\x51\xc1"), ZS_REG_VECTOR));          /* sqrtsd xmm0, xmm1 */
    assert_true(reads(CODE("\x0f\x16\x06"), ZS_REG_VECTOR));              /* movhps xmm0, [rsi] */
    assert_false(reads(CODE("\xf2\x0f\x10\x06"), ZS_REG_VECTOR));         /* movsd xmm0, [rsi] */
    assert_false(reads(CODE("\x66\x48\x0f\x6e\xc0"), ZS_REG_VECTOR));     /* movq xmm0, rax */
    assert_false(reads(CODE("\x66\x0f\xe6\xc1"), ZS_REG_VECTOR));         /* cvttpd2dq xmm0, xmm1 */
    assert_false(reads(CODE("\x62\xf1\x74\x48\x58\xc2"), ZS_REG_VECTOR)); /* vaddps zmm0 */
    assert_true(reads(CODE("\x62\xf1\x74\x49\x58\xc2"), ZS_REG_VECTOR));  /* vaddps zmm0 {k1} */
    assert_false(reads(CODE("\xc5\xf1\xef\xc1"), ZS_REG_VECTOR + 1)); /* vpxor xmm0, xmm1, xmm1 */
    assert_false(reads(CODE("\x50"), ZS_RSP));                        /* push rax */
}

static void a_class_that_the_cpu_lacks_is_lacking_too(void **state)
{
    (void)state;
    struct zs_machine machine = made_up_core();
    struct zs_op op;
    zs_op_decode(CODE("\x0f\x38\xcb\xca"), &op); /* sha256rnds2 */
    assert_true(zs_pipeline_lacks(&machine, &op));
    zs_op_decode(CODE("\x66\x0f\x38\xdc\xc1"), &op); /* aesenc */
    assert_false(zs_pipeline_lacks(&machine, &op));
}

static void any_bytes_decode_to_an_op_in_range(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        uint64_t bytes[] = {zs_random(&seed), zs_random(&seed)};
        struct zs_op op;
        zs_op_decode((const uint8_t *)bytes, ZS_INSN_MAX_LENGTH, &op);
        assert_true(op.slots > 0 && op.class <= ZS_CLASS_UNKNOWN);
        assert_true(op.base < ZS_REG_COUNT && op.index < ZS_REG_COUNT);
        for (size_t n = 0; n < op.result_count; n++)
            assert_true(op.results[n] < ZS_REG_NONE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_fall_into_their_classes),
        cmocka_unit_test(a_partial_write_depends_on_the_old_value),
        cmocka_unit_test(a_class_that_the_cpu_lacks_is_lacking_too),
        cmocka_unit_test(any_bytes_decode_to_an_op_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
