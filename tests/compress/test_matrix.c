// Products, factors and moments against plain loops in double, at sizes that cross every block's edge.
#include <math.h>
#include <string.h>

#include "../base/testing.h"
#include "compress/moments.h"
#include "support/harness.h"

static hone_arena arena;
static hone_algebra *algebra;

static hone_matrix noise(int rows, int columns, uint64_t seed) {
    hone_matrix matrix = hone_matrix_new(&arena, rows, columns);
    test_fill_noise(matrix.data, HONE_F32, (int64_t)rows * columns, 1, seed);
    return matrix;
}

static hone_matrix copy_of(hone_matrix matrix) {
    hone_matrix copy = hone_matrix_new(&arena, matrix.rows, matrix.columns);
    hone_matrix_copy(copy, matrix);
    return copy;
}

static double dot(hone_matrix left, int row, hone_matrix right, int column) {
    double sum = 0;
    for (int k = 0; k < left.columns; k++)
        sum += (double)*hone_at(left, row, k) * *hone_at(right, k, column);
    return sum;
}

static hone_matrix noise_in_layout(int rows, int columns, bool flipped, uint64_t seed) {
    return flipped ? hone_transposed(noise(columns, rows, seed)) : noise(rows, columns, seed);
}

static void products_agree_in_every_layout(void **state) {
    (void)state;
    static const int sizes[][3] = {{1, 1, 1}, {7, 19, 3}, {245, 33, 260}, {5, 790, 300}};
    for (int i = 0; i < HONE_COUNT(sizes) * 8; i++) {
        const int *size = sizes[i / 8];
        hone_matrix sum = noise_in_layout(size[0], size[1], i & 1, 1);
        hone_matrix left = noise_in_layout(size[0], size[2], i & 2, 2);
        hone_matrix right = noise_in_layout(size[2], size[1], i & 4, 3);
        hone_matrix before = copy_of(sum);
        hone_multiply(algebra, sum, -0.5F, left, right);
        for (int row = 0; row < sum.rows; row++)
            for (int column = 0; column < sum.columns; column++)
                assert_true(fabs(*hone_at(before, row, column) - 0.5 * dot(left, row, right, column) -
                                 *hone_at(sum, row, column)) < 1e-4);
    }
}

static hone_matrix definite(int size) {
    hone_matrix rows = noise(2 * size + 3, size, 5);
    hone_matrix matrix = hone_matrix_new(&arena, size, size);
    hone_multiply_lower(algebra, matrix, 1 / (float)size, hone_transposed(rows), rows);
    return matrix;
}

static void expect_identity(hone_matrix left, hone_matrix right) {
    for (int row = 0; row < left.rows; row++)
        for (int column = 0; column < left.rows; column++)
            assert_true(fabs(dot(left, row, right, column) - (row == column)) < 1e-4);
}

static void factors_multiply_back(void **state) {
    (void)state;
    static const int sizes[] = {1, 2, 32, 33, 101, 290};
    for (int i = 0; i < HONE_COUNT(sizes); i++) {
        int size = sizes[i];
        hone_matrix matrix = definite(size);
        hone_matrix upper = copy_of(matrix);
        hone_matrix inverse = copy_of(matrix);
        hone_matrix_mirror(matrix);
        assert_true(hone_inverse_factor(algebra, upper));
        assert_true(hone_invert(algebra, inverse));
        expect_identity(matrix, inverse);
        for (int row = 0; row < size; row++) {
            for (int column = 0; column < size; column++) {
                assert_true(fabs(dot(hone_transposed(upper), row, upper, column) -
                                 *hone_at(inverse, row, column)) < 1e-4);
                assert_true(column >= row || *hone_at(upper, row, column) == 0);
            }
        }
    }
}

static void a_matrix_that_is_not_definite_is_refused(void **state) {
    (void)state;
    static const float spoilers[] = {-1, NAN, INFINITY};
    for (int i = 0; i < HONE_COUNT(spoilers); i++) {
        hone_matrix matrix = definite(70);
        *hone_at(matrix, 50, 50) = spoilers[i];
        assert_false(hone_inverse_factor(algebra, copy_of(matrix)));
        assert_false(hone_invert(algebra, matrix));
    }
}

static void moments_survive_a_large_mean(void **state) {
    (void)state;
    hone_matrix rows = noise(1300, 9, 7);
    hone_moments moments;
    assert_null(hone_moments_start(&moments, algebra, &arena, 6, 3));
    double means[9] = {0};
    for (int row = 0; row < rows.rows; row++) {
        float *place = hone_moments_row(&moments);
        for (int i = 0; i < 9; i++) {
            place[i] = *hone_at(rows, row, i) + 1000;
            means[i] += *hone_at(rows, row, i) / (double)rows.rows;
        }
    }
    assert_true(hone_moments_finish(&moments));
    for (int i = 0; i < 9; i++) {
        assert_true(fabs(moments.means[i] - means[i] - 1000) < 1e-3);
        for (int k = 0; k < 6; k++) {
            double expected = dot(hone_transposed(rows), i, rows, k) / rows.rows - means[i] * means[k];
            float found = i < 6 ? *hone_at(moments.covariance, i, k) : *hone_at(moments.cross, i - 6, k);
            assert_true(fabs(found - expected) < 1e-4);
            assert_true(i != k || fabs(moments.variances[i] - expected) < 1e-4);
        }
    }
}

static void patches_follow_the_window(void **state) {
    (void)state;
    float planes[2 * 3 * 3];
    for (int i = 0; i < HONE_COUNT(planes); i++)
        planes[i] = (float)i + 1;
    const hone_patches patches = {
        .data = planes,
        .steps = {3, 1},
        .channel_step = 9,
        .images = 1,
        .size = {3, 3},
        .positions = {2, 2},
        .channels = 2,
        .window = {.kernel = {1, 2}, .stride = {2, 1}, .dilation = {1, 2}, .pad_before = {0, 1}}};
    float row[4];
    hone_patch_gather(&patches, 2, row);
    assert_memory_equal(row, ((float[]){0, 0, 8, 17}), sizeof row);
    hone_patch_gather(&patches, 1, row);
    assert_memory_equal(row, ((float[]){1, 10, 3, 12}), sizeof row);

    hone_moments moments;
    assert_null(hone_moments_start(&moments, algebra, &arena, 4, 0));
    assert_false(hone_moments_finish(&moments));
    hone_moments_add_patches(&moments, &patches, 3);
    assert_int_equal(moments.count, 3);
    planes[0] = INFINITY;
    hone_moments_add_patches(&moments, &patches, 100);
    assert_false(hone_moments_finish(&moments));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree_in_every_layout),
        cmocka_unit_test(factors_multiply_back),
        cmocka_unit_test(a_matrix_that_is_not_definite_is_refused),
        cmocka_unit_test(moments_survive_a_large_mean),
        cmocka_unit_test(patches_follow_the_window),
    };
    if (hone_algebra_create(2, &algebra))
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    hone_algebra_free(algebra);
    hone_arena_release(&arena);
    return failures;
}
