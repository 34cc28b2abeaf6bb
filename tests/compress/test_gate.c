// Settling weights on what a Relu lets through.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "compress/prune_gate.h"

enum {
    ROWS = 200
};

// The original is x + y - 1, and y is 3x where the Relu passes and 0 elsewhere. Only x keeps a weight.
static void observe(int index, float row[3], float *result) {
    const float x = 2.0F * (float)index / (ROWS - 1) - 1;
    row[0] = x;
    row[1] = x > 0.25F ? 3 * x : 0;
    row[2] = 0;
    *result = row[0] + row[1] - 1;
}

static double error_after_relu(float weight, float offset) {
    double squares = 0;
    for (int i = 0; i < ROWS; i++) {
        float row[3];
        float wanted;
        observe(i, row, &wanted);
        squares += pow(fmaxf(weight * row[0] + offset, 0) - fmaxf(wanted, 0), 2);
    }
    return sqrt(squares / ROWS);
}

static void hidden_errors_give_way_to_those_that_show(void **state) {
    (void)state;
    hone_arena arena = {0};
    hone_algebra *algebra = NULL;
    assert_null(hone_algebra_create(1, &algebra));
    const float means[2] = {0};
    const float scales[2] = {1, 1};
    float trained[2] = {1, 1};
    float prior[4] = {0};
    float weights[2] = {2.48F, 0}; // with the shift, these are the plain least squares
    float shift = 0.71F;
    const double before = error_after_relu(weights[0], shift - 1);
    hone_gated_fit fit = {.means = means,
                          .scales = scales,
                          .trained = hone_matrix_of(trained, 1, 2),
                          .prior = hone_matrix_of(prior, 2, 2),
                          .weights = hone_matrix_of(weights, 1, 2),
                          .shifts = &shift};
    assert_null(hone_gated_rows_start(&fit.rows, &arena, 2, 1, 1));
    for (int i = 0; i < ROWS; i++) {
        float row[3];
        float result;
        observe(i, row, &result);
        hone_gated_rows_offer(&fit.rows, i, ROWS, row, &result, 1);
    }
    assert_null(hone_prune_gate(algebra, fit));
    assert_true(weights[1] == 0);
    assert_true(error_after_relu(weights[0], shift - 1) < 0.75 * before);
    hone_algebra_free(algebra);
    hone_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(hidden_errors_give_way_to_those_that_show)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
