#include "trace/facts_put.h"

#include "base/util.h"
#include "host/cpu.h"
#include "host/door.h"
#include "trace/format.h"

static void put_cpu(struct zs_bytes *out)
{
    enum { LEAF_VENDOR = 0, LEAF_SIGNATURE = 1 };
    struct zs_cpu cpu;
    zs_cpu_detect(&cpu);
    struct zs_cpuid vendor = zs_door_cpuid(LEAF_VENDOR, 0);
    const uint32_t name[] = {vendor.ebx, vendor.edx, vendor.ecx, 0};
    zs_bytes_put_string(out, (const char *)name);
    zs_bytes_put_string(out, cpu.brand);
    zs_bytes_put_number(out, zs_door_cpuid(LEAF_SIGNATURE, 0).eax);
}

void zs_facts_put_begin(struct zs_bytes *out, const char *function, bool memory,
                        uint64_t ring_bytes, char *const *command)
{
    size_t count = 0;
    while (command && command[count])
        count++;
    zs_bytes_put_string(out, function ? function : "");
    zs_bytes_put_number(out, memory);
    zs_bytes_put_number(out, ring_bytes);
    put_cpu(out);
    zs_bytes_put_number(out, count);
    for (size_t i = 0; i < count; i++)
        zs_bytes_put_string(out, command[i]);
}

void zs_facts_put_module(struct zs_bytes *out, const struct zs_trace_module *module)
{
    size_t start = zs_fact_open(out, ZS_FACT_MODULE);
    zs_bytes_put_string(out, module->path);
    zs_bytes_put_number(out, module->bias);
    zs_bytes_put_number(out, module->build_id.size);
    zs_bytes_put(out, module->build_id.bytes, module->build_id.size);
    zs_bytes_put_number(out, module->build_id.of_content);
    zs_bytes_put_number(out, module->space);
    zs_fact_close(out, start);
}

void zs_facts_put_thread(struct zs_bytes *out, const struct zs_trace_thread *thread)
{
    size_t start = zs_fact_open(out, ZS_FACT_THREAD);
    zs_bytes_put_number(out, (uint32_t)thread->pid);
    zs_bytes_put_number(out, (uint32_t)thread->tid);
    zs_bytes_put_number(out, thread->stack_pointer);
    zs_bytes_put_number(out, thread->heap_start);
    zs_fact_close(out, start);
}

void zs_facts_put_symbol(struct zs_bytes *out, uint32_t module, const struct zs_symbol *symbol)
{
    size_t start = zs_fact_open(out, ZS_FACT_SYMBOL);
    zs_bytes_put_number(out, module);
    zs_bytes_put_number(out, symbol->address);
    zs_bytes_put_number(out, symbol->size);
    zs_bytes_put_number(out, symbol->is_ifunc);
    zs_bytes_put_string(out, symbol->name);
    zs_bytes_put_number(out, symbol->is_local);
    zs_bytes_put_number(out, symbol->since);
    zs_fact_close(out, start);
}

void zs_facts_put_reason(struct zs_bytes *out, const char *name, const char *text)
{
    size_t start = zs_fact_open(out, ZS_FACT_REASON);
    zs_bytes_put_string(out, name);
    zs_bytes_put_string(out, text);
    zs_fact_close(out, start);
}

void zs_facts_put_crash(struct zs_bytes *out, const struct zs_trace_crash *crash)
{
    size_t start = zs_fact_open(out, crash->is_handled ? ZS_FACT_FAULT : ZS_FACT_CRASH);
    zs_bytes_put_number(out, crash->thread);
    zs_bytes_put_number(out, crash->module);
    zs_bytes_put_number(out, (uint32_t)crash->signal);
    zs_bytes_put_number(out, (uint32_t)crash->code);
    zs_bytes_put_number(out, crash->has_fault_address);
    zs_bytes_put_number(out, crash->fault_address);
    zs_bytes_put_number(out, crash->has_registers);
    zs_bytes_put_number(out, crash->rip);
    zs_bytes_put_number(out, crash->rflags);
    for (size_t i = 0; i < ZS_COUNT(crash->gprs); i++)
        zs_bytes_put_number(out, crash->gprs[i]);
    zs_bytes_put_number(out, crash->bias);
    zs_fact_close(out, start);
}

void zs_facts_put_thread_name(struct zs_bytes *out, uint32_t thread, const char *name,
                              uint64_t stack_pointer)
{
    size_t start = zs_fact_open(out, ZS_FACT_THREAD_NAME);
    zs_bytes_put_number(out, thread);
    zs_bytes_put_string(out, name);
    zs_bytes_put_number(out, stack_pointer);
    zs_fact_close(out, start);
}

void zs_facts_put_annotation(struct zs_bytes *out, const struct zs_annotation *annotation)
{
    size_t start = zs_fact_open(out, ZS_FACT_ANNOTATION), count = ZS_COUNT(annotation->values);
    while (count > 0 && annotation->values[count - 1] == 0)
        count--;
    zs_bytes_put_number(out, annotation->kind);
    zs_bytes_put_string(out, annotation->text ? annotation->text : "");
    for (size_t i = 0; i < count; i++)
        zs_bytes_put_number(out, annotation->values[i]);
    zs_fact_close(out, start);
}
