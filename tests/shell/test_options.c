#include "check.h"

#include "base/near.h"
#include "base/util.h"
#include "cli/options.h"

static uint64_t number;
static double real;
static const struct zs_option count = {"count", .count = &number}, size = {"size", .size = &number},
                              duration = {"duration", .duration_ns = &number},
                              percent = {"percent", .percent = &real, .max = 100};

static void numbers_as_people_type_them(void **state)
{
    (void)state;
    static const struct {
        const struct zs_option *option;
        const char *text;
        uint64_t value;
    } cases[] = {
        {&count, "010", 10},
        {&count, "0x10", 16},
        {&count, "1,234,567", 1234567},
        {&count, " 5k\r", 5000},
        {&count, "1.1M", 1100000},
        {&count, "1e9", 1000000000},
        {&count, "18446744073709551615", UINT64_MAX},
        {&size, "64K", 65536},
        {&size, "1.5 MiB", 1572864},
        {&size, "2g", UINT64_C(2) << 30},
        {&duration, "0.3", 300000000},
        {&duration, "250ms", 250000000},
        {&duration, "2m", 120000000000},
    };
    struct zs_error error;
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        assert_ok(zs_option_store(cases[i].option, cases[i].text, &error));
        assert_int_equal(number, cases[i].value);
    }
    assert_ok(zs_option_store(&percent, "2.5%", &error));
    assert_true(real == 2.5);
}

static void doubtful_numbers_are_refused(void **state)
{
    (void)state;
    static const struct {
        const struct zs_option *option;
        const char *text, *message;
    } cases[] = {
        {&count, "-1", "whole number"},  {&count, "1.5", "whole number"},
        {&count, "1,5", "whole number"}, {&count, "12x", "not '12x'"},
        {&count, "", "empty"},           {&count, "18446744073709551616", "at most"},
        {&size, "1e30G", "at most"},     {&size, "K", "a size"},
        {&duration, "0", "above zero"},  {&duration, "1,500", "a time"},
        {&percent, "nan", "percentage"}, {&percent, "inf", "percentage"},
        {&percent, "2,5", "percentage"}, {&percent, "101", "at most 100"},
    };
    for (size_t i = 0; i < ZS_COUNT(cases); i++) {
        struct zs_error error;
        assert_int_equal(zs_option_store(cases[i].option, cases[i].text, &error), ZS_ERR_ARGUMENT);
        assert_contains(error.message, cases[i].message);
    }
}

static void near_matches_are_ranked(void **state)
{
    (void)state;
    static const char *const names[] = {"parse_header", "sparse", "free",   "parse",
                                        "Prase",        "parse",  "phrase", "p"};
    struct zs_error error = {0};
    struct zs_near typo = {.wanted = "prase"}, part = {.wanted = "head"}, far = {.wanted = "q"};
    for (size_t i = 0; i < ZS_COUNT(names); i++) {
        zs_near_offer(&typo, names[i]);
        zs_near_offer(&part, names[i]);
        zs_near_offer(&far, names[i]);
    }
    assert_false(zs_near_advise(&far, &error));
    assert_true(zs_near_advise(&typo, &error));
    assert_string_equal(error.remedy, "did you mean 'Prase', 'parse' or 'phrase'?");
    assert_true(zs_near_advise(&part, &error));
    assert_string_equal(error.remedy, "did you mean 'parse_header'?");
}

static void check_option(const struct zs_options *options, const struct zs_option *option)
{
    assert_non_null(option->help);
    assert_int_equal(!!option->flag + !!option->text + !!option->texts + !!option->count +
                         !!option->size + !!option->duration_ns + !!option->time_ns +
                         !!option->percent + !!option->real + !!option->choice,
                     1);
    for (const struct zs_option *other = options->table; other < option; other++)
        if (strcmp(other->name, option->name) == 0 ||
            (option->letter && other->letter == option->letter))
            fail_msg("%s: --%s clashes with --%s", options->command->name, option->name,
                     other->name);
}

static void every_command_is_well_described(void **state)
{
    (void)state;
    assert_non_null(zs_commands[0]);
    for (const struct zs_command *const *command = zs_commands; *command; command++) {
        struct zs_options options;
        zs_options_init(&options, *command);
        assert_non_null((*command)->examples[0].command);
        for (const struct zs_option *option = options.table; option->name; option++)
            check_option(&options, option);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_as_people_type_them),
        cmocka_unit_test(doubtful_numbers_are_refused),
        cmocka_unit_test(near_matches_are_ranked),
        cmocka_unit_test(every_command_is_well_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
