// Each target has a setting such as `needs sm_87`, whose value is the bytes of the weights and of a context.
#include "engine/needs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/file.h"
#include "engine/contents.h"
#include "hone/needs.h"

#define SWEPT_BYTES ((size_t)256 << 20)

typedef struct line {
    char text[64];
} line;

static line key_for(const char *target) {
    line key;
    snprintf(key.text, sizeof key.text, "needs %s", target);
    return key;
}

static bool read_needs(hone_bytes settings, const char *target, size_t *weight_bytes, size_t *context_bytes) {
    const char *value = hone_settings_find(settings, key_for(target).text);
    char *end = NULL;
    *weight_bytes = value ? strtoull(value, &end, 10) : 0;
    *context_bytes = value ? strtoull(end, &end, 10) : 0;
    return value && *end == '\0';
}

hone_status *hone_needs_record(hone_engine *engine, const hone_instance *instance) {
    const line own = key_for(instance->device.info.target);
    line needs;
    snprintf(needs.text, sizeof needs.text, "%zu %zu", instance->info.weight_bytes,
             instance->info.arena_bytes);
    return hone_engine_note(engine, own.text, needs.text);
}

static size_t mebibytes(size_t bytes) {
    return (bytes >> 20) + (bytes % (1 << 20) > 0);
}

// The host grants more than it has, and kills the process later. A GPU with memory of its own refuses.
static size_t available_to(const hone_open_device *device) {
    const bool on_host = device->info.shares_memory || device->backend == hone_device_cpu().backend;
    return on_host ? hone_memory_available(true) : SIZE_MAX;
}

hone_status *hone_needs_announce(const hone_engine *engine, const hone_open_device *device,
                                 const hone_listener *listener) {
    size_t weight_bytes;
    size_t context_bytes;
    if (!device->info.present ||
        !read_needs(engine->contents.settings, device->info.target, &weight_bytes, &context_bytes))
        return NULL;
    char needs[128];
    snprintf(needs, sizeof needs, "the engine needs %zu MiB for its weights and %zu MiB for each context",
             mebibytes(weight_bytes), mebibytes(context_bytes));
    hone_log(listener, HONE_LOG_DETAIL, "%s", needs);

    const size_t available = available_to(device);
    if (weight_bytes <= available)
        return NULL;
    return hone_error(HONE_OUT_OF_MEMORY, "%s, and this machine has %zu MiB free", needs, available >> 20);
}

// Under a budget the activations live in a file, but the kernels touch up to SWEPT_BYTES of them between two
// drops of its pages.
static hone_status *check_budget(const hone_instance *instance) {
    if (instance->device.backend != hone_device_cpu().backend)
        return NULL;
    const size_t bytes = instance->info.arena_bytes;
    return hone_budget_require(bytes < SWEPT_BYTES ? bytes : SWEPT_BYTES, "running the samples");
}

hone_status *hone_needs_check_context(const hone_instance *instance) {
    HONE_CHECK(check_budget(instance));
    const size_t available = available_to(&instance->device);
    if (instance->info.arena_bytes <= available)
        return NULL;
    return hone_error(HONE_OUT_OF_MEMORY,
                      "a context needs %zu MiB for the largest shapes, and this machine has %zu MiB free",
                      mebibytes(instance->info.arena_bytes), available >> 20);
}

static hone_status *find_needs(hone_bytes file, const char *target, size_t *weight_bytes,
                               size_t *context_bytes) {
    hone_contents contents;
    HONE_CHECK(hone_contents_read(file, &contents));
    target = target ? target : contents.plan_count > 0 ? contents.plans[0].target : "any target";
    if (!read_needs(contents.settings, target, weight_bytes, context_bytes))
        return hone_error(HONE_UNAVAILABLE, "the engine does not say what it needs on %s; build it for that",
                          target);
    return NULL;
}

hone_status *hone_engine_file_needs(const char *path, const char *target, size_t *weight_bytes,
                                    size_t *context_bytes) {
    HONE_REQUIRE(path && weight_bytes && context_bytes);
    hone_bytes file;
    HONE_CHECK(hone_file_map(path, &file));
    hone_status *failure = find_needs(file, target, weight_bytes, context_bytes);
    hone_file_unmap(&file);
    return failure ? hone_annotate(failure, "%s", path) : NULL;
}
