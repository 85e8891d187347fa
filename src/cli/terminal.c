#include "cli/terminal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "base/util.h"
#include "report/render/escape.h"

#define FIRST_DELAY_NS 500000000
#define REDRAW_NS 100000000
#define METER_WIDTH 36
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define TO_RIGHT_EDGE "\033[999C"

static struct {
    pthread_mutex_t lock;
    const char *activity, *unit; /* `activity` is NULL when there is nothing to show */
    uint64_t next_ns;
    bool drawn;
} meter = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool zs_terminal_has_colour(FILE *file)
{
    const char *no_colour = getenv("NO_COLOR"), *kind = getenv("TERM");
    return isatty(fileno(file)) && !(no_colour && *no_colour) &&
           !(kind && strcmp(kind, "dumb") == 0);
}

/* A launched program shares the terminal, so the meter keeps to the right edge of the line and puts
 * the cursor back: neither a prompt nor the next output is written over. */
static void draw(const char *text)
{
    fprintf(stderr, SAVE_CURSOR TO_RIGHT_EDGE "\033[%dD%*.*s" RESTORE_CURSOR, METER_WIDTH,
            METER_WIDTH, METER_WIDTH, text);
    meter.drawn = *text;
}

/* Not from the background, nor while an editor or a pager has taken over the screen. */
static bool may_draw(void)
{
    struct termios modes;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return (foreground < 0 || foreground == getpgrp()) && tcgetattr(STDERR_FILENO, &modes) == 0 &&
           (modes.c_lflag & ICANON);
}

static void draw_progress(uint64_t done, uint64_t total)
{
    static const char *const prefixes[] = {"", " k", " M", " G", " T", " P", " E"};
    char text[METER_WIDTH + 1];
    double amount = (double)done;
    size_t prefix = 0;
    for (; amount >= 1000; prefix++)
        amount /= 1000;
    if (total)
        snprintf(text, sizeof text, "%s: %d%%", meter.activity,
                 (int)(100.0 * (double)ZS_MIN(done, total) / (double)total));
    else
        snprintf(text, sizeof text, "%s: %.*f%s %s", meter.activity, prefix ? 1 : 0, amount,
                 prefixes[prefix], meter.unit ? meter.unit : "");
    draw(text);
}

static void update(void *context, uint64_t done, uint64_t total)
{
    if (!context || pthread_mutex_trylock(&meter.lock) != 0)
        return;
    uint64_t now = zs_now_ns();
    if (meter.activity && now >= meter.next_ns) {
        meter.next_ns = now + REDRAW_NS;
        if (may_draw())
            draw_progress(done, total);
    }
    pthread_mutex_unlock(&meter.lock);
}

static void replace_meter(const char *activity, const char *unit)
{
    pthread_mutex_lock(&meter.lock);
    if (meter.drawn)
        draw("");
    meter.activity = activity;
    meter.unit = unit;
    meter.next_ns = zs_now_ns() + FIRST_DELAY_NS;
    pthread_mutex_unlock(&meter.lock);
}

struct zs_progress zs_terminal_progress(const char *activity, const char *unit)
{
    replace_meter(activity, unit);
    return (struct zs_progress){update, zs_terminal_has_colour(stderr) ? &meter : NULL};
}

void zs_terminal_progress_end(void)
{
    replace_meter(NULL, NULL);
}

static void print_line(const char *colour, const char *text, const char *remedy)
{
    struct zs_sink sink = {.file = stderr};
    if (zs_terminal_has_colour(stderr))
        zs_sink_format(&sink, "%szenscope:\033[0m ", colour);
    else
        zs_sink_text(&sink, "zenscope: ");
    zs_escape_line(&sink, text);
    zs_sink_text(&sink, *remedy ? "; " : "");
    zs_escape_line(&sink, remedy);
    zs_sink_byte(&sink, '\n');

    pthread_mutex_lock(&meter.lock);
    if (meter.drawn)
        draw("");
    /* Even with no memory for the escaped text, a failure must not be silent. */
    if (zs_sink_flush(&sink, NULL) == ZS_ERR_MEMORY)
        fputs("zenscope: out of memory\n", stderr);
    pthread_mutex_unlock(&meter.lock);
    zs_sink_free(&sink);
}

void zs_terminal_say(const char *format, ...)
{
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line("\033[1m", text, "");
}

void zs_terminal_error(const struct zs_error *error)
{
    print_line("\033[1;31m", error->message, error->remedy);
}
