#include "survey/backfill.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/map.h"
#include "base/util.h"
#include "host/door.h"
#include "host/sysfs.h"
#include "process/locate.h"
#include "process/threads.h"
#include "survey/machine.h"

#define KERNEL_HALF UINT64_C(0xffff800000000000)
#define KERNEL_ANCHOR "_text"

enum { MAX_FIXED_SIZE = 64, MAX_TRAILER_SIZE = 48, ANCHOR_WITHIN_LINES = 4096 };

static int emit(const struct zs_backfill *backfill, struct perf_event_header header,
                const void *fixed, size_t fixed_size, const char *text, struct zs_error *error)
{
    uint8_t bytes[sizeof header + MAX_FIXED_SIZE + PATH_MAX + MAX_TRAILER_SIZE] = {0};
    size_t size = sizeof header + fixed_size;
    memcpy(bytes + sizeof header, fixed, fixed_size);
    if (text) {
        snprintf((char *)bytes + size, PATH_MAX, "%s", text);
        size += zs_align_up(strlen((char *)bytes + size) + 1, sizeof(uint64_t));
    }
    header.size = (uint16_t)(size + zs_record_trailer_size(backfill->attr));
    memcpy(bytes, &header, sizeof header);
    struct zs_record record = zs_record_at(bytes);
    return backfill->emit(backfill->context, &record, error);
}

static int emit_mapping(const struct zs_backfill *backfill, uint16_t mode,
                        const struct zs_mmap_record *mapping, struct zs_error *error)
{
    struct {
        uint32_t pid, tid;
        uint64_t address, size, offset;
        union {
            struct {
                uint8_t id_size, spare[3], id[20];
            };
            struct {
                uint64_t device, inode, generation;
            };
        };
        uint32_t protection, flags;
    } fixed = {mapping->pid,        mapping->pid,    mapping->address,
               mapping->size,       mapping->offset, .protection = PROT_READ | PROT_EXEC,
               .flags = MAP_PRIVATE};
    _Static_assert(sizeof fixed == MAX_FIXED_SIZE, "the layout is the kernel's");
    fixed.id_size = ZS_MIN(mapping->build_id.size, (uint8_t)sizeof fixed.id);
    memcpy(fixed.id, mapping->build_id.bytes, fixed.id_size);
    struct perf_event_header header = {PERF_RECORD_MMAP2, mode, 0};
    if (fixed.id_size)
        header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    else
        fixed.inode = mapping->inode;
    return emit(backfill, header, &fixed, sizeof fixed, mapping->path, error);
}

int zs_backfill_loss(const struct zs_backfill *backfill, uint64_t id, uint64_t count,
                     struct zs_error *error)
{
    const uint64_t fixed[] = {id, count};
    return emit(backfill, (struct perf_event_header){.type = PERF_RECORD_LOST}, fixed, sizeof fixed,
                NULL, error);
}

/* 0 if this user may not know. It is among the first symbols, and reading all of them is slow. */
static uint64_t kernel_anchor_address(void)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];
    uint64_t found = 0;
    for (int i = 0; file && i < ANCHOR_WITHIN_LINES && fgets(line, sizeof line, file); i++) {
        char *end;
        uint64_t address = strtoull(line, &end, 16);
        if (strcmp(end, " T " KERNEL_ANCHOR "\n") == 0) {
            found = address;
            break;
        }
    }
    if (file)
        fclose(file);
    return found;
}

int zs_backfill_kernel(const struct zs_backfill *backfill, struct zs_error *error)
{
    struct zs_mmap_record mapping = {.pid = UINT32_MAX,
                                     .offset = kernel_anchor_address(),
                                     .build_id = zs_machine_kernel_build_id(),
                                     .path = ZS_PERF_KERNEL_NAME KERNEL_ANCHOR};
    /* It reaches to the top, to take in code that the kernel makes later. */
    mapping.address = mapping.offset ? mapping.offset : KERNEL_HALF;
    mapping.size = UINT64_MAX - mapping.address;
    int status = emit_mapping(backfill, PERF_RECORD_MISC_KERNEL, &mapping, error);

    FILE *file = fopen("/proc/modules", "re");
    char line[4096], name[64], path[sizeof name + 2];
    while (file && status == ZS_OK && fgets(line, sizeof line, file)) {
        mapping = (struct zs_mmap_record){.pid = UINT32_MAX, .path = path};
        if (sscanf(line, "%63s %" SCNu64 " %*s %*s %*s %" SCNx64, name, &mapping.size,
                   &mapping.address) != 3 ||
            !mapping.address)
            continue;
        snprintf(path, sizeof path, "[%s]", name);
        status = emit_mapping(backfill, PERF_RECORD_MISC_KERNEL, &mapping, error);
    }
    if (file)
        fclose(file);
    return status;
}

/* Of the file that is mapped, which may have been replaced, or lie in another mount namespace. */
static struct zs_build_id mapped_build_id(pid_t tid, const struct zs_mapping *file)
{
    char path[PATH_MAX];
    struct stat status;
    struct zs_build_id id = {0};
    struct zs_image *image = NULL;
    if (zs_mapping_locate(tid, file, path, &status) && zs_image_open(path, &image, NULL) == ZS_OK)
        id = *zs_image_build_id(image);
    zs_image_close(image);
    return id;
}

struct process_walk {
    const struct zs_backfill *backfill;
    struct zs_error *error;
    int status;
    /* Most processes map the same few libraries, and the rings are filling meanwhile. */
    struct zs_map id_of_file;
    ZS_VEC(struct zs_build_id) ids;
};

static struct zs_build_id find_build_id(struct process_walk *walk, pid_t tid,
                                        const struct zs_mapping *file)
{
    uint64_t *known =
        zs_map_insert(&walk->id_of_file, file->inode ^ file->device * UINT64_C(0x9e3779b97f4a7c15));
    if (known && *known)
        return walk->ids.items[*known - 1];
    struct zs_build_id id = mapped_build_id(tid, file);
    if (known && id.size && zs_vec_push(&walk->ids, id))
        *known = walk->ids.count;
    return id;
}

static int emit_mappings(struct process_walk *walk, pid_t pid, pid_t tid, bool *any)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/maps", (int)tid);
    /* Opening its memory too would take the right to trace it, which sampling does not. */
    struct zs_memory memory = {.mem_fd = -1, .maps_fd = open(path, O_RDONLY | O_CLOEXEC)};
    size_t count = zs_memory_refresh(&memory, NULL) == ZS_OK ? memory.mappings.count : 0;
    *any = count;
    int status = ZS_OK;
    for (size_t i = 0; i < count && status == ZS_OK; i++) {
        const struct zs_mapping *found = &memory.mappings.items[i];
        if (!found->executable)
            continue;
        struct zs_mapping origin;
        if (zs_mapping_find_origin(&memory, tid, found, &origin))
            found = &origin;
        struct zs_mmap_record mapping = {.pid = (uint32_t)pid,
                                         .tid = (uint32_t)tid,
                                         .address = found->start,
                                         .size = found->end - found->start,
                                         .offset = found->offset,
                                         .inode = found->inode,
                                         .path = *found->path ? found->path : "//anon"};
        if (*found->path == '/')
            mapping.build_id = find_build_id(walk, tid, found);
        status = emit_mapping(walk->backfill, PERF_RECORD_MISC_USER, &mapping, walk->error);
    }
    zs_memory_close(&memory);
    return status;
}

static int emit_name(const struct zs_backfill *backfill, pid_t pid, pid_t tid,
                     struct zs_error *error)
{
    char name[64];
    const int32_t ids[] = {pid, tid};
    if (!zs_sysfs_text(name, sizeof name, "/proc/%d/task/%d/comm", (int)pid, (int)tid))
        return ZS_OK;
    return emit(backfill, (struct perf_event_header){.type = PERF_RECORD_COMM}, ids, sizeof ids,
                name, error);
}

static int emit_process(struct process_walk *walk, pid_t pid)
{
    struct zs_tids threads = {0};
    zs_tids_list(pid, &threads, NULL);
    int status = emit_name(walk->backfill, pid, pid, walk->error);
    zs_vec_each (tid, &threads.ids)
        if (status == ZS_OK && *tid != pid)
            status = emit_name(walk->backfill, pid, *tid, walk->error);
    /* A first thread that has ended before the others shows no mappings. */
    bool found = false;
    zs_vec_each (tid, &threads.ids)
        if (status == ZS_OK && !found)
            status = emit_mappings(walk, pid, *tid, &found);
    zs_vec_free(&threads.ids);
    return status;
}

static void visit_process(void *context, const char *name)
{
    struct process_walk *walk = context;
    long pid = strtol(name, NULL, 10);
    if (pid > 0 && walk->status == ZS_OK)
        walk->status = emit_process(walk, (pid_t)pid);
}

int zs_backfill_process(const struct zs_backfill *backfill, pid_t pid, struct zs_error *error)
{
    struct process_walk walk = {.backfill = backfill, .error = error};
    if (pid == -1)
        zs_door_list("/proc", visit_process, &walk);
    else
        walk.status = emit_process(&walk, pid);
    zs_map_free(&walk.id_of_file);
    zs_vec_free(&walk.ids);
    return walk.status;
}
