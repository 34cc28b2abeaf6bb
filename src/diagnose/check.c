// Each sample runs three times: through the engine itself, whose outputs are judged; through its open twin,
// whose layers can be read afterwards; and through the reference.
#include "diagnose/check.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "build/cache.h"
#include "engine/contents.h"
#include "graph/element.h"
#include "graph/text_form.h"

static bool has_narrow_floats(const hone_engine *engine, hone_type type) {
    for (const hone_node *node = engine->instance.graph->first; node; node = node->next)
        if (hone_storage_type(engine->precision, node->outputs[0]) == type)
            return true;
    return false;
}

// Above what sound engines of deep networks show.
static double default_tolerance(const hone_engine *engine) {
    for (const hone_node *node = engine->instance.graph->first; node; node = node->next)
        if (node->op == HONE_OP_Quantize || node->op == HONE_OP_Dequantize)
            return 0.35;
    if (has_narrow_floats(engine, HONE_BF16))
        return 0.2;
    return has_narrow_floats(engine, HONE_F16) || engine->precision == HONE_PRECISION_TF32 ? 0.03 : 0.001;
}

static hone_status *prepare_open(hone_check *check, const hone_backend_settings *given, hone_text *saved) {
    const hone_engine *engine = check->engine;
    hone_instance *open = &check->open->instance;
    open->device = engine->instance.device;
    const hone_backend_settings settings = {.ordinal = open->device.ordinal,
                                            .family = given->family,
                                            .threads = given->threads,
                                            .dense = given->dense,
                                            .cache_folder = given->cache_folder};
    const hone_plan_options planning = {.target = open->device.info.planning,
                                        .precision = engine->precision,
                                        .guard_bytes = HONE_BUFFER_ALIGNMENT,
                                        .writes_all = true};
    HONE_CHECK(open->device.backend->save(engine->instance.program, saved));
    HONE_CHECK(hone_text_status(saved));
    HONE_CHECK(hone_graph_parse(engine->contents.graph, engine->contents.weights, &open->graph));
    HONE_CHECK(hone_plan_create(open->graph, &planning, &open->plan));
    hone_bytes kept = {0};
    HONE_CHECK(hone_engine_keep_text(check->open, saved, &kept));
    return open->device.backend->prepare(open->device.device, open->plan, kept, &settings, &open->program,
                                         &open->info);
}

static hone_status *open_up(hone_check *check, const hone_backend_settings *settings) {
    HONE_CHECK(hone_engine_create(&check->open));
    hone_text saved = {0};
    hone_status *failure = prepare_open(check, settings, &saved);
    hone_text_release(&saved);
    HONE_CHECK(failure);
    hone_engine *open = check->open;
    const hone_graph *graph = open->instance.graph;
    HONE_CHECK(hone_ports_create(&open->arena, graph->inputs, graph->input_count, &open->inputs));
    HONE_CHECK(hone_ports_create(&open->arena, graph->outputs, graph->output_count, &open->outputs));
    return hone_context_create(open, &check->open_context);
}

static hone_status *watch_reference(hone_check *check, hone_graph *graph, int threads) {
    hone_check_summary *summary = &check->summary;
    if (graph->output_count != summary->output_count)
        return hone_error(HONE_INVALID_ARGUMENT, "the reference has %d outputs, and the engine has %d",
                          graph->output_count, summary->output_count);
    HONE_CHECK(hone_check_find_layers(check, graph));
    const char **names =
        HONE_NEW_ARRAY(&check->arena, const char *, summary->output_count + summary->layer_count);
    if (!names)
        return hone_out_of_memory();
    for (int i = 0; i < summary->output_count; i++)
        names[i] = graph->outputs[i]->name;
    for (int i = 0; i < summary->layer_count; i++)
        names[summary->output_count + i] = check->layers[i].value->name;
    const hone_placement cpu = {.device = hone_device_cpu(), .settings.threads = threads};
    return hone_observer_create(graph, names, summary->output_count + summary->layer_count, &cpu,
                                &check->reference);
}

static hone_status *find_kind(const char *path, bool *is_engine) {
    hone_bytes file = {0};
    HONE_CHECK(hone_file_map(path, &file));
    *is_engine = hone_is_engine_file(file);
    hone_file_unmap(&file);
    return NULL;
}

static hone_status *start_reference(hone_check *check, const char *model, const char *given, int threads) {
    const char *path = given ? given : model;
    check->summary.reference = path ? hone_arena_format(&check->arena, "%s in FP32 on the CPU", path)
                                    : "the engine's own graph and weights in FP32 on the CPU";
    if (!check->summary.reference)
        return hone_out_of_memory();
    hone_graph *graph = NULL;
    hone_status *failure = hone_check_read_reference(check->engine, path, given != NULL, &graph);
    if (!failure)
        failure = watch_reference(check, graph, threads);
    if (graph)
        hone_graph_free(graph);
    return failure ? hone_annotate(failure, "the reference") : NULL;
}

static hone_status *start(hone_check *check, const char *path, hone_options options,
                          hone_check_settings settings) {
    bool is_engine = false;
    HONE_CHECK(find_kind(path, &is_engine));
    if (is_engine)
        options.samples = (hone_samples){0};
    HONE_CHECK(hone_engine_open(path, &options, &check->engine));
    HONE_CHECK(hone_context_create(check->engine, &check->context));
    check->summary.tolerance = settings.tolerance > 0 ? settings.tolerance : default_tolerance(check->engine);
    check->summary.output_count = hone_engine_output_count(check->engine);
    check->outputs = HONE_NEW_ARRAY(&check->arena, hone_watched_output, check->summary.output_count);
    if (!check->outputs)
        return hone_out_of_memory();
    hone_backend_settings *backend = &options.placement.settings;
    HONE_CHECK(hone_cache_folder(&options, &check->arena, &backend->cache_folder));
    HONE_CHECK(open_up(check, backend));
    HONE_CHECK(start_reference(check, is_engine ? NULL : path, settings.reference, backend->threads));
    return hone_check_judge(check);
}

hone_status *hone_check_create(const char *path, const hone_options *options,
                               const hone_check_settings *settings, hone_check **out) {
    if (out)
        *out = NULL;
    HONE_REQUIRE(path && out);
    if (settings && settings->size < sizeof *settings)
        return hone_error(HONE_INVALID_ARGUMENT, "the settings' size must be sizeof(hone_check_settings)");
    if (settings && !(settings->tolerance >= 0 && isfinite(settings->tolerance)))
        return hone_error(HONE_INVALID_ARGUMENT, "the tolerance is %g, but must be a number above 0",
                          settings->tolerance);
    hone_check *check = hone_allocate(1, sizeof *check);
    if (!check)
        return hone_out_of_memory();
    hone_status *failure = start(check, path, *hone_options_or_defaults(options),
                                 settings ? *settings : (hone_check_settings){0});
    if (failure)
        hone_check_free(check);
    else
        *out = check;
    return failure;
}

// The twin only borrows the engine's device.
static void free_open(hone_engine *open) {
    if (!open)
        return;
    if (open->instance.program)
        open->instance.device.backend->release(open->instance.program);
    open->instance.program = NULL;
    open->instance.device = (hone_open_device){0};
    hone_engine_free(open);
}

void hone_check_free(hone_check *check) {
    if (!check)
        return;
    hone_observer_free(check->reference);
    hone_context_free(check->open_context);
    free_open(check->open);
    hone_context_free(check->context);
    hone_engine_free(check->engine);
    hone_arena_release(&check->verdicts);
    hone_arena_release(&check->arena);
    hone_free(check);
}

const hone_engine *hone_check_engine(const hone_check *check) {
    return check ? check->engine : NULL;
}

const hone_check_summary *hone_check_result(const hone_check *check) {
    return check ? &check->summary : NULL;
}

const hone_checked_output *hone_check_output(const hone_check *check, int index) {
    return check && index >= 0 && index < check->summary.output_count ? &check->outputs[index].result : NULL;
}

const hone_checked_layer *hone_check_layer(const hone_check *check, int index) {
    return check && index >= 0 && index < check->summary.layer_count ? &check->layers[index].result : NULL;
}
