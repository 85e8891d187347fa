#include "check.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/child.h"

static void it_is_held_until_released(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_child child;
    int ends[2], status;
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    char *command[] = {"sh", "-c", "cat; echo ran; echo lost >&2; exit 7", NULL};
    struct zs_child_streams streams = {ZS_CHILD_NULL, ends[1], ZS_CHILD_NULL};
    assert_ok(zs_child_start(&child, command, &streams, &error));
    close(ends[1]);
    assert_int_equal(poll(&(struct pollfd){ends[0], .events = POLLIN}, 1, 50), 0);
    assert_int_equal(zs_child_poll(&child, &status, &error), 0);
    assert_ok(zs_child_release(&child, &error));
    assert_ok(zs_child_wait(&child, &status, &error));
    zs_child_close(&child);
    assert_int_equal(WEXITSTATUS(status), 7);
    char text[16] = "";
    assert_int_equal(read(ends[0], text, sizeof text - 1), 4);
    assert_string_equal(text, "ran\n");
    close(ends[0]);
}

static void closing_leaves_no_process(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_child child;
    assert_ok(zs_child_start(&child, (char *[]){"true", NULL}, NULL, &error));
    zs_child_close(&child);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void swallow(int number)
{
    (void)number;
}

static void a_held_child_dies_of_a_signal_that_we_catch(void **state)
{
    (void)state;
    struct zs_error error;
    struct zs_child child;
    int status;
    sighandler_t before = signal(SIGTERM, swallow);
    assert_ok(zs_child_start(&child, (char *[]){"true", NULL}, NULL, &error));
    signal(SIGTERM, before);
    kill(child.pid, SIGTERM);
    assert_ok(zs_child_release(&child, &error));
    assert_ok(zs_child_wait(&child, &status, &error));
    zs_child_close(&child);
    assert_int_equal(WTERMSIG(status), SIGTERM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_held_until_released),
        cmocka_unit_test(closing_leaves_no_process),
        cmocka_unit_test(a_held_child_dies_of_a_signal_that_we_catch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
