// The 2:4 weights whose outputs are nearest to those of dense ones. The alternating direction method of
// multipliers chooses which to keep, dropping a few more in each round, and conjugate gradients then settle
// the kept ones.
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "compress/prune.h"

enum {
    DROPPING_ROUNDS = 36,
    ROUNDS = 48,
    SETTLING_ROUNDS = 8,
};

// How hard the dense weights are pulled towards the sparse ones, in units of the Hessian's mean diagonal. A
// gentle pull lets the choice roam, and a hard one makes it settle.
static const struct {
    int until; // round
    float pull;
} stages[] = {{ROUNDS / 2, 1}, {DROPPING_ROUNDS, 2.5F}, {ROUNDS, 6}};

typedef struct solver {
    hone_algebra *algebra;
    const hone_layer *layer;
    hone_matrix hessian;
    hone_matrix wanted;
    hone_matrix sparse;
    hone_matrix spare[3];
    float share; // of the weights that 2:4 drops, how many go in this round
} solver;

// Rounds the row to 2:4, but leaves the largest of the weights that would go, until the last rounds.
static void project_task(void *argument, int row, int worker) {
    (void)worker;
    const solver *self = argument;
    const int count = self->sparse.columns;
    const float *pulled = hone_at(self->spare[0], row, 0);
    float *debt = hone_at(self->spare[1], row, 0);
    float *sparse = hone_at(self->sparse, row, 0);
    const float *wanted = hone_at(self->wanted, row, 0);
    for (int i = 0; i < count; i++)
        sparse[i] = debt[i] += wanted[i] + pulled[i];
    hone_keep_largest_pairs(self->layer, hone_block(self->sparse, row, 0, 1, count));

    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += sparse[i] == 0 ? (double)debt[i] * debt[i] : 0;
    const float limit = self->share < 1 ? 2.5F * self->share * (float)sqrt(2 * squares / count) : INFINITY;
    float *gap = hone_at(self->spare[2], row, 0);
    for (int i = 0; i < count; i++) {
        sparse[i] = fabsf(debt[i]) > limit ? debt[i] : sparse[i];
        debt[i] -= sparse[i];
        gap[i] = sparse[i] - debt[i] - wanted[i];
    }
}

// The debt is counted in units of the pull.
static void rescale_debt(const solver *self, float factor) {
    float *debt = self->spare[1].data;
    float *gap = self->spare[2].data;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)self->sparse.rows * self->sparse.columns; i++) {
        gap[i] += debt[i] * (1 - factor);
        debt[i] *= factor;
    }
}

static hone_status *choose_kept(solver *self, hone_arena *arena) {
    hone_matrix inverse = hone_matrix_new(arena, self->hessian.rows, self->hessian.rows);
    if (!inverse.data)
        return hone_out_of_memory();
    float unit = 0;
    for (int i = 0; i < inverse.rows; i++)
        unit += *hone_at(self->hessian, i, i) / (float)inverse.rows;
    for (int stage = 0, round = 0; stage < HONE_COUNT(stages); stage++) {
        const float pull = stages[stage].pull * unit;
        hone_matrix_copy(inverse, self->hessian);
        for (int i = 0; i < inverse.rows; i++)
            *hone_at(inverse, i, i) += pull;
        if (!hone_invert(self->algebra, inverse))
            return hone_error(HONE_UNSUPPORTED, "its inputs have no usable covariance");
        if (stage > 0)
            rescale_debt(self, stages[stage - 1].pull / stages[stage].pull);
        for (; round < stages[stage].until; round++) {
            hone_matrix_clear(self->spare[0]);
            if (round > 0)
                hone_multiply(self->algebra, self->spare[0], pull, self->spare[2], inverse);
            self->share = (float)(round + 1) / DROPPING_ROUNDS;
            hone_threads_run(hone_algebra_threads(self->algebra), project_task, self, self->sparse.rows);
        }
    }
    return NULL;
}

static double kept_dot(const float *kept, const float *a, const float *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += kept[i] != 0 ? (double)a[i] * b[i] : 0;
    return sum;
}

// One step of conjugate gradients over the row's kept weights.
static void settle_task(void *argument, int row, int worker) {
    (void)worker;
    const solver *self = argument;
    const int count = self->sparse.columns;
    float *sparse = hone_at(self->sparse, row, 0);
    float *slope = hone_at(self->spare[0], row, 0);
    float *direction = hone_at(self->spare[1], row, 0);
    const float *bend = hone_at(self->spare[2], row, 0);
    const double before = kept_dot(sparse, slope, slope, count);
    const double curvature = kept_dot(sparse, direction, bend, count);
    const float step = curvature > 0 ? (float)(before / curvature) : 0;
    for (int i = 0; i < count; i++) {
        sparse[i] += step * direction[i];
        slope[i] -= step * bend[i];
    }
    const float turn = before > 0 ? (float)(kept_dot(sparse, slope, slope, count) / before) : 0;
    for (int i = 0; i < count; i++)
        direction[i] = sparse[i] != 0 ? slope[i] + turn * direction[i] : 0;
}

static double settle_kept(solver *self) {
    const ptrdiff_t count = (ptrdiff_t)self->sparse.rows * self->sparse.columns;
    for (ptrdiff_t i = 0; i < count; i++)
        self->spare[1].data[i] = self->wanted.data[i] - self->sparse.data[i];
    hone_matrix_clear(self->spare[0]);
    hone_multiply(self->algebra, self->spare[0], 1, self->spare[1], self->hessian);
    for (ptrdiff_t i = 0; i < count; i++)
        self->spare[1].data[i] = self->sparse.data[i] != 0 ? self->spare[0].data[i] : 0;
    for (int round = 0; round < SETTLING_ROUNDS; round++) {
        hone_matrix_clear(self->spare[2]);
        hone_multiply(self->algebra, self->spare[2], 1, self->spare[1], self->hessian);
        hone_threads_run(hone_algebra_threads(self->algebra), settle_task, self, self->sparse.rows);
    }
    double error = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        error += (double)(self->wanted.data[i] - self->sparse.data[i]) * self->spare[0].data[i];
    return fmax(error, 0);
}

hone_status *hone_prune_solve(hone_algebra *algebra, const hone_layer *layer, hone_matrix hessian,
                              hone_matrix weights, double *error) {
    hone_arena arena = {0};
    solver self = {.algebra = algebra, .layer = layer, .hessian = hessian, .wanted = weights};
    self.sparse = hone_matrix_new(&arena, weights.rows, weights.columns);
    bool whole = self.sparse.data;
    for (int i = 0; i < HONE_COUNT(self.spare); i++) {
        self.spare[i] = hone_matrix_new(&arena, weights.rows, weights.columns);
        whole = whole && self.spare[i].data;
    }
    hone_status *failure = whole ? choose_kept(&self, &arena) : hone_out_of_memory();
    if (!failure) {
        *error = settle_kept(&self);
        hone_matrix_copy(weights, self.sparse);
    }
    hone_arena_release(&arena);
    return failure;
}
