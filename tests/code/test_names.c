#include "check.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "code/disasm.h"
#include "code/names.h"
#include "code/spans.h"

static void assert_text(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

static void demangles(void **state)
{
    (void)state;
    assert_text(zs_name_demangle("main"), "main");
    assert_text(zs_name_demangle("_Zbroken"), "_Zbroken");
    assert_text(zs_name_demangle("_ZN2ns3getEPc"), "ns::get(char*)");
    assert_text(zs_name_demangle("_Z3maxIiET_S0_"), "max<int>(int)");
    assert_text(zs_name_demangle("_Znwm@plt"), "operator new(unsigned long)@plt");
    assert_text(zs_name_demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
    assert_text(zs_name_demangle("_RNvC6_123foo3bar"), "123foo::bar");
}

static void folds_only_what_is_long(void **state)
{
    (void)state;
    assert_text(zs_name_fold("max<std::string>(int)"), "max<std::string>(int)");
    assert_text(
        zs_name_fold("std::vector<std::pair<long, long>, std::allocator<long> >::operator<<(int)"),
        "std::vector<...>::operator<<(int)");
    assert_text(
        zs_name_fold("(anonymous namespace)::parse(char const*, unsigned long, long double)"),
        "(anonymous namespace)::parse(...)");
    const char *unbalanced = "a<b<c<d<e<f<g<h<i<j<k<l<m<n<o<p<q<r<s<t<u<v<w<x<y<z<a<b<c<d<e<f>";
    assert_text(zs_name_fold(unbalanced), unbalanced);
}

static void matches_as_people_write(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *symbol;
        bool matches;
    } cases[] = {
        {"parse", "parse.constprop.0.isra.0", true},
        {"parse", "parse.cold", true},
        {"parse", "parse.__part.12", true},
        {"parse", "parse.eh", true},
        {"ns::get", "_ZN2ns3getEPc.__part.1", true},
        {"parse", "parser", false},
        {"parse", "parse@plt", false},
        {"main", "main.main", false},
        {"main", "main.partition", false},
        {"main.gen", "main.gen[go.shape.int_0]", true},
        {"main.gen", "main.gen[...]", true},
        {"main.gen[...]", "main.gen[go.shape.[]int_0,go.shape.string_1]", true},
        {"main.(*List[...]).Push", "main.(*List[go.shape.int_0]).Push", true},
        {"main.(*List).Push", "main.(*List[...]).Push", true},
        {"main.gen", "main.gen[go.shape.int_0].func1", false},
        {"main.gen[int]", "main.gen[string]", false},
        {"fib", "JS:fib /a.js:1:13", true},
        {"JS:~fib /a.js:1:13", "JS:fib /a.js:1:13", true},
        {"LazyCompile:*fib /a.js:1", "JS:fib /a.js:1", true},
        {"fib", "JS:fibre /fib.js:1:13", false},
        {"size", "JS:get size /a.js:1:13", true},
        {"fib", "py::Maths.fib:/a.py", true},
        {"Fib.fib", "int org.example.Fib.fib(int)", true},
        {"Fib.fib(int)", "int org.example.Fib.fib(int)", true},
        {"Fib.fib(long)", "int org.example.Fib.fib(int)", false},
        {"int", "int org.example.Fib.fib(int)", false},
        {"*ars?", "parse", true},
        {"ns::get", "_ZN2ns3getEPc", true},
        {"ns::get(char *)", "_ZN2ns3getEPc.part.0", true},
        {"ns::get(char*)", "_ZN2ns3getEci", false},
        {"ns::get(*)", "_ZN2ns3getEci", true},
        {"_ZN2ns3getEPc", "_ZN2ns3getEPc.isra.0", true},
        {"get", "_ZN2ns3getEPc", false},
        {"*char*", "_ZN2ns3getEPc", false},
        {"ns::*", "_ZN2ns3getEPc", true},
        {"max", "_Z3maxIiET_S0_", true},
        {"max<int>", "_Z3maxIiET_S0_", true},
        {"max<long>", "_Z3maxIiET_S0_", false},
        {"int max<int>(int)", "_Z3maxIiET_S0_", true},
        {"hidden", "_ZN12_GLOBAL__N_16hiddenEv", true},
        {"(anonymous namespace)::hidden", "_ZN12_GLOBAL__N_16hiddenEv", true},
        {"name", "_Z4nameB5cxx11v", true},
        {"A::operator*", "_ZN1AmlEi", true},
        {"A::operator*", "_ZN1AplEi", false},
        {"A::operator()", "_ZN1AclEi", true},
        {"operator new", "_Znwm", true},
        {"core::fmt::write", "_ZN4core3fmt5write17h0123456789abcdefE", true},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++)
        if (zs_name_matches(cases[i].pattern, cases[i].symbol) != cases[i].matches)
            fail_msg("%s against %s", cases[i].pattern, cases[i].symbol);
}

static void tiers_have_one_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"JS:~fib /a-b.js:1:13", "JS:fib /a-b.js:1:13"},
        {"JS:*'fib /a.js:1:13", "JS:fib /a.js:1:13"},
        {"InterpretedFunction:fib /a.js:1", "JS:fib /a.js:1"},
        {"Script:~ /a.js:1:1", "Script: /a.js:1:1"},
        {"JS:sum-3-liftoff", "JS:sum-3"},
        {"void [App] A::B(int32[])[OptimizedTier1]", "void [App] A::B(int32[])"},
        {"RegExp:^a+", "RegExp:^a+"},
        {"py::fib:/a.py", "py::fib:/a.py"},
        {"", ""},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        char *name = strdup(cases[i][0]);
        assert_string_equal(zs_name_drop_tier(name), cases[i][1]);
        free(name);
    }
}

static void disassembles_as_objdump_reads(void **state)
{
    (void)state;
    char text[ZS_DISASM_SIZE];
    assert_int_equal(zs_disasm((const uint8_t *)"\xff\xd0", 2, 0, text), 2);
    assert_string_equal(text, "call *%rax");
    assert_int_equal(zs_disasm((const uint8_t *)"\xff\x25\x10\0\0\0", 6, 0x1000, text), 6);
    assert_string_equal(text, "jmp *0x10(%rip)  # 0x1016");
    assert_int_equal(zs_disasm((const uint8_t *)"\xff\x25", 2, 0, text), 0);
    assert_int_equal(zs_disasm_alignment((const uint8_t *)"\x48\x83\xe4\xc0", 4), 64);
    assert_int_equal(zs_disasm_alignment((const uint8_t *)"\x48\x83\xe0\x3f", 4), 0);
}

static void spans_find_the_latest_to_start(void **state)
{
    (void)state;
    enum { SPANS = 40, EXTENT = 400 };
    for (uint64_t seed = 0; seed < 50; seed++) {
        uint64_t random = seed, ends[SPANS];
        struct zs_spans spans = {0};
        for (size_t i = SPANS; i-- > 0;) {
            ends[i] = i * (EXTENT / SPANS) + zs_random(&random) % 60;
            assert_true(zs_spans_add(&spans, i * (EXTENT / SPANS), ends[i], i));
        }
        zs_spans_index(&spans);
        for (uint64_t address = 0; address < EXTENT; address++) {
            size_t expected = SPANS;
            for (size_t i = 0; i * (EXTENT / SPANS) <= address; i++)
                expected = address < ends[i] ? i : expected;
            const struct zs_span *found = zs_spans_find(&spans, address);
            assert_int_equal(found ? found->item : SPANS, expected);
        }
        zs_spans_free(&spans);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(demangles),
        cmocka_unit_test(folds_only_what_is_long),
        cmocka_unit_test(matches_as_people_write),
        cmocka_unit_test(tiers_have_one_name),
        cmocka_unit_test(disassembles_as_objdump_reads),
        cmocka_unit_test(spans_find_the_latest_to_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
