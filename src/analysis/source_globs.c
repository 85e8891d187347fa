#include "analysis/source_globs.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/near.h"
#include "base/prefix.h"
#include "base/util.h"

#define WILDCARDS "*?["
#define ANY_FOLDERS "**/"

enum answer { UNTRIED, NO, YES };

bool zs_is_toolchain_file(const char *file)
{
    static const char *const folders[] = {"/usr/include/", "/usr/lib/", "/usr/local/go/",
                                          "/usr/share/go", "/rustc/",   "/rust/deps/"};
    return zs_starts_with_any(file, folders, ZS_COUNT(folders));
}

/* `folder`, taken literally, and then the glob `text`. NULL when out of memory. */
static char *make_pattern(const char *folder, const char *text)
{
    char *pattern = malloc(2 * (strlen(folder) + strlen(text)) + 1);
    if (!pattern)
        return NULL;
    char *out = pattern;
    for (; *folder; folder++) {
        if (strchr(WILDCARDS "(\\", *folder))
            *out++ = '\\';
        *out++ = *folder;
    }
    for (const char *at; (at = strstr(text, ANY_FOLDERS)); text = at + strlen(ANY_FOLDERS))
        out = stpcpy(mempcpy(out, text, (size_t)(at - text)), "?(*/)");
    out = stpcpy(out, text);
    while (out > pattern && out[-1] == '/')
        *--out = '\0';
    return pattern;
}

static bool resolve_folder(const char *text, size_t length, char folder[PATH_MAX])
{
    char written[PATH_MAX];
    struct stat status;
    snprintf(written, sizeof written, "%.*s", (int)length, text);
    if (!realpath(written, folder) || stat(folder, &status) != 0)
        return false;
    return S_ISDIR(status.st_mode);
}

/* What follows the folder with which `text` starts; or NULL if there is no such folder here. */
static const char *split_folder(const char *text, char folder[PATH_MAX])
{
    size_t length = strlen(text);
    if (resolve_folder(text, length, folder))
        return text + length;
    const char *slash = memrchr(text, '/', strcspn(text, WILDCARDS));
    return slash && resolve_folder(text, (size_t)(slash - text), folder) ? slash : NULL;
}

bool zs_source_globs_add(struct zs_source_globs *globs, const char *text)
{
    char folder[PATH_MAX];
    const char *rest = split_folder(text, folder);
    struct zs_source_glob glob = {.text = text,
                                  .pattern = make_pattern("", text),
                                  .anchored = rest ? make_pattern(folder, rest) : NULL};
    if (glob.pattern && (glob.anchored || !rest) && zs_vec_push(&globs->all, glob))
        return true;
    free(glob.pattern);
    free(glob.anchored);
    return false;
}

static bool fits(const char *pattern, const char *path)
{
    return fnmatch(pattern, path, FNM_LEADING_DIR | FNM_EXTMATCH) == 0;
}

static bool matches(const struct zs_source_glob *glob, const char *path)
{
    if (glob->anchored)
        return path[0] == '/' && (fits(glob->anchored, path) || fits(glob->pattern, path));
    if (fits(glob->pattern, path))
        return true;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        if (fits(glob->pattern, slash + 1))
            return true;
    return false;
}

static bool try_globs(struct zs_source_globs *globs, const char *file)
{
    char resolved[PATH_MAX];
    bool exists = realpath(file, resolved);
    /* build/../src/a.c is not in build. */
    const char *written = exists && strstr(file, "/../") ? resolved : file;
    bool any = false;
    zs_vec_each (glob, &globs->all) {
        if (matches(glob, written) || (exists && matches(glob, resolved)))
            any = glob->has_matched = true;
    }
    return any;
}

bool zs_source_globs_match(struct zs_source_globs *globs, const char *file)
{
    if (!file)
        return false;
    uint64_t *answer = zs_map_insert(&globs->answers, (uintptr_t)file);
    if (!answer)
        return try_globs(globs, file);
    if (*answer == UNTRIED)
        *answer = try_globs(globs, file) ? YES : NO;
    return *answer == YES;
}

/* Offers each folder of `file`, and its base name. */
static void offer_parts(struct zs_near *near, const char *file)
{
    for (const char *part = file; *(part += strspn(part, "/")); part += strcspn(part, "/")) {
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(part, "/"), part);
        zs_near_offer(near, name);
    }
}

/* The last part of a glob that is more than a wildcard and an extension, without its wildcards. */
static void find_name(const char *text, char name[NAME_MAX + 1])
{
    name[0] = '\0';
    for (const char *part = text; *(part += strspn(part, "/")); part += strcspn(part, "/")) {
        const char *start = part + strspn(part, "*?");
        int length = (int)strcspn(start, "/" WILDCARDS);
        if (length && (*start != '.' || !name[0]))
            snprintf(name, NAME_MAX + 1, "%.*s", length, start);
    }
}

static int explain_no_match(const struct zs_source_globs *globs, const char *text,
                            struct zs_error *error)
{
    char name[NAME_MAX + 1];
    find_name(text, name);
    struct zs_near near = {.wanted = name};
    const char *example = NULL;
    zs_map_each (entry, &globs->answers) {
        const char *file = (const char *)(uintptr_t)entry->key;
        offer_parts(&near, file);
        bool may_be_own = file[0] == '/' && !zs_is_toolchain_file(file);
        if (may_be_own && (!example || strlen(file) < strlen(example)))
            example = file;
    }
    zs_error_set(error, ZS_ERR_NOT_FOUND, "no source file of the recorded code matches '%s'", text);
    if (name[strspn(name, ".")] && zs_near_advise(&near, error))
        return ZS_ERR_NOT_FOUND;
    if (example)
        zs_error_advise(error, "its files have paths such as %s", example);
    else
        zs_error_advise(error, "the program may lack line information; build it with -g");
    return ZS_ERR_NOT_FOUND;
}

int zs_source_globs_check(const struct zs_source_globs *globs, struct zs_error *error)
{
    zs_vec_each (glob, &globs->all)
        if (!glob->has_matched)
            return explain_no_match(globs, glob->text, error);
    return ZS_OK;
}

void zs_source_globs_free(struct zs_source_globs *globs)
{
    zs_vec_each (glob, &globs->all) {
        free(glob->pattern);
        free(glob->anchored);
    }
    zs_vec_free(&globs->all);
    zs_map_free(&globs->answers);
}
