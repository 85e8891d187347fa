/* The public interface, used as a client would. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <zenscope/survey.h>

#include "check.h"

__attribute__((noipa, no_sanitize("address", "undefined"))) static void burn(void)
{
    for (volatile int i = 0; i < 3000000; i++)
        continue;
}

static struct zs_sampler *start(struct zs_sampler_options options, int fd)
{
    struct zs_sampler *sampler;
    struct zs_error error;
    options.size = sizeof options;
    options.events = "cpu-clock:u";
    int status = zs_sampler_start(&options, fd, &sampler, &error);
    if (status == ZS_ERR_PERMISSION || status == ZS_ERR_UNAVAILABLE)
        skip_because(error.message);
    assert_ok(status);
    return sampler;
}

static void a_program_surveys_itself_and_reads_the_file(void **state)
{
    (void)state;
    int fd = memfd_create("survey", MFD_CLOEXEC);
    struct zs_sampler *sampler = start((struct zs_sampler_options){.pid = getpid()}, fd);
    struct zs_survey_totals made = {.size = sizeof made}, found = {.size = sizeof found};
    struct zs_error error;
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end; burn())
        assert_int_equal(zs_sampler_poll(sampler, 0, &error), 1);
    assert_ok(zs_sampler_finish(sampler, &made, NULL, &error));
    assert_int_equal(zs_sampler_poll(sampler, 0, &error), ZS_ERR_STATE);
    zs_sampler_free(sampler);

    char path[32];
    struct zs_survey *survey;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    assert_int_equal(zs_survey_open(path, "cycles", NULL, &survey, &error), ZS_ERR_NOT_FOUND);
    assert_ok(zs_survey_open(path, "cpu-clock", NULL, &survey, &error));
    assert_ok(zs_survey_get_totals(survey, &found, &error));
    assert_memory_equal(&made, &found, sizeof made);
    struct zs_survey_spot spot = {.size = sizeof spot};
    uint64_t all = 0, in_burn = 0;
    for (size_t i = 0; zs_survey_get_spot(survey, i, &spot, &error) > 0; i++) {
        all += spot.samples;
        in_burn += spot.function && strcmp(spot.function, "burn") == 0 ? spot.samples : 0;
    }
    assert_int_equal(all, made.samples);
    assert_true(in_burn * 2 > all);
    assert_int_equal(zs_survey_get_totals(survey, &(struct zs_survey_totals){0}, &error),
                     ZS_ERR_ARGUMENT);
    zs_survey_close(survey);
    close(fd);
}

static void a_command_runs_to_its_end(void **state)
{
    (void)state;
    int fd = memfd_create("survey", MFD_CLOEXEC), status;
    char *command[] = {"sh", "-c", "exit 7", NULL};
    struct zs_sampler *sampler = start((struct zs_sampler_options){.command = command}, fd);
    struct zs_error error;
    while (zs_sampler_poll(sampler, 1000, &error) > 0)
        continue;
    assert_ok(zs_sampler_finish(sampler, NULL, &status, &error));
    assert_int_equal(WEXITSTATUS(status), 7);
    zs_sampler_free(sampler);
    close(fd);
}

static void bad_options_are_refused(void **state)
{
    (void)state;
    const size_t size = sizeof(struct zs_sampler_options);
    const struct zs_sampler_options cases[] = {
        {.pid = getpid()},
        {.size = size},
        {size, .pid = getpid(), .flags = 1 << 20},
        {size, .pid = getpid(), .period = 1, .frequency = 1},
        {size, .pid = getpid(), .cpus = "1-0"},
        {size, .pid = getpid(), .cpus = "8191"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct zs_sampler *sampler;
        assert_int_equal(zs_sampler_start(&cases[i], STDERR_FILENO, &sampler, NULL),
                         ZS_ERR_ARGUMENT);
        assert_null(sampler);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_surveys_itself_and_reads_the_file),
        cmocka_unit_test(a_command_runs_to_its_end),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
