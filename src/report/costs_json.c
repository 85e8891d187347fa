/* Reads back what `count --exact --format json` wrote. */
#include <json-c/json.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/costs.h"

enum { LARGEST_JSON = 128 << 20 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int refuse(const struct zs_costs *costs, const char *why, struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_FORMAT, "cannot compare %s: %s", costs->name, why);
    zs_error_advise(error, "write it with `zenscope count --exact --format json -o FILE`");
    return ZS_ERR_FORMAT;
}

static int parse_text(const struct zs_costs *costs, const char *text, size_t size,
                      json_object **root, struct zs_error *error)
{
    if (memchr(text, '\0', size))
        return refuse(costs, "it is UTF-16 or binary, not UTF-8 text", error);
    size_t start =
        strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) ? 0 : strlen(BYTE_ORDER_MARK);
    json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return zs_fail_memory(error);
    *root = json_tokener_parse_ex(tokener, text + start, (int)(size - start));
    enum json_tokener_error cause = json_tokener_get_error(tokener);
    size_t end = start + json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (cause == json_tokener_continue)
        return refuse(costs, "its JSON is cut short", error);
    if (!*root)
        return zs_fail(error, ZS_ERR_FORMAT, "%s is not valid JSON: %s at byte %zu", costs->name,
                       json_tokener_error_desc(cause), end);
    return text[end + strspn(text + end, " \t\r\n")]
               ? refuse(costs, "more text follows its JSON", error)
               : ZS_OK;
}

static int parse(const struct zs_costs *costs, int fd, json_object **root, struct zs_error *error)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return zs_fail_errno(error, "cannot read %s", costs->name);
    if (file.st_size > LARGEST_JSON)
        return zs_fail(error, ZS_ERR_LIMIT, "%s is past the limit of 128 MiB for JSON",
                       costs->name);
    char *text = calloc((size_t)file.st_size + 1, 1);
    if (!text)
        return zs_fail_memory(error);
    ssize_t size = pread(fd, text, (size_t)file.st_size, 0);
    int status = size < 0 ? zs_fail_errno(error, "cannot read %s", costs->name)
                          : parse_text(costs, text, (size_t)size, root, error);
    free(text);
    return status;
}

static json_object *member(json_object *object, const char *key, json_type type)
{
    json_object *found = json_object_object_get(object, key);
    return json_object_is_type(found, type) ? found : NULL;
}

static const char *text_of(json_object *object, const char *key)
{
    return json_object_get_string(member(object, key, json_type_string));
}

static size_t length_of(json_object *list)
{
    return list ? json_object_array_length(list) : 0;
}

static bool read_instructions(json_object *object, uint64_t *count)
{
    json_object *number = member(object, "instructions", json_type_int);
    *count = json_object_get_uint64(number);
    return number && json_object_get_int64(number) >= 0 && *count < INT64_MAX;
}

static void take_facts(struct zs_costs *costs, json_object *root, struct zs_notes *notes)
{
    costs->evidence = ZS_EVIDENCE_EXACT;
    costs->unit = "instructions";
    costs->scope = zs_costs_keep(costs, text_of(root, "function"));
    costs->cpu = zs_costs_keep(costs, text_of(member(root, "cpu", json_type_object), "brand"));
    costs->signal = json_object_get_int(member(root, "signal", json_type_int));
    json_object *exit_status = member(root, "exit_status", json_type_int);
    costs->exit_status = exit_status ? json_object_get_int(exit_status) : -1;
    json_object *modules = member(root, "modules", json_type_array);
    for (size_t i = 0; i < length_of(modules); i++) {
        json_object *module = json_object_array_get_idx(modules, i);
        zs_costs_add_module(costs, text_of(module, "module"), text_of(module, "build_id"));
    }
    costs->truncated = json_object_get_boolean(json_object_object_get(root, "truncated"));
    json_object *reasons = member(root, "reasons", json_type_array);
    if (costs->truncated)
        zs_note_incomplete(notes, "%s: %s", costs->name,
                           length_of(reasons) && json_object_array_get_idx(reasons, 0)
                               ? json_object_get_string(json_object_array_get_idx(reasons, 0))
                               : "it is truncated");
}

static int take_functions(struct zs_costs *costs, json_object *root, const struct zs_query *query,
                          struct zs_error *error)
{
    json_object *functions = member(root, "functions", json_type_array);
    uint64_t total, sum = 0;
    if (!functions || !read_instructions(root, &total))
        return refuse(costs, "it has no count of instructions for each function", error);
    for (size_t i = 0; i < length_of(functions) && sum <= total; i++) {
        json_object *entry = json_object_array_get_idx(functions, i);
        const char *name = text_of(entry, "function"), *module = text_of(entry, "module");
        uint64_t cost;
        if (!name || !module || !read_instructions(entry, &cost))
            return refuse(costs, "one of its functions lacks a name, a module or a count", error);
        sum += cost;
        if (query->module && !zs_module_matches(query->module, module, module))
            continue;
        zs_costs_add_function(costs, module, name, cost);
        costs->total += cost;
    }
    if (sum != total)
        return refuse(costs, "its functions do not add up to its total", error);
    if (query->module && !costs->total)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "no module in %s is named '%s'", costs->name,
                       query->module);
    return ZS_OK;
}

static int take(struct zs_costs *costs, json_object *root, const struct zs_query *query,
                struct zs_error *error)
{
    const char *evidence = text_of(root, "evidence");
    if (!evidence || strcmp(evidence, "exact") != 0)
        return refuse(costs, evidence ? "its counts are not exact" : "zenscope did not write it",
                      error);
    take_facts(costs, root, query->notes);
    bool other_function = query->function && strcmp(query->function, costs->scope) != 0;
    if (other_function || query->sources.count || query->last || query->thread != ZS_ALL_THREADS) {
        zs_error_set(
            error, ZS_ERR_ARGUMENT,
            "%s holds only totals, so --function, --source, --thread and --last cannot apply",
            costs->name);
        zs_error_advise(error, "give --function to `zenscope count`, or compare traces");
        return ZS_ERR_ARGUMENT;
    }
    return take_functions(costs, root, query, error);
}

int zs_costs_load_json(struct zs_costs *costs, const struct zs_query *query, struct zs_error *error)
{
    json_object *root = NULL;
    int status = parse(costs, query->inputs->fd, &root, error);
    if (status == ZS_OK)
        status = take(costs, root, query, error);
    json_object_put(root);
    return status;
}
