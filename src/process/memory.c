#include "process/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { READ_SIZE = 16384 };

static int open_proc(pid_t pid, const char *name, int flags, int *fd, struct zs_error *error)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    *fd = open(path, flags | O_CLOEXEC);
    return *fd < 0 ? zs_fail_errno(error, "cannot open %s", path) : ZS_OK;
}

int zs_memory_open(struct zs_memory *memory, pid_t pid, struct zs_error *error)
{
    *memory = (struct zs_memory){.mem_fd = -1, .maps_fd = -1};
    ZS_TRY(open_proc(pid, "mem", O_RDWR, &memory->mem_fd, error));
    return open_proc(pid, "maps", O_RDONLY, &memory->maps_fd, error);
}

void zs_memory_close(struct zs_memory *memory)
{
    if (memory->mem_fd >= 0)
        close(memory->mem_fd);
    if (memory->maps_fd >= 0)
        close(memory->maps_fd);
    memory->mem_fd = memory->maps_fd = -1;
    zs_vec_free(&memory->mappings);
    zs_vec_free(&memory->text);
}

size_t zs_memory_read(const struct zs_memory *memory, uint64_t address, void *bytes, size_t size)
{
    ssize_t got = pread(memory->mem_fd, bytes, size, (off_t)address);
    return got < 0 ? 0 : (size_t)got;
}

bool zs_memory_write(const struct zs_memory *memory, uint64_t address, const void *bytes,
                     size_t size)
{
    return pwrite(memory->mem_fd, bytes, size, (off_t)address) == (ssize_t)size;
}

bool zs_memory_read_string(const struct zs_memory *memory, uint64_t address, char *text,
                           size_t size)
{
    return memchr(text, '\0', zs_memory_read(memory, address, text, size)) != NULL;
}

/* Takes a number and the one character after it. */
static uint64_t take_number(char **at, int base)
{
    uint64_t number = strtoull(*at, at, base);
    *at += **at != '\0';
    return number;
}

/* The kernel writes a newline in a path as \012, and escapes nothing else. */
static char *unescape(char *path)
{
    static const char newline[] = "\\012";
    for (char *at = path; (at = strstr(at, newline)); at++) {
        *at = '\n';
        memmove(at + 1, at + strlen(newline), strlen(at + strlen(newline)) + 1);
    }
    return path;
}

/* start-end rwxp offset major:minor inode path */
static struct zs_mapping parse_mapping(char *at)
{
    struct zs_mapping mapping = {0};
    mapping.start = take_number(&at, 16);
    mapping.end = take_number(&at, 16);
    mapping.readable = at[0] == 'r';
    mapping.writable = at[1] == 'w';
    mapping.executable = at[2] == 'x';
    mapping.shared = at[3] == 's';
    at += 4;
    mapping.offset = take_number(&at, 16);
    unsigned major = (unsigned)take_number(&at, 16), minor = (unsigned)take_number(&at, 16);
    mapping.device = makedev(major, minor);
    mapping.inode = take_number(&at, 10);
    mapping.path = unescape(at + strspn(at, " "));
    return mapping;
}

static int read_text(struct zs_memory *memory, struct zs_error *error)
{
    memory->text.count = 0;
    for (;;) {
        if (!zs_vec_reserve(&memory->text, READ_SIZE + 1))
            return zs_fail_memory(error);
        char *end = memory->text.items + memory->text.count;
        ssize_t got = pread(memory->maps_fd, end, READ_SIZE, (off_t)memory->text.count);
        if (got < 0)
            return zs_fail_errno(error, "cannot read the program's mappings");
        end[got] = '\0';
        if (got == 0)
            return ZS_OK;
        memory->text.count += (size_t)got;
    }
}

int zs_memory_refresh(struct zs_memory *memory, struct zs_error *error)
{
    memory->mappings.count = 0;
    ZS_TRY(read_text(memory, error));
    char *rest = NULL;
    for (char *line = strtok_r(memory->text.items, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        struct zs_mapping mapping = parse_mapping(line);
        /* The kernel hands over a page at a time, and may show a mapping again if it has grown. */
        while (memory->mappings.count > 0 &&
               memory->mappings.items[memory->mappings.count - 1].end > mapping.start)
            memory->mappings.count--;
        if (!zs_vec_push(&memory->mappings, mapping))
            return zs_fail_memory(error);
    }
    return ZS_OK;
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct zs_mapping *mapping = element;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct zs_mapping *zs_memory_mapping_at(const struct zs_memory *memory, uint64_t address)
{
    if (memory->mappings.count == 0)
        return NULL;
    return bsearch(&address, memory->mappings.items, memory->mappings.count,
                   sizeof *memory->mappings.items, compare_address);
}

bool zs_mapping_is_vdso(const struct zs_mapping *mapping)
{
    return strcmp(mapping->path, "[vdso]") == 0;
}
