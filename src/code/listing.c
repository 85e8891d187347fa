#include "code/listing.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/prefix.h"
#include "base/util.h"
#include "code/names.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define JITDUMP_MAGIC UINT32_C(0x4a695444)

enum {
    LARGEST_TEXT = 512 << 20,
    LONGEST_NAME = 4096,           /* in a jitdump; the rest is cut */
    MAX_KERNEL_FUNCTION = 1 << 18, /* kallsyms has no sizes, and modules lie far apart */
};

FILE *zs_listing_open(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
}

static int index_table(struct zs_symtab *table, bool fits, struct zs_error *error)
{
    return zs_symtab_index(table) && fits ? ZS_OK : zs_fail_memory(error);
}

/* Takes a number and the blanks after it. A kernel has 10^5 symbols, and strtoull is slow. */
static bool take_hex(char **text, uint64_t *value)
{
    char *start = *text + (strncmp(*text, "0x", 2) == 0 ? 2 : 0), *at = start;
    for (*value = 0;; at++) {
        unsigned digit = (unsigned)(*at - '0'), letter = (unsigned)((*at | ' ') - 'a');
        if (digit > 9 && letter > 5)
            break;
        *value = *value << 4 | (digit <= 9 ? digit : letter + 10);
    }
    for (*text = at; **text == ' ' || **text == '\t';)
        ++*text;
    return at > start && *text > at;
}

/* `parse` is given a line, and the offset at which it ends. */
static int read_lines(FILE *file, struct zs_symtab *table,
                      bool (*parse)(char *line, uint64_t end, struct zs_symbol *symbol),
                      const atomic_bool *unwanted, struct zs_error *error)
{
    struct stat status;
    if (fstat(fileno(file), &status) == 0 && status.st_size > LARGEST_TEXT)
        return zs_fail(error, ZS_ERR_LIMIT, "a list of symbols is larger than %d MiB",
                       LARGEST_TEXT >> 20);
    char *line = NULL;
    size_t capacity = 0;
    uint64_t end = 0;
    bool fits = true;
    for (ssize_t length; fits && !*unwanted && (length = getline(&line, &capacity, file)) > 0;) {
        end += (uint64_t)length;
        line[strcspn(line, "\r\n")] = '\0';
        size_t mark = strlen(BYTE_ORDER_MARK);
        struct zs_symbol symbol = {0};
        if (parse(line + (strncmp(line, BYTE_ORDER_MARK, mark) ? 0 : mark), end, &symbol))
            fits = zs_symtab_add(table, &symbol);
    }
    free(line);
    return *unwanted ? ZS_OK : index_table(table, fits, error);
}

/* ADDRESS TYPE NAME, and perhaps a tab and a module. */
static bool parse_kernel_symbol(char *line, uint64_t end, struct zs_symbol *symbol)
{
    (void)end;
    if (!take_hex(&line, &symbol->address) || !symbol->address || !line[0] || line[1] != ' ')
        return false;
    symbol->is_unsized = true;
    symbol->size = strchr("tTwW", line[0]) ? MAX_KERNEL_FUNCTION : 0;
    symbol->name = line + 2;
    *strchrnul(line, '\t') = '\0';
    return true;
}

int zs_listing_read_kallsyms(FILE *file, struct zs_symtab *table, const atomic_bool *unwanted,
                             struct zs_error *error)
{
    return read_lines(file, table, parse_kernel_symbol, unwanted, error);
}

/* START SIZE NAME */
static bool parse_generated_symbol(char *line, uint64_t end, struct zs_symbol *symbol)
{
    if (!take_hex(&line, &symbol->address) || !take_hex(&line, &symbol->size) || !*line)
        return false;
    symbol->name = zs_name_drop_tier(line);
    symbol->since = end;
    return true;
}

int zs_listing_read_perf_map(FILE *file, struct zs_symtab *table, struct zs_error *error)
{
    static const atomic_bool never;
    return read_lines(file, table, parse_generated_symbol, &never, error);
}

/* Linux's tools/perf/Documentation/jitdump-specification.txt defines these. */
enum { JITDUMP_LOAD = 0, JITDUMP_MOVE = 1, JITDUMP_OWN_CLOCK = 1 << 0 };

struct jitdump_header {
    uint32_t magic, version, size, machine, spare, pid;
    uint64_t time, flags;
};

struct jitdump_record {
    uint32_t kind, size;
    uint64_t time;
};

/* The name and the code follow. */
struct jitdump_load {
    uint32_t pid, tid;
    uint64_t mapped_at, address, size, index;
    char name[LONGEST_NAME];
};

struct jitdump_move {
    uint32_t pid, tid;
    uint64_t mapped_at, old_address, address, size, index;
};

struct jitdump {
    FILE *file;
    struct zs_symtab *table;
    struct zs_map name_of_index;
};

/* These two are false when out of memory. */
static bool read_load(struct jitdump *dump, size_t size, uint64_t since)
{
    struct jitdump_load load;
    size = fread(&load, 1, ZS_MIN(size, sizeof load - 1), dump->file);
    if (size <= offsetof(struct jitdump_load, name))
        return true;
    load.name[size - offsetof(struct jitdump_load, name)] = '\0';
    struct zs_symbol symbol = {zs_name_drop_tier(load.name), load.address, load.size,
                               .since = since};
    uint64_t *name = zs_map_insert(&dump->name_of_index, load.index);
    if (!name || !zs_symtab_add(dump->table, &symbol))
        return false;
    *name = (uintptr_t)dump->table->symbols.items[dump->table->symbols.count - 1].name;
    return true;
}

static bool read_move(struct jitdump *dump, size_t size, uint64_t since)
{
    struct jitdump_move move;
    if (size < sizeof move || fread(&move, sizeof move, 1, dump->file) != 1)
        return true;
    const uint64_t *name = zs_map_find(&dump->name_of_index, move.index);
    return !name ||
           zs_symtab_add(dump->table, &(struct zs_symbol){(const char *)(uintptr_t)*name,
                                                          move.address, move.size, .since = since});
}

int zs_listing_read_jitdump(FILE *file, struct zs_symtab *table, struct zs_error *error)
{
    struct jitdump_header header;
    if (fread(&header, sizeof header, 1, file) != 1 || header.magic != JITDUMP_MAGIC)
        return ZS_OK;
    struct jitdump dump = {.file = file, .table = table};
    struct jitdump_record record;
    bool fits = true;
    for (off_t at = header.size; fits && fseeko(file, at, SEEK_SET) == 0; at += record.size) {
        if (fread(&record, sizeof record, 1, file) != 1 || record.size < sizeof record)
            break;
        uint64_t since = header.flags & JITDUMP_OWN_CLOCK ? (uint64_t)at : record.time;
        if (record.kind == JITDUMP_LOAD)
            fits = read_load(&dump, record.size - sizeof record, since);
        else if (record.kind == JITDUMP_MOVE)
            fits = read_move(&dump, record.size - sizeof record, since);
    }
    zs_map_free(&dump.name_of_index);
    return index_table(table, fits, error);
}

bool zs_listing_is_jitdump(const char *path)
{
    return fnmatch("jit-[0-9]*.dump", basename(path), 0) == 0;
}

const char *zs_listing_remedy(const char *name)
{
    static const char node[] = "run node with --perf-basic-prof";
    static const char java[] = "run java with -XX:+UnlockDiagnosticVMOptions "
                               "-XX:+DumpPerfMapAtExit, or use jcmd PID Compiler.perfmap";
    static const char python[] = "run Python 3.12 or later with -X perf";
    static const char dotnet[] = "set DOTNET_PerfMapEnabled=1";
    static const char ruby[] = "run ruby with --yjit-perf";
    static const struct {
        const char *prefix, *remedy;
    } runtimes[] = {
        {"node", node},
        {"libnode", node},
        {"java", java},
        {"libjvm", java},
        {"python", python},
        {"libpython", python},
        {"dotnet", dotnet},
        {".NET", dotnet},
        {"libcoreclr", dotnet},
        {"ruby", ruby},
        {"libruby", ruby},
        {"beam", "run erl with +JPperf true"},
        {"wasmtime", "run wasmtime with --profile=perfmap"},
        {"luajit", "build LuaJIT with -DLUAJIT_USE_PERFTOOLS"},
    };
    for (size_t i = 0; i < ZS_COUNT(runtimes); i++)
        if (zs_starts_with(name, runtimes[i].prefix))
            return runtimes[i].remedy;
    return NULL;
}
