// The 1x1 convolution that conv_hopper.cu goes on to, over the tile that a team has just staged. It lives in
// a namespace, under its own definitions of all that the headers below use.
//
// Generated: as for a convolution; and HONE_FIRST_BYTE, HONE_BOX_BYTES and HONE_BOX_SPACING of the staged
// tile.
#include "result.cuh"

#include "conv_hopper_tile.cuh"

#include "conv_hopper_sums.cuh"

#include "conv_hopper_direct.cuh"

DEVICE void load_weights(const Arguments &arguments, unsigned target, unsigned barrier) {
    barrier_expect(barrier, TILE_WEIGHT_BYTES);
    copy_bytes(target, HONE_WEIGHTS, TILE_WEIGHT_BYTES, barrier);
}

DEVICE void multiply_staged(Products &products, int warp, unsigned staged, unsigned weights) {
    constexpr unsigned PIXEL_BYTES_A_ROW = HONE_WEIGHTS_FIRST ? 0 : HONE_BOX_BYTES;
    constexpr unsigned WEIGHT_BYTES_A_ROW = HONE_WEIGHTS_FIRST ? 16 : 0;
    const unsigned first_row = warp / 4 * HONE_REPEATS * 64;
    const auto pixels =
        describe(staged + first_row * PIXEL_BYTES_A_ROW, HONE_BOX_BYTES, 8 * HONE_BOX_BYTES, 16);
    const auto filters = describe(weights + first_row * WEIGHT_BYTES_A_ROW, 16, 128, TILE_CHANNELS * 16);
    hold_all(products);
    products_begin();
#pragma unroll
    for (int step = 0; step < HONE_STEPS; step++) {
        const unsigned byte = HONE_FIRST_BYTE + step * HONE_STEP_BYTES;
        const unsigned within = byte / HONE_BOX_BYTES * HONE_BOX_SPACING + byte % HONE_BOX_BYTES;
#pragma unroll
        for (int repeat = 0; repeat < HONE_REPEATS; repeat++) {
            const auto pixel = advance(pixels, within + repeat * 64 * PIXEL_BYTES_A_ROW);
            const auto filter = advance(filters, step * STEP_WEIGHT_BYTES + repeat * 64 * WEIGHT_BYTES_A_ROW);
            multiply(products[repeat], HONE_WEIGHTS_FIRST ? filter : pixel,
                     HONE_WEIGHTS_FIRST ? pixel : filter, 0);
        }
    }
    products_commit();
    products_wait<0>();
    hold_all(products);
}

// Calls `done` as soon as this warp has no more use for the staged tile.
template <typename Done>
DEVICE void compute(const Arguments &arguments, int number, int warp, unsigned staged, unsigned weights,
                    Done done) {
    const Tile tile(arguments, number);
    Sums sums(arguments, tile, warp);
    multiply_staged(sums.start(true), warp, staged, weights);
    done();
    const TensorMaps no_maps = {};
    Exit exit(no_maps, 0, warp);
    exit.store(arguments, no_maps, tile, sums);
}
