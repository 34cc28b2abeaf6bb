// Late in a network nine results in ten are negative, and need only stay so. Plain least squares spends most
// of its freedom on those. Here conjugate gradients, for each filter, count them at a small weight.
#include "compress/prune_gate.h"

#include <math.h>
#include <string.h>

#include "base/number.h"

enum {
    MOST_ROWS = 32768,
    MOST_NUMBERS = 200 << 20,
    ROUNDS = 8,
    MATCHING_ROUNDS = 2,
};

// The weight of an error that the Relu hides.
#define HIDDEN 0.1F

hone_status *hone_gated_rows_start(hone_gated_rows *rows, hone_arena *arena, int inputs, int outputs,
                                   int samples) {
    const int64_t most = hone_min(MOST_ROWS, MOST_NUMBERS / (inputs + 3 * (int64_t)outputs));
    const int a_sample = (int)hone_divide_up(most, samples);
    *rows = (hone_gated_rows){.inputs = hone_matrix_new(arena, a_sample * samples, inputs),
                              .wanted = hone_matrix_new(arena, a_sample * samples, outputs),
                              .results = hone_matrix_new(arena, a_sample * samples, outputs),
                              .a_sample = a_sample};
    return rows->inputs.data && rows->wanted.data && rows->results.data ? NULL : hone_out_of_memory();
}

void hone_gated_rows_offer(hone_gated_rows *rows, int64_t pick, int64_t picks, const float *row,
                           const float *results, ptrdiff_t result_step) {
    if (pick * rows->a_sample % picks >= rows->a_sample)
        return;
    const int at = rows->count++;
    memcpy(hone_at(rows->inputs, at, 0), row, (size_t)rows->inputs.columns * sizeof *row);
    for (int i = 0; i < rows->results.columns; i++) {
        *hone_at(rows->results, at, i) = results[i * result_step];
        *hone_at(rows->wanted, at, i) = results[i * result_step] + row[rows->inputs.columns + i];
    }
}

// The search for one filter. Its shift is one more weight.
typedef struct filter {
    double share; // the mean weight of its rows, by which the prior is scaled
    double shift_slope;
    double shift_direction;
    double steepness; // the slope's squared length
    double curvature;
    float step;
} filter;

typedef struct gater {
    hone_algebra *algebra;
    const hone_gated_fit *fit;
    filter *filters;
    hone_matrix by_row; // scratch, as the results
    hone_matrix change; // of the weights from the trained ones
    hone_matrix slope;
    hone_matrix last_slope;
    hone_matrix direction;
    hone_matrix product; // scratch, as the weights
} gater;

static bool shows(float result, float wanted) {
    return result > 0 || wanted > 0;
}

static void start(const gater *self) {
    const hone_gated_fit *fit = self->fit;
    const hone_gated_rows *rows = &fit->rows;
    for (int row = 0; row < rows->count; row++) {
        float *inputs = hone_at(rows->inputs, row, 0);
        for (int i = 0; i < rows->inputs.columns; i++)
            inputs[i] = (inputs[i] - fit->means[i]) / fit->scales[i];
    }
    for (int row = 0; row < fit->weights.rows; row++)
        for (int i = 0; i < fit->weights.columns; i++)
            *hone_at(self->change, row, i) = *hone_at(fit->weights, row, i) - *hone_at(fit->trained, row, i);
    hone_multiply(self->algebra, rows->results, 1, rows->inputs, hone_transposed(self->change));
    for (int row = 0; row < rows->results.rows; row++) {
        float *results = hone_at(rows->results, row, 0);
        const float *wanted = hone_at(rows->wanted, row, 0);
        for (int i = 0; i < rows->results.columns; i++) {
            results[i] += fit->shifts[i];
            self->filters[i].share += (wanted[i] > 0 ? 1.0 : HIDDEN) / rows->results.rows;
        }
    }
}

static void find_slope(const gater *self) {
    const hone_gated_rows *rows = &self->fit->rows;
    for (int i = 0; i < self->slope.rows; i++)
        self->filters[i].shift_slope = 0;
    for (int row = 0; row < rows->results.rows; row++) {
        const float *results = hone_at(rows->results, row, 0);
        const float *wanted = hone_at(rows->wanted, row, 0);
        float *errors = hone_at(self->by_row, row, 0);
        for (int i = 0; i < rows->results.columns; i++) {
            const float error = results[i] - wanted[i];
            const float shown = wanted[i] > 0 ? error : results[i] > 0 ? results[i] : 0;
            errors[i] = (HIDDEN * error + (1 - HIDDEN) * shown) / (float)rows->results.rows;
            self->filters[i].shift_slope += errors[i];
        }
    }
    hone_matrix_copy(self->last_slope, self->slope);
    hone_matrix_clear(self->slope);
    hone_matrix_clear(self->product);
    hone_multiply(self->algebra, self->slope, 1, hone_transposed(self->by_row), rows->inputs);
    hone_multiply(self->algebra, self->product, 1, self->change, self->fit->prior);
    for (int row = 0; row < self->slope.rows; row++) {
        for (int i = 0; i < self->slope.columns; i++) {
            float *slope = hone_at(self->slope, row, i);
            *slope += (float)self->filters[row].share * *hone_at(self->product, row, i);
            *slope = *hone_at(self->fit->weights, row, i) != 0 ? *slope : 0;
        }
    }
}

// By Polak and Ribiere's rule, which recovers when the rows that show have changed.
static void turn(const gater *self, int row) {
    filter *own = &self->filters[row];
    const double steepness =
        hone_dot_rows(self->slope, self->slope, row) + own->shift_slope * own->shift_slope;
    const double novelty = steepness - hone_dot_rows(self->slope, self->last_slope, row);
    const double memory = own->steepness > 0 ? fmax(novelty / own->steepness, 0) : 0;
    own->steepness = steepness;
    own->shift_direction = memory * own->shift_direction - own->shift_slope;
    for (int i = 0; i < self->slope.columns; i++) {
        float *direction = hone_at(self->direction, row, i);
        *direction = (float)memory * *direction - *hone_at(self->slope, row, i);
    }
}

// Leaves in `by_row` what a step of 1 would add to the results.
static void find_steps(const gater *self) {
    const hone_gated_rows *rows = &self->fit->rows;
    hone_matrix_clear(self->by_row);
    hone_matrix_clear(self->product);
    hone_multiply(self->algebra, self->by_row, 1, rows->inputs, hone_transposed(self->direction));
    hone_multiply(self->algebra, self->product, 1, self->direction, self->fit->prior);
    for (int i = 0; i < self->slope.rows; i++)
        self->filters[i].curvature = 0;
    for (int row = 0; row < rows->results.rows; row++) {
        const float *results = hone_at(rows->results, row, 0);
        const float *wanted = hone_at(rows->wanted, row, 0);
        float *moves = hone_at(self->by_row, row, 0);
        for (int i = 0; i < rows->results.columns; i++) {
            moves[i] += (float)self->filters[i].shift_direction;
            self->filters[i].curvature += (shows(results[i], wanted[i]) ? 1 : HIDDEN) * moves[i] * moves[i];
        }
    }
    for (int row = 0; row < self->slope.rows; row++) {
        filter *own = &self->filters[row];
        const double curvature = own->curvature / rows->results.rows +
                                 own->share * hone_dot_rows(self->product, self->direction, row);
        const double fall =
            -hone_dot_rows(self->slope, self->direction, row) - own->shift_slope * own->shift_direction;
        own->step = curvature > 0 ? (float)(fall / curvature) : 0;
    }
}

static void take_steps(const gater *self) {
    const hone_gated_fit *fit = self->fit;
    for (int row = 0; row < self->slope.rows; row++) {
        const filter *own = &self->filters[row];
        fit->shifts[row] += own->step * (float)own->shift_direction;
        for (int i = 0; i < self->slope.columns; i++) {
            const float move = own->step * *hone_at(self->direction, row, i);
            *hone_at(fit->weights, row, i) += move;
            *hone_at(self->change, row, i) += move;
        }
    }
    for (int row = 0; row < self->by_row.rows; row++) {
        float *results = hone_at(fit->rows.results, row, 0);
        const float *moves = hone_at(self->by_row, row, 0);
        for (int i = 0; i < self->by_row.columns; i++)
            results[i] += self->filters[i].step * moves[i];
    }
}

// A step of Newton's method on each shift, towards the original's mean after the Relu.
static void match_means(const gater *self) {
    const hone_gated_rows *rows = &self->fit->rows;
    for (int i = 0; i < self->slope.rows; i++)
        self->filters[i] = (filter){.shift_direction = 1};
    for (int row = 0; row < rows->results.rows; row++) {
        for (int i = 0; i < rows->results.columns; i++) {
            const float result = *hone_at(rows->results, row, i);
            const float wanted = *hone_at(rows->wanted, row, i);
            self->filters[i].shift_slope += (result > 0 ? result : 0) - (wanted > 0 ? wanted : 0);
            self->filters[i].curvature += shows(result, wanted);
            *hone_at(self->by_row, row, i) = 1;
        }
    }
    for (filter *own = self->filters; own < self->filters + self->slope.rows; own++)
        own->step = own->curvature > 0 ? (float)(-own->shift_slope / own->curvature) : 0;
    hone_matrix_clear(self->direction);
    take_steps(self);
}

hone_status *hone_prune_gate(hone_algebra *algebra, hone_gated_fit fit) {
    fit.rows.inputs.rows = fit.rows.count;
    fit.rows.results.rows = fit.rows.count;
    hone_arena arena = {0};
    gater self = {.algebra = algebra,
                  .fit = &fit,
                  .filters = HONE_NEW_ARRAY(&arena, filter, fit.weights.rows),
                  .by_row = hone_matrix_new(&arena, fit.rows.results.rows, fit.weights.rows)};
    hone_matrix *as_weights[] = {&self.change, &self.slope, &self.last_slope, &self.direction, &self.product};
    bool whole = self.filters && self.by_row.data;
    for (int i = 0; i < HONE_COUNT(as_weights); i++) {
        *as_weights[i] = hone_matrix_new(&arena, fit.weights.rows, fit.weights.columns);
        whole = whole && as_weights[i]->data;
    }
    if (whole)
        start(&self);
    for (int round = 0; whole && round < ROUNDS; round++) {
        find_slope(&self);
        for (int row = 0; row < fit.weights.rows; row++)
            turn(&self, row);
        find_steps(&self);
        take_steps(&self);
    }
    for (int round = 0; whole && round < MATCHING_ROUNDS; round++)
        match_means(&self);
    hone_arena_release(&arena);
    return whole ? NULL : hone_out_of_memory();
}
