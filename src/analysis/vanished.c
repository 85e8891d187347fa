#include "analysis/vanished.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/prefix.h"
#include "base/util.h"
#include "base/vec.h"

enum { NO_BLOCK = 0, LONGEST_DELIMITER = 16 };

struct block {
    size_t parent;
    bool has_code;
    bool holds_data; /* the members of a type, or the values of an initialiser */
};

struct statement {
    size_t line, block;
    bool has_code, acts;
    bool declares;   /* what needs no code, whatever its value */
    bool names_type; /* since its last parenthesis, so a brace would open its members */
    int parentheses;
    char last; /* of its characters so far; 0 before the first */
};

struct scanner {
    ZS_VEC(struct block) blocks;
    ZS_VEC(struct statement) idle; /* those that act and have no code */
    struct statement statement;
    size_t block;
    unsigned conditions;                           /* how many #if are open inside a block */
    char closer[LONGEST_DELIMITER + sizeof ")\""]; /* of the string that is open, or empty */
    bool is_raw;
    bool in_comment, in_directive, out_of_memory;
};

static bool is_among(const char *word, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && zs_starts_with(word, *words))
            return true;
    return false;
}

static const char *take_word(struct statement *statement, const char *at)
{
    static const char *const jumps[] = {"return", "break", "continue", "goto", "throw", "if", NULL};
    static const char *const types[] = {"struct",    "union",  "enum",  "class",
                                        "namespace", "impl",   "trait", "mod",
                                        "interface", "extern", NULL};
    static const char *const declarers[] = {"case",          "typedef",        "using",
                                            "static",        "constexpr",      "extern",
                                            "static_assert", "_Static_assert", NULL};
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_')
        length++;
    statement->acts |= is_among(at, length, jumps);
    statement->names_type |= is_among(at, length, types);
    statement->declares |= !statement->last && is_among(at, length, declarers);
    return at + length;
}

/* A lone apostrophe starts one of Rust's lifetimes. */
static const char *skip_character(const char *at)
{
    if (at[1] != '\\')
        return at[1] && at[2] == '\'' ? at + strlen("'x'") : at + 1;
    const char *end = at[2] ? strchr(at + strlen("'\\x"), '\'') : NULL;
    return end ? end + 1 : at + 1;
}

/* A string may go on in the next line. */
static const char *skip_string(struct scanner *scanner, const char *at)
{
    size_t length = strlen(scanner->closer);
    while (*at && !zs_starts_with(at, scanner->closer))
        at += at[0] == '\\' && at[1] && !scanner->is_raw ? 2 : 1;
    if (!*at)
        return at;
    scanner->closer[0] = '\0';
    return at + length;
}

static bool follows_word(const char *at, const char *line, const char *const *words)
{
    const char *start = at;
    while (start > line && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    return is_among(start, (size_t)(at - start), words);
}

/* Go, C++ and Rust have raw ones: `text`, R"x(text)x" and r#"text"#. */
static const char *open_string(struct scanner *scanner, const char *at, const char *line)
{
    static const char *const of_cxx[] = {"R", "LR", "uR", "UR", "u8R", NULL};
    static const char *const of_rust[] = {"r", "br", "cr", NULL};
    const char *hashes = at;
    while (hashes > line && hashes[-1] == '#')
        hashes--;
    bool has_delimiter = *at == '"' && follows_word(at, line, of_cxx);
    scanner->is_raw = *at == '`' || has_delimiter || follows_word(hashes, line, of_rust);
    hashes = scanner->is_raw ? hashes : at;
    if (has_delimiter)
        snprintf(scanner->closer, sizeof scanner->closer, ")%.*s\"",
                 (int)ZS_MIN(strcspn(at + 1, "("), (size_t)LONGEST_DELIMITER), at + 1);
    else
        snprintf(scanner->closer, sizeof scanner->closer, "%c%.*s", *at,
                 (int)ZS_MIN(at - hashes, LONGEST_DELIMITER), hashes);
    return skip_string(scanner, at + 1);
}

static const char *skip_blanks(struct scanner *scanner, const char *at)
{
    for (;;) {
        const char *end = scanner->in_comment ? strstr(at, "*/") : NULL;
        if (scanner->in_comment && !end)
            return "";
        at = end ? end + strlen("*/") : at;
        at += strspn(at, " \t");
        scanner->in_comment = zs_starts_with(at, "/*");
        if (!scanner->in_comment)
            return zs_starts_with(at, "//") ? "" : at;
        at += strlen("/*");
    }
}

static void end_statement(struct scanner *scanner)
{
    const struct statement *ended = &scanner->statement;
    if (ended->acts && !ended->has_code && !ended->declares && !scanner->conditions)
        scanner->out_of_memory |= !zs_vec_push(&scanner->idle, *ended);
    scanner->statement = (struct statement){0};
}

static void open_block(struct scanner *scanner)
{
    const struct statement *head = &scanner->statement;
    bool in_data = scanner->blocks.items[scanner->block].holds_data;
    struct block block = {.parent = scanner->block,
                          .has_code = head->has_code,
                          .holds_data =
                              head->last == '=' || head->names_type || (in_data && !head->acts)};
    end_statement(scanner);
    if (zs_vec_push(&scanner->blocks, block))
        scanner->block = scanner->blocks.count - 1;
    else
        scanner->out_of_memory = true;
}

static void close_block(struct scanner *scanner, const struct zs_source_line *line)
{
    end_statement(scanner);
    scanner->blocks.items[scanner->block].has_code |= line->has_code;
    scanner->block = scanner->blocks.items[scanner->block].parent;
}

/* Returns what follows the token. */
static const char *take_token(struct scanner *scanner, const char *at, const char *line)
{
    struct statement *statement = &scanner->statement;
    const char *next = at + 1;
    if (isalnum((unsigned char)*at) || *at == '_')
        next = take_word(statement, at);
    else if (*at == '\'')
        next = skip_character(at);
    else if (*at == '"' || *at == '`')
        next = open_string(scanner, at, line);
    statement->acts |=
        *at == '(' || *at == '=' || zs_starts_with(at, "++") || zs_starts_with(at, "--");
    statement->parentheses += (*at == '(') - (*at == ')');
    statement->names_type &= *at != ')';
    statement->last = next[-1];
    return next;
}

static void take_directive(struct scanner *scanner, const char *name)
{
    if (zs_starts_with(name, "if") && scanner->block != NO_BLOCK)
        scanner->conditions++;
    else if (zs_starts_with(name, "endif") && scanner->conditions)
        scanner->conditions--;
}

/* Go needs no semicolons, so a line ends its statement unless one of the two lines is unfinished.
 */
static bool goes_on(const struct statement *statement, char next)
{
    return statement->parentheses > 0 || strchr("+-*/%&|^<>=?.\\", statement->last) ||
           strchr("{.?:+-/%&|^<>=\"", next);
}

static void scan_line(struct scanner *scanner, const struct zs_source_line *line, size_t number)
{
    struct statement *statement = &scanner->statement;
    /* What #if leaves out may be prose. */
    if (zs_starts_with(line->text, "#endif") || zs_starts_with(line->text, "#el"))
        scanner->closer[0] = '\0';
    bool in_string = scanner->closer[0];
    statement->has_code |= in_string && line->has_code;
    const char *at =
        skip_blanks(scanner, in_string ? skip_string(scanner, line->text) : line->text);
    if (!in_string && (*at == '#' || scanner->in_directive)) {
        if (!scanner->in_directive)
            take_directive(scanner, skip_blanks(scanner, at + 1));
        scanner->in_directive = *at && at[strlen(at) - 1] == '\\';
        return;
    }
    if (*at && !in_string && statement->last && !goes_on(statement, *at))
        end_statement(scanner);
    for (; *at; at = skip_blanks(scanner, at)) {
        if (!statement->last)
            *statement = (struct statement){.line = number, .block = scanner->block};
        statement->has_code |= line->has_code;
        if (*at != '}')
            scanner->blocks.items[scanner->block].has_code |= line->has_code;
        if (*at == '{')
            open_block(scanner);
        else if (*at == '}')
            close_block(scanner, line);
        else if (*at == ';' && statement->parentheses <= 0)
            end_statement(scanner);
        else {
            at = take_token(scanner, at, line->text);
            continue;
        }
        at++;
    }
}

/* A block lies in compiled code if it, or one around it in the same function, has some. */
static void spread_code(struct scanner *scanner)
{
    struct block *blocks = scanner->blocks.items;
    for (size_t i = scanner->blocks.count; i-- > 1;)
        blocks[blocks[i].parent].has_code |= blocks[i].has_code;
    zs_vec_each (block, &scanner->blocks)
        block->has_code = !block->holds_data && (block->has_code || blocks[block->parent].has_code);
}

bool zs_find_vanished(struct zs_source_line *lines, size_t count)
{
    struct scanner scanner = {0};
    scanner.out_of_memory = !zs_vec_push(&scanner.blocks, (struct block){.holds_data = true});
    for (size_t i = 0; i < count && !scanner.out_of_memory; i++)
        scan_line(&scanner, &lines[i], i);
    if (!scanner.out_of_memory) {
        spread_code(&scanner);
        zs_vec_each (statement, &scanner.idle)
            lines[statement->line].vanished |= scanner.blocks.items[statement->block].has_code;
    }
    zs_vec_free(&scanner.blocks);
    zs_vec_free(&scanner.idle);
    return !scanner.out_of_memory;
}
