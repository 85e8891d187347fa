#include "cli/terminal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "report/escape.h"

#define FIRST_DELAY_NS 500000000
#define REDRAW_NS 100000000
#define WIPE_LINE "\r\033[K"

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

static void draw_amount(uint64_t done)
{
    static const char *const prefixes[] = {"", " k", " M", " G", " T", " P", " E"};
    double amount = (double)done;
    size_t prefix = 0;
    for (; amount >= 1000; prefix++)
        amount /= 1000;
    fprintf(stderr, WIPE_LINE "%s: %.*f%s %s\r", meter.activity, prefix ? 1 : 0, amount,
            prefixes[prefix], meter.unit ? meter.unit : "");
}

static void update(void *context, uint64_t done, uint64_t total)
{
    if (!context || pthread_mutex_trylock(&meter.lock) != 0)
        return;
    uint64_t now = zs_now_ns();
    if (meter.activity && now >= meter.next_ns) {
        meter.next_ns = now + REDRAW_NS;
        /* A job in the background must not write over what the user is typing. */
        if (tcgetpgrp(STDERR_FILENO) == getpgrp()) {
            meter.drawn = true;
            if (total)
                fprintf(stderr, WIPE_LINE "%s: %d%%\r", meter.activity,
                        (int)(100.0 * (double)ZS_MIN(done, total) / (double)total));
            else
                draw_amount(done);
        }
    }
    pthread_mutex_unlock(&meter.lock);
}

static void replace_meter(const char *activity, const char *unit)
{
    pthread_mutex_lock(&meter.lock);
    if (meter.drawn)
        fputs(WIPE_LINE, stderr);
    meter.drawn = false;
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
        fputs(WIPE_LINE, stderr);
    meter.drawn = false;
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
