// An observer is an engine that is never saved or tuned, whose outputs are the values to be watched.
#include "compress/observer.h"

#include "engine/contents.h"
#include "graph/text_form.h"
#include "passes/passes.h"

struct hone_observer {
    hone_engine *engine;
    hone_context *context;
    hone_arena run;       // what the last run made
    hone_tensor *tensors; // by output
    int *outputs;         // for each watched value, or NULL if the outputs themselves are watched
};

static hone_status *prepare_on(hone_device_choice choice, const hone_observer_settings *given,
                               hone_instance *instance) {
    const hone_backend_settings *wanted = &given->placement->settings;
    hone_backend_settings settings = {.threads = wanted->threads, .cache_folder = wanted->cache_folder};
    HONE_CHECK(hone_device_open(choice, &settings, &instance->device));
    settings.ordinal = instance->device.ordinal;

    hone_plan_options planning = {.target = instance->device.info.planning, .precision = given->precision};
    if (given->precision == HONE_PRECISION_FP32)
        planning.target.codes = 0;
    HONE_CHECK(hone_plan_create(instance->graph, &planning, &instance->plan));
    return instance->device.backend->prepare(instance->device.device, instance->plan, (hone_bytes){0},
                                             &settings, &instance->program, &instance->info);
}

// A GPU that nobody asked for may lack a compiler, and then the CPU does the job.
static hone_status *prepare(const hone_observer_settings *settings, hone_instance *instance) {
    hone_device_choice choice = settings->placement->device;
    hone_status *failure = prepare_on(choice, settings, instance);
    if (hone_status_code(failure) != HONE_UNAVAILABLE || choice.backend)
        return failure;
    hone_status_free(failure);
    hone_graph *graph = instance->graph;
    instance->graph = NULL;
    hone_instance_release(instance);
    instance->graph = graph;
    return prepare_on(hone_device_cpu(), settings, instance);
}

static hone_status *start(hone_observer *observer, const hone_observer_settings *settings) {
    hone_engine *engine = observer->engine;
    const hone_graph *graph = engine->instance.graph;
    HONE_CHECK(prepare(settings, &engine->instance));
    HONE_CHECK(hone_ports_create(&engine->arena, graph->inputs, graph->input_count, &engine->inputs));
    HONE_CHECK(hone_ports_create(&engine->arena, graph->outputs, graph->output_count, &engine->outputs));
    return hone_context_create(engine, &observer->context);
}

static hone_status *create_empty(hone_observer **out) {
    *out = hone_allocate(1, sizeof **out);
    if (!*out)
        return hone_out_of_memory();
    return hone_engine_create(&(*out)->engine);
}

static hone_status *finish(hone_status *failure, hone_observer **observer) {
    if (failure) {
        hone_observer_free(*observer);
        *observer = NULL;
    }
    return failure;
}

hone_status *hone_observer_adopt(hone_graph *graph, const hone_observer_settings *settings,
                                 hone_observer **out) {
    hone_status *failure = create_empty(out);
    if (failure) {
        hone_graph_free(graph);
        return finish(failure, out);
    }
    (*out)->engine->instance.graph = graph;
    return finish(start(*out, settings), out);
}

static hone_status *watch(hone_graph *graph, const char *name, int *output) {
    hone_value *value = hone_graph_find(graph, name);
    if (!value)
        return hone_error(HONE_INVALID_ARGUMENT, "the graph has no tensor '%s' to watch", name);
    for (*output = 0; *output < graph->output_count; ++*output)
        if (graph->outputs[*output] == value)
            return NULL;
    return hone_graph_add_output(graph, value);
}

static hone_status *copy_and_watch(hone_observer *observer, hone_graph *graph, const char *const *names,
                                   int count) {
    hone_engine *engine = observer->engine;
    HONE_CHECK(hone_engine_keep_graph(engine, graph));
    HONE_CHECK(hone_graph_parse(engine->contents.graph, engine->contents.weights, &engine->instance.graph));
    hone_graph *copy = engine->instance.graph;
    hone_graph_clear_outputs(copy);
    observer->outputs = HONE_NEW_ARRAY(&engine->arena, int, count);
    if (!observer->outputs)
        return hone_out_of_memory();
    for (int i = 0; i < count; i++)
        HONE_CHECK(watch(copy, names[i], &observer->outputs[i]));
    return hone_passes_run(copy);
}

hone_status *hone_observer_create(hone_graph *graph, const char *const *names, int count,
                                  const hone_placement *placement, hone_observer **out) {
    const hone_observer_settings settings = {.placement = placement, .precision = HONE_PRECISION_FP32};
    hone_status *failure = create_empty(out);
    if (!failure)
        failure = copy_and_watch(*out, graph, names, count);
    if (!failure)
        failure = start(*out, &settings);
    return finish(failure, out);
}

void hone_observer_free(hone_observer *observer) {
    if (!observer)
        return;
    hone_context_free(observer->context);
    hone_engine_free(observer->engine);
    hone_arena_release(&observer->run);
    hone_free(observer);
}

hone_status *hone_observer_run(hone_observer *observer, const hone_sample *sample) {
    hone_arena_release(&observer->run);
    HONE_CHECK(
        hone_sample_run(sample, observer->engine, observer->context, &observer->run, &observer->tensors));
    for (int i = 0; i < hone_engine_output_count(observer->engine); i++) {
        hone_tensor *tensor = &observer->tensors[i];
        if (tensor->type != HONE_F32)
            HONE_CHECK(hone_tensor_to_floats(tensor, &observer->run));
    }
    return NULL;
}

const hone_tensor *hone_observer_tensor(const hone_observer *observer, int index) {
    return &observer->tensors[observer->outputs ? observer->outputs[index] : index];
}

const hone_engine *hone_observer_engine(const hone_observer *observer) {
    return observer->engine;
}
