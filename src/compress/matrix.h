// Dense linear algebra in f32, on the CPU back end's kernels and on several threads. Results do not depend on
// the number of threads.
#ifndef HONE_COMPRESS_MATRIX_H
#define HONE_COMPRESS_MATRIX_H

#include <stdbool.h>

#include "base/memory.h"
#include "base/threads.h"

// A view: element (row, column) is data[row * row_step + column * column_step].
typedef struct hone_matrix {
    float *data;
    int rows;
    int columns;
    ptrdiff_t row_step;
    ptrdiff_t column_step;
} hone_matrix;

static inline hone_matrix hone_matrix_of(float *data, int rows, int columns) {
    return (hone_matrix){data, rows, columns, columns, 1};
}

static inline float *hone_at(hone_matrix matrix, int row, int column) {
    return matrix.data + row * matrix.row_step + column * matrix.column_step;
}

static inline hone_matrix hone_transposed(hone_matrix matrix) {
    return (hone_matrix){matrix.data, matrix.columns, matrix.rows, matrix.column_step, matrix.row_step};
}

static inline hone_matrix hone_block(hone_matrix matrix, int top, int left, int rows, int columns) {
    return (hone_matrix){hone_at(matrix, top, left), rows, columns, matrix.row_step, matrix.column_step};
}

// Zeroed and row-major. The data is NULL when memory runs out.
hone_matrix hone_matrix_new(hone_arena *arena, int rows, int columns);
void hone_matrix_copy(hone_matrix to, hone_matrix from);
void hone_matrix_clear(hone_matrix matrix);

// Copies the lower triangle of a square matrix over the upper.
void hone_matrix_mirror(hone_matrix matrix);

// Threads and their scratch. One caller at a time, and nothing that takes it allocates.
typedef struct hone_algebra hone_algebra;

// 0 threads means all cores. Freeing accepts NULL.
hone_status *hone_algebra_create(int threads, hone_algebra **out);
void hone_algebra_free(hone_algebra *algebra);
hone_threads *hone_algebra_threads(const hone_algebra *algebra);

// sum += scale * left * right. The sum overlaps neither, and is fastest when row-major.
void hone_multiply(hone_algebra *algebra, hone_matrix sum, float scale, hone_matrix left, hone_matrix right);

// The same at half the cost, for a symmetric result. What lies above the diagonal is left undefined.
void hone_multiply_lower(hone_algebra *algebra, hone_matrix sum, float scale, hone_matrix left,
                         hone_matrix right);

// These work in place on a symmetric row-major matrix, of which they read the lower triangle. They return
// false, and leave it spoilt, if it is not positive definite.

// Leaves the upper triangular U for which U' U is the matrix's inverse. When weights are settled from first
// to last, a change of d in weight i is best made up for by adding d * U[i][j] / U[i][i] to each later j.
bool hone_inverse_factor(hone_algebra *algebra, hone_matrix matrix);

// Leaves the inverse, both triangles.
bool hone_invert(hone_algebra *algebra, hone_matrix matrix);

#endif
