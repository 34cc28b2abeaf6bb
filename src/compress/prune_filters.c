// One layer's filters from the moments of its samples: damped least squares, and then 2:4 if that is wanted.
#include <math.h>

#include "compress/prune.h"

#define MOST_STRETCH 2.0

// How far a fit allows for inputs that the samples do not show. The first two are added to the covariance.
typedef struct caution {
    double along_filters;
    double all_round;
    float correction; // the share that is made of the change that the samples ask for
} caution;

// Lost channels must be made up for. But a 2:4 layer still has all its inputs, and fitting it closely to the
// samples would cost it the things that none of them shows. Views of the same samples hardly lessen that
// risk.
static caution caution_of(const hone_fitting *self) {
    const int inputs = self->moments->inputs;
    const int64_t rows = self->moments->count;
    const double scarcity = inputs / (double)rows;
    if (self->narrowed)
        return (caution){0.5 * scarcity, hone_prune_damping(HONE_USUAL_DAMPING, inputs, rows), 1};
    if (!self->hidden)
        return (caution){scarcity, hone_prune_damping(1.5, inputs, rows), 0.9F};
    const double doubt = 3 * sqrt(inputs / fmax(self->sampled_pixels, 1));
    return (caution){doubt, doubt, 0.9F};
}

// With no bias to take up the means, they belong to the fit.
static void add_means(const hone_moments *moments) {
    for (int j = 0; j < moments->inputs; j++) {
        for (int i = 0; i < moments->inputs; i++)
            *hone_at(moments->covariance, j, i) += moments->means[j] * moments->means[i];
        for (int i = 0; i < moments->targets; i++)
            *hone_at(moments->cross, i, j) += moments->means[j] * moments->means[moments->inputs + i];
    }
    for (int i = moments->inputs; i < moments->inputs + moments->targets; i++)
        moments->variances[i] += moments->means[i] * moments->means[i];
}

static void scale_columns(hone_matrix matrix, const float *scales, bool divide) {
    for (int row = 0; row < matrix.rows; row++) {
        float *numbers = hone_at(matrix, row, 0);
        for (int i = 0; i < matrix.columns; i++)
            numbers[i] = divide ? numbers[i] / scales[i] : numbers[i] * scales[i];
    }
}

// Scales each input by the spread that it is expected to have. One that the samples barely stir may still
// matter.
static bool normalise(const hone_fitting *self, float *scales) {
    const hone_moments *moments = self->moments;
    const hone_matrix hessian = moments->covariance;
    for (int i = 0; i < hessian.rows; i++)
        scales[i] = fmaxf(*hone_at(hessian, i, i), 0);
    if (!self->narrowed && !hone_level_variances(scales, hessian.rows))
        return false;
    double mean = 1e-20;
    for (int i = 0; i < hessian.rows; i++)
        mean += scales[i] / (double)hessian.rows;
    for (int i = 0; i < hessian.rows; i++)
        scales[i] = (float)sqrt(scales[i] + 0.02 * mean);
    scale_columns(hessian, scales, true);
    scale_columns(moments->cross, scales, true);
    for (int i = 0; i < hessian.rows; i++)
        for (int j = 0; j < hessian.rows; j++)
            *hone_at(hessian, i, j) /= scales[i];
    return true;
}

static double dot_rows(hone_matrix a, hone_matrix b, int row) {
    double sum = 0;
    for (int i = 0; i < a.columns; i++)
        sum += (double)*hone_at(a, row, i) * *hone_at(b, row, i);
    return sum;
}

// The covariance, with what the samples may have missed: a little in every direction, and more along the
// filters, which training has turned towards inputs that occur. The data is NULL when memory runs out.
static hone_matrix make_hessian(const hone_fitting *self, hone_matrix weights) {
    const hone_moments *moments = self->moments;
    const caution wanted = caution_of(self);
    const hone_matrix hessian = hone_matrix_new(self->scratch, moments->inputs, moments->inputs);
    const hone_matrix filters = hone_matrix_new(self->scratch, weights.rows, weights.columns);
    if (!hessian.data || !filters.data)
        return (hone_matrix){0};
    for (int row = 0; row < weights.rows; row++) {
        const double length = sqrt(dot_rows(weights, weights, row));
        for (int i = 0; length > 0 && i < weights.columns; i++)
            *hone_at(filters, row, i) = (float)(*hone_at(weights, row, i) / length);
    }
    hone_matrix_copy(hessian, moments->covariance);
    hone_multiply_lower(self->algebra, hessian,
                        (float)(wanted.along_filters * weights.columns / weights.rows),
                        hone_transposed(filters), filters);
    hone_matrix_mirror(hessian);
    for (int i = 0; i < hessian.rows; i++)
        *hone_at(hessian, i, i) += (float)wanted.all_round;
    return hessian;
}

// The variance of each filter's result on the samples, or NULL when memory runs out.
static double *result_variances(const hone_fitting *self, hone_matrix weights) {
    const hone_matrix product = hone_matrix_new(self->scratch, weights.rows, weights.columns);
    double *variances = HONE_NEW_ARRAY(self->scratch, double, weights.rows);
    if (!product.data || !variances)
        return NULL;
    hone_multiply(self->algebra, product, 1, weights, self->moments->covariance);
    for (int row = 0; row < weights.rows; row++)
        variances[row] = dot_rows(product, weights, row);
    return variances;
}

// Least squares shrinks a result by what it cannot explain. An activation that passes only the peaks then
// passes far too little, which no later layer can mend. So each filter is stretched to the variance wanted.
static hone_status *restore_spread(const hone_fitting *self, const double *wanted, hone_matrix weights) {
    const double *got = result_variances(self, weights);
    if (!got)
        return hone_out_of_memory();
    for (int row = 0; row < weights.rows; row++) {
        const double stretch =
            wanted[row] > got[row] && got[row] > 0 ? fmin(sqrt(wanted[row] / got[row]), MOST_STRETCH) : 1;
        for (int i = 0; i < weights.columns; i++)
            *hone_at(weights, row, i) *= (float)stretch;
    }
    return NULL;
}

static hone_status *refit(const hone_fitting *self, hone_matrix hessian, hone_matrix weights) {
    const hone_moments *moments = self->moments;
    hone_algebra *algebra = self->algebra;
    hone_arena arena = {0};
    hone_matrix inverse = hone_matrix_new(&arena, moments->inputs, moments->inputs);
    if (!inverse.data)
        return hone_out_of_memory();
    hone_matrix_copy(inverse, hessian);
    const bool inverted = hone_invert(algebra, inverse);
    if (inverted)
        hone_multiply(algebra, weights, caution_of(self).correction, moments->cross, inverse);
    hone_arena_release(&arena);
    return inverted ? NULL : hone_error(HONE_UNSUPPORTED, "its inputs have no usable covariance");
}

hone_status *hone_fit_filters(const hone_fitting *self, hone_matrix dense, hone_matrix sparse,
                              double *error) {
    const hone_moments *moments = self->moments;
    float *scales = HONE_NEW_ARRAY(self->scratch, float, moments->inputs);
    if (!scales)
        return hone_out_of_memory();
    if (!self->layer->bias_reader)
        add_means(moments);
    if (!normalise(self, scales))
        return hone_out_of_memory();
    scale_columns(dense, scales, false);
    const hone_matrix hessian = make_hessian(self, dense);
    double *wanted = result_variances(self, dense);
    if (!hessian.data || !wanted)
        return hone_out_of_memory();
    for (int row = 0; row < dense.rows; row++)
        wanted[row] += 2 * dot_rows(dense, moments->cross, row) + moments->variances[moments->inputs + row];
    HONE_CHECK(refit(self, hessian, dense));
    if (sparse.data) {
        hone_matrix_copy(sparse, dense);
        double own = 0;
        HONE_CHECK(hone_prune_solve(self->algebra, self->layer, hessian, sparse, &own));
        *error += own;
        if (self->hidden)
            HONE_CHECK(restore_spread(self, wanted, sparse));
        scale_columns(sparse, scales, true);
    }
    if (self->hidden)
        HONE_CHECK(restore_spread(self, wanted, dense));
    scale_columns(dense, scales, true);
    return NULL;
}
