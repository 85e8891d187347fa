#include "cli/live.h"

#include <curses.h>
#include <inttypes.h>
#include <locale.h>

#include "base/util.h"
#include "cli/live_rows.h"
#include "report/render/escape.h"
#include "report/render/value.h"

enum {
    DRAW_EVERY_NS = 250000000,
    HEADER_LINES = 3,
    FOOTER_LINES = 1,
    ESCAPE = 27,
    ESCAPE_DELAY_MS = 25,
};

#define NO_SELECTION UINT64_MAX

struct zs_live {
    const struct zs_sampler *sampler;
    struct zs_query query;
    struct zs_aggregator aggregator;
    struct zs_binder binder;
    struct zs_live_rows rows;
    struct zs_sink line;

    FILE *terminal;
    SCREEN *screen;
    uint64_t drawn_at;

    enum zs_live_page page, page_above; /* the latter is where drilling down started */
    enum zs_live_order order;
    uint32_t function; /* that was drilled into */
    uint64_t selection,
        selection_above; /* a row's key, so that it follows the row as ranks change */
    size_t cursor, first_shown;
    bool frozen;
};

int zs_live_open(const struct zs_sampler *sampler, struct zs_live **opened, struct zs_error *error)
{
    struct zs_live *live = *opened = calloc(1, sizeof *live);
    if (!live)
        return zs_fail_memory(error);
    live->sampler = sampler;
    live->selection = NO_SELECTION;
    live->aggregator.options =
        (struct zs_aggregator_options){.parts = ZS_AGGREGATOR_BRANCHES, .thread = ZS_ANY_THREAD};
    live->binder = (struct zs_binder){.program = zs_program_new(&live->query),
                                      .places = &live->aggregator.places};
    if (!live->binder.program)
        return zs_fail_memory(error);
    ZS_TRY(zs_aggregator_begin(&live->aggregator, &sampler->meta, error));
    if (!(live->terminal = fopen("/dev/tty", "r+e")))
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--live needs a terminal, and this process has none");
    setlocale(LC_CTYPE, "");
    if (!(live->screen = newterm(NULL, live->terminal, live->terminal)) || !tigetstr("cup"))
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--live cannot draw on the kind of terminal that TERM names");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    return ZS_OK;
}

int zs_live_visit(void *context, const struct zs_perf_item *item, struct zs_error *error)
{
    struct zs_live *live = context;
    bool wanted = !live->frozen || item->record.type != PERF_RECORD_SAMPLE;
    return wanted ? zs_aggregator_visit(&live->aggregator, item, error) : ZS_OK;
}

static size_t visible_rows(void)
{
    return (size_t)ZS_MAX(LINES - HEADER_LINES - FOOTER_LINES, 1);
}

static void list_rows(struct zs_live *live)
{
    live->rows.all.count = 0;
    if (zs_binder_bind_all(&live->binder, NULL) == ZS_OK)
        zs_live_rows_list(&live->rows, &live->aggregator.histogram, &live->binder, live->page,
                          live->function);
    zs_live_rows_sort(&live->rows, live->binder.program, live->order);
    live->cursor = 0;
    for (size_t i = 0; i < live->rows.all.count; i++)
        if (live->rows.all.items[i].key == live->selection)
            live->cursor = i;
}

static void move_cursor(struct zs_live *live, long by)
{
    if (!live->rows.all.count)
        return;
    live->cursor =
        (size_t)ZS_MAX(ZS_MIN((long)live->cursor + by, (long)live->rows.all.count - 1), 0);
    live->selection = live->rows.all.items[live->cursor].key;
}

static void go_to(struct zs_live *live, enum zs_live_page page, uint64_t selection)
{
    live->page = page;
    live->selection = selection;
    list_rows(live);
}

static void drill_down(struct zs_live *live)
{
    if (live->page == ZS_LIVE_INSTRUCTIONS || !live->rows.all.count)
        return;
    live->function = live->rows.all.items[live->cursor].at.function;
    live->page_above = live->page;
    live->selection_above = live->selection;
    go_to(live, ZS_LIVE_INSTRUCTIONS, NO_SELECTION);
}

static void handle_key(struct zs_live *live, int key)
{
    long all = (long)live->rows.all.count, screenful = (long)visible_rows();
    const struct {
        int key, alternative;
        long by;
    } moves[] = {{KEY_UP, 'k', -1},           {KEY_DOWN, 'j', 1},    {KEY_PPAGE, 'b', -screenful},
                 {KEY_NPAGE, ' ', screenful}, {KEY_HOME, 'g', -all}, {KEY_END, 'G', all}};
    for (size_t i = 0; i < ZS_COUNT(moves); i++)
        if (key == moves[i].key || key == moves[i].alternative)
            move_cursor(live, moves[i].by);
    if (key == '\n' || key == KEY_ENTER || key == KEY_RIGHT) {
        drill_down(live);
    } else if ((key == ESCAPE || key == KEY_LEFT || key == KEY_BACKSPACE) &&
               live->page == ZS_LIVE_INSTRUCTIONS) {
        go_to(live, live->page_above, live->selection_above);
    } else if (key == '\t') {
        go_to(live, live->page == ZS_LIVE_EDGES ? ZS_LIVE_FUNCTIONS : ZS_LIVE_EDGES, NO_SELECTION);
    } else if (key == 's') {
        live->order = (live->order + 1) % ZS_LIVE_ORDERS;
        go_to(live, live->page, NO_SELECTION);
    } else if (key == 'z') {
        zs_histogram_free(&live->aggregator.histogram);
        go_to(live, live->page, NO_SELECTION);
    } else if (key == 'p') {
        live->frozen = !live->frozen;
    }
}

/* Draws what has been written to `line`, cut to the screen's width. */
static void draw_line(struct zs_live *live, int y, attr_t style)
{
    const char *text = live->line.data, *end = text + live->line.used;
    attr_set(style, 0, NULL);
    mvhline(y, 0, ' ' | style, COLS);
    while (text < end && getcury(stdscr) == y && getcurx(stdscr) < COLS - 1) {
        int length = ZS_MAX(mblen(text, (size_t)(end - text)), 1);
        addnstr(text, length);
        text += length;
    }
    live->line.used = 0;
}

static void draw_header(struct zs_live *live)
{
    static const char *const orders[] = {"count", "name", "address"};
    const struct zs_sampler *sampler = live->sampler;
    struct zs_sink *line = &live->line;
    zs_sink_format(line, "zenscope  %s sampled  %s lost  %s throttled  %s: ",
                   zs_spell(zs_count(sampler->totals.samples)),
                   zs_spell(zs_count(sampler->totals.lost)),
                   zs_spell(zs_count(sampler->totals.throttles)), zs_lane_name(sampler->plan.lane));
    zs_escape_line(line, sampler->plan.list.events.items[0].name);
    zs_sink_text(line, sampler->totals.skewed ? "  (skewed by its filter)" : "");
    draw_line(live, 0, A_BOLD);
    if (live->page == ZS_LIVE_INSTRUCTIONS)
        zs_escape_line(line, zs_program_name(live->binder.program, live->function));
    else
        zs_sink_text(line, live->page == ZS_LIVE_EDGES ? "Edges" : "Functions");
    zs_sink_format(line, ", by %s%s", orders[live->order], live->frozen ? " (paused)" : "");
    draw_line(live, 1, A_NORMAL);
    zs_sink_text(line, zs_live_heading(live->page));
    draw_line(live, 2, A_UNDERLINE);
}

static void draw(struct zs_live *live)
{
    size_t visible = visible_rows();
    live->first_shown = ZS_MIN(live->first_shown, live->cursor);
    if (live->cursor >= live->first_shown + visible)
        live->first_shown = live->cursor + 1 - visible;
    erase();
    draw_header(live);
    for (size_t i = live->first_shown;
         i < ZS_MIN(live->rows.all.count, live->first_shown + visible); i++) {
        zs_live_row_write(&live->line, &live->rows, i, live->binder.program, live->page);
        draw_line(live, HEADER_LINES + (int)(i - live->first_shown),
                  i == live->cursor ? A_REVERSE : A_NORMAL);
    }
    if (!live->rows.all.count) {
        zs_sink_text(&live->line, live->page == ZS_LIVE_EDGES
                                      ? "  no edges so far; they need IBS, or -b and a branch stack"
                                      : "  no samples so far");
        draw_line(live, HEADER_LINES, A_DIM);
    }
    zs_sink_text(&live->line,
                 "q quit  Tab edges/functions  Enter open  Esc back  s sort  z zero  p pause");
    if (LINES > HEADER_LINES + FOOTER_LINES)
        draw_line(live, LINES - 1, A_DIM);
    live->line.used = 0;
    /* A command may have written over the screen. */
    if (live->sampler->has_child)
        redrawwin(stdscr);
    refresh();
    live->drawn_at = zs_now_ns();
}

bool zs_live_update(struct zs_live *live)
{
    bool due = zs_now_ns() - live->drawn_at >= DRAW_EVERY_NS;
    /* Keys act on the rows as they were drawn. A resize arrives as a key too. */
    for (int key; (key = getch()) != ERR; due = true) {
        if (key == 'q')
            return false;
        handle_key(live, key);
    }
    if (due) {
        list_rows(live);
        draw(live);
    }
    return true;
}

void zs_live_leave_screen(struct zs_live *live)
{
    if (!live || !live->screen)
        return;
    endwin();
    delscreen(live->screen);
    live->screen = NULL;
}

void zs_live_close(struct zs_live *live)
{
    if (!live)
        return;
    zs_live_leave_screen(live);
    if (live->terminal)
        fclose(live->terminal);
    zs_sink_free(&live->line);
    zs_vec_free(&live->rows.all);
    zs_binder_free(&live->binder);
    zs_program_delete(live->binder.program);
    zs_aggregator_free(&live->aggregator);
    free(live);
}
