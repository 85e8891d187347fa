#include "survey/machine.h"

#include <ctype.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/util.h"
#include "host/door.h"
#include "host/sysfs.h"

enum { MAX_CPUS = 8192, MAX_LIST_SIZE = 32768 };

static bool parse_cpu_list(const char *text, bool chosen[MAX_CPUS])
{
    for (;; text++) {
        char *end;
        text += strspn(text, " ");
        if (!isdigit((unsigned char)*text))
            return false;
        unsigned long first = strtoul(text, &end, 10), last = first;
        if (end[0] == '-' && isdigit((unsigned char)end[1]))
            last = strtoul(end + 1, &end, 10);
        if (first > last || last >= MAX_CPUS)
            return false;
        memset(chosen + first, true, last - first + 1);
        text = end + strspn(end, " ");
        if (*text != ',')
            return !*text;
    }
}

int zs_machine_list_cpus(const char *list, struct zs_numbers *cpus, struct zs_error *error)
{
    char text[MAX_LIST_SIZE];
    bool online[MAX_CPUS] = {0}, chosen[MAX_CPUS] = {0};
    if (!zs_sysfs_text(text, sizeof text, "/sys/devices/system/cpu/online") ||
        !parse_cpu_list(text, online))
        return zs_fail(error, ZS_ERR_SYSTEM, "cannot read /sys/devices/system/cpu/online");
    if (!parse_cpu_list(list ? list : text, chosen))
        return zs_fail(error, ZS_ERR_ARGUMENT, "'%s' is not a list of CPUs such as 0,2-3", list);
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (chosen[cpu] && !online[cpu])
            return zs_fail(error, ZS_ERR_ARGUMENT, "CPU %d is not online; these are: %s", cpu,
                           text);
        if (chosen[cpu] && !zs_vec_push(&cpus->all, cpu))
            return zs_fail_memory(error);
    }
    return ZS_OK;
}

struct zs_build_id zs_machine_kernel_build_id(void)
{
    char notes[4096];
    struct zs_build_id id = {0};
    ssize_t size = zs_door_read_file("/sys/kernel/notes", notes, sizeof notes);
    struct zs_scan in = {.at = (const uint8_t *)notes, .left = (size_t)ZS_MAX(size, 0)};
    while (in.left && !id.size) {
        uint32_t name_size = zs_scan_u32(&in);
        uint32_t value_size = zs_scan_u32(&in);
        uint32_t type = zs_scan_u32(&in);
        const uint8_t *name = zs_scan_take(&in, zs_align_up(name_size, 4), 1);
        const uint8_t *value = zs_scan_take(&in, zs_align_up(value_size, 4), 1);
        if (name && value && type == NT_GNU_BUILD_ID && name_size == sizeof ELF_NOTE_GNU &&
            memcmp(name, ELF_NOTE_GNU, name_size) == 0 && value_size <= sizeof id.bytes) {
            id.size = (uint8_t)value_size;
            memcpy(id.bytes, value, value_size);
        }
    }
    return id;
}

bool zs_machine_has_name(const char *hostname)
{
    struct utsname names;
    return uname(&names) == 0 && strcmp(hostname, names.nodename) == 0;
}

struct zs_image *zs_machine_open_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct zs_image *image = NULL;
    if (header)
        zs_image_open_memory(
            header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, &image, NULL);
    return image;
}

struct pmu_walk {
    struct zs_meta *meta;
    struct zs_meta_pmu *pmu;
    struct zs_error *error;
    int status;
};

static void add_capability(void *context, const char *name)
{
    struct pmu_walk *walk = context;
    char value[256];
    if (walk->status == ZS_OK &&
        zs_sysfs_text(value, sizeof value, ZS_SYSFS_PMUS "/%s/caps/%s", walk->pmu->name, name))
        walk->status = zs_meta_add_capability(walk->pmu, name, value, walk->error);
}

static void add_pmu(void *context, const char *name)
{
    struct pmu_walk *walk = context;
    int64_t type = zs_sysfs_number(-1, ZS_SYSFS_PMUS "/%s/type", name);
    if (walk->status != ZS_OK || type < 0 ||
        (walk->status = zs_meta_add_pmu(walk->meta, name, &walk->pmu, walk->error)) != ZS_OK)
        return;
    walk->pmu->type = (uint32_t)type;
    char path[sizeof ZS_SYSFS_PMUS + NAME_MAX + sizeof "//caps"];
    snprintf(path, sizeof path, ZS_SYSFS_PMUS "/%s/caps", name);
    zs_door_list(path, add_capability, walk);
}

static int add_own_command(struct zs_meta *meta, struct zs_error *error)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return ZS_OK;
    char *word = NULL;
    size_t capacity = 0;
    int status = ZS_OK;
    while (status == ZS_OK && getdelim(&word, &capacity, '\0', file) > 0)
        status = zs_meta_add_argument(meta, word, error);
    free(word);
    fclose(file);
    return status;
}

static int add_build_ids(struct zs_meta *meta, struct zs_error *error)
{
    struct zs_build_id id = zs_machine_kernel_build_id();
    if (id.size)
        ZS_TRY(zs_meta_add_binary(meta, ZS_PERF_KERNEL_NAME, &id, true, error));
    struct zs_image *vdso = zs_machine_open_vdso();
    int status =
        vdso ? zs_meta_add_binary(meta, "[vdso]", zs_image_build_id(vdso), false, error) : ZS_OK;
    zs_image_close(vdso);
    return status;
}

int zs_machine_describe(const struct zs_host *host, struct zs_meta *meta, struct zs_error *error)
{
    struct utsname names;
    if (uname(&names) < 0)
        return zs_fail_errno(error, "uname");
    struct zs_cpuid leaf = zs_door_cpuid(0, 0);
    const uint32_t vendor[] = {leaf.ebx, leaf.edx, leaf.ecx, 0};
    char cpuid[64];
    snprintf(cpuid, sizeof cpuid, "%s,%u,%u,%u", (const char *)vendor, host->cpu.family,
             host->cpu.model, host->cpu.stepping);
    const char *texts[ZS_META_TEXT_COUNT] = {
        [ZS_META_HOSTNAME] = names.nodename,
        [ZS_META_OS_RELEASE] = host->release,
        [ZS_META_TOOL_VERSION] = ("zenscope " ZS_VERSION_STRING),
        [ZS_META_ARCH] = names.machine,
        [ZS_META_CPU_NAME] = host->cpu.brand,
        [ZS_META_CPUID] = cpuid,
    };
    for (size_t i = 0; i < ZS_META_TEXT_COUNT; i++)
        ZS_TRY(zs_meta_set_text(&meta->texts[i], texts[i], error));
    meta->cpus_available = (uint32_t)get_nprocs_conf();
    meta->cpus_online = (uint32_t)get_nprocs();
    ZS_TRY(add_own_command(meta, error));
    ZS_TRY(add_build_ids(meta, error));
    struct pmu_walk walk = {.meta = meta, .error = error};
    zs_door_list(ZS_SYSFS_PMUS, add_pmu, &walk);
    return walk.status;
}
