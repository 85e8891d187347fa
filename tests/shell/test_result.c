#include "check.h"

#include <json.h>
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "report/render/escape.h"
#include "report/render/result.h"

struct rendered {
    char *text, *remarks;
    int status;
};

static struct rendered render(enum zs_format format, void (*view)(struct zs_result *))
{
    struct rendered out;
    size_t sizes[2];
    struct zs_result_options options = {format, open_memstream(&out.text, &sizes[0]),
                                        .remarks = open_memstream(&out.remarks, &sizes[1])};
    struct zs_result *result = zs_result_new(&options);
    view(result);
    out.status = zs_result_finish(result, NULL);
    zs_result_delete(result);
    fclose(options.file);
    fclose(options.remarks);
    return out;
}

static void expect(enum zs_format format, void (*view)(struct zs_result *), const char *text,
                   const char *remarks)
{
    struct rendered out = render(format, view);
    assert_int_equal(out.status, ZS_OK);
    assert_string_equal(out.text, text);
    assert_string_equal(out.remarks, remarks);
    free(out.text);
    free(out.remarks);
}

static void facts_view(struct zs_result *result)
{
    zs_result_incomplete(result, "the limit was %d", 5);
    zs_result_begin(result, ZS_EVIDENCE_COUNTED, "Run");
    zs_result_fact(result, "page_faults", NULL, zs_count(12345));
    zs_result_fact(result, "ipc", "per cycle", zs_real(NAN, 2));
    zs_result_fact(result, "secret", ZS_HIDDEN, zs_flag(true));
    zs_result_fact(result, NULL, "hint", zs_percent_change(2.5, 1));
    zs_result_object(result, "shares", NULL);
    zs_result_fact(result, "core", NULL, zs_percent(-0.01, 1));
    zs_result_list(result, "ids", ZS_HIDDEN);
    zs_result_fact(result, NULL, NULL, zs_integer(-7));
    zs_result_close(result);
    zs_result_close(result);
    zs_result_note(result, "once");
    zs_result_note(result, "once");
}

static void table_view(struct zs_result *result)
{
    static const struct zs_column columns[] = {
        {.key = "count"}, {.label = "share"}, {"address", ZS_HIDDEN}, {.key = "function"}};
    zs_result_begin(result, ZS_EVIDENCE_EXACT, "Hot");
    zs_result_fact(result, "threads", NULL, zs_count(1));
    zs_result_table(result, "functions", NULL, columns, ZS_COUNT(columns));
    zs_result_row(result, zs_count(1234567), zs_percent(99, 0), zs_address(0x10), zs_text("main"));
    zs_result_row(result, zs_null(), zs_percent(1, 0), zs_address(0), zs_indented(1, zs_text("f")));
}

static void facts_in_every_format(void **state)
{
    (void)state;
    const char *remarks =
        "zenscope: incomplete (truncated): the limit was 5\nzenscope: note: once\n";
    expect(ZS_FORMAT_TEXT, facts_view,
           "Run (evidence: counted, incomplete)\npage faults  12,345\nper cycle         -\n"
           "hint          +2.5%\n\nshares\n  core  0.0%\n\n"
           "incomplete (truncated): the limit was 5\nnote: once\n",
           "");
    expect(ZS_FORMAT_JSON, facts_view,
           "{\n  \"evidence\": \"counted\",\n  \"page_faults\": 12345,\n  \"ipc\": null,\n"
           "  \"secret\": true,\n  \"shares\": {\n    \"core\": 0.0,\n    \"ids\": [\n      -7\n"
           "    ]\n  },\n  \"truncated\": true,\n  \"reasons\": [\n    \"the limit was 5\"\n  ],\n"
           "  \"notes\": [\n    \"once\"\n  ]\n}\n",
           "");
    expect(ZS_FORMAT_CSV, facts_view,
           "key,value\nevidence,counted\npage_faults,12345\nipc,\nsecret,true\nshares.core,0.0\n"
           "shares.ids.0,-7\ntruncated,true\n",
           remarks);
    expect(ZS_FORMAT_MARKDOWN, facts_view,
           "### Run (evidence: counted)\n\n- page faults: 12,345\n- per cycle: -\n- hint: +2.5%\n\n"
           "**shares**\n\n- core: 0.0%\n\n> **Incomplete (truncated):** the limit was 5\n\n"
           "> **Note:** once\n",
           "");
    expect(ZS_FORMAT_EXPORT, facts_view, "", remarks);
}

static void a_table_in_every_format(void **state)
{
    (void)state;
    expect(ZS_FORMAT_TEXT, table_view,
           "Hot (evidence: exact)\nthreads  1\n\n    count  share  function\n"
           "1,234,567    99%  main\n        -     1%    f\n",
           "");
    expect(ZS_FORMAT_CSV, table_view,
           "count,address,function,evidence\n1234567,0x10,main,exact\n,0x0,f,exact\n", "");
    expect(ZS_FORMAT_MARKDOWN, table_view,
           "### Hot (evidence: exact)\n\n- threads: 1\n\n| count | share | function |\n"
           "|---:|---:|---|\n| 1,234,567 | 99% | main |\n| - | 1% | &nbsp;&nbsp;f |\n",
           "");
    expect(ZS_FORMAT_JSON, table_view,
           "{\n  \"evidence\": \"exact\",\n  \"threads\": 1,\n  \"functions\": [\n"
           "    {\"count\": 1234567, \"address\": \"0x10\", \"function\": \"main\"},\n"
           "    {\"count\": null, \"address\": \"0x0\", \"function\": \"f\"}\n  ],\n"
           "  \"truncated\": false,\n  \"reasons\": [],\n  \"notes\": []\n}\n",
           "");
}

static void values_at_their_extremes(void **state)
{
    (void)state;
    assert_string_equal(zs_spell(zs_count(UINT64_MAX)), "18,446,744,073,709,551,615");
    assert_string_equal(zs_spell(zs_change(INT64_MIN)), "-9,223,372,036,854,775,808");
    assert_string_equal(zs_spell(zs_change(100)), "+100");
    assert_string_equal(zs_spell(zs_address(UINT64_MAX)), "0xffffffffffffffff");
    assert_string_equal(zs_spell(zs_bytes(1536)), "1.5 KiB");
    assert_string_equal(zs_spell(zs_bytes(UINT64_MAX)), "16 EiB");
    assert_string_equal(zs_spell(zs_seconds(0.0123)), "12.30 ms");
    assert_string_equal(zs_spell(zs_real(-1234.5, 1)), "-1,234.5");
    assert_string_equal(zs_spell(zs_real(1e300, 1)), "1.0e+300");
    assert_string_equal(zs_spell(zs_range(-1, INFINITY, 1)), "-");
    assert_true(strlen(zs_spell(zs_range(-9e19, -9e19, 200))) < ZS_VALUE_TEXT_SIZE);
    assert_int_equal(strlen(zs_spell(zs_bar(1e9))), strlen(zs_spell(zs_bar(100))));
}

static void expect_sink(struct zs_sink *sink, const char *expected)
{
    zs_sink_byte(sink, '\0');
    assert_string_equal(sink->data, expected);
    zs_sink_free(sink);
}

static void text_stays_text(void **state)
{
    (void)state;
    static const struct {
        const char *text, *line, *csv, *markdown, *json;
        size_t width;
    } cases[] = {
        {"a\033[2J\n", "a\\x1b[2J\\n", "\"a\\x1b[2J\n\"", "a\\\\x1b\\[2J\\\\n",
         "\"a\\u001b[2J\\n\"", 10},
        {"=1+\"x\"", "=1+\"x\"", "\"'=1+\"\"x\"\"\"", "=1+\"x\"", "\"=1+\\\"x\\\"\"", 6},
        {" @a", " @a", "' @a", " @a", "\" @a\"", 3},
        {"__a_b|<i>", "__a_b|<i>", "__a_b|<i>", "\\_\\_a_b\\|&lt;i&gt;", "\"__a_b|\\u003ci>\"", 9},
        {"\xff\xc3", "\\xff\\xc3", "\"\\xff\\xc3\"", "\\\\xff\\\\xc3", "\"\\\\xff\\\\xc3\"", 8},
        {"\xc2\x9b", "\\u009b", "\"\\u009b\"", "\\\\u009b", "\"\\u009b\"", 6},
        {"é漢", "é漢", "\"é漢\"", "é漢", "\"é漢\"", 3},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        struct zs_sink sink = {0};
        assert_int_equal(zs_escape_line(&sink, cases[i].text), cases[i].width);
        expect_sink(&sink, cases[i].line);
        zs_escape_csv(&sink, cases[i].text);
        expect_sink(&sink, cases[i].csv);
        zs_escape_markdown(&sink, cases[i].text);
        expect_sink(&sink, cases[i].markdown);
        zs_escape_json(&sink, cases[i].text, true);
        expect_sink(&sink, cases[i].json);
    }
}

static void any_bytes_make_strict_json(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    for (int round = 0; round < 20000; round++) {
        char text[9] = "";
        uint64_t bits = zs_random(&seed) & (round % 2 ? UINT64_MAX : 0x7f7f7f7f7f7f7f7f);
        memcpy(text, &bits, sizeof bits);
        struct zs_sink sink = {0};
        zs_escape_json(&sink, text, true);
        for (size_t i = 0; i < sink.used; i++)
            assert_true((unsigned char)sink.data[i] >= ' ' && sink.data[i] != '<');
        struct json_object *parsed = json_tokener_parse_ex(tokener, sink.data, (int)sink.used);
        assert_non_null(parsed);
        if (round % 2 == 0)
            assert_string_equal(json_object_get_string(parsed), text);
        json_object_put(parsed);
        zs_sink_free(&sink);
    }
    json_tokener_free(tokener);
}

static void rows_stream_and_stop_at_a_full_disk(void **state)
{
    (void)state;
    static const struct zs_column column = {.key = "n"};
    for (enum zs_format format = ZS_FORMAT_TEXT; format <= ZS_FORMAT_HTML; format++) {
        FILE *full = fopen("/dev/full", "we");
        struct zs_result *result = zs_result_new(&(struct zs_result_options){format, .file = full});
        zs_result_begin(result, ZS_EVIDENCE_EXACT, "Rows");
        zs_result_table(result, "rows", NULL, &column, 1);
        for (uint64_t row = 0; zs_result_row(result, zs_count(row)); row++)
            assert_true(row < 100000);
        struct zs_error error;
        assert_int_equal(zs_result_finish(result, &error), ZS_ERR_SYSTEM);
        assert_contains(error.message, "No space left");
        zs_result_delete(result);
        fclose(full);
    }
}

static void unbalanced_view(struct zs_result *result)
{
    table_view(result);
    zs_result_fact(result, "late", NULL, zs_count(1));
}

static void a_mistaken_view_writes_no_broken_json(void **state)
{
    (void)state;
    struct rendered out = render(ZS_FORMAT_JSON, unbalanced_view);
    assert_int_equal(out.status, ZS_ERR_INTERNAL);
    assert_string_equal(out.text, "");
    free(out.text);
    free(out.remarks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(facts_in_every_format),
        cmocka_unit_test(a_table_in_every_format),
        cmocka_unit_test(values_at_their_extremes),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(any_bytes_make_strict_json),
        cmocka_unit_test(rows_stream_and_stop_at_a_full_disk),
        cmocka_unit_test(a_mistaken_view_writes_no_broken_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
