/* The simulated machine: its profile, CPUID, privileges and files. */
#include <cpuid.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "base/vec.h"
#include "host/sysfs.h"
#include "sim/internal.h"

static const struct profile {
    const char *name;
    enum zs_generation generation;
    uint32_t family, model, ibs_caps;
    unsigned counters;
} profiles[] = {
    {"zen5", ZS_CPU_ZEN5, 0x1A, 0x44, 0x81BFF, 6}, {"zen2", ZS_CPU_ZEN2, 0x17, 0x60, 0x3FF, 6},
    {"zen3", ZS_CPU_ZEN3, 0x19, 0x01, 0x3FF, 6},   {"zen4", ZS_CPU_ZEN4, 0x19, 0x11, 0xBFF, 6},
    {"zen6", ZS_CPU_ZEN6, 0x1A, 0x50, 0x9FBFF, 6}, {"skylake", ZS_CPU_SKYLAKE, 6, 0x5E, 0, 4},
    {"icelake", ZS_CPU_ICELAKE, 6, 0x6A, 0, 8},    {"goldencove", ZS_CPU_GOLDENCOVE, 6, 0x8F, 0, 8},
};

struct file {
    char *path, *text;
};

static struct sim_machine machine;
static char *machine_words;
static ZS_VEC(struct file) files;
static const struct sim_pmu *pmus[16];
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int sim_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void sim_unlock(const int *held)
{
    (void)held;
    pthread_mutex_unlock(&lock);
}

void sim_register(const struct sim_pmu *pmu)
{
    size_t at = 0;
    while (pmus[at])
        at++;
    for (; at > 0 && pmus[at - 1]->priority < pmu->priority; at--)
        pmus[at] = pmus[at - 1];
    pmus[at] = pmu;
}

const struct sim_pmu *const *sim_pmus(void)
{
    return pmus;
}

/* What follows "name=", "1" for the bare name, or NULL. */
static const char *option_text(const char *name)
{
    const char *found = NULL;
    size_t length = strlen(name);
    for (const char *word = machine_words; *word; word += strspn(word, ", ")) {
        size_t name_length = strcspn(word, ", =");
        if (name_length == length && memcmp(word, name, length) == 0)
            found = word[length] == '=' ? word + length + 1 : "1";
        word += strcspn(word, ", ");
    }
    return found;
}

int64_t sim_option(const char *name, int64_t otherwise)
{
    sim_machine();
    const char *text = option_text(name);
    return text ? strtoll(text, NULL, 0) : otherwise;
}

static struct file *find_file(const char *path)
{
    zs_vec_each (file, &files)
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}

static void remove_file(struct file *file)
{
    free(file->path);
    free(file->text);
    *file = files.items[--files.count];
}

void sim_file(const char *text, const char *path, ...)
{
    sim_machine();
    struct file file = {0};
    va_list arguments;
    va_start(arguments, path);
    if (vasprintf(&file.path, path, arguments) < 0)
        abort();
    va_end(arguments);
    struct file *old = find_file(file.path);
    if (old)
        remove_file(old);
    if (!text)
        free(file.path);
    else if (asprintf(&file.text, "%s\n", text) < 0 || !zs_vec_push(&files, file))
        abort();
}

static void number_file(int64_t number, const char *path)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)number);
    sim_file(text, "%s", path);
}

static void add_core_pmu_files(void)
{
    static const char *const common[][2] = {
        {"type", "4"},
        {"rdpmc", "1"},
        {"format/umask", "config:8-15"},
        {"format/edge", "config:18"},
        {"format/inv", "config:23"},
        {"format/cmask", "config:24-31"},
        {"events/instructions", "event=0xc0"},
    };
    static const char *const by_vendor[][3] = {
        {"format/event", "config:0-7", "config:0-7,32-35"},
        {"events/cpu-cycles", "event=0x3c", "event=0x76"},
        {"events/branch-instructions", "event=0xc4", "event=0xc2"},
        {"events/branch-misses", "event=0xc5", "event=0xc3"},
    };
    for (size_t i = 0; i < ZS_COUNT(common); i++)
        sim_file(common[i][1], ZS_SYSFS_PMUS "/cpu/%s", common[i][0]);
    for (size_t i = 0; i < ZS_COUNT(by_vendor); i++)
        sim_file(by_vendor[i][1 + machine.amd], ZS_SYSFS_PMUS "/cpu/%s", by_vendor[i][0]);
    if (machine.branch_depth)
        number_file(machine.branch_depth, ZS_SYSFS_PMUS "/cpu/caps/branches");
    if (machine.has_brs)
        sim_file("event=0xc4", ZS_SYSFS_PMUS "/cpu/events/branch-brs");
}

static void add_files(void)
{
    char release[32];
    snprintf(release, sizeof release, "%d.%d.0-sim", machine.kernel / 1000, machine.kernel % 1000);
    sim_file(release, ZS_SYSCTL_KERNEL "/osrelease");
    number_file(machine.paranoid, ZS_SYSCTL_KERNEL "/perf_event_paranoid");
    number_file(machine.watchdog, ZS_SYSCTL_KERNEL "/nmi_watchdog");
    number_file(sim_option("rate", 100000), ZS_SYSCTL_KERNEL "/perf_event_max_sample_rate");
    number_file(sim_option("mlock", 516), ZS_SYSCTL_KERNEL "/perf_event_mlock_kb");
    sim_file(sim_option("userns", 0) ? "0 1000 1" : "0 0 4294967295", "/proc/self/uid_map");
    sim_file("1", ZS_SYSFS_PMUS "/software/type");
    sim_file("5", ZS_SYSFS_PMUS "/breakpoint/type");
    if (machine.has_pmu)
        add_core_pmu_files();
}

static const struct profile *chosen_profile(void)
{
    for (size_t i = 1; i < ZS_COUNT(profiles); i++)
        if (option_text(profiles[i].name))
            return &profiles[i];
    return &profiles[0];
}

static bool silicon_has_lbr(void)
{
    return machine.amd && !machine.guest && machine.generation >= ZS_CPU_ZEN4;
}

static bool silicon_has_brs(void)
{
    return machine.generation == ZS_CPU_ZEN3 && !machine.guest && sim_option("brs", 1);
}

static void describe_machine(void)
{
    const struct profile *profile = chosen_profile();
    const char *release = option_text("kernel");
    char *minor;
    int major = (int)strtol(release ? release : "6.12", &minor, 10);
    bool capable = !sim_option("userns", 0);
    machine = (struct sim_machine){
        .generation = profile->generation,
        .amd = profile->family != 6,
        .family = (uint32_t)sim_option("family", profile->family),
        .model = (uint32_t)sim_option("model", profile->model),
        .counters = profile->counters,
        .guest = sim_option("guest", 0) || sim_option("nopmu", 0),
        .has_pmu = !sim_option("nopmu", 0),
        .watchdog = sim_option("watchdog", 0),
        .kernel = ZS_KERNEL(major, (int)strtol(minor + 1, NULL, 10)),
        .paranoid = (int)sim_option("paranoid", 2),
        .root = capable && sim_option("root", 0),
        .perfmon = capable && (sim_option("root", 0) || sim_option("perfmon", 0)),
    };
    machine.has_ibs = machine.amd && !machine.guest;
    machine.ibs_caps = machine.has_ibs ? (uint32_t)sim_option("ibs_caps", profile->ibs_caps) : 0;
    machine.has_lbr = silicon_has_lbr() && machine.kernel >= ZS_KERNEL(6, 1);
    machine.has_brs = silicon_has_brs() && machine.kernel >= ZS_KERNEL(5, 19);
    machine.has_freeze = silicon_has_lbr() && sim_option("freeze", 1);
    if (machine.has_lbr || machine.has_brs)
        machine.branch_depth = (unsigned)sim_option("depth", 16);
    else if (!machine.amd && !machine.guest)
        machine.branch_depth = 32;
}

void sim_boot(const char *words)
{
    SIM_LOCKED;
    sim_reset_events();
    sim_reset_rings();
    while (files.count)
        remove_file(files.items);
    free(machine_words);
    machine_words = strdup(words);
    describe_machine();
    add_files();
    for (const struct sim_pmu *const *pmu = pmus; *pmu; pmu++)
        if ((*pmu)->boot)
            (*pmu)->boot();
}

const struct sim_machine *sim_machine(void)
{
    if (!machine_words) {
        const char *words = getenv("ZS_SIM");
        sim_boot(words ? words : "");
    }
    return &machine;
}

static struct zs_cpuid vendor_leaf(void)
{
    uint32_t name[3];
    memcpy(name, machine.amd ? "AuthenticAMD" : "GenuineIntel", sizeof name);
    return (struct zs_cpuid){0x10, name[0], name[2], name[1]};
}

static struct zs_cpuid version_leaf(void)
{
    uint32_t base_family = ZS_MIN(machine.family, 0xFu);
    return (struct zs_cpuid){.eax = (machine.family - base_family) << 20 |
                                    machine.model >> 4 << 16 | base_family << 8 |
                                    (machine.model & 0xF) << 4,
                             .ecx = (uint32_t)machine.guest << 31};
}

static struct zs_cpuid perfmon_leaf(void)
{
    if (!machine.amd || machine.generation < ZS_CPU_ZEN4 || !machine.has_pmu)
        return (struct zs_cpuid){0};
    uint32_t depth = silicon_has_lbr() ? (uint32_t)sim_option("depth", 16) : 0;
    return (struct zs_cpuid){.eax = 1u | silicon_has_lbr() << 1 | machine.has_freeze << 2,
                             .ebx = machine.counters | depth << 4};
}

struct zs_cpuid zs_door_cpuid(uint32_t leaf, uint32_t subleaf)
{
    static const char brand[48] = "Simulated processor";
    struct zs_cpuid result = {0};
    sim_machine();
    switch (leaf) {
    case 0:
        return vendor_leaf();
    case 1:
        return version_leaf();
    case 0x80000001:
        return (struct zs_cpuid){.ecx = (uint32_t)machine.has_ibs << 10};
    case 0x80000002 ... 0x80000004:
        memcpy(&result, brand + (leaf - 0x80000002) * sizeof result, sizeof result);
        return result;
    case 0x80000008:
        return (struct zs_cpuid){.eax = 48 << 8 | 48, .ebx = (uint32_t)silicon_has_brs() << 31};
    case 0x8000001B:
        return (struct zs_cpuid){.eax = machine.ibs_caps};
    case 0x80000022:
        return perfmon_leaf();
    default:
        __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
        return result;
    }
}

uint64_t zs_door_capabilities(void)
{
    if (sim_option("root", 0))
        return UINT64_MAX;
    return sim_option("perfmon", 0) ? UINT64_C(1) << CAP_PERFMON : 0;
}

int zs_door_seccomp_mode(void)
{
    return sim_option("seccomp", 0) ? 2 : 0;
}

/* The part of `file` below `directory`, or NULL. */
static const char *below(const char *file, const char *directory)
{
    size_t length = strlen(directory);
    return strncmp(file, directory, length) == 0 && file[length] == '/' ? file + length + 1 : NULL;
}

ssize_t zs_door_read_file(const char *path, char *buffer, size_t size)
{
    sim_machine();
    const struct file *found = find_file(path);
    if (found) {
        size_t length = ZS_MIN(size, strlen(found->text));
        memcpy(buffer, found->text, length);
        return (ssize_t)length;
    }
    zs_vec_each (file, &files)
        if (below(file->path, path))
            return sim_fail(EISDIR);
    if (below(path, ZS_SYSFS_PMUS) || below(path, ZS_SYSCTL_KERNEL))
        return sim_fail(ENOENT);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t length = read(fd, buffer, size);
    close(fd);
    return length;
}

int zs_door_list(const char *path, void (*visit)(void *context, const char *name), void *context)
{
    sim_machine();
    char last[NAME_MAX + 1] = "";
    for (;;) {
        char next[NAME_MAX + 1] = "", name[NAME_MAX + 1];
        zs_vec_each (file, &files) {
            const char *rest = below(file->path, path);
            if (!rest)
                continue;
            snprintf(name, sizeof name, "%.*s", (int)strcspn(rest, "/"), rest);
            if (strcmp(name, last) > 0 && (!next[0] || strcmp(name, next) < 0))
                memcpy(next, name, sizeof next);
        }
        if (!next[0])
            return last[0] ? 0 : sim_fail(ENOENT);
        visit(context, next);
        memcpy(last, next, sizeof last);
    }
}
