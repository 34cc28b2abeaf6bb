// Matrix products. The result is cut into blocks, one a task. A task packs a slab of the left side, which
// stays in the second cache, and runs narrow panels of the right side past it.
#include "compress/matrix.h"

#include <string.h>

#include "cpu/kernels/family.h"

enum {
    BLOCK_ROWS = 240,
    BLOCK_COLUMNS = 768,
    SLAB_DEPTH = 256,
    SLAB_PITCH = SLAB_DEPTH + 16, // keeps neighbouring rows out of each other's cache sets
    WIDEST_PANEL = 64,
    COPY_TILE = 16,
    FEWEST_TO_SHARE = 1 << 20, // multiply-adds
};

typedef struct scratch {
    float slab[BLOCK_ROWS * SLAB_PITCH];
    float panel[SLAB_DEPTH * WIDEST_PANEL];
    float edge[BLOCK_ROWS * WIDEST_PANEL];
    const float *rows[BLOCK_ROWS];
} scratch;

struct hone_algebra {
    hone_threads *threads;
    const hone_cpu_family *family;
    scratch *scratches;
};

typedef struct product {
    const hone_algebra *algebra;
    hone_matrix sum;
    hone_matrix left;
    hone_matrix right;
    float scale;
    bool lower;
    int blocks_across;
} product;

hone_matrix hone_matrix_new(hone_arena *arena, int rows, int columns) {
    return hone_matrix_of(HONE_NEW_ARRAY(arena, float, (size_t)rows *(size_t)columns), rows, columns);
}

static void copy_tile(hone_matrix to, hone_matrix from) {
    for (int row = 0; row < to.rows; row++) {
        float *target = hone_at(to, row, 0);
        const float *source = hone_at(from, row, 0);
        for (int column = 0; column < to.columns; column++)
            target[column * to.column_step] = source[column * from.column_step];
    }
}

void hone_matrix_copy(hone_matrix to, hone_matrix from) {
    if (to.column_step == 1 && from.column_step == 1) {
        for (int row = 0; row < to.rows; row++)
            memcpy(hone_at(to, row, 0), hone_at(from, row, 0), (size_t)to.columns * sizeof(float));
        return;
    }
    for (int left = 0; left < to.columns; left += COPY_TILE) {
        int columns = (int)hone_min(COPY_TILE, to.columns - left);
        for (int top = 0; top < to.rows; top += COPY_TILE) {
            int rows = (int)hone_min(COPY_TILE, to.rows - top);
            copy_tile(hone_block(to, top, left, rows, columns), hone_block(from, top, left, rows, columns));
        }
    }
}

void hone_matrix_clear(hone_matrix matrix) {
    for (int row = 0; row < matrix.rows; row++)
        for (int column = 0; column < matrix.columns; column++)
            *hone_at(matrix, row, column) = 0;
}

void hone_matrix_mirror(hone_matrix matrix) {
    for (int top = 0; top < matrix.rows; top += COPY_TILE) {
        int end = (int)hone_min(top + COPY_TILE, matrix.rows);
        for (int column = 0; column < end; column++)
            for (int row = (int)hone_max(top, column + 1); row < end; row++)
                *hone_at(hone_transposed(matrix), row, column) = *hone_at(matrix, row, column);
    }
}

hone_status *hone_algebra_create(int threads, hone_algebra **out) {
    hone_algebra *algebra = hone_allocate(1, sizeof *algebra);
    *out = NULL;
    if (!algebra)
        return hone_out_of_memory();
    algebra->family = hone_cpu_avx2() ? hone_cpu_avx2() : hone_cpu_portable();
    hone_status *failure = hone_threads_create(threads, &algebra->threads);
    if (!failure)
        algebra->scratches = hone_allocate((size_t)hone_threads_count(algebra->threads), sizeof(scratch));
    if (!algebra->scratches) {
        hone_algebra_free(algebra);
        return failure ? failure : hone_out_of_memory();
    }
    *out = algebra;
    return NULL;
}

void hone_algebra_free(hone_algebra *algebra) {
    if (!algebra)
        return;
    hone_threads_free(algebra->threads);
    hone_free(algebra->scratches);
    hone_free(algebra);
}

hone_threads *hone_algebra_threads(const hone_algebra *algebra) {
    return algebra->threads;
}

// Adds to `sum`, at most a panel wide, the product of `right` and the slab's rows from `first` on.
static void multiply_panel(const product *work, scratch *own, int first, hone_matrix sum, hone_matrix right) {
    const hone_cpu_family *family = work->algebra->family;
    hone_matrix panel = hone_matrix_of(own->panel, right.rows, family->panel);
    if (right.columns < family->panel)
        hone_matrix_clear(panel);
    hone_matrix_copy(hone_block(panel, 0, 0, right.rows, right.columns), right);
    for (int i = 0; work->scale != 1 && i < right.rows * family->panel; i++)
        own->panel[i] *= work->scale;

    bool in_place = sum.columns == family->panel && sum.column_step == 1 && sum.row_step < (1 << 20);
    hone_matrix edge = {own->edge, sum.rows, sum.columns, family->panel, 1};
    if (!in_place)
        hone_matrix_copy(edge, sum);
    const ptrdiff_t offset = 0;
    hone_cpu_errands errands = {0};
    family->multiply(&(hone_cpu_product){.corners = own->rows + first,
                                         .offsets = &offset,
                                         .pixels = sum.rows,
                                         .taps = 1,
                                         .end = right.rows,
                                         .width = family->panel,
                                         .weights = own->panel,
                                         .sums = in_place ? sum.data : edge.data,
                                         .pitch = (int)(in_place ? sum.row_step : edge.row_step),
                                         .errands = &errands});
    if (!in_place)
        hone_matrix_copy(sum, edge);
}

static void multiply_block(void *argument, int task, int worker) {
    const product *work = argument;
    scratch *own = &work->algebra->scratches[worker];
    int top = task / work->blocks_across * BLOCK_ROWS;
    int rows = (int)hone_min(BLOCK_ROWS, work->sum.rows - top);
    int begin = task % work->blocks_across * BLOCK_COLUMNS;
    int end = (int)hone_min(begin + BLOCK_COLUMNS, work->lower ? top + rows : work->sum.columns);
    int width = work->algebra->family->panel;
    for (int row = 0; row < rows; row++)
        own->rows[row] = own->slab + (ptrdiff_t)row * SLAB_PITCH;
    for (int inner = 0; begin < end && inner < work->left.columns; inner += SLAB_DEPTH) {
        int depth = (int)hone_min(SLAB_DEPTH, work->left.columns - inner);
        hone_matrix_copy((hone_matrix){own->slab, rows, depth, SLAB_PITCH, 1},
                         hone_block(work->left, top, inner, rows, depth));
        for (int left = begin; left < end; left += width) {
            int columns = (int)hone_min(width, end - left);
            int first = work->lower ? (int)hone_max(left - top, 0) : 0;
            multiply_panel(work, own, first, hone_block(work->sum, top + first, left, rows - first, columns),
                           hone_block(work->right, inner, left, depth, columns));
        }
    }
}

static void run_product(product work) {
    work.blocks_across = (int)hone_divide_up(work.sum.columns, BLOCK_COLUMNS);
    int tasks = (int)hone_divide_up(work.sum.rows, BLOCK_ROWS) * work.blocks_across;
    if (tasks > 1 && (double)work.sum.rows * work.sum.columns * work.left.columns >= FEWEST_TO_SHARE) {
        hone_threads_run(work.algebra->threads, multiply_block, &work, tasks);
        return;
    }
    for (int task = 0; task < tasks; task++)
        multiply_block(&work, task, 0);
}

void hone_multiply(hone_algebra *algebra, hone_matrix sum, float scale, hone_matrix left, hone_matrix right) {
    run_product((product){algebra, sum, left, right, scale, false, 0});
}

void hone_multiply_lower(hone_algebra *algebra, hone_matrix sum, float scale, hone_matrix left,
                         hone_matrix right) {
    run_product((product){algebra, sum, left, right, scale, true, 0});
}
