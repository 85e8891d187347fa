/* One fact or one cell of a result. It says what a number is; each format decides how it looks. */
#ifndef ZS_REPORT_RENDER_VALUE_H
#define ZS_REPORT_RENDER_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum zs_value_kind {
    ZS_VALUE_NULL, /* unknown */
    ZS_VALUE_TEXT,
    ZS_VALUE_FLAG,
    ZS_VALUE_COUNT,
    ZS_VALUE_INTEGER,
    ZS_VALUE_CHANGE,
    ZS_VALUE_ADDRESS,
    ZS_VALUE_BYTES,
    ZS_VALUE_REAL, /* this and all that follow hold reals */
    ZS_VALUE_PERCENT,
    ZS_VALUE_PERCENT_CHANGE,
    ZS_VALUE_SECONDS,
    ZS_VALUE_RANGE,
    ZS_VALUE_BAR,
};

/* Colour, on a terminal. */
enum zs_tone {
    ZS_TONE_PLAIN,
    ZS_TONE_STRONG,
    ZS_TONE_DIM,
    ZS_TONE_GOOD,
    ZS_TONE_WARN,
    ZS_TONE_BAD
};

struct zs_value {
    uint8_t kind, tone, decimals;
    uint16_t indent; /* levels, for people; ZS_VALUE_TEXT only */
    union {
        const char *text; /* any bytes; used only during the call that takes the value */
        uint64_t count;
        int64_t integer;
        double real;
        double range[2];
    };
};

/* NULL text, and a real that is not finite, are null.     for people    for machines */
#define ZS_VALUE(...) ((struct zs_value){__VA_ARGS__})
/* clang-format off */
#define zs_null()      /*                                  -             null         */ \
    ZS_VALUE(.kind = ZS_VALUE_NULL)
#define zs_text(v)     /*                                  main          "main"       */ \
    ZS_VALUE(.kind = ZS_VALUE_TEXT, .text = (v))
#define zs_flag(v)     /*                                  yes           true         */ \
    ZS_VALUE(.kind = ZS_VALUE_FLAG, .count = (v) ? 1 : 0)
#define zs_count(v)    /*                                  12,345        12345        */ \
    ZS_VALUE(.kind = ZS_VALUE_COUNT, .count = (v))
#define zs_integer(v)  /* a pid, a line number             12345         12345        */ \
    ZS_VALUE(.kind = ZS_VALUE_INTEGER, .integer = (v))
#define zs_change(v)   /*                                  +12,345       12345        */ \
    ZS_VALUE(.kind = ZS_VALUE_CHANGE, .integer = (v))
#define zs_address(v)  /*                                  0x1a2b        "0x1a2b"     */ \
    ZS_VALUE(.kind = ZS_VALUE_ADDRESS, .count = (v))
#define zs_bytes(v)    /*                                  1.5 MiB       1572864      */ \
    ZS_VALUE(.kind = ZS_VALUE_BYTES, .count = (v))
#define zs_real(v, places) /*                              1,234.50      1234.50      */ \
    ZS_VALUE(.kind = ZS_VALUE_REAL, .decimals = (places), .real = (v))
#define zs_percent(v, places) /*                           12.5%         12.5         */ \
    ZS_VALUE(.kind = ZS_VALUE_PERCENT, .decimals = (places), .real = (v))
#define zs_percent_change(v, places) /*                    +12.5%        12.5         */ \
    ZS_VALUE(.kind = ZS_VALUE_PERCENT_CHANGE, .decimals = (places), .real = (v))
#define zs_seconds(v)  /*                                  12.3 ms       0.012300000  */ \
    ZS_VALUE(.kind = ZS_VALUE_SECONDS, .decimals = 9, .real = (v))
#define zs_range(low, high, places) /*                     -1.0 to 2.5   [-1.0, 2.5]  */ \
    ZS_VALUE(.kind = ZS_VALUE_RANGE, .decimals = (places), .range = {(low), (high)})
#define zs_bar(percent) /*                                 #####         25.0         */ \
    ZS_VALUE(.kind = ZS_VALUE_BAR, .decimals = 1, .real = (percent))
/* clang-format on */

static inline struct zs_value zs_toned(enum zs_tone tone, struct zs_value value)
{
    value.tone = (uint8_t)tone;
    return value;
}

static inline struct zs_value zs_indented(uint64_t levels, struct zs_value value)
{
    value.indent = levels < UINT16_MAX ? (uint16_t)levels : UINT16_MAX;
    return value;
}

#define ZS_VALUE_TEXT_SIZE 96

/* False for a value that is null or stands for null. */
bool zs_value_is_known(const struct zs_value *value);

/* Each writes a known value other than text, unterminated, and returns its length. */
size_t zs_value_for_people(const struct zs_value *value, char text[ZS_VALUE_TEXT_SIZE]);
size_t zs_value_for_machines(const struct zs_value *value, char text[ZS_VALUE_TEXT_SIZE]);

/* The same for people, terminated, for use inside a sentence: `zs_spell(zs_count(n))`. The text
 * lasts until the end of the enclosing block. */
const char *zs_value_spell(struct zs_value value, char text[ZS_VALUE_TEXT_SIZE]);
#define zs_spell(value) zs_value_spell((value), (char[ZS_VALUE_TEXT_SIZE]){0})

#endif
