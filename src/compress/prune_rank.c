// With samples, a channel is worth what its readers could not make up from the other channels. Removing one
// changes what the rest are worth, which is followed exactly. Without samples it is worth its filters' size.
#include "compress/prune_rank.h"

#include <math.h>
#include <string.h>

// One reader, over the group's members. Losing member c costs energy[c][c] / inverse[c][c].
typedef struct reader_state {
    hone_matrix inverse; // of the channels' covariance
    hone_matrix energy;  // the weights' products, summed over filters, times the layer's gain
} reader_state;

static hone_status *invert_covariance(const hone_pruner *pruner, const hone_meeting *reader,
                                      hone_arena *scratch, hone_matrix inverse) {
    const hone_layer_survey *survey = &pruner->surveys[reader->layer];
    const int channels = pruner->layers[reader->layer].channels;
    double mean = 1e-20;
    for (int i = 0; i < channels; i++)
        mean += survey->variances[i] / (double)channels;
    for (int i = 0; !survey->covariance.data && i < inverse.rows; i++)
        *hone_at(inverse, i, i) = (float)(1 / (survey->variances[reader->places[i]] + 1e-3 * mean));
    if (!survey->covariance.data)
        return NULL;
    hone_matrix whole = hone_matrix_new(scratch, channels, channels);
    if (!whole.data)
        return hone_out_of_memory();
    hone_matrix_copy(whole, survey->covariance);
    for (int i = 0; i < channels; i++)
        *hone_at(whole, i, i) += (float)(hone_prune_damping(HONE_USUAL_DAMPING, channels, survey->rows) *
                                         (survey->variances[i] + 0.01 * mean));
    if (!hone_invert(pruner->algebra, whole))
        return hone_error(HONE_UNSUPPORTED, "the inputs of layer '%s' have no usable covariance",
                          pruner->layers[reader->layer].node->name);
    for (int i = 0; i < inverse.rows; i++)
        for (int j = 0; j < inverse.rows; j++)
            *hone_at(inverse, i, j) = *hone_at(whole, reader->places[i], reader->places[j]);
    return NULL;
}

static hone_status *sum_energy(const hone_pruner *pruner, const hone_meeting *reader, hone_arena *scratch,
                               hone_matrix energy) {
    const hone_layer *layer = &pruner->layers[reader->layer];
    const hone_matrix weights = hone_layer_read(layer, scratch);
    const hone_matrix own = hone_matrix_new(scratch, layer->outputs * layer->taps, energy.rows);
    if (!weights.data || !own.data)
        return hone_out_of_memory();
    for (int filter = 0; filter < own.rows; filter++)
        for (int i = 0; i < own.columns; i++)
            *hone_at(own, filter, i) = weights.data[(ptrdiff_t)filter * layer->channels + reader->places[i]];
    hone_multiply_lower(pruner->algebra, energy, (float)pruner->surveys[reader->layer].gain,
                        hone_transposed(own), own);
    hone_matrix_mirror(energy);
    return NULL;
}

typedef struct removal {
    reader_state *readers;
    int member;
    const bool *gone;
} removal;

static void subtract(float *restrict row, float scale, const float *restrict other, int count) {
    for (int i = 0; i < count; i++)
        row[i] -= scale * other[i];
}

// The member's weights are shared out among the others, in proportion to how well they predict it.
static void remove_task(void *argument, int task, int worker) {
    (void)worker;
    const removal *self = argument;
    const reader_state *state = &self->readers[task];
    const int count = state->inverse.rows;
    const float *inverse = hone_at(state->inverse, self->member, 0);
    const float *energy = hone_at(state->energy, self->member, 0);
    const float pivot = inverse[self->member];
    for (int i = 0; i < count; i++) {
        if (self->gone[i])
            continue;
        const float share = inverse[i] / pivot;
        float *row = hone_at(state->energy, i, 0);
        subtract(row, share, energy, count);
        subtract(row, row[self->member] / pivot, inverse, count);
        subtract(hone_at(state->inverse, i, 0), share, inverse, count);
    }
}

static void take_cheapest(const double *worth, int count, bool *gone, hone_ranking *ranking, int turn) {
    int best = -1;
    for (int i = 0; i < count; i++)
        if (!gone[i] && (best < 0 || worth[i] < worth[best]))
            best = i;
    gone[best] = true;
    ranking->members[turn] = best;
}

static hone_status *rank_by_error(const hone_pruner *pruner, const hone_group *group, hone_arena *arena,
                                  double *worth, bool *gone, hone_ranking *ranking) {
    reader_state *readers = HONE_NEW_ARRAY(arena, reader_state, group->reader_count);
    if (!readers)
        return hone_out_of_memory();
    for (int i = 0; i < group->reader_count; i++) {
        readers[i].inverse = hone_matrix_new(arena, group->count, group->count);
        readers[i].energy = hone_matrix_new(arena, group->count, group->count);
        if (!readers[i].inverse.data || !readers[i].energy.data)
            return hone_out_of_memory();
        HONE_CHECK(invert_covariance(pruner, &group->readers[i], arena, readers[i].inverse));
        HONE_CHECK(sum_energy(pruner, &group->readers[i], arena, readers[i].energy));
    }
    for (int turn = 0; turn < ranking->count; turn++) {
        memset(worth, 0, (size_t)group->count * sizeof *worth);
        for (int k = 0; k < group->reader_count; k++)
            for (int i = 0; i < group->count; i++)
                worth[i] += fabsf(*hone_at(readers[k].energy, i, i) / *hone_at(readers[k].inverse, i, i));
        take_cheapest(worth, group->count, gone, ranking, turn);
        ranking->errors[turn + 1] = ranking->errors[turn] + worth[ranking->members[turn]];
        hone_threads_run(hone_algebra_threads(pruner->algebra), remove_task,
                         &(removal){readers, ranking->members[turn], gone}, group->reader_count);
    }
    return NULL;
}

static hone_status *rank_by_size(const hone_pruner *pruner, const hone_group *group, hone_arena *arena,
                                 double *worth, bool *gone, hone_ranking *ranking) {
    for (int k = 0; k < group->writer_count; k++) {
        const hone_meeting *writer = &group->writers[k];
        const hone_matrix weights = hone_layer_read(&pruner->layers[writer->layer], arena);
        if (!weights.data)
            return hone_out_of_memory();
        for (int i = 0; i < group->count; i++)
            for (int column = 0; column < weights.columns; column++)
                worth[i] += pow(*hone_at(weights, writer->places[i], column), 2);
    }
    for (int turn = 0; turn < ranking->count; turn++)
        take_cheapest(worth, group->count, gone, ranking, turn);
    return NULL;
}

hone_status *hone_rank_channels(const hone_pruner *pruner, const hone_group *group, hone_ranking *ranking) {
    hone_arena arena = {0};
    double *worth = HONE_NEW_ARRAY(&arena, double, group->count);
    bool *gone = HONE_NEW_ARRAY(&arena, bool, group->count);
    hone_status *failure = hone_out_of_memory();
    if (worth && gone)
        failure = pruner->samples.count ? rank_by_error(pruner, group, &arena, worth, gone, ranking)
                                        : rank_by_size(pruner, group, &arena, worth, gone, ranking);
    hone_arena_release(&arena);
    return failure;
}
