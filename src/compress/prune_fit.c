// Refits each layer, in order, by least squares: from what the pruned graph gives it to what the original
// made of its own input. So each layer also makes up for what those before it have lost.
#include <math.h>

#include "base/number.h"
#include "compress/prune.h"
#include "passes/rewrite.h"

enum {
    FEWEST_ROWS = 32768,
    ROWS_AN_INPUT = 24,
    PIXELS_AN_INPUT = 32, // to pick those from, since neighbours are much alike
};

#define DEFAULT_MAX_LAYER_ERROR 0.1

typedef struct fitter {
    hone_pruner *pruner;
    hone_replay original;
    hone_replay pruned;

    // For the present layer.
    hone_arena scratch;
    const hone_layer *layer;
    hone_value *goal;
    bool hidden;           // whether a later layer depends on it
    double sampled_pixels; // of its result, over the real samples
    hone_moments *moments; // by group: of patches, and of what the goal lacks
} fitter;

static void start_replays(fitter *self, hone_samples samples) {
    const hone_pruner *pruner = self->pruner;
    self->original = (hone_replay){.graph = pruner->original, .samples = samples, .placement = &pruner->runs};
    self->pruned = (hone_replay){.graph = pruner->graph, .samples = samples, .placement = &pruner->runs};
}

static bool comes_before(const hone_node *node, const hone_node *other) {
    while (other && other != node)
        other = other->previous;
    return other;
}

// A layer that feeds a residual sum aims at the sum, and so mends the shortcut's error too.
static hone_value *goal_of(const hone_layer *layer) {
    hone_value *result = layer->bias_reader ? layer->bias_reader->outputs[0] : layer->node->outputs[0];
    if (!hone_shape_equal(&result->shape, &layer->node->outputs[0]->shape))
        return layer->node->outputs[0];
    if (!hone_is_private(result) || result->uses->node->op != HONE_OP_Add)
        return result;
    const hone_node *sum = result->uses->node;
    const hone_value *other = sum->inputs[1 - result->uses->index];
    const bool ready = other->producer && comes_before(other->producer, layer->node);
    return ready && hone_shape_equal(&sum->outputs[0]->shape, &result->shape) ? sum->outputs[0] : result;
}

static void add_rows(const fitter *self, const hone_window *window, int sample) {
    const hone_layer *layer = self->layer;
    const hone_tensor *got = hone_observer_tensor(self->pruned.observer, 1);
    const hone_patches results = hone_layer_patches(layer, got, NULL, NULL);
    const hone_patches wanted =
        hone_layer_patches(layer, hone_observer_tensor(self->original.observer, 0), NULL, NULL);
    const int *sources = self->pruner->channels.traces[self->goal->id].sources;
    const int64_t count = hone_patch_count(&results);
    const int64_t rows = hone_max(FEWEST_ROWS, (int64_t)ROWS_AN_INPUT * self->moments->inputs);
    const int64_t picks = hone_min(count, hone_divide_up(rows, self->pruned.samples.count));
    hone_patches patches =
        hone_layer_patches(layer, hone_observer_tensor(self->pruned.observer, 0), window, got);
    patches.channels = layer->channels;
    for (int group = 0; group < layer->groups;
         group++, patches.data += layer->channels * patches.channel_step) {
        hone_moments *moments = &self->moments[group];
        for (int64_t pick = 0; pick < picks; pick++) {
            const int64_t index = hone_spread_pick(pick, picks, count, (uint64_t)sample);
            const int64_t image = index / results.channel_step;
            const float *now = results.data + image * results.image_step + index % results.channel_step;
            const float *then = wanted.data + image * wanted.image_step + index % results.channel_step;
            float *row = hone_moments_row(moments);
            hone_patch_gather(&patches, index, row);
            for (int i = 0, channel = group * moments->targets; i < moments->targets; i++, channel++)
                row[moments->inputs + i] =
                    then[(sources ? sources[channel] : channel) * wanted.channel_step] -
                    now[channel * results.channel_step];
        }
    }
}

static hone_status *begin_passes(fitter *self) {
    const hone_node *node = self->layer->node;
    const hone_node *twin = hone_graph_find(self->pruner->original, node->outputs[0]->name)->producer;
    hone_value *wanted = hone_graph_find(self->pruner->original, self->goal->name);
    HONE_CHECK(hone_replay_begin(&self->original, twin, &wanted, 1));
    return hone_replay_begin(&self->pruned, node, (hone_value *[]){node->inputs[0], self->goal}, 2);
}

// Views join at the first layer that is short of pixels, and late enough for their tensors to be held.
static hone_status *add_views_if_needed(fitter *self) {
    hone_pruner *pruner = self->pruner;
    const hone_layer *layer = self->layer;
    const int count = hone_count_with_views(&pruner->samples);
    if (count == self->pruned.samples.count ||
        self->sampled_pixels >= (double)PIXELS_AN_INPUT * layer->taps * layer->channels ||
        !hone_replay_could_hold(&self->original, count))
        return NULL;
    hone_samples samples;
    HONE_CHECK(hone_samples_with_views(&pruner->samples, &pruner->arena, &samples));
    hone_replay_release(&self->original);
    hone_replay_release(&self->pruned);
    start_replays(self, samples);
    return begin_passes(self);
}

static hone_status *observe(fitter *self) {
    hone_pruner *pruner = self->pruner;
    const hone_layer *layer = self->layer;
    self->goal = goal_of(layer);
    self->moments = HONE_NEW_ARRAY(&self->scratch, hone_moments, layer->groups);
    if (!self->moments)
        return hone_out_of_memory();
    for (int group = 0; group < layer->groups; group++)
        HONE_CHECK(hone_moments_start(&self->moments[group], pruner->algebra, &self->scratch,
                                      layer->taps * layer->channels, layer->outputs / layer->groups));
    hone_window window;
    const bool slides = layer->node->op == HONE_OP_Conv;
    if (slides)
        HONE_CHECK(hone_node_window(pruner->graph, layer->node, &window));
    HONE_CHECK(begin_passes(self));
    const hone_shape *shape = &layer->node->outputs[0]->shape;
    self->sampled_pixels = (double)pruner->samples.count / layer->outputs;
    for (int axis = 0; axis < shape->rank; axis++)
        self->sampled_pixels *= (double)hone_expr_evaluate(shape->dims[axis], self->pruned.symbols, NULL);
    HONE_CHECK(add_views_if_needed(self));
    for (int sample = 0; sample < self->pruned.samples.count; sample++) {
        HONE_CHECK(hone_replay_run(&self->original, sample));
        HONE_CHECK(hone_replay_run(&self->pruned, sample));
        add_rows(self, slides ? &window : NULL, sample);
    }
    for (int group = 0; group < layer->groups; group++)
        if (!hone_moments_finish(&self->moments[group]))
            return hone_error(HONE_INVALID_ARGUMENT, "on the samples, it meets numbers that are not finite");
    return NULL;
}

// Fits one group's rows of `dense`, and of `sparse` unless that has no data. Adds the latter's error.
static hone_status *fit_group(fitter *self, int group, hone_matrix dense, hone_matrix sparse, double *error) {
    const hone_moments *moments = &self->moments[group];
    const int first = group * moments->targets;
    const hone_fitting fit = {
        .algebra = self->pruner->algebra,
        .scratch = &self->scratch,
        .layer = self->layer,
        .moments = moments,
        .narrowed = !self->pruner->settings.pattern,
        .hidden = self->hidden,
        .sampled_pixels = self->sampled_pixels,
    };
    if (sparse.data)
        sparse = hone_block(sparse, first, 0, moments->targets, moments->inputs);
    return hone_fit_filters(&fit, hone_block(dense, first, 0, moments->targets, moments->inputs), sparse,
                            error);
}

static hone_status *write_layer(fitter *self, hone_matrix weights) {
    const hone_layer *layer = self->layer;
    const hone_matrix old = hone_layer_read(layer, &self->scratch);
    float *shifts = HONE_NEW_ARRAY(&self->scratch, float, layer->outputs);
    if (!old.data || !shifts)
        return hone_out_of_memory();
    for (int row = 0; row < layer->outputs; row++) {
        const hone_moments *moments = &self->moments[row / self->moments->targets];
        double shift = moments->means[moments->inputs + row % moments->targets];
        for (int i = 0; i < weights.columns; i++)
            shift -= (double)(*hone_at(weights, row, i) - *hone_at(old, row, i)) * moments->means[i];
        shifts[row] = (float)shift;
    }
    HONE_CHECK(hone_layer_write(self->pruner->graph, layer, weights));
    return layer->bias_reader ? hone_layer_shift_bias(self->pruner->graph, layer, shifts) : NULL;
}

static void judge(const hone_pruner *pruner, int index, double error) {
    hone_pruned_layer *row = &pruner->result->layers[index];
    const double most =
        pruner->settings.max_layer_error > 0 ? pruner->settings.max_layer_error : DEFAULT_MAX_LAYER_ERROR;
    row->output_error = sqrt(error * pruner->surveys[index].gain);
    if (!pruner->settings.every_layer && row->output_error > most)
        row->why_dense = "it would lose too much";
    row->sparse = !row->why_dense;
}

static hone_status *find_if_hidden(fitter *self) {
    const hone_pruner *pruner = self->pruner;
    bool *depends = HONE_NEW_ARRAY(&self->scratch, bool, pruner->graph->value_count);
    if (!depends)
        return hone_out_of_memory();
    depends[self->layer->node->outputs[0]->id] = true;
    for (const hone_node *node = self->layer->node->next; node; node = node->next)
        for (int i = 0; i < node->input_count; i++)
            for (int k = 0; node->inputs[i] && k < node->output_count; k++)
                depends[node->outputs[k]->id] |= depends[node->inputs[i]->id];
    self->hidden = false;
    for (int i = 0; i < pruner->layer_count; i++)
        self->hidden |= depends[pruner->layers[i].node->inputs[0]->id];
    return NULL;
}

static hone_status *fit_layer(fitter *self, int index) {
    const hone_layer *layer = self->layer;
    const hone_pruned_layer *row = &self->pruner->result->layers[index];
    if (layer->taps * layer->channels > HONE_MOST_FITTED_INPUTS) {
        hone_log(self->pruner->listener, HONE_LOG_WARNING, "layer '%s' has too many inputs to be refitted",
                 row->name);
        return row->sparse ? hone_layer_prune_by_magnitude(self->pruner->graph, layer) : NULL;
    }
    HONE_CHECK(find_if_hidden(self));
    HONE_CHECK(observe(self));
    const hone_matrix dense = hone_layer_read(layer, &self->scratch);
    const hone_matrix sparse =
        row->sparse ? hone_matrix_new(&self->scratch, dense.rows, dense.columns) : (hone_matrix){0};
    if (!dense.data || (row->sparse && !sparse.data))
        return hone_out_of_memory();
    double error = 0;
    for (int group = 0; group < layer->groups; group++)
        HONE_CHECK(fit_group(self, group, dense, sparse, &error));
    if (row->sparse)
        judge(self->pruner, index, error);
    return write_layer(self, row->sparse ? sparse : dense);
}

static hone_status *fit_layers(fitter *self) {
    const hone_pruner *pruner = self->pruner;
    bool changed = false;
    for (int i = 0; i < pruner->layer_count; i++) {
        hone_progress(pruner->listener, "fitting", i, pruner->layer_count);
        const hone_layer *layer = self->layer = &pruner->layers[i];
        hone_pruned_layer *row = &pruner->result->layers[i];
        if (row->sparse && !pruner->settings.every_layer &&
            !pruner->result->layers[pruner->leaders[i]].sparse) {
            row->sparse = false;
            row->why_dense = "it shares a kernel with a dense layer";
        }
        changed |= layer->groups == 1 && layer->channels < row->inputs_before;
        const bool spared = pruner->settings.pattern && hone_pruner_spares(pruner, layer);
        if (!row->sparse && (!changed || layer->groups > 1 || spared))
            continue;
        hone_status *failure = fit_layer(self, i);
        hone_arena_release(&self->scratch);
        HONE_TRY(failure, "layer '%s'", row->name);
        changed |= row->sparse;
    }
    hone_progress(pruner->listener, "fitting", pruner->layer_count, pruner->layer_count);
    return NULL;
}

hone_status *hone_prune_fit(hone_pruner *pruner) {
    fitter self = {.pruner = pruner};
    start_replays(&self, pruner->samples);
    hone_status *failure = fit_layers(&self);
    hone_replay_release(&self.original);
    hone_replay_release(&self.pruned);
    return failure;
}
