/* Finding the file that a recording names, and the debug files that go with an image. */
#include "code/search.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/prefix.h"
#include "base/util.h"
#include "code/image_private.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum { LARGEST_MINI_DEBUG_FILE = 1 << 30, UNPACKING_STEP = 1 << 16 };

enum layout { SYSTEM, PERF, DEBUGINFOD };

/* What follows the id, by layout and kind of file. */
static const char *const endings[][ZS_KEPT_KALLSYMS + 1] = {
    [SYSTEM] = {[ZS_KEPT_DEBUG] = ".debug"},
    [PERF] = {"/elf", "/debug", "/vdso", "/kallsyms"},
    [DEBUGINFOD] = {"/executable", "/debuginfo"},
};

bool zs_search_next(struct zs_search *search)
{
    const char *home = getenv("HOME");
    const struct {
        const char *root, *folder;
        enum layout layout;
    } places[] = {
        {search->symfs, DEBUG_ROOT "/.build-id/", SYSTEM},
        {search->symfs, "/.build-id/", PERF},
        {search->symfs, "/.debug/.build-id/", PERF},
        {"", DEBUG_ROOT "/.build-id/", SYSTEM},
        {getenv("PERF_BUILDID_DIR"), "/.build-id/", PERF},
        {home, "/.debug/.build-id/", PERF},
        {getenv("DEBUGINFOD_CACHE_PATH"), "/", DEBUGINFOD},
        {home, "/.cache/debuginfod_client/", DEBUGINFOD},
    };
    char id[ZS_BUILD_ID_TEXT];
    zs_build_id_format(search->id, id);
    while (id[0] && search->next < ZS_COUNT(places)) {
        size_t i = search->next++;
        const char *ending = endings[places[i].layout][search->kind];
        if (!places[i].root || !ending)
            continue;
        snprintf(search->path, sizeof search->path, "%s%s%.2s%s%s%s", places[i].root,
                 places[i].folder, id, places[i].layout == DEBUGINFOD ? "" : "/", id + 2, ending);
        if (access(search->path, F_OK) == 0)
            return true;
    }
    return false;
}

struct attempt {
    const struct zs_build_id *expected;
    struct zs_image *image;
    struct zs_error failure; /* the first */
};

static void try_path(struct attempt *attempt, const char *path)
{
    if (attempt->image || access(path, F_OK) != 0)
        return;
    struct zs_error *error = attempt->failure.status ? NULL : &attempt->failure;
    if (zs_image_open(path, &attempt->image, error) != ZS_OK || !attempt->expected->size ||
        zs_build_id_equal(attempt->expected, zs_image_identity(attempt->image)))
        return;
    char then[ZS_BUILD_ID_TEXT], now[ZS_BUILD_ID_TEXT];
    zs_build_id_format(attempt->expected, then);
    zs_build_id_format(&attempt->image->build_id, now);
    if (attempt->expected->of_content)
        zs_error_set(error, ZS_ERR_FORMAT, "%s has changed since the recording", path);
    else
        zs_error_set(error, ZS_ERR_FORMAT,
                     "%s has changed since the recording (build id %.12s, recorded %.12s)", path,
                     now[0] ? now : "none", then);
    zs_image_close(attempt->image);
    attempt->image = NULL;
}

static void try_under(struct attempt *attempt, const char *root, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name + (name[0] == '/'));
    try_path(attempt, path);
}

static void try_kept(struct attempt *attempt, enum zs_kept_file kind, const char *symfs)
{
    struct zs_search search = {.id = attempt->expected, .kind = kind, .symfs = symfs};
    while (!attempt->image && zs_search_next(&search))
        try_path(attempt, search.path);
}

int zs_image_open_recorded(const char *path, const struct zs_build_id *expected, const char *symfs,
                           struct zs_image **image, struct zs_error *error)
{
    struct attempt attempt = {.expected = expected ? expected : &(struct zs_build_id){0}};
    if (symfs) {
        try_under(&attempt, symfs, path);
        try_under(&attempt, symfs, basename(path));
    }
    /* With another machine's files given, ours will do only if they are provably the same. */
    if (path[0] == '/' && (!symfs || attempt.expected->size))
        try_path(&attempt, path);
    try_kept(&attempt, strcmp(path, "[vdso]") == 0 ? ZS_KEPT_VDSO : ZS_KEPT_CODE, symfs);
    try_kept(&attempt, ZS_KEPT_DEBUG, symfs);
    if (attempt.image) {
        attempt.image->symfs = symfs ? strdup(symfs) : NULL;
        *image = attempt.image;
        return ZS_OK;
    }
    if (!attempt.failure.status)
        zs_error_set(&attempt.failure, ZS_ERR_NOT_FOUND, "%s is missing", path);
    zs_error_advise(&attempt.failure, "put a copy in a folder and name that with --symfs");
    return zs_fail_with(error, &attempt.failure);
}

static uint32_t debuglink_checksum(Elf *elf)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    return lzma_crc32((const uint8_t *)bytes, size, 0);
}

/* `checksum` identifies the file where there is no `id`. */
static bool try_debug_file(struct zs_elf_file *file, const char *path, const struct zs_build_id *id,
                           uint32_t checksum)
{
    if (zs_elf_file_open(file, path, NULL) != ZS_OK)
        return false;
    struct zs_build_id found = zs_elf_build_id(file->elf);
    bool matches =
        id->size ? zs_build_id_equal(&found, id) : debuglink_checksum(file->elf) == checksum;
    /* A link may lead back to the stripped file itself. */
    GElf_Shdr header;
    if (!matches || !(zs_elf_section(file->elf, ".symtab", &header) ||
                      zs_elf_section(file->elf, ".debug_info", &header) ||
                      zs_elf_section(file->elf, ".debug_str", &header)))
        zs_elf_file_close(file);
    return file->elf;
}

static bool find_by_build_id(struct zs_elf_file *file, const struct zs_build_id *id,
                             const char *symfs)
{
    struct zs_search search = {.id = id, .kind = ZS_KEPT_DEBUG, .symfs = symfs};
    while (zs_search_next(&search))
        if (try_debug_file(file, search.path, id, 0))
            return true;
    return false;
}

/* In the places where gdb looks. */
static void find_by_debuglink(struct zs_image *image)
{
    GElf_Word checksum;
    const char *own = image->file.path;
    const char *name = own ? dwelf_elf_gnu_debuglink(image->elf, &checksum) : NULL;
    if (!name)
        return;
    const char *root = image->symfs ? image->symfs : "";
    if (!zs_starts_with(own, root))
        root = "";
    const char *folder = own + strlen(root);
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT "/", ""}};
    for (size_t i = 0; i < ZS_COUNT(places); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%.*s%s%s", root, places[i].before,
                 (int)(basename(folder) - folder), folder, places[i].after, name);
        if (try_debug_file(&image->debug_file, path, &image->build_id, checksum))
            return;
    }
}

Elf *zs_image_debug_file(struct zs_image *image)
{
    if (!image->sought_debug_file &&
        !find_by_build_id(&image->debug_file, &image->build_id, image->symfs))
        find_by_debuglink(image);
    image->sought_debug_file = true;
    return image->debug_file.elf;
}

bool zs_image_open_shared_debug_file(const struct zs_image *image, const struct zs_elf_file *owner,
                                     const char *link, const struct zs_build_id *id,
                                     struct zs_elf_file *file)
{
    char path[2 * PATH_MAX], real[PATH_MAX];
    if (find_by_build_id(file, id, image->symfs))
        return true;
    if (link[0] == '/') {
        snprintf(path, sizeof path, "%s%s", image->symfs ? image->symfs : "", link);
        return try_debug_file(file, path, id, 0) || try_debug_file(file, link, id, 0);
    }
    /* The link is relative to where the owner really lies, and .build-id holds symbolic links. */
    const char *starts[] = {owner->path, owner->path ? realpath(owner->path, real) : NULL};
    for (size_t i = 0; i < ZS_COUNT(starts) && starts[i]; i++) {
        snprintf(path, sizeof path, "%.*s%s", (int)(basename(starts[i]) - starts[i]), starts[i],
                 link);
        if (try_debug_file(file, path, id, 0))
            return true;
    }
    return false;
}

static bool unpack(const Elf_Data *packed, struct zs_elf_file *file)
{
    ZS_VEC(uint8_t) bytes = {0};
    lzma_stream stream = {.next_in = packed->d_buf, .avail_in = packed->d_size};
    lzma_ret status = lzma_stream_decoder(&stream, LARGEST_MINI_DEBUG_FILE, 0);
    while (status == LZMA_OK && bytes.count < LARGEST_MINI_DEBUG_FILE &&
           zs_vec_reserve(&bytes, UNPACKING_STEP)) {
        stream.next_out = bytes.items + bytes.count;
        stream.avail_out = UNPACKING_STEP;
        status = lzma_code(&stream, LZMA_FINISH);
        bytes.count = stream.total_out;
    }
    lzma_end(&stream);
    if (status == LZMA_STREAM_END)
        return zs_elf_file_open_memory(file, bytes.items, bytes.count);
    zs_vec_free(&bytes);
    return false;
}

Elf *zs_image_mini_debug_file(struct zs_image *image)
{
    if (image->sought_mini_debug_file)
        return image->mini_debug_file.elf;
    image->sought_mini_debug_file = true;
    GElf_Shdr header;
    const Elf_Data *data = elf_getdata(zs_elf_section(image->elf, ".gnu_debugdata", &header), NULL);
    if (data && !unpack(data, &image->mini_debug_file))
        image->problem = "the symbols in its .gnu_debugdata are damaged, or larger than 1 GiB";
    return image->mini_debug_file.elf;
}
