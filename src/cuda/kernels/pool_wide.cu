// Max pools with wide windows that move by one pixel: one for each part of the result, all of one input. A
// block takes a tile of pixels in HONE_GROUPS groups of channels. Each thread first finds the largest values
// down one column under the tile, and then goes across its neighbours' columns.
//
// Generated: the widest window, the input image, HONE_TILE_Y, HONE_TILE_X, HONE_GROUPS, HONE_PARTS, and
// inset_y() and inset_x(), which say how much narrower a part's window is at each end.
#include "result.cuh"

typedef Packed<Input, GROUP> Channels;

DEVICE Channels larger(Channels a, const Channels &b) {
#if HONE_INPUT_CODED
#pragma unroll
    for (int i = 0; i < GROUP / 4; i++)
        a.words[i] = Input::larger(a.words[i], b.words[i]);
#elif HONE_HALF && __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 0; i < GROUP / 2; i++)
        asm("max.f16x2 %0, %0, %1;" : "+r"(a.pairs[i]) : "r"(b.pairs[i]));
#else
    float values[GROUP];
#pragma unroll
    for (int i = 0; i < GROUP; i++)
        values[i] = fmaxf(a.get(i), b.get(i));
    a.set(values);
#endif
    return a;
}

constexpr int SPAN = HONE_TILE_X + HONE_KERNEL_X - 1;
constexpr int SLABS = (HONE_INPUT_CHANNELS / GROUP + HONE_GROUPS - 1) / HONE_GROUPS;

typedef Channels Columns[HONE_PARTS][HONE_TILE_Y][SPAN * HONE_GROUPS];

// A position outside the image loads the nearest one inside, which is in the same windows.
DEVICE void go_down(const Arguments &arguments, Position at, int channel, Columns &columns) {
    const int x = min(max(at.x - HONE_PAD_X, 0), HONE_INPUT_WIDTH - 1);
    Channels inputs[HONE_TILE_Y + HONE_KERNEL_Y - 1];
#pragma unroll
    for (int i = 0; i < HONE_TILE_Y + HONE_KERNEL_Y - 1; i++) {
        const int y = min(max(at.y - HONE_PAD_Y + i, 0), HONE_INPUT_HEIGHT - 1);
        const int pixel = (at.image * HONE_INPUT_HEIGHT + y) * HONE_INPUT_WIDTH + x;
        inputs[i] = load_packed<GROUP>((const Input *)HONE_INPUT + pixel * HONE_INPUT_PITCH + channel);
    }
#pragma unroll
    for (int k = 0; k < HONE_PARTS * HONE_TILE_Y; k++) {
        const int part = k / HONE_TILE_Y;
        const int y = k % HONE_TILE_Y;
        Channels largest = inputs[y + inset_y(part)];
#pragma unroll
        for (int i = inset_y(part) + 1; i < HONE_KERNEL_Y - inset_y(part); i++)
            largest = larger(largest, inputs[y + i]);
        columns[part][y][threadIdx.x] = largest;
    }
}

DEVICE void go_across(const Arguments &arguments, Position at, int channel, const Columns &columns) {
#pragma unroll
    for (int k = 0; k < HONE_PARTS * HONE_TILE_Y; k++) {
        const int part = k % HONE_PARTS;
        const int y = k / HONE_PARTS;
        if (at.y + y >= HONE_HEIGHT)
            return;
        const Channels *first = &columns[part][y][threadIdx.x];
        Channels largest = first[inset_x(part) * HONE_GROUPS];
#pragma unroll
        for (int i = inset_x(part) + 1; i < HONE_KERNEL_X - inset_x(part); i++)
            largest = larger(largest, first[i * HONE_GROUPS]);
        float values[GROUP];
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            values[i] = HONE_INPUT_GRID.template decode<GROUP>(channel, i, largest.get(i));
        const int pixel = (at.image * HONE_HEIGHT + at.y + y) * HONE_WIDTH + at.x;
        Residuals<GROUP> residuals;
        residuals.load(arguments, pixel, channel);
        finish(arguments, pixel, part * HONE_INPUT_CHANNELS + channel, values, residuals);
    }
}

extern "C" __global__ void __launch_bounds__(HONE_THREADS)
    pool_wide(const __grid_constant__ Arguments arguments) {
    __shared__ Columns columns;
    const unsigned across = (HONE_WIDTH + HONE_TILE_X - 1) / HONE_TILE_X;
    const unsigned down = (HONE_HEIGHT + HONE_TILE_Y - 1) / HONE_TILE_Y;
    const unsigned tile = block_number(arguments) / SLABS;
    const int channel = (block_number(arguments) % SLABS * HONE_GROUPS + threadIdx.x % HONE_GROUPS) * GROUP;
    const int column = threadIdx.x / HONE_GROUPS;
    const Position at = {(int)(tile / across / down), (int)(tile / across % down * HONE_TILE_Y),
                         (int)(tile % across * HONE_TILE_X + column)};
    wait_for_inputs();
    if (channel < HONE_INPUT_CHANNELS && column < SPAN)
        go_down(arguments, at, channel, columns);
    __syncthreads();
    if (channel < HONE_INPUT_CHANNELS && column < HONE_TILE_X && at.x < HONE_WIDTH)
        go_across(arguments, at, channel, columns);
}
