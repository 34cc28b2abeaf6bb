// The stages of pruning, and what they share. docs/pruning.md describes the methods.
#ifndef HONE_COMPRESS_PRUNE_H
#define HONE_COMPRESS_PRUNE_H

#include "compress/moments.h"
#include "compress/prune_channels.h"
#include "compress/prune_replay.h"
#include "hone/prune.h"

// A layer that reads more numbers at once is pruned by magnitude, since their covariance would not fit.
#define HONE_MOST_FITTED_INPUTS 10240

struct hone_pruning {
    hone_arena arena;
    hone_pruning_summary summary;
    hone_pruned_layer *layers;
};

// What the samples show of one layer of the original. All zero without samples.
typedef struct hone_layer_survey {
    float *variances;       // of each input channel, levelled for 2:4
    hone_matrix covariance; // of them, when channels are to be removed
    int64_t rows;           // that those come from
    double gain;            // squared output error, for a squared error of 1 summed over the layer's outputs
} hone_layer_survey;

typedef struct hone_pruner {
    hone_prune_settings settings;
    const hone_placement *placement;
    const hone_listener *listener;
    hone_graph *graph;    // which is pruned
    hone_graph *original; // the same model, which stays as it is
    hone_graph *written;  // NULL, or the model in a form to write, which then gets the same changes
    hone_samples samples; // to fit
    hone_pruning *result;

    hone_arena arena;
    hone_placement runs; // where samples are run
    hone_samples held_out;
    hone_algebra *algebra;
    int64_t symbols[HONE_MAX_SYMBOLS]; // for the estimate
    hone_layer *layers;
    int layer_count;
    hone_layer_survey *surveys;
    int *leaders; // by layer: the first of the layers that share its kernel
    hone_channels channels;
} hone_pruner;

// Fill in the first block of fields, and zero the rest.
hone_status *hone_prune(hone_pruner *pruner);

bool hone_pruner_spares(const hone_pruner *pruner, const hone_layer *layer);

// Multiply-adds for each weight.
double hone_pruner_positions(const hone_pruner *pruner, const hone_layer *layer);

// Marks as opaque the nodes that `written` does not have. Grafting leaves that pointing into `graph`.
hone_status *hone_prune_find_unshared(hone_pruner *pruner);
hone_status *hone_prune_graft(hone_pruner *pruner);

// ---- Measuring ----

// A layer's input or result as patches under `window`, which may be NULL for single pixels.
hone_patches hone_layer_patches(const hone_layer *layer, const hone_tensor *tensor, const hone_window *window,
                                const hone_tensor *result);

#define HONE_USUAL_DAMPING 0.3

// How much to add to the diagonal of a correlation matrix that comes from so many rows.
double hone_prune_damping(double strength, int inputs, int64_t rows);

// Moves each channel's variance most of the way to the median. Late in a network a channel answers to one
// kind of thing, so its own mostly tells whether the samples happen to show that. False when memory runs out.
bool hone_level_variances(float *variances, int count);

hone_status *hone_prune_survey(hone_pruner *pruner);

// The outputs of a graph on some samples, to measure others against.
typedef struct hone_baseline {
    const char **names;
    int count;
    hone_tensor *tensors; // [sample][output]
    int sample_count;
} hone_baseline;

// Both use the replay's first `sample_count` samples.
hone_status *hone_baseline_record(hone_replay *replay, int sample_count, hone_arena *arena,
                                  hone_baseline *out);
hone_status *hone_baseline_error(const hone_baseline *baseline, hone_replay *replay, double *error);

// Names the GPU in the summary, and estimates the graph's time on it.
hone_status *hone_prune_estimate(hone_pruner *pruner, double *milliseconds);

// Sets each layer's speed-up and leader, and says why of those that 2:4 would not speed up.
hone_status *hone_prune_estimate_layers(hone_pruner *pruner);

// ---- Choosing ----
// These two set the channels' heirs.

hone_status *hone_prune_choose_order(hone_pruner *pruner);
hone_status *hone_prune_choose_widths(hone_pruner *pruner);

// ---- Fitting ----

// The samples and then, if they are colour images, crops, mosaics and blends of them.
int hone_count_with_views(const hone_samples *samples);
hone_status *hone_samples_with_views(const hone_samples *samples, hone_arena *arena, hone_samples *out);

// Goes through the layers of the cut graph, and makes each give what the original's gave.
hone_status *hone_prune_fit(hone_pruner *pruner);

// One group of a layer.
typedef struct hone_fitting {
    hone_algebra *algebra;
    hone_arena *scratch;
    const hone_layer *layer;
    const hone_moments *moments; // of its patches, and of what its result lacks. The fit rescales them
    bool narrowed;               // whether the network lost channels, and not half of each four weights
    bool hidden;                 // whether a later layer depends on it
    double sampled_pixels;       // of its result, over the real samples
} hone_fitting;

// Refits `dense`. Unless `sparse` has no data, makes that its 2:4 form and adds the error of that to `error`.
hone_status *hone_fit_filters(const hone_fitting *self, hone_matrix dense, hone_matrix sparse, double *error);

// Makes `weights` 2:4, so that (change * hessian * change') is small, and returns that sum in `error`.
hone_status *hone_prune_solve(hone_algebra *algebra, const hone_layer *layer, hone_matrix hessian,
                              hone_matrix weights, double *error);

#endif
