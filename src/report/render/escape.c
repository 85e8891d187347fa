#include "report/render/escape.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <wchar.h>

#define ASCII_DELETE 0x7f
#define LAST_CODE_POINT 0x10ffff

struct character {
    const char *bytes;
    size_t size;
    uint32_t code; /* the byte itself, if it is not valid */
    bool valid;
    int width; /* negative if it cannot be shown */
};

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Embeddings, overrides and isolates reorder the text that follows them on the line. */
static bool changes_direction(uint32_t code)
{
    return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static bool is_plain(char byte)
{
    return byte >= ' ' && byte < ASCII_DELETE;
}

static struct character decode(const char *text)
{
    struct character c = {text, 1, (unsigned char)*text, isascii(*text), is_plain(*text) ? 1 : -1};
    if (c.valid)
        return c;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t previous = uselocale(utf8);
    wchar_t wide;
    size_t size = mbrtowc(&wide, text, strnlen(text, 4), &(mbstate_t){0});
    if (size <= 4 && wide <= LAST_CODE_POINT) {
        uint32_t code = (uint32_t)wide;
        c = (struct character){text, size, code, true,
                               changes_direction(code) ? -1 : wcwidth(wide)};
    }
    uselocale(previous);
    return c;
}

/* Writes it as itself if it can be shown, or else as in C. Returns the width. */
static size_t show(struct zs_sink *sink, struct character c, const char *backslash)
{
    if (c.width >= 0) {
        zs_sink_write(sink, c.bytes, c.size);
        return (size_t)c.width;
    }
    char spelling[16];
    const char *name = c.code == '\n' ? "n" : c.code == '\t' ? "t" : c.code == '\r' ? "r" : NULL;
    int length = name              ? snprintf(spelling, sizeof spelling, "%s", name)
                 : c.size == 1     ? snprintf(spelling, sizeof spelling, "x%02x", c.code)
                 : c.code > 0xffff ? snprintf(spelling, sizeof spelling, "U%08x", c.code)
                                   : snprintf(spelling, sizeof spelling, "u%04x", c.code);
    zs_sink_text(sink, backslash);
    zs_sink_text(sink, spelling);
    return 1 + (size_t)length;
}

size_t zs_escape_line(struct zs_sink *sink, const char *text)
{
    for (size_t width = 0;;) {
        size_t run = 0;
        while (is_plain(text[run]))
            run++;
        zs_sink_write(sink, text, run);
        if (!text[run])
            return width + run;
        struct character c = decode(text + run);
        width += run + show(sink, c, "\\");
        text += run + c.size;
    }
}

void zs_escape_field(struct zs_sink *sink, const char *text, const char *separators)
{
    for (struct character c; *text; text += c.size) {
        c = decode(text);
        if (strchr(separators, *text))
            c.width = -1;
        show(sink, c, "\\");
    }
}

/* Underscores after a letter cannot open emphasis, and escaping them makes names hard to read. */
static bool is_markup(const char *at, const char *start)
{
    if (*at == '_')
        return at == start || !isalnum((unsigned char)at[-1]);
    return strchr("\\`*[]|~#$", *at);
}

void zs_escape_markdown(struct zs_sink *sink, const char *text)
{
    const char *start = text;
    for (struct character c; *text; text += c.size) {
        c = decode(text);
        if (*text == '<' || *text == '>' || *text == '&') {
            zs_sink_text(sink, *text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;");
            continue;
        }
        if (is_markup(text, start))
            zs_sink_byte(sink, '\\');
        show(sink, c, "\\\\");
    }
}

static void write_json_character(struct zs_sink *sink, struct character c)
{
    if (c.code == '"' || c.code == '\\')
        zs_sink_format(sink, "\\%c", (int)c.code);
    else if (!c.valid)
        show(sink, c, "\\\\");
    else if (c.code == '\n' || c.code == '\t')
        show(sink, c, "\\");
    else if (c.size == 1 || (c.width < 0 && c.code <= 0xffff))
        zs_sink_format(sink, "\\u%04x", c.code);
    else
        zs_sink_write(sink, c.bytes, c.size);
}

void zs_escape_json(struct zs_sink *sink, const char *text, bool in_page)
{
    char tag = in_page ? '<' : '"';
    zs_sink_byte(sink, '"');
    for (;;) {
        size_t run = 0;
        while (is_plain(text[run]) && text[run] != '"' && text[run] != '\\' && text[run] != tag)
            run++;
        zs_sink_write(sink, text, run);
        if (!text[run])
            break;
        struct character c = decode(text + run);
        write_json_character(sink, c);
        text += run + c.size;
    }
    zs_sink_byte(sink, '"');
}

static bool looks_like_formula(const char *text)
{
    const char *first = text;
    while (*first == ' ' || *first == '\n')
        first++;
    return *first == '=' || *first == '+' || *first == '-' || *first == '@' || *first == '\t' ||
           *first == '\r';
}

void zs_escape_csv(struct zs_sink *sink, const char *text)
{
    /* Spreadsheets in many locales split at semicolons. */
    size_t run = 0;
    while (is_plain(text[run]) && text[run] != '"' && text[run] != ',' && text[run] != ';')
        run++;
    bool quoted = text[run];
    if (quoted)
        zs_sink_byte(sink, '"');
    if (looks_like_formula(text))
        zs_sink_byte(sink, '\'');
    zs_sink_write(sink, text, run);
    text += run;
    for (struct character c; *text; text += c.size) {
        c = decode(text);
        if (*text == '"')
            zs_sink_byte(sink, '"');
        if (*text == '\n' || *text == '\t')
            c.width = 0;
        show(sink, c, "\\");
    }
    if (quoted)
        zs_sink_byte(sink, '"');
}
