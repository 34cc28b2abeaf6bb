// A first pass over the samples: what each layer reads, and how much the outputs suffer from noise in it.
#include <math.h>
#include <stdlib.h>

#include "base/number.h"
#include "compress/prune.h"

enum {
    SAMPLES_FOR_GAINS = 4,
    ROWS = 16384,
};

#define LEVELLING 0.8F
#define MOST_RAISED 16 // times, as a channel may simply have a smaller unit

// The share of each weight that is added or taken away. It does about as much harm as pruning.
#define NOISE 0.25F

hone_patches hone_layer_patches(const hone_layer *layer, const hone_tensor *tensor, const hone_window *window,
                                const hone_tensor *result) {
    const bool is_image = layer->node->op == HONE_OP_Conv;
    const int channels = (int)tensor->dims[is_image ? 1 : tensor->rank - 1];
    const int height = is_image ? (int)tensor->dims[2] : 1;
    const int width = is_image ? (int)tensor->dims[3] : 1;
    const ptrdiff_t pixels = (ptrdiff_t)height * width;
    const hone_window single = {.kernel = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};
    return (hone_patches){
        .data = tensor->data,
        .image_step = pixels * channels,
        .steps = {width, 1},
        .channel_step = pixels,
        .images = tensor->count / (pixels * channels),
        .size = {height, width},
        .positions = {window ? (int)result->dims[2] : height, window ? (int)result->dims[3] : width},
        .channels = channels,
        .window = window ? *window : single,
    };
}

double hone_prune_damping(double strength, int inputs, int64_t rows) {
    return 0.003 + strength * inputs / (double)rows;
}

static int by_size(const void *left, const void *right) {
    const float a = *(const float *)left;
    const float b = *(const float *)right;
    return (a > b) - (a < b);
}

bool hone_level_variances(float *variances, int count) {
    float *stirred = hone_allocate((size_t)count, sizeof *stirred);
    if (!stirred)
        return false;
    size_t stirred_count = 0;
    for (int i = 0; i < count; i++)
        if (variances[i] > 0)
            stirred[stirred_count++] = variances[i];
    qsort(stirred, stirred_count, sizeof *stirred, by_size);
    const float median = stirred[stirred_count / 2];
    for (int i = 0; i < count; i++)
        variances[i] = fminf(variances[i] + LEVELLING * (median - variances[i]), MOST_RAISED * variances[i]);
    hone_free(stirred);
    return true;
}

// Without a covariance, the channels are the targets of one input that is not used.
static hone_status *observe(const hone_pruner *pruner, hone_replay *replay, const hone_layer *layer,
                            hone_arena *scratch, hone_moments *moments) {
    const int channels = layer->channels * layer->groups;
    const bool whole = !pruner->settings.pattern && layer->groups == 1 && channels <= HONE_MOST_FITTED_INPUTS;
    HONE_CHECK(hone_moments_start(moments, pruner->algebra, scratch, whole ? channels : 1,
                                  whole ? 0 : channels - 1));
    HONE_CHECK(hone_replay_begin(replay, layer->node, layer->node->inputs, 1));
    for (int sample = 0; sample < replay->samples.count; sample++) {
        HONE_CHECK(hone_replay_run(replay, sample));
        const hone_patches pixels =
            hone_layer_patches(layer, hone_observer_tensor(replay->observer, 0), NULL, NULL);
        hone_moments_add_patches(moments, &pixels, hone_divide_up(ROWS, replay->samples.count));
    }
    if (!hone_moments_finish(moments))
        return hone_error(HONE_INVALID_ARGUMENT,
                          "on the samples, layer '%s' reads numbers that are not finite", layer->node->name);
    return NULL;
}

// Returns the squared error that the noise causes in the layer's result. `shifts` would keep its mean.
static double add_noise(const hone_layer *layer, const hone_moments *moments, hone_matrix weights,
                        float *shifts) {
    double error = 0;
    uint64_t bits = 0;
    for (int row = 0; row < weights.rows; row++) {
        const int first = row / (layer->outputs / layer->groups) * layer->channels;
        for (int column = 0; column < weights.columns; column++) {
            bits = column % 64 ? bits >> 1 : hone_hash(&column, sizeof column, (uint64_t)row);
            const int channel = first + column % layer->channels;
            const float change = *hone_at(weights, row, column) * (bits & 1 ? NOISE : -NOISE);
            *hone_at(weights, row, column) += change;
            shifts[row] -= change * moments->means[channel];
            error += (double)change * change * moments->variances[channel];
        }
    }
    return error;
}

// A constant that is about to be replaced.
typedef struct saved_input {
    hone_value *value;
    const void *data;
} saved_input;

static saved_input save_input(const hone_node *node, int index) {
    return node ? (saved_input){node->inputs[index], node->inputs[index]->data} : (saved_input){0};
}

static void restore_input(hone_node *node, int index, saved_input saved) {
    if (!saved.value)
        return;
    saved.value->data = saved.data;
    hone_node_set_input(node, index, saved.value);
}

static hone_status *measure_gain(hone_replay *replay, const hone_baseline *baseline, const hone_layer *layer,
                                 const hone_moments *moments, hone_arena *scratch, double *gain) {
    hone_matrix weights = hone_layer_read(layer, scratch);
    float *shifts = HONE_NEW_ARRAY(scratch, float, layer->outputs);
    if (!weights.data || !shifts)
        return hone_out_of_memory();
    const double own = add_noise(layer, moments, weights, shifts);
    const saved_input old_weights = save_input(layer->node, layer->weight_input);
    const saved_input old_bias = save_input(layer->bias_reader, layer->bias_input);
    HONE_CHECK(hone_layer_write(replay->graph, layer, weights));
    if (layer->bias_reader)
        HONE_CHECK(hone_layer_shift_bias(replay->graph, layer, shifts));
    double error = 0;
    HONE_CHECK(hone_baseline_error(baseline, replay, &error));
    restore_input(layer->node, layer->weight_input, old_weights);
    restore_input(layer->bias_reader, layer->bias_input, old_bias);
    *gain = own > 0 ? (isfinite(error) ? error * error : 1) / own : 0;
    return NULL;
}

static hone_status *survey_layer(hone_pruner *pruner, hone_replay *replay, const hone_baseline *baseline,
                                 int index, hone_arena *scratch) {
    const hone_layer *layer = &pruner->layers[index];
    hone_layer_survey *survey = &pruner->surveys[index];
    hone_moments moments;
    HONE_CHECK(observe(pruner, replay, layer, scratch, &moments));
    const int channels = layer->channels * layer->groups;
    survey->rows = moments.count;
    survey->variances = HONE_NEW_ARRAY(&pruner->arena, float, channels);
    if (!survey->variances)
        return hone_out_of_memory();
    hone_matrix_copy(hone_matrix_of(survey->variances, 1, channels),
                     hone_matrix_of(moments.variances, 1, channels));
    if (pruner->settings.pattern && !hone_level_variances(survey->variances, channels))
        return hone_out_of_memory();
    if (moments.targets == 0) {
        survey->covariance = hone_matrix_new(&pruner->arena, channels, channels);
        if (!survey->covariance.data)
            return hone_out_of_memory();
        hone_matrix_copy(survey->covariance, moments.covariance);
    }
    return measure_gain(replay, baseline, layer, &moments, scratch, &survey->gain);
}

static hone_status *survey_layers(hone_pruner *pruner, hone_replay *replay) {
    hone_baseline baseline;
    HONE_CHECK(hone_baseline_record(replay, (int)hone_min(replay->samples.count, SAMPLES_FOR_GAINS),
                                    &pruner->arena, &baseline));
    for (int i = 0; i < pruner->layer_count; i++) {
        hone_progress(pruner->listener, "surveying", i, pruner->layer_count);
        if (pruner->settings.pattern ? !pruner->result->layers[i].sparse : pruner->layers[i].groups > 1)
            continue;
        hone_arena scratch = {0};
        hone_status *failure = survey_layer(pruner, replay, &baseline, i, &scratch);
        hone_arena_release(&scratch);
        HONE_CHECK(failure);
    }
    hone_progress(pruner->listener, "surveying", pruner->layer_count, pruner->layer_count);
    return NULL;
}

hone_status *hone_prune_survey(hone_pruner *pruner) {
    hone_replay replay = {.graph = pruner->graph, .samples = pruner->samples, .placement = &pruner->runs};
    hone_status *failure = survey_layers(pruner, &replay);
    hone_replay_release(&replay);
    return failure;
}
