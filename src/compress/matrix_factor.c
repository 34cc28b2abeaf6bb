// Cholesky factors and inverses. Each routine halves its triangle until it is small, so that nearly all the
// work is matrix products.
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "compress/matrix.h"

enum {
    LEAF = 32,
    STRIP = 240, // rows that meet a small triangle at once
};

// A lower triangular matrix is [first 0; below second].
typedef struct halves {
    hone_matrix first;
    hone_matrix below;
    hone_matrix second;
} halves;

static halves halve(hone_matrix triangle) {
    int cut = (int)hone_round_up(triangle.rows / 2, LEAF / 2);
    int rest = triangle.rows - cut;
    return (halves){hone_block(triangle, 0, 0, cut, cut), hone_block(triangle, cut, 0, rest, cut),
                    hone_block(triangle, cut, cut, rest, rest)};
}

static hone_matrix columns_of(hone_matrix matrix, int left, int count) {
    return hone_block(matrix, 0, left, matrix.rows, count);
}

static void clear_upper(hone_matrix matrix) {
    for (int row = 0; row + 1 < matrix.rows; row++)
        hone_matrix_clear(hone_block(matrix, row, row + 1, 1, matrix.columns - row - 1));
}

// A copy of a small lower triangle, with zeros above it.
static hone_matrix copy_leaf(hone_matrix triangle, float storage[LEAF * LEAF]) {
    hone_matrix copy = hone_matrix_of(storage, triangle.rows, triangle.rows);
    hone_matrix_copy(copy, triangle);
    clear_upper(copy);
    return copy;
}

// matrix = scale * matrix * square, for a small square.
static void apply_leaf(hone_algebra *algebra, hone_matrix matrix, float scale, hone_matrix square) {
    float storage[STRIP * LEAF];
    for (int top = 0; top < matrix.rows; top += STRIP) {
        hone_matrix strip = hone_block(matrix, top, 0, (int)hone_min(STRIP, matrix.rows - top), square.rows);
        hone_matrix result = hone_matrix_of(storage, strip.rows, strip.columns);
        memset(storage, 0, (size_t)strip.rows * (size_t)strip.columns * sizeof(float));
        hone_multiply(algebra, result, scale, strip, square);
        hone_matrix_copy(strip, result);
    }
}

static void invert_leaf(hone_matrix triangle) {
    for (int column = 0; column < triangle.rows; column++) {
        *hone_at(triangle, column, column) = 1 / *hone_at(triangle, column, column);
        for (int row = column + 1; row < triangle.rows; row++) {
            double sum = 0;
            for (int k = column; k < row; k++)
                sum -= (double)*hone_at(triangle, row, k) * *hone_at(triangle, k, column);
            *hone_at(triangle, row, column) = (float)(sum / *hone_at(triangle, row, row));
        }
    }
}

// matrix = matrix * inverse(triangle').
static void divide(hone_algebra *algebra, hone_matrix matrix, hone_matrix triangle) {
    if (triangle.rows <= LEAF) {
        float storage[LEAF * LEAF];
        hone_matrix inverse = copy_leaf(triangle, storage);
        invert_leaf(inverse);
        apply_leaf(algebra, matrix, 1, hone_transposed(inverse));
        return;
    }
    halves parts = halve(triangle);
    hone_matrix left = columns_of(matrix, 0, parts.first.rows);
    hone_matrix right = columns_of(matrix, parts.first.rows, parts.second.rows);
    divide(algebra, left, parts.first);
    hone_multiply(algebra, right, -1, left, hone_transposed(parts.below));
    divide(algebra, right, parts.second);
}

// matrix = scale * matrix * triangle.
static void apply_right(hone_algebra *algebra, hone_matrix matrix, float scale, hone_matrix triangle) {
    if (triangle.rows <= LEAF) {
        float storage[LEAF * LEAF];
        apply_leaf(algebra, matrix, scale, copy_leaf(triangle, storage));
        return;
    }
    halves parts = halve(triangle);
    hone_matrix left = columns_of(matrix, 0, parts.first.rows);
    hone_matrix right = columns_of(matrix, parts.first.rows, parts.second.rows);
    apply_right(algebra, left, scale, parts.first);
    hone_multiply(algebra, left, scale, right, parts.below);
    apply_right(algebra, right, scale, parts.second);
}

// matrix = triangle * matrix, or with `flipped`, triangle' * matrix.
static void apply_left(hone_algebra *algebra, hone_matrix triangle, bool flipped, hone_matrix matrix) {
    if (triangle.rows <= LEAF) {
        float storage[LEAF * LEAF];
        hone_matrix square = copy_leaf(triangle, storage);
        apply_leaf(algebra, hone_transposed(matrix), 1, flipped ? square : hone_transposed(square));
        return;
    }
    halves parts = halve(triangle);
    hone_matrix upper = hone_block(matrix, 0, 0, parts.first.rows, matrix.columns);
    hone_matrix lower = hone_block(matrix, parts.first.rows, 0, parts.second.rows, matrix.columns);
    if (flipped) {
        apply_left(algebra, parts.first, true, upper);
        hone_multiply(algebra, upper, 1, hone_transposed(parts.below), lower);
        apply_left(algebra, parts.second, true, lower);
    } else {
        apply_left(algebra, parts.second, false, lower);
        hone_multiply(algebra, lower, 1, parts.below, upper);
        apply_left(algebra, parts.first, false, upper);
    }
}

static bool factor_leaf(hone_matrix matrix) {
    for (int row = 0; row < matrix.rows; row++) {
        for (int column = 0; column <= row; column++) {
            double rest = *hone_at(matrix, row, column);
            for (int k = 0; k < column; k++)
                rest -= (double)*hone_at(matrix, row, k) * *hone_at(matrix, column, k);
            if (column == row && !(rest > 0 && isfinite(rest)))
                return false;
            *hone_at(matrix, row, column) =
                (float)(column == row ? sqrt(rest) : rest / *hone_at(matrix, column, column));
        }
    }
    return true;
}

static bool factor(hone_algebra *algebra, hone_matrix matrix) {
    if (matrix.rows <= LEAF)
        return factor_leaf(matrix);
    halves parts = halve(matrix);
    if (!factor(algebra, parts.first))
        return false;
    divide(algebra, parts.below, parts.first);
    hone_multiply_lower(algebra, parts.second, -1, parts.below, hone_transposed(parts.below));
    return factor(algebra, parts.second);
}

static void invert_triangle(hone_algebra *algebra, hone_matrix triangle) {
    if (triangle.rows <= LEAF) {
        invert_leaf(triangle);
        return;
    }
    halves parts = halve(triangle);
    invert_triangle(algebra, parts.first);
    invert_triangle(algebra, parts.second);
    apply_right(algebra, parts.below, -1, parts.first);
    apply_left(algebra, parts.second, false, parts.below);
}

// Leaves the lower triangle of triangle' * triangle.
static void square_triangle(hone_algebra *algebra, hone_matrix triangle) {
    if (triangle.rows <= LEAF) {
        clear_upper(triangle);
        apply_left(algebra, triangle, true, triangle);
        return;
    }
    halves parts = halve(triangle);
    square_triangle(algebra, parts.first);
    hone_multiply_lower(algebra, parts.first, 1, hone_transposed(parts.below), parts.below);
    apply_left(algebra, parts.second, true, parts.below);
    square_triangle(algebra, parts.second);
}

// Reverses the order of the rows and of the columns.
static void reverse(hone_matrix matrix) {
    int last = matrix.rows - 1;
    for (int row = 0; 2 * row <= last; row++) {
        float *upper = hone_at(matrix, row, 0);
        float *lower = hone_at(matrix, last - row, last);
        for (int column = 0; column < (2 * row == last ? row : matrix.rows); column++) {
            float held = upper[column];
            upper[column] = lower[-column];
            lower[-column] = held;
        }
    }
}

// In reverse order the matrix is L L', and its inverse is inverse(L)' inverse(L). Reversing turns that lower
// factor into an upper one.
bool hone_inverse_factor(hone_algebra *algebra, hone_matrix matrix) {
    hone_matrix_mirror(matrix);
    reverse(matrix);
    if (!factor(algebra, matrix))
        return false;
    invert_triangle(algebra, matrix);
    clear_upper(matrix);
    reverse(matrix);
    return true;
}

bool hone_invert(hone_algebra *algebra, hone_matrix matrix) {
    if (!factor(algebra, matrix))
        return false;
    invert_triangle(algebra, matrix);
    square_triangle(algebra, matrix);
    hone_matrix_mirror(matrix);
    return true;
}
