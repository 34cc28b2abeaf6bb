// What is stored depends on what is fused, and that depends on the types. So the probe plans as a GPU would,
// but with buffers of f32 that share no memory, and reads them all after each run.
#include "build/probe.h"

#include <math.h>

#include "base/number.h"
#include "engine/contents.h"
#include "graph/text_form.h"

enum {
    FLOATS_A_READ = 1 << 16
};

static hone_status *prepare(hone_graph *graph, const hone_layer_choice *choices, const hone_options *options,
                            hone_engine *engine) {
    hone_instance *instance = &engine->instance;
    const hone_backend_settings settings = {.threads = options->placement.settings.threads};
    HONE_CHECK(hone_engine_keep_graph(engine, graph));
    HONE_CHECK(hone_graph_parse(engine->contents.graph, engine->contents.weights, &instance->graph));
    HONE_CHECK(hone_layers_apply(graph, choices, instance->graph));
    HONE_CHECK(hone_device_open(hone_device_cpu(), &settings, &instance->device));

    hone_plan_options planning = {.target = instance->device.info.planning,
                                  .precision = options->precision,
                                  .guard_bytes = HONE_BUFFER_ALIGNMENT};
    planning.target.narrowest = HONE_F16;
    HONE_CHECK(hone_plan_create_wide(instance->graph, &planning, &instance->plan));
    HONE_CHECK(instance->device.backend->prepare(instance->device.device, instance->plan, (hone_bytes){0},
                                                 &settings, &instance->program, &instance->info));
    const hone_graph *copy = instance->graph;
    HONE_CHECK(hone_ports_create(&engine->arena, copy->inputs, copy->input_count, &engine->inputs));
    return hone_ports_create(&engine->arena, copy->outputs, copy->output_count, &engine->outputs);
}

// Infinities are left out: a wider type would not change them.
static float largest_finite(const float *numbers, int64_t count, float largest) {
    for (int64_t i = 0; i < count; i++) {
        float size = fabsf(numbers[i]);
        largest = size > largest && size < INFINITY ? size : largest;
    }
    return largest;
}

// Raises the peak to the largest number that the store holds of the part.
static hone_status *measure_part(const hone_context *context, const hone_store *store, const hone_part *part,
                                 hone_peak *peak) {
    const hone_image *image = &store->target;
    int64_t begin = hone_max(part->first - store->first, 0);
    int64_t end = hone_min(part->first + part->count - store->first, image->channels);
    if (begin >= end)
        return NULL;
    const int64_t *symbols = hone_context_symbols(context);
    int64_t pixels = hone_expr_evaluate(image->batch, symbols, NULL) *
                     hone_expr_evaluate(image->height, symbols, NULL) *
                     hone_expr_evaluate(image->width, symbols, NULL);
    int64_t at_once = hone_divide_up(FLOATS_A_READ, image->pitch);
    size_t pixel_bytes = (size_t)image->pitch * sizeof(float);
    float *numbers = hone_allocate((size_t)at_once, pixel_bytes);
    hone_status *failure = numbers ? NULL : hone_out_of_memory();
    for (int64_t first = 0; numbers && !failure && first < pixels; first += at_once) {
        int64_t count = hone_min(at_once, pixels - first);
        failure = hone_context_read_arena(context, image->buffer->offset + (size_t)first * pixel_bytes,
                                          (size_t)count * pixel_bytes, numbers);
        for (int64_t pixel = 0; pixel < count; pixel++)
            peak->largest = largest_finite(numbers + pixel * image->pitch + image->offset + begin,
                                           end - begin, peak->largest);
    }
    hone_free(numbers);
    return failure;
}

static hone_status *measure_step(const hone_context *context, const hone_result *result,
                                 hone_precision precision, hone_peak *peaks) {
    for (int i = 0; i < result->part_count; i++) {
        const hone_part *part = &result->parts[i];
        if (!result->store_count || hone_storage_type(precision, part->value) != HONE_F16)
            continue;
        hone_peak *peak = &peaks[part->value->id];
        peak->value = part->value;
        for (int k = 0; k < result->store_count; k++)
            HONE_CHECK(measure_part(context, &result->stores[k], part, peak));
    }
    return NULL;
}

static hone_status *run_samples(const hone_probe *probe, const hone_options *options, hone_context *context) {
    const hone_listener *listener = &options->placement.settings.listener;
    const hone_samples *samples = &options->samples;
    const hone_plan *plan = probe->engine->instance.plan;
    hone_progress(listener, "running samples", 0, samples->count);
    for (int i = 0; i < samples->count; i++) {
        hone_arena arena = {0};
        hone_tensor *outputs = NULL;
        hone_status *failure = hone_sample_run(&samples->items[i], probe->engine, context, &arena, &outputs);
        hone_arena_release(&arena);
        HONE_CHECK(failure);
        for (int id = 0; id < plan->step_count; id++)
            HONE_CHECK(measure_step(context, &plan->steps[id]->result, options->precision, probe->peaks));
        hone_progress(listener, "running samples", i + 1, samples->count);
    }
    return NULL;
}

hone_status *hone_probe_run(hone_graph *graph, const hone_layer_choice *choices, const hone_options *options,
                            hone_probe *out) {
    *out = (hone_probe){0};
    HONE_CHECK(hone_engine_create(&out->engine));
    HONE_CHECK(prepare(graph, choices, options, out->engine));
    out->peak_count = out->engine->instance.graph->value_count;
    out->peaks = HONE_NEW_ARRAY(&out->engine->arena, hone_peak, out->peak_count);
    if (!out->peaks)
        return hone_out_of_memory();
    hone_context *context = NULL;
    HONE_CHECK(hone_context_create(out->engine, &context));
    hone_status *failure = run_samples(out, options, context);
    hone_context_free(context);
    return failure;
}

void hone_probe_release(hone_probe *probe) {
    hone_engine_free(probe->engine);
    *probe = (hone_probe){0};
}
