/* Each form of access, against the answer that the processor manuals give. Nothing here runs, so it
 * covers AVX-512 on any machine. */
#include "access/machine.h"

#define CODE(text)                                                                                 \
    __extension__({                                                                                \
        const uint8_t *code_;                                                                      \
        __asm__("lea 1f(%%rip), %0\n.pushsection .rodata\n1: " text "\n.fill 16\n.popsection"      \
                : "=r"(code_));                                                                    \
        code_;                                                                                     \
    })

static unsigned failures;

/* rax is 0x1000, rcx 0x2000, rdx 0x3000, rbx 0x4000, rsp 0x5000, rbp 0x6000, rsi 0x7000, and so on.
 */
static struct machine usual_registers(void)
{
    struct machine state = {.fs_base = 0xf00000, .gs_base = 0xe00000};
    for (size_t i = 0; i < 13; i++)
        state.gprs[i] = 0x1000 * (i + 1);
    state.gprs[ZS_R13] = 0xdead0000ffffffff;
    state.gprs[ZS_R14] = (uint64_t)-65;
    state.gprs[ZS_R15] = 200;
    state.masks[1] = 0x16;
    state.masks[2] = UINT64_C(1) << 63 | 1 << 17;
    state.masks[4] = UINT64_MAX;
    const int32_t indices[16] = {0, -1, 2, 0, 40, 0, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const int32_t signs[8] = {0, -1, -1, 0x80, 0, 0, 0, INT32_MIN};
    memcpy(state.vectors[1], indices, sizeof indices);
    memcpy(state.vectors[17], indices, sizeof indices);
    memcpy(state.vectors[2], signs, sizeof signs);
    return state;
}

static void check(const char *name, const uint8_t *code, const struct machine states[2],
                  const char *expected)
{
    static struct zs_access_plan plan;
    struct zs_insn insn;
    struct zs_access accesses[ZS_ACCESS_MAX];
    char text[1024];
    assert_int_equal(zs_insn_decode(code, ZS_INSN_MAX_LENGTH, 0x400000, &insn), ZS_DECODE_OK);
    zs_access_plan_build(&insn, 1, &plan);
    describe_accesses(accesses, accesses_of(&plan, states, 0, accesses), text);
    if (strcmp(text, expected) != 0) {
        print_error("%s: \"%s\", not \"%s\"\n", name, text, expected);
        failures++;
    }
}

#define EXPECT(text, expected) check(text, CODE(text), states, expected)

static void explicit_operands(void **state)
{
    (void)state;
    struct machine states[2] = {usual_registers()};
    failures = 0;
    EXPECT("mov 8(%%rax,%%rcx,4), %%edx", "r9008:4");
    EXPECT("movb $1, -1(%%rbp)", "w5fff:1");
    EXPECT("addw $1, (,%%rax,8)", "rw8000:2");
    EXPECT("lock cmpxchg16b (%%rsi)", "rw7000:16");
    EXPECT("xchg %%rax, (%%rsp)", "rw5000:8");
    EXPECT("cmovz (%%rsi), %%eax", "r7000:4");
    EXPECT("mov 0x100(%%rip), %%eax", "r400106:4");
    EXPECT("movabs 0x1122334455, %%al", "r1122334455:1");
    EXPECT("mov 2(%%r13d), %%al", "r1:1");
    EXPECT("mov %%fs:0x28, %%rax", "rf00028:8");
    EXPECT("mov %%fs:2(%%r13d), %%al", "rf00001:1");
    EXPECT("mov %%gs:(%%rax), %%rax", "re01000:8");
    EXPECT("fldt (%%rax)", "r1000:10");
    EXPECT("vmovups %%ymm0, (%%rax)", "w1000:32");
    EXPECT("fxsave (%%rax)", "w1000:512");
    EXPECT("btl $40, (%%rax)", "r1000:4");
    EXPECT("bt %%r15d, (%%rax)", "r1018:4");
    EXPECT("bts %%r14, (%%rax)", "rwff0:8");
    EXPECT("btr %%r14w, (%%rax)", "rwff6:2");
    EXPECT("movdir64b (%%rax), %%rcx", "r1000:64 w2000:64");
    EXPECT("lea 8(%%rax), %%rax", "");
    EXPECT("nopw (%%rax,%%rax)", "");
    EXPECT("endbr64", "");
    EXPECT("prefetcht0 (%%rax)", "");
    EXPECT("prefetchw (%%rax)", "");
    EXPECT("clflush (%%rax)", "");
    EXPECT("clwb (%%rax)", "");
    EXPECT("vgatherpf0dps (%%rax,%%zmm1) %{%%k1%}", "");
    EXPECT("syscall", "");
    assert_int_equal(failures, 0);
}

static void implicit_operands(void **state)
{
    (void)state;
    struct machine states[2] = {usual_registers()};
    failures = 0;
    EXPECT("push %%rax", "w4ff8:8");
    EXPECT("push $1", "w4ff8:8");
    EXPECT("pushw $1", "w4ffe:2");
    EXPECT("pushfq", "w4ff8:8");
    EXPECT("popfq", "r5000:8");
    EXPECT("push 8(%%rsp)", "r5008:8 w4ff8:8");
    EXPECT("pop %%rax", "r5000:8");
    EXPECT("pop 8(%%rsp)", "r5000:8 w5010:8");
    EXPECT("pop 8(%%rax)", "r5000:8 w1008:8");
    EXPECT("call .", "w4ff8:8");
    EXPECT("call *(%%rax)", "r1000:8 w4ff8:8");
    EXPECT("call *0x100(%%rip)", "r400106:8 w4ff8:8");
    EXPECT("call *%%fs:8", "rf00008:8 w4ff8:8");
    EXPECT("jmp *(,%%rax,8)", "r8000:8");
    EXPECT("ret", "r5000:8");
    EXPECT("ret $16", "r5000:8");
    EXPECT("leave", "r6000:8");
    EXPECT("enter $32, $0", "w4ff8:8");
    EXPECT("enter $32, $3", "r5ff0:16 w4fe0:32");
    EXPECT("movsq", "r7000:8 w8000:8");
    EXPECT("cmpsb", "r7000:1 r8000:1");
    EXPECT("lodsw %%fs:(%%rsi)", "rf07000:2");
    states[0].gprs[ZS_RAX] = 0x12f5;
    EXPECT("xlat", "r40f5:1");
    EXPECT("clzero", "w12c0:64");
    states[0].gprs[ZS_RAX] = 3;
    EXPECT("xsavec (%%rbx)", "w4000:576");
    EXPECT("xsave (%%rbx)", "rw4000:576");
    EXPECT("xrstor (%%rbx)", "r4000:576");
    states[0].gprs[ZS_RAX] = 7;
    if (__builtin_cpu_supports("avx"))
        EXPECT("xsavec (%%rbx)", "w4000:832");
    assert_int_equal(failures, 0);
}

static void repeated_strings(void **state)
{
    (void)state;
    struct machine states[2] = {usual_registers(), usual_registers()};
    failures = 0;
    EXPECT("rep movsb", "");
    states[1].gprs[ZS_RSI] += 24;
    states[1].gprs[ZS_RDI] += 24;
    EXPECT("rep movsq", "r7000:24 w8000:24");
    EXPECT("rep movsb %%fs:(%%rsi), (%%rdi)", "rf07000:24 w8000:24");
    EXPECT("rep movsb %%gs:(%%rsi), (%%rdi)", "re07000:24 w8000:24");
    EXPECT("rep stosb", "w8000:24");
    EXPECT("rep lodsb", "r7000:24");
    EXPECT("repne scasb", "r8000:24");
    EXPECT("repe cmpsw", "r7000:24 r8000:24");
    states[1].gprs[ZS_RSI] -= 48;
    states[1].gprs[ZS_RDI] -= 48;
    EXPECT("rep movsl", "r6fec:24 w7fec:24");
    states[0].gprs[ZS_RDI] |= UINT64_C(5) << 32;
    EXPECT("addr32 rep stosb", "w7fe9:24");
    assert_int_equal(failures, 0);
}

static void masks_and_gathers(void **state)
{
    (void)state;
    struct machine states[2] = {usual_registers()};
    failures = 0;
    EXPECT("vmaskmovps (%%rax), %%ymm2, %%ymm0", "r1004:8 r101c:4");
    EXPECT("vpmaskmovq %%ymm0, %%ymm2, (%%rax)", "w1000:8 w1018:8");
    EXPECT("maskmovdqu %%xmm2, %%xmm0", "w8004:9");
    EXPECT("vpgatherdd %%ymm2, 4(%%rax,%%ymm1,4), %%ymm0", "r1000:4 r100c:4 r1020:4");
    EXPECT("vgatherdpd %%ymm2, (%%rax,%%xmm1,8), %%ymm0", "r1000:8 r1000:8");
    EXPECT("vpgatherqd %%xmm2, (,%%ymm1,1), %%xmm0", "r2:4 r28:4");
    EXPECT("vpgatherdd (%%rax,%%zmm17,2), %%zmm0 %{%%k1%}", "rffe:4 r1004:4 r1050:4");
    EXPECT("vscatterqpd %%ymm0, (%%rax,%%ymm1) %{%%k1%}", "w1002:8 w1028:8");
    EXPECT("vmovdqu8 64(%%rax), %%zmm0", "r1040:64");
    EXPECT("vmovdqu8 (%%rax), %%zmm0 %{%%k2%}%{z%}", "r1011:1 r103f:1");
    EXPECT("vmovdqu8 %%ymm0, (%%rax) %{%%k2%}", "w1011:1");
    EXPECT("vmovdqu8 %%zmm0, (%%rax) %{%%k4%}", "w1000:64");
    EXPECT("vmovdqu64 %%zmm0, (%%rax) %{%%k3%}", "");
    EXPECT("vaddps (%%rax), %%zmm0, %%zmm0 %{%%k1%}", "r1004:8 r1010:4");
    EXPECT("vpcmpeqb (%%rax), %%ymm0, %%k5 %{%%k1%}", "r1001:2 r1004:1");
    EXPECT("vpmovzxbd (%%rax), %%zmm0 %{%%k1%}", "r1001:2 r1004:1");
    EXPECT("vpmovqw %%zmm0, (%%rax) %{%%k1%}", "w1002:4 w1008:2");
    EXPECT("vpdpbusd (%%rax), %%zmm0, %%zmm0 %{%%k1%}", "r1004:8 r1010:4");
    EXPECT("vaddsd (%%rax), %%xmm0, %%xmm0 %{%%k1%}", "");
    EXPECT("vmovss %%xmm0, (%%rax) %{%%k4%}", "w1000:4");
    EXPECT("vaddpd (%%rax)%{1to8%}, %%zmm0, %%zmm0", "r1000:8");
    EXPECT("vaddpd (%%rax)%{1to8%}, %%zmm0, %%zmm0 %{%%k1%}", "r1000:8");
    EXPECT("vaddps (%%rax)%{1to16%}, %%zmm0, %%zmm0 %{%%k2%}", "");
    EXPECT("vpbroadcastb (%%rax), %%zmm0 %{%%k2%}", "r1000:1");
    EXPECT("vbroadcasti32x4 (%%rax), %%zmm0 %{%%k1%}", "r1000:12");
    EXPECT("vpcompressd %%zmm0, (%%rax) %{%%k1%}", "w1000:12");
    EXPECT("vexpandpd (%%rax), %%zmm0 %{%%k1%}", "r1000:24");
    EXPECT("vpermd (%%rax), %%zmm0, %%zmm0 %{%%k1%}", "r1000:64");
    EXPECT("vextracti32x4 $1, %%zmm0, (%%rax) %{%%k1%}", "w1004:8");
    assert_int_equal(failures, 0);
}

static void a_frame_needs_one_capture_of_the_stack_pointer(void **state)
{
    (void)state;
    const uint8_t *code = CODE("push %%rbp; mov %%rsp, %%rbp; sub $40, %%rsp; lea 8(%%rsp), %%rdi;"
                               "mov %%eax, (%%rdi); mov -4(%%rbp), %%eax; mov 8(%%rip), %%eax;"
                               "call .; ret; leave; ret");
    static struct zs_access_plan plan;
    struct zs_insn insns[11];
    for (size_t i = 0; i < 11; code += insns[i++].length)
        assert_int_equal(zs_insn_decode(code, ZS_INSN_MAX_LENGTH, 0, &insns[i]), ZS_DECODE_OK);
    zs_access_plan_build(insns, 11, &plan);
    assert_int_equal(plan.recipe_count, 8);
    assert_int_equal(plan.capture_count, 1);
    zs_access_plan_build_unshared(insns, 11, &plan);
    assert_int_equal(plan.capture_count, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(explicit_operands),
        cmocka_unit_test(implicit_operands),
        cmocka_unit_test(repeated_strings),
        cmocka_unit_test(masks_and_gathers),
        cmocka_unit_test(a_frame_needs_one_capture_of_the_stack_pointer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
