#include "survey/namer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/util.h"
#include "base/worker.h"
#include "survey/machine.h"

enum {
    MAX_TEXT_SIZE = 512 << 20,
    READ_SIZE = 1 << 16,
    MAX_KERNEL_FUNCTION = 1 << 18, /* kallsyms has no sizes, and modules lie far apart */
};

#define explain(naming, ...)                                                                       \
    (snprintf((naming)->problem, sizeof(naming)->problem, __VA_ARGS__), ZS_OK)

/* Leaves `*text` NULL if there is no such plain file. Those of /proc do not tell their size. */
static int read_text(const struct zs_namer *namer, const char *root, const char *path, char **text,
                     struct zs_error *error)
{
    char whole[PATH_MAX];
    snprintf(whole, sizeof whole, "%s%s", root, path);
    int fd = open(whole, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    ZS_VEC(char) bytes = {0};
    ssize_t got = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? 1 : -1;
    while (got > 0 && bytes.count <= MAX_TEXT_SIZE && zs_vec_reserve(&bytes, READ_SIZE + 1)) {
        got = namer->unwanted ? -1 : read(fd, bytes.items + bytes.count, READ_SIZE);
        bytes.count += (size_t)ZS_MAX(got, 0);
    }
    if (fd >= 0)
        close(fd);
    if (got == 0) {
        bytes.items[bytes.count] = '\0';
        *text = bytes.items;
        return ZS_OK;
    }
    free(bytes.items);
    if (bytes.count > MAX_TEXT_SIZE)
        return zs_fail(error, ZS_ERR_LIMIT, "%s is larger than %d MiB", whole, MAX_TEXT_SIZE >> 20);
    return got < 0 ? ZS_OK : zs_fail_memory(error);
}

/* Ends the line at `*text` and steps to the next. */
static char *take_line(char **text)
{
    char *line = *text, *end = strchrnul(line, '\n');
    *text = *end ? end + 1 : end;
    end -= end > line && end[-1] == '\r';
    *end = '\0';
    return line;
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

static int index_table(struct zs_name_table *table, struct zs_error *error)
{
    for (size_t i = 0; i < table->symbols.count; i++) {
        const struct zs_symbol *symbol = &table->symbols.items[i];
        if (!zs_spans_add(&table->spans, symbol->address, symbol->address + symbol->size, i))
            return zs_fail_memory(error);
    }
    zs_spans_index(&table->spans);
    return ZS_OK;
}

static int by_address(const void *left, const void *right)
{
    const struct zs_symbol *a = left, *b = right;
    return a->address != b->address ? ZS_COMPARE(a->address, b->address)
                                    : ZS_COMPARE(a->name, b->name);
}

/* Each function reaches to the next symbol. Of aliases, the one with fewest underscores gets it. */
static void size_kernel_symbols(struct zs_name_table *table)
{
    struct zs_symbol *symbols = table->symbols.items;
    for (size_t first = 0, next; first < table->symbols.count; first = next) {
        struct zs_symbol *best = NULL;
        for (next = first;
             next < table->symbols.count && symbols[next].address == symbols[first].address;
             next++) {
            struct zs_symbol *alias = &symbols[next];
            if (alias->size && (!best || strspn(alias->name, "_") <= strspn(best->name, "_")))
                best = alias;
            alias->size = 0;
        }
        uint64_t end = next < table->symbols.count ? symbols[next].address : UINT64_MAX;
        if (best)
            best->size = ZS_MIN(end - best->address, MAX_KERNEL_FUNCTION);
    }
}

static bool has_own_kallsyms(const char *symfs)
{
    char path[PATH_MAX];
    return symfs && snprintf(path, sizeof path, "%s/proc/kallsyms", symfs) > 0 &&
           access(path, R_OK) == 0;
}

static int load_kernel(struct zs_namer *namer, struct zs_error *error)
{
    struct zs_name_table *table = &namer->kernel;
    table->loaded = true;
    ZS_TRY(read_text(namer, has_own_kallsyms(namer->symfs) ? namer->symfs : "", "/proc/kallsyms",
                     &table->text, error));
    uint64_t previous = 0;
    bool sorted = true;
    for (char *text = table->text; text && *text;) {
        char *line = take_line(&text);
        struct zs_symbol symbol = {0};
        if (!take_hex(&line, &symbol.address) || !symbol.address || !line[0] || line[1] != ' ')
            continue;
        symbol.size = (line[0] | ' ') == 't' || (line[0] | ' ') == 'w';
        symbol.name = line + 2;
        *strchrnul(line, '\t') = '\0';
        sorted &= symbol.address >= previous;
        previous = symbol.address;
        if (!zs_vec_push(&table->symbols, symbol))
            return zs_fail_memory(error);
    }
    if (!sorted)
        zs_vec_sort(&table->symbols, by_address);
    size_kernel_symbols(table);
    return ZS_OK;
}

static void *load_kernel_in_background(void *context)
{
    struct zs_namer *namer = context;
    load_kernel(namer, &namer->load_error);
    return NULL;
}

static void wait_for_loader(struct zs_namer *namer)
{
    if (namer->loading)
        pthread_join(namer->loader, NULL);
    namer->loading = false;
}

void zs_namer_anticipate(struct zs_namer *namer, const struct zs_meta *meta)
{
    struct zs_build_id running = zs_machine_kernel_build_id();
    bool sees_kernel = false, is_ours = false;
    zs_vec_each (event, &meta->events)
        sees_kernel |= !event->attr.exclude_kernel;
    zs_vec_each (binary, &meta->binaries)
        is_ours |= binary->in_kernel && zs_build_id_equal(&binary->build_id, &running);
    if (sees_kernel && is_ours && !namer->loading && !namer->kernel.loaded && zs_worker_limit() > 1)
        namer->loading = zs_worker_start(&namer->loader, load_kernel_in_background, namer);
}

static bool is_this_machine(const struct zs_sampled_module *module, bool same_release)
{
    struct utsname names;
    return uname(&names) == 0 && module->hostname &&
           strcmp(module->hostname, names.nodename) == 0 &&
           (!same_release ||
            (module->os_release && strcmp(module->os_release, names.release) == 0));
}

static bool is_running(const struct zs_sampled_module *module, const struct zs_build_id *running)
{
    if (module->build_id.size && running->size)
        return zs_build_id_equal(&module->build_id, running);
    return is_this_machine(module, true);
}

static int name_kernel(struct zs_namer *namer, const struct zs_sampled_module *kernel,
                       bool is_module, struct zs_naming *naming, struct zs_error *error)
{
    struct zs_name_table *table = &namer->kernel;
    struct zs_build_id running = zs_machine_kernel_build_id();
    if (!has_own_kallsyms(namer->symfs) && !is_running(kernel, &running))
        return explain(naming,
                       "the recorded kernel is not the one running here, so its code has no "
                       "names; --symfs DIR reads DIR/proc/kallsyms, copied from that machine");
    wait_for_loader(namer);
    if (!table->loaded)
        load_kernel(namer, &namer->load_error);
    if (namer->load_error.status)
        return zs_fail(error, namer->load_error.status, "%s", namer->load_error.message);
    if (!table->symbols.count || !kernel->anchor_address || !kernel->anchor)
        return explain(
            naming,
            "kernel addresses are hidden from this user, or were from the recorder, so kernel code "
            "has no "
            "names; use root, or sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1");
    zs_vec_each (symbol, &table->symbols) {
        if (strcmp(symbol->name, kernel->anchor) != 0)
            continue;
        /* Each boot moves the kernel as a whole, but its modules each on their own. */
        if (is_module && symbol->address != kernel->anchor_address)
            return explain(
                naming,
                "the machine has restarted since the recording, so kernel modules have no names");
        naming->shift = symbol->address - kernel->anchor_address;
        naming->table = table;
        return ZS_OK;
    }
    return explain(naming, "kallsyms lacks %.64s, by which the recording places the kernel",
                   kernel->anchor);
}

static void add_vdso_function(void *context, const struct zs_symbol *symbol)
{
    struct zs_name_table *table = context;
    table->loaded &= zs_vec_push(&table->symbols, *symbol);
}

static int name_vdso(struct zs_name_table *table, const struct zs_sampled_module *module,
                     struct zs_naming *naming, struct zs_error *error)
{
    if (!table->vdso && (table->vdso = zs_machine_open_vdso())) {
        table->loaded = true;
        zs_image_each_function(table->vdso, add_vdso_function, table);
        ZS_TRY(table->loaded ? index_table(table, error) : zs_fail_memory(error));
    }
    if (!table->vdso || !is_running(module, zs_image_build_id(table->vdso)))
        return explain(naming, "the recorded vdso is not this machine's, so its code has no names");
    naming->table = table;
    return ZS_OK;
}

/* Each line is START SIZE NAME. Of two entries for the same code, the later one wins. */
static int load_perf_map(struct zs_name_table *table, struct zs_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *text = table->text;
    if (text && strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    while (text && *text) {
        char *line = take_line(&text);
        struct zs_symbol symbol = {0};
        if (!take_hex(&line, &symbol.address) || !take_hex(&line, &symbol.size) || !*line)
            continue;
        symbol.name = line;
        if (!zs_vec_push(&table->symbols, symbol))
            return zs_fail_memory(error);
    }
    return index_table(table, error);
}

static const char *remedy_for(const struct zs_places *places, uint32_t pid)
{
    static const struct {
        const char *thread, *remedy;
    } runtimes[] = {
        {"node", "run node with --perf-basic-prof"},
        {"java", "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or use jcmd "
                 "PID Compiler.perfmap"},
        {".NET", "set DOTNET_PerfMapEnabled=1"},
        {"dotnet", "set DOTNET_PerfMapEnabled=1"},
        {"python", "run python with -X perf"},
        {"ruby", "run ruby with --yjit-perf"},
        {"beam", "run erl with +JPperf true"},
        {"wasmtime", "run wasmtime with --profile=perfmap"},
    };
    zs_vec_each (thread, &places->threads)
        for (size_t i = 0; thread->pid == pid && thread->name && i < ZS_COUNT(runtimes); i++)
            if (strncmp(thread->name, runtimes[i].thread, strlen(runtimes[i].thread)) == 0)
                return runtimes[i].remedy;
    return "have its runtime write that file, as node does with --perf-basic-prof";
}

static int name_jit(struct zs_namer *namer, const struct zs_places *places,
                    const struct zs_sampled_module *module, struct zs_naming *naming,
                    struct zs_error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%u.map", module->pid);
    uint64_t *slot = zs_map_insert(&namer->jit_of_pid, module->pid);
    if (!slot || (!*slot && !(*slot = (uintptr_t)calloc(1, sizeof(struct zs_name_table)))))
        return zs_fail_memory(error);
    struct zs_name_table *table = (struct zs_name_table *)(uintptr_t)*slot;
    bool local = !module->hostname || is_this_machine(module, false);
    if (!table->loaded) {
        table->loaded = true;
        if (namer->symfs)
            ZS_TRY(read_text(namer, namer->symfs, path, &table->text, error));
        if (!table->text && local)
            ZS_TRY(read_text(namer, "", path, &table->text, error));
        ZS_TRY(load_perf_map(table, error));
    }
    if (table->symbols.count)
        naming->table = table;
    else if (local)
        return explain(naming, "JIT code has no names without %s; %s", path,
                       remedy_for(places, module->pid));
    else
        return explain(
            naming,
            "JIT code of another machine has no names; --symfs DIR reads DIR/tmp/perf-PID.map");
    return ZS_OK;
}

int zs_namer_look_up(struct zs_namer *namer, const struct zs_places *places, uint32_t module,
                     struct zs_naming *naming, struct zs_error *error)
{
    const struct zs_sampled_module *sampled = &places->modules.items[module];
    *naming = (struct zs_naming){0};
    switch (sampled->origin) {
    case ZS_ORIGIN_KERNEL:
    case ZS_ORIGIN_KERNEL_MODULE:
        return name_kernel(namer, &places->modules.items[sampled->kernel],
                           sampled->origin == ZS_ORIGIN_KERNEL_MODULE, naming, error);
    case ZS_ORIGIN_VDSO:
        return name_vdso(&namer->vdso, sampled, naming, error);
    case ZS_ORIGIN_ANONYMOUS:
        return name_jit(namer, places, sampled, naming, error);
    default:
        return ZS_OK;
    }
}

static void free_table(struct zs_name_table *table)
{
    zs_vec_free(&table->symbols);
    zs_spans_free(&table->spans);
    zs_image_close(table->vdso);
    free(table->text);
}

void zs_namer_free(struct zs_namer *namer)
{
    namer->unwanted = true;
    wait_for_loader(namer);
    free_table(&namer->kernel);
    free_table(&namer->vdso);
    zs_map_each (entry, &namer->jit_of_pid) {
        struct zs_name_table *table = (struct zs_name_table *)(uintptr_t)entry->value;
        if (table)
            free_table(table);
        free(table);
    }
    zs_map_free(&namer->jit_of_pid);
}

static const struct zs_symbol *find_sorted(const struct zs_name_table *table, uint64_t address)
{
    const struct zs_symbol *symbols = table->symbols.items;
    size_t low = 0, high = table->symbols.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (symbols[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low; i-- > 0 && symbols[i].address == symbols[low - 1].address;)
        if (address - symbols[i].address < symbols[i].size)
            return &symbols[i];
    return NULL;
}

const struct zs_symbol *zs_name_table_find(const struct zs_name_table *table, uint64_t address)
{
    const struct zs_span *span = zs_spans_find(&table->spans, address);
    if (span)
        return &table->symbols.items[span->item];
    return table->spans.all.count ? NULL : find_sorted(table, address);
}
