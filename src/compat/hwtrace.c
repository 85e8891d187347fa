#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sized.h"
#include "base/util.h"
#include "base/vec.h"
#include "code/disasm.h"
#include "code/insn.h"
#include "compat/trace.h"
#include "process/memory.h"

struct region {
    char *name;
    uint64_t base;
    size_t length;
    asmtest_trace_t *trace;
};

/* The interface passes no handle, so this is the one that it implies. */
static struct {
    pthread_mutex_t lock;
    struct zs_tracer_options options;
    struct zs_tracer *tracer;
    pid_t pid; /* that made the tracer */
    ZS_VEC(struct region) regions;
    struct region capture; /* as registered when it began; its name is NULL between captures */
    pid_t capturing_tid;
} implied = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int probe(asmtest_trace_backend_t backend, struct zs_error *error)
{
    switch (backend) {
    case ASMTEST_HWTRACE_SINGLESTEP:
        return ZS_OK;
    case ASMTEST_HWTRACE_AMD_LBR:
        return zs_backend_available(ZS_BACKEND_LBR, error);
    case ASMTEST_HWTRACE_INTEL_PT:
    case ASMTEST_HWTRACE_CORESIGHT:
        zs_error_set(error, ZS_ERR_UNAVAILABLE, "zenscope has no backend for %s",
                     backend == ASMTEST_HWTRACE_INTEL_PT ? "Intel PT" : "CoreSight");
        zs_error_advise(error, "use ASMTEST_HWTRACE_SINGLESTEP, which is exact and fast");
        return ZS_ERR_UNAVAILABLE;
    default:
        return zs_fail(error, ZS_ERR_ARGUMENT, "there is no backend %d", (int)backend);
    }
}

int asmtest_hwtrace_available(asmtest_trace_backend_t backend)
{
    return probe(backend, NULL) == ZS_OK;
}

void asmtest_hwtrace_skip_reason(asmtest_trace_backend_t backend, char *buffer, size_t size)
{
    struct zs_error error = {.message = "available"};
    probe(backend, &error);
    if (buffer)
        snprintf(buffer, size, "%s%s%s", error.message, *error.remedy ? "; " : "", error.remedy);
}

static bool is_lbr_best(void)
{
    struct zs_tracer *tracer = NULL;
    struct zs_tracer_options options = {.size = sizeof options, .policy = ZS_POLICY_BEST};
    if (asmtest_hwtrace_available(ASMTEST_HWTRACE_AMD_LBR))
        zs_tracer_new(&options, &tracer, NULL);
    bool is_best = zs_tracer_backend(tracer) == ZS_BACKEND_LBR;
    zs_tracer_delete(tracer);
    return is_best;
}

size_t asmtest_hwtrace_resolve(asmtest_hwtrace_policy_t policy, asmtest_trace_backend_t *backends,
                               size_t capacity)
{
    size_t count = 0;
    if (!backends || capacity == 0)
        return 0;
    if (policy != ASMTEST_HWTRACE_CEILING_FREE && is_lbr_best())
        backends[count++] = ASMTEST_HWTRACE_AMD_LBR;
    if (count < capacity)
        backends[count++] = ASMTEST_HWTRACE_SINGLESTEP;
    return count;
}

int asmtest_hwtrace_auto(asmtest_hwtrace_policy_t policy)
{
    asmtest_trace_backend_t best;
    return asmtest_hwtrace_resolve(policy, &best, 1) ? (int)best : ASMTEST_HW_EUNAVAIL;
}

/* These functions are called with the lock held. */
static void forget_everything(void)
{
    if (implied.capture.name)
        implied.capture.trace->truncated = true;
    implied.capture.name = NULL;
    zs_tracer_delete(implied.tracer);
    implied.tracer = NULL;
    zs_vec_each (region, &implied.regions)
        free(region->name);
    zs_vec_free(&implied.regions);
}

static int start_over(const asmtest_hwtrace_options_t *given)
{
    if (implied.capture.name && implied.pid == getpid())
        return ZS_ERR_STATE;
    struct zs_tracer *tracer;
    struct zs_tracer_options options = {
        .size = sizeof options,
        .backend = given->backend == ASMTEST_HWTRACE_AMD_LBR ? ZS_BACKEND_LBR : ZS_BACKEND_AUTO,
        .policy = ZS_POLICY_CEILING_FREE,
        .data_size = given->data_size,
        .lbr_period = (uint64_t)ZS_MAX(given->lbr_period, 0),
        .snapshot = given->snapshot ? ZS_SNAPSHOT_ONLY : ZS_SNAPSHOT_AUTO,
        .branch_filter = given->branch_filter};
    ZS_TRY(zs_tracer_new(&options, &tracer, NULL));
    forget_everything();
    implied.options = options;
    implied.tracer = tracer;
    implied.pid = getpid();
    return ZS_OK;
}

static struct region *find_region(const char *name)
{
    zs_vec_each (region, &implied.regions)
        if (name && strcmp(region->name, name) == 0)
            return region;
    return NULL;
}

static int add_region(const char *name, void *base, size_t length, asmtest_trace_t *trace)
{
    if (!implied.tracer)
        return ZS_ERR_STATE;
    if (!trace)
        return ZS_ERR_ARGUMENT;
    ZS_TRY(zs_tracer_add_region(implied.tracer, name, base, length, NULL));
    struct region *region = find_region(name);
    if (!region) {
        char *copy = zs_vec_reserve(&implied.regions, 1) ? strdup(name) : NULL;
        if (!copy)
            return ZS_ERR_MEMORY;
        region = &implied.regions.items[implied.regions.count++];
        region->name = copy;
    }
    *region = (struct region){region->name, (uintptr_t)base, length, trace};
    return ZS_OK;
}

/* Test runners fork for each test, often after the regions have been registered. */
static int adopt_after_fork(void)
{
    struct zs_tracer *tracer;
    ZS_TRY(zs_tracer_new(&implied.options, &tracer, NULL));
    zs_tracer_delete(implied.tracer);
    implied.tracer = tracer;
    implied.pid = getpid();
    zs_vec_each (region, &implied.regions)
        ZS_TRY(
            zs_tracer_add_region(tracer, region->name, (void *)region->base, region->length, NULL));
    return ZS_OK;
}

static int begin_capture(const struct region *region)
{
    if (!region)
        return ZS_ERR_NOT_FOUND;
    if (implied.capture.name)
        return ZS_ERR_STATE;
    if (implied.pid != getpid())
        ZS_TRY(adopt_after_fork());
    implied.capturing_tid = gettid();
    ZS_TRY(zs_tracer_begin(implied.tracer, region->name, NULL));
    implied.capture = *region;
    return ZS_OK;
}

static void end_capture(void)
{
    struct zs_trace *captured = NULL;
    if (zs_tracer_end(implied.tracer, &captured, NULL) == ZS_OK)
        zs_compat_fill(implied.capture.trace, captured);
    else
        implied.capture.trace->truncated = true;
    zs_trace_delete(captured);
    implied.capture.name = NULL;
}

/* The code is read as a debugger would, since it may have been unmapped by now. */
static int disassemble(const struct region *region, FILE *text)
{
    struct zs_memory memory;
    int status = zs_memory_open(&memory, getpid(), NULL);
    const asmtest_trace_t *trace = region->trace;
    for (size_t i = 0; status == ZS_OK && i < trace->insns_len; i++) {
        uint8_t bytes[ZS_INSN_MAX_LENGTH];
        char line[ZS_DISASM_SIZE];
        size_t size = zs_memory_read(&memory, region->base + trace->insns[i], bytes, sizeof bytes);
        zs_disasm(bytes, size, trace->insns[i], line);
        fprintf(text, "%6" PRIx64 ":\t%s\n", trace->insns[i], line);
    }
    if (trace->truncated)
        fprintf(text, "; truncated: %zu instructions listed, %" PRIu64 " counted\n",
                trace->insns_len, trace->insns_total);
    zs_memory_close(&memory);
    return status;
}

int asmtest_hwtrace_init(const asmtest_hwtrace_options_t *options)
{
    asmtest_hwtrace_options_t known;
    if (options && options->struct_size == 0)
        known = *options;
    else if (!options || zs_sized_read(&known, sizeof known, options, NULL) != ZS_OK)
        return ASMTEST_HW_EINVAL;
    int status = probe(known.backend, NULL);
    pthread_mutex_lock(&implied.lock);
    if (status == ZS_OK)
        status = start_over(&known);
    pthread_mutex_unlock(&implied.lock);
    return zs_compat_status(status);
}

void asmtest_hwtrace_shutdown(void)
{
    pthread_mutex_lock(&implied.lock);
    forget_everything();
    pthread_mutex_unlock(&implied.lock);
}

int asmtest_hwtrace_register_region(const char *name, void *base, size_t length,
                                    asmtest_trace_t *trace)
{
    pthread_mutex_lock(&implied.lock);
    int status = add_region(name, base, length, trace);
    pthread_mutex_unlock(&implied.lock);
    return zs_compat_status(status);
}

int asmtest_hwtrace_try_begin(const char *name)
{
    pthread_mutex_lock(&implied.lock);
    int status = begin_capture(find_region(name));
    pthread_mutex_unlock(&implied.lock);
    return zs_compat_status(status);
}

void asmtest_hwtrace_begin(const char *name)
{
    pthread_mutex_lock(&implied.lock);
    const struct region *region = find_region(name);
    if (begin_capture(region) != ZS_OK && region)
        region->trace->truncated = true;
    pthread_mutex_unlock(&implied.lock);
}

void asmtest_hwtrace_end(const char *name)
{
    pthread_mutex_lock(&implied.lock);
    if (implied.capture.name && (!name || strcmp(name, implied.capture.name) == 0))
        end_capture();
    pthread_mutex_unlock(&implied.lock);
}

int asmtest_hwtrace_arm_tid(void)
{
    pthread_mutex_lock(&implied.lock);
    int tid = implied.capture.name ? implied.capturing_tid : -1;
    pthread_mutex_unlock(&implied.lock);
    return tid;
}

int asmtest_hwtrace_render(const char *name, char *buffer, size_t size)
{
    char *whole = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&whole, &length);
    if (!text)
        return ASMTEST_HW_EFULL;
    pthread_mutex_lock(&implied.lock);
    const struct region *region = find_region(name);
    int status = region ? disassemble(region, text) : ZS_ERR_NOT_FOUND;
    pthread_mutex_unlock(&implied.lock);
    if (fclose(text) != 0 || length > INT_MAX)
        status = ZS_ERR_LIMIT;
    int written = snprintf(buffer, buffer ? size : 0, "%s", status == ZS_OK ? whole : "");
    free(whole);
    return status == ZS_OK ? written : zs_compat_status(status);
}

int asmtest_hwtrace_exec_alloc(const void *bytes, size_t length, void **base, size_t *mapped_length)
{
    if (!bytes || length == 0 || !base)
        return ASMTEST_HW_EINVAL;
    void *code = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        return ASMTEST_HW_EFULL;
    memcpy(code, bytes, length);
    if (mprotect(code, length, PROT_READ | PROT_EXEC) != 0) {
        munmap(code, length);
        return ASMTEST_HW_EPERM;
    }
    *base = code;
    if (mapped_length)
        *mapped_length = length;
    return ASMTEST_HW_OK;
}

void asmtest_hwtrace_exec_free(void *base, size_t length)
{
    if (base)
        munmap(base, length);
}
