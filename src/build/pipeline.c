// From a path to an engine. An ONNX model is read, simplified and written out as an engine's contents; from
// there on, building and loading are the same.
#include <string.h>

#include "base/budget.h"
#include "base/file.h"
#include "build/cache.h"
#include "build/fragile.h"
#include "build/narrow.h"
#include "build/overflow.h"
#include "build/quantization.h"
#include "build/standard_form.h"
#include "compress/prune_layer.h"
#include "engine/contents.h"
#include "passes/passes.h"

// Building takes up to this many times the model's size, when nothing is dropped or kept in files.
enum {
    COPIES_OF_A_MODEL = 4
};

typedef enum request {
    BUILD,
    LOAD,
    OPEN,
} request;

// One call of the API.
typedef struct job {
    const char *path;
    const hone_bytes *bytes; // when set, these are the file, and the path only names them
    const hone_options *options;
    const hone_listener *listener;
    hone_arena arena;
    hone_placement placement; // with the cache folder worked out
    hone_read_options shapes;
    hone_text settings;
    hone_engine *engine;
    bool budgeted;
} job;

static hone_status *settle_types(job *work, hone_graph *graph) {
    const hone_options *options = work->options;
    hone_layer_choice *choices = NULL;
    HONE_CHECK(hone_layers_choose(graph, options->layer_rules, options->precision, &work->arena, &choices));
    if (options->precision == HONE_PRECISION_FP16 || hone_precision_is_8_bits(options->precision))
        hone_widen_fragile_layers(graph, work->listener, choices);
    if (hone_wants_quantizing(graph, options)) {
        const hone_model_origin origin = {work->path, &work->shapes};
        HONE_CHECK(hone_quantize_graph(graph, origin, options, &work->placement, choices));
    } else {
        HONE_CHECK(hone_expect_no_calibration(options));
        HONE_CHECK(hone_widen_overflows(graph, options, &work->arena, choices));
        HONE_CHECK(hone_layers_apply(graph, choices, graph));
    }
    return hone_narrow_weights(graph, options->precision);
}

static hone_status *force_sparsity(job *work, hone_graph *graph) {
    int count = 0;
    HONE_CHECK(hone_force_sparsity(graph, &count));
    const char *warning =
        hone_arena_format(&work->arena,
                          "THE RESULTS ARE WRONG: sparsity=force zeroed half of the weights of %d layers, "
                          "which is good only for "
                          "timing. For a model to use, run 'hone prune --pattern 2:4 --calib DIR'",
                          count);
    if (!warning)
        return hone_out_of_memory();
    return count > 0 ? hone_graph_set_property(graph, HONE_FORCED_SPARSITY, warning) : NULL;
}

static hone_status *simplify(job *work, hone_graph *graph) {
    hone_progress(work->listener, "simplifying", 0, 2);
    HONE_CHECK(hone_detect_attach(graph, &work->options->detect));
    HONE_CHECK(hone_budget_require(0, "reading the model"));
    bool exact = work->options->precision == HONE_PRECISION_FP32;
    HONE_CHECK(exact ? hone_passes_run_exact(graph) : hone_passes_run(graph));
    HONE_CHECK(hone_budget_require(0, "simplifying the model"));
    if (work->options->for_export)
        HONE_CHECK(hone_expect_standard_form(graph));
    if (work->options->force_sparsity)
        HONE_CHECK(force_sparsity(work, graph));
    hone_progress(work->listener, "simplifying", 1, 2);
    HONE_CHECK(settle_types(work, graph));
    HONE_CHECK(hone_port_types_apply(&work->options->port_types, graph));
    hone_precision precision = work->options->precision;
    bool wide = precision == HONE_PRECISION_MODEL || precision == HONE_PRECISION_FP32 ||
                precision == HONE_PRECISION_TF32;
    HONE_CHECK(hone_detect_take_frames(graph, &work->options->detect, !wide));
    work->engine->cold_weights =
        work->placement.target_count == 0 && hone_device_is_cpu(work->placement.device);
    work->engine->cold_folder = work->placement.settings.cache_folder;
    HONE_CHECK(hone_engine_keep_graph(work->engine, graph));
    HONE_CHECK(hone_engine_keep_text(work->engine, &work->settings, &work->engine->contents.settings));
    hone_progress(work->listener, "simplifying", 2, 2);
    return NULL;
}

static hone_status *build_model(job *work) {
    hone_graph *graph = NULL;
    HONE_CHECK(hone_engine_create(&work->engine));
    hone_progress(work->listener, "reading", 0, 1);
    HONE_CHECK(hone_onnx_read(work->path, &work->shapes, &graph));
    hone_progress(work->listener, "reading", 1, 1);
    hone_status *failure = simplify(work, graph);
    hone_graph_free(graph);
    if (!failure)
        failure = hone_engine_prepare(work->engine, &work->placement, false);
    return failure ? hone_annotate(failure, "%s", work->path) : NULL;
}

// Takes the mapping.
static hone_status *read_engine(job *work, hone_bytes *file) {
    HONE_CHECK(hone_engine_create(&work->engine));
    work->engine->mapping = *file;
    *file = (hone_bytes){0};
    return hone_contents_read(work->engine->mapping, &work->engine->contents);
}

static hone_status *load_engine(job *work, hone_bytes *file, bool reuse) {
    HONE_CHECK(read_engine(work, file));
    hone_engine *engine = work->engine;
    const hone_shape_options *shapes = &work->options->shapes;
    if (!reuse && (shapes->ranges || shapes->batch[HONE_SHAPE_MIN] > 0))
        return hone_error(HONE_INVALID_ARGUMENT,
                          "an engine's shapes are settled; for others, build it again from the ONNX model");
    HONE_CHECK(hone_options_check_settings(work->options, engine->contents.settings));
    HONE_CHECK(hone_engine_prepare(engine, &work->placement, reuse));
    return hone_shapes_for_engine(shapes, engine->inputs, hone_engine_input_count(engine));
}

static bool load_cached(job *work, const char *entry) {
    hone_bytes file = {0};
    hone_status *failure = hone_file_map(entry, &file);
    if (!failure)
        failure = read_engine(work, &file);
    int saved_plans = failure ? 0 : work->engine->contents.plan_count;
    if (!failure)
        failure = hone_engine_prepare(work->engine, &work->placement, true);
    hone_file_unmap(&file);
    if (!failure) {
        hone_cache_touch(entry);
        hone_log(work->listener, HONE_LOG_DETAIL, "loaded the cached engine %s", entry);
        // The entry may date from when the CPU stood in for a GPU that had no compiler.
        if (work->engine->contents.plan_count > saved_plans)
            hone_cache_store(work->engine, entry, work->options->cache_limit, work->listener);
        return true;
    }
    hone_log(work->listener, HONE_LOG_DETAIL, "no cached engine: %s", hone_status_message(failure));
    hone_status_free(failure);
    hone_engine_free(work->engine);
    work->engine = NULL;
    return false;
}

static hone_status *open_cached(job *work, const hone_device_info *device) {
    const hone_cache_key key = {.model = work->path,
                                .shapes = &work->shapes,
                                .settings = {work->settings.data, work->settings.size},
                                .backend = &work->placement.settings,
                                .device = device};
    const char *entry = NULL;
    HONE_CHECK(hone_cache_entry(&key, &work->arena, &entry));
    if (load_cached(work, entry))
        return NULL;
    HONE_CHECK(build_model(work));

    // A model that changed while it was read belongs under neither name.
    const char *entry_now = NULL;
    hone_status *failure = hone_cache_entry(&key, &work->arena, &entry_now);
    if (!failure && strcmp(entry, entry_now) == 0)
        hone_cache_store(work->engine, entry, work->options->cache_limit, work->listener);
    hone_status_free(failure);
    return NULL;
}

// The device is opened here to learn its name, and held so that opening it again to prepare costs little.
static hone_status *open_model(job *work) {
    hone_backend_settings silent = work->placement.settings;
    silent.listener = (hone_listener){0};
    hone_open_device device = {0};
    HONE_CHECK(hone_device_open(work->placement.device, &silent, &device));
    hone_status *failure = open_cached(work, &device.info);
    hone_device_close(&device);
    return failure;
}

static hone_status *from_model(job *work, request asked) {
    hone_shape_options shapes = work->options->shapes;
    // With preprocessing, the data at hand is a photo and says nothing about the model's own input.
    if (work->options->detect.given)
        shapes.samples = NULL;
    HONE_CHECK(hone_shapes_for_model(&shapes, work->path, &work->arena, &work->shapes));
    hone_options_print_settings(work->options, &work->settings);
    HONE_CHECK(hone_text_status(&work->settings));

    // A tuning file is to be read and written, which a cached engine would skip.
    const hone_placement *placement = &work->placement;
    bool cached = asked == OPEN && placement->settings.cache_folder && !placement->settings.tuning_file &&
                  placement->target_count == 0 && !work->options->calibration.cache_output;
    return cached ? open_model(work) : build_model(work);
}

// Without the option, a machine that is short of memory is treated in the same way, but nothing is refused.
static hone_status *begin_budget(job *work, hone_bytes file) {
    size_t bytes = work->options->max_memory;
    const bool binding = bytes > 0;
    if (!binding) {
        bytes = hone_is_engine_file(file) ? SIZE_MAX : hone_memory_available(false);
        if (file.size <= bytes / COPIES_OF_A_MODEL)
            return NULL;
        hone_log(work->listener, HONE_LOG_INFO,
                 "only %zu MiB of memory are free, so weights are kept in files", bytes >> 20);
    }
    HONE_CHECK(hone_budget_begin(bytes, binding, work->placement.settings.cache_folder));
    work->budgeted = true;
    return NULL;
}

static hone_status *run_job(job *work, request asked) {
    HONE_CHECK(hone_cache_folder(work->options, &work->arena, &work->placement.settings.cache_folder));
    hone_bytes file = {0};
    HONE_CHECK(work->bytes ? hone_file_map_copy(*work->bytes, &file) : hone_file_map(work->path, &file));
    hone_status *failure = begin_budget(work, file);
    if (failure || (asked != LOAD && !hone_is_engine_file(file))) {
        hone_file_unmap(&file);
        return failure ? failure : from_model(work, asked);
    }
    failure = load_engine(work, &file, asked != BUILD);
    hone_file_unmap(&file);
    return failure ? hone_annotate(failure, "%s", work->path) : NULL;
}

static void log_device(const job *work) {
    const hone_open_device *device = &work->engine->instance.device;
    bool chosen = !work->placement.device.backend && work->placement.target_count == 0;
    if (device->info.present)
        hone_log(work->listener, chosen ? HONE_LOG_INFO : HONE_LOG_DETAIL, "using %s (%s)", device->id,
                 device->info.name);
}

static void log_warnings(const job *work) {
    static const char *const keys[] = {HONE_FORCED_SPARSITY, HONE_INVENTED_RANGES};
    for (int i = 0; i < HONE_COUNT(keys); i++) {
        const char *warning = hone_engine_property(work->engine, keys[i]);
        if (warning)
            hone_log(work->listener, HONE_LOG_WARNING, "%s", warning);
    }
}

static hone_status *make_engine(const char *path, const hone_bytes *bytes, const hone_options *options,
                                request asked, hone_engine **out) {
    if (out)
        *out = NULL;
    if (!path || !out)
        return hone_error(HONE_INVALID_ARGUMENT, "an engine's path or handle was NULL");
    job work = {.path = path, .bytes = bytes, .options = hone_options_or_defaults(options)};
    work.placement = work.options->placement;
    work.listener = &work.placement.settings.listener;
    hone_status *failure = run_job(&work, asked);
    if (work.budgeted)
        failure = hone_budget_end(failure);
    if (failure) {
        hone_engine_free(work.engine);
    } else {
        log_device(&work);
        log_warnings(&work);
        *out = work.engine;
    }
    hone_text_release(&work.settings);
    hone_arena_release(&work.arena);
    return failure;
}

hone_status *hone_engine_build(const char *path, const hone_options *options, hone_engine **out) {
    return make_engine(path, NULL, options, BUILD, out);
}

hone_status *hone_engine_load(const char *path, const hone_options *options, hone_engine **out) {
    return make_engine(path, NULL, options, LOAD, out);
}

hone_status *hone_engine_open(const char *path, const hone_options *options, hone_engine **out) {
    return make_engine(path, NULL, options, OPEN, out);
}

hone_status *hone_engine_load_bytes(const void *bytes, size_t size, const hone_options *options,
                                    hone_engine **out) {
    if (out)
        *out = NULL;
    HONE_REQUIRE(bytes || size == 0);
    return make_engine("the bytes given", &(hone_bytes){bytes, size}, options, LOAD, out);
}
