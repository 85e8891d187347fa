#include "code/names.h"

#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/prefix.h"

enum { LONGEST_UNFOLDED = 60 };

#define PLT_SUFFIX "@plt"
#define JAVASCRIPT_TAG "JS:"
#define PYTHON_TAG "py::"
#define ELLIPSIS "..."
#define IDENTIFIER "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static bool is_mangled(const char *symbol)
{
    return zs_starts_with(symbol, "_Z") || zs_starts_with(symbol, "_R");
}

bool zs_name_is_plt_stub(const char *symbol)
{
    const char *suffix = strrchr(symbol, '@');
    return suffix && strcmp(suffix, PLT_SUFFIX) == 0;
}

bool zs_name_is_made_up(const char *symbol)
{
    const size_t prefix = strlen("sub_");
    return zs_starts_with(symbol, "sub_") && symbol[prefix] &&
           !symbol[prefix + strspn(symbol + prefix, "0123456789abcdef")];
}

size_t zs_name_length_of_whole(const char *symbol)
{
    for (const char *dot = symbol; (dot = strchr(dot, '.')); dot++)
        if (strcmp(dot, ".cold") == 0 || zs_starts_with(dot, ".cold.") ||
            zs_starts_with(dot, ".__part.") || strcmp(dot, ".eh") == 0)
            return (size_t)(dot - symbol);
    return strlen(symbol);
}

bool zs_name_is_cold_part(const char *symbol)
{
    return symbol[zs_name_length_of_whole(symbol)];
}

static char *demangle(const char *symbol, int options)
{
    char *text = is_mangled(symbol) ? cplus_demangle(symbol, options | DMGL_AUTO) : NULL;
    return text ? text : strdup(symbol);
}

char *zs_name_demangle(const char *symbol)
{
    const int options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP;
    if (!zs_name_is_plt_stub(symbol))
        return demangle(symbol, options);
    char *target = strndup(symbol, strlen(symbol) - strlen(PLT_SUFFIX));
    char *demangled = target ? demangle(target, options) : NULL, *text = NULL;
    if (demangled && asprintf(&text, "%s" PLT_SUFFIX, demangled) < 0)
        text = NULL;
    free(demangled);
    free(target);
    return text;
}

/* The length of the word at `text`, taking in the brackets that are the name of an operator. */
static size_t token_length(const char *text)
{
    static const char *const operators[] = {
        "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "<", ">", NULL};
    size_t length = strspn(text, IDENTIFIER);
    if (length == strlen("operator") && zs_starts_with(text, "operator"))
        for (const char *const *name = operators; *name; name++)
            if (zs_starts_with(text + length, *name))
                return length + strlen(*name);
    return length ? length : 1;
}

/* Just past the bracket that closes the one at `text`, or NULL. */
static const char *skip_group(const char *text, char close)
{
    size_t depth = 0;
    for (const char *at = text; *at; at += token_length(at)) {
        if (*at == *text)
            depth++;
        else if (*at == close && --depth == 0)
            return at + 1;
    }
    return NULL;
}

/* Replaces, in place, each bracketed group that follows a name, if `with` is shorter. A group that
 * follows nothing is a name itself: (anonymous namespace), or Rust's <T as Trait>. */
static void replace_groups(char *name, char open, char close, const char *with)
{
    char *out = name;
    for (const char *at = name; *at;) {
        bool follows_name = out > name && out[-1] != ':';
        size_t length = token_length(at);
        if (*at == open && follows_name) {
            const char *end = skip_group(at, close);
            length = end ? (size_t)(end - at) : strlen(at);
            if (end && length > strlen(with)) {
                out = mempcpy(out, with, strlen(with));
                at = end;
                continue;
            }
        }
        memmove(out, at, length);
        out += length;
        at += length;
    }
    *out = '\0';
}

char *zs_name_fold(const char *demangled)
{
    char *name = strdup(demangled);
    if (name && strlen(name) > LONGEST_UNFOLDED)
        replace_groups(name, '<', '>', "<" ELLIPSIS ">");
    if (name && strlen(name) > LONGEST_UNFOLDED)
        replace_groups(name, '(', ')', "(" ELLIPSIS ")");
    return name;
}

/* Removes, in place, each stretch that starts with `start` and runs through `end`. */
static void remove_all(char *name, const char *start, const char *end)
{
    for (char *at = name, *stop; (at = strstr(at, start)) && (stop = strstr(at, end));)
        memmove(at, stop + strlen(end), strlen(stop + strlen(end)) + 1);
}

/* Leaves out what nobody types. */
static char *demangle_plainly(const char *symbol, int options)
{
    char *name = demangle(symbol, options);
    if (name && is_mangled(symbol)) {
        remove_all(name, " [clone ", "]");
        remove_all(name, "[abi:", "]");
        remove_all(name, "(anonymous namespace)", "::");
    }
    return name;
}

/* Where a suffix such as .constprop.0 starts, or the end. Go has dots in the names themselves. */
static size_t length_without_clone_suffix(const char *symbol)
{
    static const char *const suffixes[] = {
        "[0-9]*",      "cold",       "cold.*",      "part.*",    "isra.*",
        "constprop.*", "lto_priv.*", "localalias*", "llvm.*",    "specialized.*",
        "__uniq.*",    "clone.*",    "argprom*",    "_omp_fn.*", "default",
        "default.*",   "resolver",   "avx*",        "sse[0-9]*", "arch_*",
        "__part.*",    "eh",         NULL};
    for (const char *dot = symbol; (dot = strchr(dot, '.')); dot++)
        for (const char *const *suffix = suffixes; *suffix; suffix++)
            if (fnmatch(*suffix, dot + 1, 0) == 0)
                return (size_t)(dot - symbol);
    return strlen(symbol);
}

/* V8 writes a tag, a mark for the tier, the name and its place. Older versions have several tags
 * for one function. */
static char *drop_leading_tier(char *name)
{
    static const char *const function_tags[] = {
        "LazyCompile:", "Function:", "InterpretedFunction:", NULL};
    char *rest = name + strspn(name, IDENTIFIER);
    if (*rest++ != ':' || zs_starts_with(name, "RegExp:"))
        return name;
    size_t mark = strspn(rest, "~^+*") ? 1 + (rest[1] == '\'') : 0;
    memmove(rest, rest + mark, strlen(rest + mark) + 1);
    const size_t length = sizeof JAVASCRIPT_TAG - 1;
    for (const char *const *tag = function_tags; *tag; tag++)
        if (zs_starts_with(name, *tag))
            return memcpy(rest - length, JAVASCRIPT_TAG, length);
    return name;
}

char *zs_name_drop_tier(char *name)
{
    /* WebAssembly and .NET put it last. */
    static const char *const endings[] = {"-liftoff",   "-turbofan",     "[QuickJitted]", "[Tier",
                                          "[Optimized", "[Instrumented", "[PreJIT]",      NULL};
    name = drop_leading_tier(name);
    char *last = strrchr(name, zs_starts_with(name, JAVASCRIPT_TAG) ? '-' : '[');
    for (const char *const *ending = endings; last && *ending; ending++)
        if (zs_starts_with(last, *ending) && !strpbrk(last, " :"))
            *last = '\0';
    return name;
}

/* Finds the function's own name in "JS:NAME FILE:LINE", "py::NAME:FILE" or, from the JVM and .NET,
 * "TYPE NAME(PARAMETERS)". Returns its length, or 0 if `symbol` is of none of these forms. */
static size_t find_generated_name(const char *symbol, const char **name)
{
    if (zs_starts_with(symbol, JAVASCRIPT_TAG)) {
        *name = symbol + strlen(JAVASCRIPT_TAG);
        if (zs_starts_with(*name, "get ") || zs_starts_with(*name, "set "))
            *name += strlen("get ");
        return strcspn(*name, " ");
    }
    if (zs_starts_with(symbol, PYTHON_TAG)) {
        *name = symbol + strlen(PYTHON_TAG);
        return strcspn(*name, ":");
    }
    const char *parameters = strchr(symbol, '(');
    const char *space = parameters ? memrchr(symbol, ' ', (size_t)(parameters - symbol)) : NULL;
    if (!space || symbol[strlen(symbol) - 1] != ')')
        return 0;
    *name = space + 1;
    return (size_t)(parameters - *name);
}

char *zs_name_bare(const char *symbol)
{
    const char *own;
    size_t length = find_generated_name(symbol, &own);
    if (length)
        return strndup(own, length);
    if (!is_mangled(symbol))
        return strndup(symbol, length_without_clone_suffix(symbol));
    char *name = demangle_plainly(symbol, DMGL_NO_OPTS);
    if (name)
        replace_groups(name, '<', '>', "");
    return name;
}

static bool equal_but_for_spaces(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* The star of f(char*) or of operator* is part of a name. */
static bool is_glob(const char *pattern)
{
    const char *special = strpbrk(pattern, "*?[(");
    if (special && *special == '(')
        return special[1] == '*';
    const char *operator_name = strstr(pattern, "::operator");
    return special && (!operator_name || special < operator_name);
}

/* Frees `name`. */
static bool matches_spelling(const char *pattern, char *name)
{
    bool matches = name && (equal_but_for_spaces(pattern, name) ||
                            (is_glob(pattern) && fnmatch(pattern, name, FNM_NOESCAPE) == 0));
    free(name);
    return matches;
}

/* Spares demangling a whole library: a mangled name spells out its identifiers, except for those of
 * the standard library, the operators and the return type. */
static bool might_match(const char *pattern, const char *symbol)
{
    size_t length = strspn(pattern, IDENTIFIER);
    return zs_starts_with(pattern, "std") || zs_starts_with(pattern, "operator") ||
           memchr(pattern, ' ', strcspn(pattern, "(")) ||
           memmem(symbol, strlen(symbol), pattern, length);
}

/* With or without the parameters, and with as much of the package and class as one likes. */
static bool matches_generated(const char *pattern, const char *symbol)
{
    const char *name;
    size_t length = find_generated_name(symbol, &name);
    for (size_t at = 0; at < length; at += strcspn(name + at, ".:") + 1)
        if (matches_spelling(pattern, strndup(name + at, length - at)) ||
            equal_but_for_spaces(pattern, name + at))
            return true;
    return false;
}

/* Go puts type arguments in brackets, and its own table has an ellipsis for them. */
static bool matches_generic(const char *pattern, const char *symbol)
{
    if (!strchr(symbol, '['))
        return false;
    char *wanted = strdup(pattern), *name = strdup(symbol);
    if (wanted)
        remove_all(wanted, "[" ELLIPSIS "]", "]");
    if (name)
        replace_groups(name, '[', ']', "");
    bool matches = wanted && name && strcmp(wanted, name) == 0;
    free(wanted);
    free(name);
    return matches;
}

/* As the runtime's map spells it. */
static bool matches_with_tier(const char *pattern, const char *symbol)
{
    char *copy = strchr(symbol, ':') && strchr(pattern, ':') ? strdup(pattern) : NULL;
    bool matches = copy && strcmp(zs_name_drop_tier(copy), symbol) == 0;
    free(copy);
    return matches;
}

bool zs_name_matches(const char *pattern, const char *symbol)
{
    if (strcmp(pattern, symbol) == 0 || matches_with_tier(pattern, symbol))
        return true;
    if (!might_match(pattern, symbol))
        return false;
    if (!is_mangled(symbol) || is_mangled(pattern))
        return matches_spelling(pattern, strdup(symbol)) ||
               matches_spelling(pattern, strndup(symbol, length_without_clone_suffix(symbol))) ||
               matches_generated(pattern, symbol) || matches_generic(pattern, symbol);
    if (strchr(pattern, '(') &&
        (matches_spelling(pattern, zs_name_demangle(symbol)) ||
         matches_spelling(pattern, demangle(symbol, DMGL_PARAMS | DMGL_ANSI)) ||
         matches_spelling(pattern, demangle(symbol, DMGL_NO_OPTS)) ||
         matches_spelling(pattern,
                          demangle_plainly(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP))))
        return true;
    return !zs_name_is_plt_stub(symbol) &&
           (matches_spelling(pattern, demangle_plainly(symbol, DMGL_NO_OPTS)) ||
            matches_spelling(pattern, zs_name_bare(symbol)));
}

void zs_name_offer(struct zs_near *near, const char *symbol)
{
    char *name = zs_name_bare(symbol);
    if (name)
        zs_near_offer(near, name);
    free(name);
}

bool zs_name_is(const char *symbol, const char *name)
{
    size_t length = strlen(name);
    return strncmp(symbol, name, length) == 0 &&
           (!symbol[length] || strcmp(symbol + length, ".abi0") == 0);
}
