// The public side of pruning: checks the settings, and reads and writes the model.
#include "compress/prune.h"

#include <string.h>
#include <unistd.h>

#include "build/photo_samples.h"
#include "build/simplify.h"
#include "onnx/write.h"

static hone_status *check_settings(const hone_prune_settings *settings, const hone_options *options) {
    if (settings->size != sizeof *settings)
        return hone_error(HONE_INVALID_ARGUMENT,
                          "the settings' size is %zu, and this version of hone takes %zu", settings->size,
                          sizeof *settings);
    if (!settings->pattern == (settings->keep == 0))
        return hone_error(
            HONE_INVALID_ARGUMENT,
            "pruning takes either a pattern or a share to keep. For both, remove channels first");
    if (settings->pattern && strcmp(settings->pattern, "2:4") != 0)
        return hone_error(HONE_INVALID_ARGUMENT, "the pattern is '%s', but tensor cores skip only 2:4",
                          settings->pattern);
    if (!settings->pattern && !(settings->keep > 0 && settings->keep < 1))
        return hone_error(HONE_INVALID_ARGUMENT, "the share to keep is %g, but must be above 0 and below 1",
                          settings->keep);
    if (!(settings->max_layer_error >= 0))
        return hone_error(HONE_INVALID_ARGUMENT, "the most error for a layer must be above 0");
    for (int i = 0; i < settings->spare_count; i++)
        if (!settings->spare || !settings->spare[i])
            return hone_error(HONE_INVALID_ARGUMENT, "a layer to spare is NULL");
    if (options->precision != HONE_PRECISION_MODEL)
        return hone_error(HONE_INVALID_ARGUMENT,
                          "pruning takes no precision; give that when building the result");
    if (options->calibration.cache.path)
        return hone_error(HONE_INVALID_ARGUMENT, "pruning fits on samples, and a calibration cache has only "
                                                 "ranges: give --calib a folder of photos or .npy inputs");
    return NULL;
}

// Fitting can take minutes, so what would stop the writing is looked for first.
static hone_status *check_output(hone_folded_model *model, const char *output) {
    const char *slash = strrchr(output, '/');
    const char *folder = slash ? hone_arena_string(&model->arena, output, (size_t)(slash - output) + 1) : ".";
    if (!folder)
        return hone_out_of_memory();
    if (access(folder, W_OK) != 0)
        return hone_error(HONE_IO_ERROR, "cannot write %s: its folder is missing or not writable", output);
    return hone_folded_spare(model, output);
}

static bool can_be_written(hone_folded_model *model, const char *output) {
    hone_encoded_model encoded;
    const hone_encode_options options = {.original = model->original};
    hone_status *failure = hone_onnx_encode(model->graph, output, &options, &model->arena, &encoded);
    const bool unsupported = hone_status_code(failure) == HONE_UNSUPPORTED;
    hone_status_free(failure);
    return !unsupported;
}

// The model is read once for each of the pruner's graphs that is needed.
typedef struct copies {
    hone_folded_model pruned;
    hone_folded_model original;
    hone_folded_model written;
} copies;

static hone_status *run_job(hone_pruner *pruner, copies *models, const char *output) {
    hone_folded_model *model = &models->pruned;
    HONE_CHECK(hone_folded_read(model, "prune"));
    HONE_CHECK(check_output(model, output));
    if (!can_be_written(model, output))
        HONE_CHECK(hone_folded_read(&models->written, "prune"));
    if (model->options->samples.count) {
        HONE_CHECK(hone_folded_read(&models->original, "prune"));
        HONE_CHECK(hone_samples_for_model(model->options, model->graph, &model->arena, &pruner->samples));
    }
    pruner->graph = model->graph;
    pruner->original = models->original.graph;
    pruner->written = models->written.graph;
    HONE_TRY(hone_prune(pruner), "%s", model->path);
    return hone_folded_write(pruner->written ? &models->written : model, output, NULL);
}

hone_status *hone_model_prune(const char *path, const char *output, const hone_prune_settings *settings,
                              const hone_options *options, hone_pruning **pruning) {
    if (pruning)
        *pruning = NULL;
    HONE_REQUIRE(path && output && settings);
    options = hone_options_or_defaults(options);
    HONE_CHECK(check_settings(settings, options));
    hone_pruner pruner = {.settings = *settings,
                          .placement = &options->placement,
                          .listener = &options->placement.settings.listener,
                          .result = hone_allocate(1, sizeof(hone_pruning))};
    if (!pruner.result)
        return hone_out_of_memory();
    const hone_folded_model unread = {.path = path, .options = options};
    copies models = {unread, unread, unread};
    models.written.keep_nodes = true;
    hone_status *failure = run_job(&pruner, &models, output);
    hone_folded_release(&models.pruned);
    hone_folded_release(&models.original);
    hone_folded_release(&models.written);
    if (pruning && !failure)
        *pruning = pruner.result;
    else
        hone_pruning_free(pruner.result);
    return failure;
}

const hone_pruning_summary *hone_pruning_summarise(const hone_pruning *pruning) {
    return pruning ? &pruning->summary : NULL;
}

const hone_pruned_layer *hone_pruning_layer(const hone_pruning *pruning, int index) {
    return pruning && index >= 0 && index < pruning->summary.layer_count ? &pruning->layers[index] : NULL;
}

void hone_pruning_free(hone_pruning *pruning) {
    if (pruning)
        hone_arena_release(&pruning->arena);
    hone_free(pruning);
}
