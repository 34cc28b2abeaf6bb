// From an engine's contents to a program: parse the graph, plan it and hand it to a back end, once for each
// device or target.
#include <stdio.h>
#include <string.h>

#include "base/budget.h"
#include "base/pages.h"
#include "engine/contents.h"
#include "engine/needs.h"
#include "graph/text_form.h"

enum {
    SLACK_SHARE = 5 // a frugal engine's arena may exceed what is live by one part in this many
};

typedef struct preparation {
    hone_engine *engine;
    const hone_placement *placement;
    bool reuse;
    char done[HONE_MAX_PLANS + 1][HONE_TARGET_SIZE]; // the targets prepared so far
    int done_count;
} preparation;

static void forget_plan(hone_instance *instance) {
    if (instance->plan)
        hone_plan_free(instance->plan);
    if (instance->graph)
        hone_graph_free(instance->graph);
    instance->plan = NULL;
    instance->graph = NULL;
}

void hone_instance_release(hone_instance *instance) {
    if (instance->program)
        instance->device.backend->release(instance->program);
    forget_plan(instance);
    hone_device_close(&instance->device);
    *instance = (hone_instance){0};
}

static hone_bytes saved_plan(const preparation *work, const char *target) {
    if (!work->reuse)
        return (hone_bytes){0};
    const hone_saved_plan *saved = hone_contents_plan(&work->engine->contents, target);
    if (saved)
        return saved->bytes;
    hone_log(&work->placement->settings.listener, HONE_LOG_INFO,
             "the engine holds no plan for %s, so it is planned again", target);
    return (hone_bytes){0};
}

static hone_status *plan_for(const hone_engine *engine, hone_target target, hone_instance *instance) {
    const hone_contents *contents = &engine->contents;
    const hone_plan_options options = {.target = target, .precision = engine->precision};
    forget_plan(instance);
    HONE_TRY(hone_graph_parse(contents->graph, contents->weights, &instance->graph), "the engine's graph");
    return hone_plan_create(instance->graph, &options, &instance->plan);
}

// Branches that run side by side cannot share memory. A frugal engine runs them in turn if that costs much.
static hone_status *plan(const hone_engine *engine, hone_instance *instance) {
    const hone_target wide = instance->device.info.planning;
    if (wide.lanes == 1 || !hone_settings_find(engine->contents.settings, "frugal"))
        return plan_for(engine, wide, instance);
    hone_target serial = wide;
    serial.lanes = 1;
    HONE_CHECK(plan_for(engine, serial, instance));
    const size_t allowed = instance->plan->live_bytes + instance->plan->live_bytes / SLACK_SHARE;
    HONE_CHECK(plan_for(engine, wide, instance));
    return instance->plan->arena_bytes <= allowed ? NULL : plan_for(engine, serial, instance);
}

static hone_status *compile(const preparation *work, const hone_backend_settings *settings,
                            hone_instance *instance) {
    const hone_open_device *device = &instance->device;
    hone_bytes saved = saved_plan(work, device->info.target);

    HONE_CHECK(hone_needs_announce(work->engine, device, &settings->listener));
    if (saved.size == 0 && device->info.imitated >> work->engine->precision & 1)
        hone_log(&settings->listener, HONE_LOG_WARNING,
                 "the kernels for %s have no %s arithmetic, so fp16 is likely to be faster and more exact",
                 device->info.target, hone_precision_name(work->engine->precision));
    hone_progress(&settings->listener, "planning", 0, 1);
    HONE_CHECK(plan(work->engine, instance));
    hone_log(&settings->listener, HONE_LOG_DETAIL,
             "activations take %zu KiB on %s, and at most %zu KiB are live at once",
             instance->plan->arena_bytes >> 10, device->info.target, instance->plan->live_bytes >> 10);
    hone_progress(&settings->listener, "planning", 1, 1);
    HONE_CHECK(hone_budget_require(0, "planning"));
    return device->backend->prepare(device->device, instance->plan, saved, settings, &instance->program,
                                    &instance->info);
}

// What the engine lacks comes before what the machine lacks to make up for that.
static hone_status *explain_missing_plan(const preparation *work, const char *target, hone_status *failure) {
    const hone_contents *contents = &work->engine->contents;
    if (!work->reuse || hone_status_code(failure) != HONE_UNAVAILABLE || hone_contents_plan(contents, target))
        return failure;
    char held[HONE_MAX_PLANS * HONE_TARGET_SIZE + 1] = "none";
    for (int i = 0, used = 0; i < contents->plan_count; i++)
        used += snprintf(held + used, sizeof held - used, i ? ",%s" : "%s", contents->plans[i].target);
    return hone_annotate(failure,
                         "the engine holds no plan for %s (it has %s); 'hone build ENGINE --target %s' adds "
                         "one on any machine that has NVRTC",
                         target, held, target);
}

// Finds or adds the target's place among the plans. NULL when all are taken.
static hone_saved_plan *plan_slot(hone_contents *contents, const char *target) {
    const hone_saved_plan *found = hone_contents_plan(contents, target);
    if (!found && contents->plan_count == HONE_MAX_PLANS)
        return NULL;
    hone_saved_plan *slot = &contents->plans[found ? found - contents->plans : contents->plan_count++];
    snprintf(slot->target, sizeof slot->target, "%s", target);
    return slot;
}

static hone_status *too_many_plans(void) {
    return hone_error(HONE_UNSUPPORTED, "an engine holds at most %d plans", HONE_MAX_PLANS);
}

// Of an instance that will not run, only what it would save is kept.
static hone_status *keep_plan(hone_engine *engine, const hone_instance *instance) {
    hone_saved_plan *slot = plan_slot(&engine->contents, instance->device.info.target);
    if (!slot)
        return too_many_plans();
    hone_text text = {0};
    hone_status *failure = instance->device.backend->save(instance->program, &text);
    if (!failure)
        failure = hone_text_status(&text);
    if (!failure) {
        char *copy = hone_arena_string(&engine->arena, text.data ? text.data : "", text.size);
        slot->bytes = (hone_bytes){copy, text.size};
        failure = copy ? NULL : hone_out_of_memory();
    }
    hone_text_release(&text);
    return failure;
}

// The engine keeps the first instance that can run, or else the first of all, to describe itself by.
// The one that it does not keep is left in `instance`.
static hone_status *adopt(hone_engine *engine, hone_instance *instance) {
    hone_instance *kept = &engine->instance;
    if (!kept->program || (instance->device.info.present && !kept->device.info.present)) {
        hone_instance earlier = *kept;
        *kept = *instance;
        *instance = earlier;
    }
    return instance->program ? keep_plan(engine, instance) : NULL;
}

// Then the option `family` is meant for that, and not for a CPU beside it.
static bool has_gpu_target(const hone_placement *placement) {
    const hone_backend *cpu = hone_device_cpu().backend;
    bool found = placement->device.backend && placement->device.backend != cpu;
    for (int i = 0; i < placement->target_count; i++)
        found = found || strcmp(placement->targets[i], cpu->name) != 0;
    return found;
}

// A GPU's saved plan is of use only to the family that made it, so the engine remembers one that was asked
// for.
static hone_status *open_device(const preparation *work, hone_device_choice choice,
                                hone_backend_settings *settings, hone_open_device *device) {
    HONE_CHECK(hone_device_open(choice, settings, device));
    if (device->backend == hone_device_cpu().backend)
        return NULL;
    char key[HONE_TARGET_SIZE + sizeof "family "];
    snprintf(key, sizeof key, "family %s", device->info.target);
    const char *family = hone_settings_find(work->engine->contents.settings, key);
    if (settings->family || !family)
        return hone_engine_note(work->engine, key, settings->family);
    choice = (hone_device_choice){.backend = device->backend, .ordinal = device->ordinal};
    hone_device_close(device);
    settings->family = family;
    return hone_device_open(choice, settings, device);
}

// `target` is NULL for the device itself. `*backend` is set once a device is open.
static hone_status *prepare_on(preparation *work, hone_device_choice choice, const char *target,
                               const hone_backend **backend) {
    hone_backend_settings settings = work->placement->settings;
    settings.target = target;
    if (choice.backend == hone_device_cpu().backend && has_gpu_target(work->placement))
        settings.family = NULL;
    hone_instance instance = {0};
    hone_status *failure = open_device(work, choice, &settings, &instance.device);
    *backend = instance.device.backend;
    settings.ordinal = instance.device.ordinal;

    if (!failure)
        failure =
            explain_missing_plan(work, instance.device.info.target, compile(work, &settings, &instance));
    if (!failure)
        failure = hone_needs_record(work->engine, &instance);
    if (!failure) {
        snprintf(work->done[work->done_count++], HONE_TARGET_SIZE, "%s", instance.device.info.target);
        failure = adopt(work->engine, &instance);
    }
    hone_instance_release(&instance);
    return failure;
}

// A GPU that hone chose by itself may turn out to lack something, such as a compiler for a plan that the
// engine does not hold. The CPU then does the job.
static hone_status *prepare_device(preparation *work) {
    const hone_placement *placement = work->placement;
    const hone_backend *backend = NULL;
    hone_status *failure = prepare_on(work, placement->device, NULL, &backend);
    if (hone_status_code(failure) != HONE_UNAVAILABLE || placement->device.backend || !backend ||
        backend == hone_device_cpu().backend)
        return failure;
    hone_log(&placement->settings.listener, HONE_LOG_WARNING, "%s is not usable: %s", backend->name,
             hone_status_message(failure));
    hone_status_free(failure);
    return prepare_on(work, hone_device_cpu(), NULL, &backend);
}

static hone_status *prepare_target(preparation *work, const char *target) {
    for (int i = 0; i < work->done_count; i++)
        if (strcmp(work->done[i], target) == 0)
            return NULL;
    hone_device_choice choice = {0};
    HONE_CHECK(hone_target_backend(target, &choice.backend));
    if (choice.backend == work->placement->device.backend)
        choice.ordinal = work->placement->device.ordinal;
    return prepare_on(work, choice, target, &choice.backend);
}

static hone_status *put_own_plan_first(hone_engine *engine) {
    hone_saved_plan *plans = engine->contents.plans;
    hone_saved_plan *slot = plan_slot(&engine->contents, engine->instance.device.info.target);
    if (!slot)
        return too_many_plans();
    hone_saved_plan own = *slot;
    memmove(plans + 1, plans, (size_t)(slot - plans) * sizeof *plans);
    plans[0] = own;
    return NULL;
}

static hone_status *read_precision(hone_engine *engine) {
    const char *name = hone_settings_find(engine->contents.settings, "precision");
    if (name && !hone_precision_find(name, &engine->precision))
        return hone_error(HONE_UNSUPPORTED, "the engine has precision '%s', which needs a newer hone", name);
    return NULL;
}

hone_status *hone_engine_prepare(hone_engine *engine, const hone_placement *placement, bool reuse) {
    preparation work = {.engine = engine, .placement = placement, .reuse = reuse};
    HONE_CHECK(read_precision(engine));
    if (placement->device.backend || placement->target_count == 0)
        HONE_CHECK(prepare_device(&work));
    for (int i = 0; i < placement->target_count; i++)
        HONE_CHECK(prepare_target(&work, placement->targets[i]));
    HONE_CHECK(put_own_plan_first(engine));
    hone_pages_drop(engine->mapping);

    const hone_graph *graph = engine->instance.graph;
    HONE_CHECK(hone_ports_create(&engine->arena, graph->inputs, graph->input_count, &engine->inputs));
    return hone_ports_create(&engine->arena, graph->outputs, graph->output_count, &engine->outputs);
}
