#include "topdown/stat_row.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/prefix.h"
#include "base/util.h"
#include "perf/event.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS LETTERS DIGITS "_.-"
#define BLANKS " \t"
#define FIELD_SEPARATORS BLANKS ",;|:@!~^&" /* what people give to -x */
#define QUOTE_MARKS BLANKS ">|*/#`;%-+"     /* mail, markdown, source comments, diffs */
#define TERM_SEPARATORS ",; \t" /* a spreadsheet takes the commas between terms for its own */
#define DIGIT_SEPARATORS ",.' _"
#define COLUMN_GAP "     " /* perf leaves at least this before an event */
#define TIME_DECIMALS 9
#define COUNT_MAX 1e24 /* far above any sum of 64-bit counts that a machine has had time for */

void zs_stat_row_clear(struct zs_stat_row *row)
{
    *row = (struct zs_stat_row){.value = NAN,
                                .time = NAN,
                                .running = NAN,
                                .printed = NAN,
                                .printed_bucket = ZS_BUCKET_NONE};
}

void zs_stat_line_clean(char *line)
{
    char *to = line;
    for (const char *at = line; *at;) {
        unsigned char byte = (unsigned char)*at++;
        if (byte == '\033' && *at == '[') {
            at += 1 + strspn(at + 1, DIGITS ";?");
            at += *at != '\0';
        } else if (byte == '\\' && *at && strchr("/_*#<>", *at)) {
            continue; /* JSON's and markdown's escapes */
        } else if (byte < 0x80) {
            *to++ = (char)byte;
        } else {
            bool is_minus = zs_starts_with(at - 1, "\u2212");
            *to++ = is_minus ? '-' : ' ';
            while (byte >= 0xc0 && ((unsigned char)*at & 0xc0) == 0x80)
                at++;
        }
    }
    *to = '\0';
}

static bool is_in(char c, const char *set)
{
    return c && strchr(set, c);
}

static char *trim(char *text, const char *leading, const char *trailing)
{
    text += strspn(text, leading);
    for (size_t length = strlen(text); length && is_in(text[length - 1], trailing);)
        text[--length] = '\0';
    return text;
}

static double digits_value(const char *text, size_t count)
{
    double value = 0;
    for (size_t i = 0; i < count; i++)
        value = value * 10 + (text[i] - '0');
    return value;
}

/* A percentage or a time: digits, perhaps with a decimal point or comma. */
static double read_decimal(const char **at)
{
    size_t whole = strspn(*at, DIGITS);
    double value = whole ? digits_value(*at, whole) : NAN;
    *at += whole;
    size_t places = whole && is_in(**at, ".,") ? strspn(*at + 1, DIGITS) : 0;
    if (places) {
        value += digits_value(*at + 1, places) / pow(10, (double)places);
        *at += 1 + places;
    }
    return value;
}

/* A spreadsheet's 1.23E+11. */
static bool parse_scientific(const char *text, double *value)
{
    *value = read_decimal(&text);
    if (!is_in(*text, "eE"))
        return false;
    text += 1 + (text[1] == '+');
    size_t digits = strspn(text, DIGITS);
    *value *= pow(10, digits_value(text, digits));
    return digits && !text[digits];
}

/* Counts are whole, and perf prints them with 0, 2 or 6 decimals. So a separator before three or
 * four digits always groups them, and 1.234 is never ambiguous. */
static bool parse_grouped(const char *text, double *value)
{
    size_t digits = strspn(text, DIGITS);
    if (!digits)
        return false;
    *value = digits_value(text, digits);
    bool may_group = digits <= 4;
    char grouping = '\0';
    for (text += digits; *text; text += digits) {
        char separator = *text++;
        digits = strspn(text, DIGITS);
        if (!digits || !is_in(separator, DIGIT_SEPARATORS))
            return false;
        bool is_last = !text[digits];
        bool is_group = digits == 3 || digits == 4 || (digits == 2 && !is_last); /* 12,34,567 */
        if (is_group && may_group && (!grouping || separator == grouping)) {
            grouping = separator;
            *value = *value * pow(10, (double)digits) + digits_value(text, digits);
        } else if (is_last && is_in(separator, ".,") && separator != grouping) {
            *value += digits_value(text, digits) / pow(10, (double)digits);
        } else {
            return false;
        }
    }
    return true;
}

static bool parse_count(const char *text, struct zs_stat_row *row)
{
    row->value = NAN;
    if (strstr(text, "not counted") || strstr(text, "not supported"))
        return true;
    row->rounded = parse_scientific(text, &row->value);
    return (row->rounded || parse_grouped(text, &row->value)) && row->value <= COUNT_MAX;
}

static int refuse_count(const char *text, const char *event, struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_FORMAT, "'%.60s' is not a count of %s", text, event);
    zs_error_advise(error,
                    "a count is a whole number that is not negative; mend or remove the line");
    return ZS_ERR_FORMAT;
}

static void add_label(struct zs_stat_row *row, const char *text, size_t length)
{
    row->label = XXH3_64bits_withSeed(text, length, row->label);
}

/* 36.3 % retiring, 0.2 %slots  frontend_bound, or the same as fields. */
static void read_printed_name(const char *after_sign, double percent, struct zs_stat_row *row)
{
    static const struct {
        const char *name;
        enum zs_bucket bucket;
    } metrics[] = {{"retiring", ZS_BUCKET_RETIRING},
                   {"frontend_bound", ZS_BUCKET_FRONTEND},
                   {"backend_bound", ZS_BUCKET_BACKEND}};
    const char *name = after_sign + strspn(after_sign, LETTERS);
    name += strspn(name, BLANKS);
    size_t length = strspn(name, NAME_CHARACTERS);
    for (size_t i = 0; i < ZS_COUNT(metrics); i++) {
        if (length == strlen(metrics[i].name) && strncmp(name, metrics[i].name, length) == 0) {
            row->printed = percent;
            row->printed_bucket = metrics[i].bucket;
        }
    }
}

/* Every "NUMBER %" after the event: perf's metric, and the running time in brackets. */
static void read_percentages(const char *tail, struct zs_stat_row *row)
{
    for (const char *at = tail; *at;) {
        bool bracketed = at > tail && is_in(at[-1], "([");
        double number = read_decimal(&at);
        if (isnan(number)) {
            at++;
            continue;
        }
        const char *sign = at + strspn(at, FIELD_SEPARATORS);
        if (*sign == '%' && bracketed)
            row->running = number;
        else if (*sign == '%')
            read_printed_name(sign + 1, number, row);
    }
}

/* After the event in -x output: [cgroup] [variance%] nanoseconds percent [metric name]. */
static void read_fields(const char *at, struct zs_stat_row *row)
{
    const char separator[] = {*at++, '\0'};
    at += strspn(at, " ");
    size_t length = strcspn(at, separator);
    if (length && !isdigit((unsigned char)*at)) {
        add_label(row, at, length);
        at += length + (at[length] != '\0');
    }
    const char *variance = at;
    read_decimal(&variance);
    if (variance[0] == '%' && variance[1] == separator[0])
        at = variance + 2;
    at += strspn(at, DIGITS " ");
    if (*at++ != separator[0])
        return;
    at += strspn(at, " ");
    row->running = read_decimal(&at);
    read_percentages(at, row);
}

/* False if words follow the event, which makes the line prose. */
static bool read_tail(const char *tail, struct zs_stat_row *row)
{
    if (is_in(*tail, FIELD_SEPARATORS) && *tail != ' ' && (*tail != '\t' || !strchr(tail, '#'))) {
        read_fields(tail, row);
        return true;
    }
    const char *word = tail + strspn(tail, BLANKS);
    size_t length = is_in(*word, LETTERS "/") ? strspn(word, NAME_CHARACTERS "/") : 0;
    const char *after = word + length + strspn(word + length, BLANKS);
    if (length && is_in(*after, LETTERS))
        return false;
    if (length)
        add_label(row, word, length); /* a cgroup */
    read_percentages(after, row);
    return true;
}

/* CPU3, S0, N1, S0-D0-C2, or a thread as NAME-TID. Returns how many fields it takes, or 0. */
static int label_fields(const char *text, size_t length)
{
    if (length > strlen("CPU") && zs_starts_with(text, "CPU"))
        return 1;
    if (length > 1 && is_in(text[0], "SN") && isdigit((unsigned char)text[1]) &&
        strspn(text, DIGITS "SNDCLI-") >= length)
        return 2; /* the number of CPUs follows */
    const char *dash = memrchr(text, '-', length);
    return dash && dash > text && strspn(dash + 1, DIGITS) == (size_t)(text + length - dash - 1) &&
           strcspn(text, LETTERS) < length;
}

/* Takes the interval's time and the label off the front. Returns where the count starts. */
static char *read_prefix(char *head, const char *separators, struct zs_stat_row *row)
{
    size_t whole = strspn(head, DIGITS);
    const char *end = head;
    if (whole && is_in(head[whole], ".,") && strspn(head + whole + 1, DIGITS) == TIME_DECIMALS &&
        head[whole + 1 + TIME_DECIMALS]) {
        row->time = read_decimal(&end);
        head += end - head;
    } else if (zs_starts_with(head, "summary")) {
        head += strlen("summary");
    }
    head += strspn(head, separators);
    size_t length = strcspn(head, separators);
    int fields = head[length] ? label_fields(head, length) : 0;
    if (fields)
        add_label(row, head, length);
    while (fields--) {
        head += strcspn(head, separators);
        head += strspn(head, separators);
    }
    return head;
}

/* A log's own prefix, or a thread's name with spaces in it, stands well clear of perf's column. */
static bool read_last_column(char *head, struct zs_stat_row *row)
{
    char *column = NULL;
    for (char *gap = head; (gap = strstr(gap, "  ")); gap++)
        column = gap + 2;
    if (!column || !parse_count(column, row))
        return false;
    char *word = column;
    while (word > head && word[-1] == ' ')
        word--;
    while (word > head && word[-1] != ' ')
        word--;
    if (word > head && isnan(row->time))
        read_prefix(word, BLANKS, row);
    return true;
}

/* Reads what precedes the event. Returns 1 for a count, 0 for prose, or a negative status. */
static int read_head(char *head, const char *event, bool in_columns, struct zs_stat_row *row,
                     struct zs_error *error)
{
    if (strstr(head, "perf ") && !in_columns)
        return 0; /* the command line */
    head = trim(head, "", BLANKS);
    size_t length = strlen(head);
    char separators[] = {' ', '\t', '\0', '\0'};
    if (length && is_in(head[length - 1], FIELD_SEPARATORS))
        separators[2] = head[length - 1];
    char *marks = head;
    head = trim(head, QUOTE_MARKS, separators);
    bool is_negative = head > marks && head[-1] == '-' && isdigit((unsigned char)*head);
    if (is_negative)
        return refuse_count(head - 1, event, error);
    head = read_prefix(head, separators, row);
    if (parse_count(head, row) || read_last_column(head, row))
        return 1;
    bool is_figure = !head[strspn(head, DIGITS DIGIT_SEPARATORS "-+")] ||
                     (!strpbrk(head, BLANKS) && is_in(*head, DIGITS "-")) ||
                     strcasecmp(head, "nan") == 0 || strcasecmp(head, "inf") == 0;
    if (!isnan(row->running) || (*head && (is_figure || in_columns)))
        return refuse_count(head, event, error);
    return 0;
}

/* A name with its modifiers, or pmu/terms/ with its own. */
static size_t event_length(const char *text)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    if (text[length] == '/') {
        size_t terms = strspn(text + length + 1, NAME_CHARACTERS TERM_SEPARATORS "=:");
        if (text[length + 1 + terms] == '/')
            return length + terms + 2 + strspn(text + length + terms + 2, LETTERS);
    }
    if (text[length] == ':' && isalpha((unsigned char)text[length + 1]))
        length += 1 + strspn(text + length + 1, LETTERS);
    return length;
}

static void remove_quotes(char *line)
{
    char *to = line;
    for (const char *at = line; *at; at++)
        if (*at != '"' && *at != '`')
            *to++ = *at;
    *to = '\0';
}

static bool recognise(const char *at, size_t length, char event[ZS_EVENT_NAME_MAX],
                      struct zs_stat_row *row)
{
    snprintf(event, ZS_EVENT_NAME_MAX, "%.*s", (int)length, at);
    for (char *separator = event; (separator = strpbrk(separator, TERM_SEPARATORS));)
        *separator++ = ',';
    return zs_slot_event_recognise(event, &row->name);
}

int zs_stat_row_parse_text(char *line, struct zs_stat_row *row, struct zs_error *error)
{
    remove_quotes(line);
    /* A comment that follows a count may mention other events. */
    char *start = line + strspn(line, QUOTE_MARKS);
    const char *comment = strchrnul(start, '#');
    for (char *at = start; (at += strcspn(at, LETTERS)) < comment;) {
        char event[ZS_EVENT_NAME_MAX];
        size_t length = event_length(at), gap = strlen(COLUMN_GAP);
        if (at > line && is_in(at[-1], FIELD_SEPARATORS) && recognise(at, length, event, row)) {
            bool in_columns = (size_t)(at - line) >= gap && strncmp(at - gap, COLUMN_GAP, gap) == 0;
            *at = '\0';
            int found =
                read_tail(at + length, row) ? read_head(line, event, in_columns, row, error) : 0;
            ZS_TRY(found);
            row->has_event = found;
            return ZS_OK;
        }
        at += length;
    }
    /* A second metric goes on a line of its own, and takes its event's running time along. */
    if (strcspn(line, LETTERS) > strcspn(line, "#"))
        read_percentages(line, row);
    return ZS_OK;
}

bool zs_stat_line_is_json(const char *line)
{
    for (const char *quote = line; (quote = strchr(quote, '"')); quote++)
        if (quote > line && isalpha((unsigned char)quote[-1]) &&
            quote[1 + strspn(quote + 1, BLANKS)] == ':')
            return true;
    return false;
}

static int read_json_field(const char *key, const char *value, struct zs_stat_row *row,
                           struct zs_error *error)
{
    static const char *const labels[] = {"cpu",   "core",    "socket", "die",   "node",
                                         "cache", "cluster", "thread", "cgroup"};
    if (strcmp(key, "event") == 0)
        row->has_event = zs_slot_event_recognise(value, &row->name);
    else if (strcmp(key, "counter-value") == 0 && !parse_count(value, row))
        return refuse_count(value, "an event", error);
    else if (strcmp(key, "interval") == 0)
        row->time = read_decimal(&value);
    else if (strcmp(key, "pcnt-running") == 0)
        row->running = read_decimal(&value);
    else if (strcmp(key, "metric-value") == 0)
        row->printed = read_decimal(&value);
    else if (strcmp(key, "metric-unit") == 0 && *value == '%')
        read_printed_name(value + 1, row->printed, row);
    for (size_t i = 0; i < ZS_COUNT(labels); i++)
        if (strcmp(key, labels[i]) == 0)
            add_label(row, value, strlen(value));
    return ZS_OK;
}

/* Not a job for a JSON parser: perf writes trailing commas, and 100,00 in many locales. */
int zs_stat_row_parse_json(char *line, struct zs_stat_row *row, struct zs_error *error)
{
    for (char *at = strchr(line, '"'); at && *at == '"'; at = at ? strchr(at, '"') : NULL) {
        at++;
        const char *key = strsep(&at, "\"");
        if (!at || *(at += strspn(at, BLANKS)) != ':')
            continue;
        at += 1 + strspn(at + 1, BLANKS);
        char bare[64];
        const char *value = bare;
        if (*at == '"') {
            at++;
            value = strsep(&at, "\"");
        } else {
            snprintf(bare, sizeof bare, "%.*s", (int)strcspn(at, "\"}"), at);
            trim(bare, "", BLANKS ",");
        }
        ZS_TRY(read_json_field(key, value, row, error));
    }
    return ZS_OK;
}
