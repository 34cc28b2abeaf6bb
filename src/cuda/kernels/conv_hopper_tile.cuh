// The shape of conv_hopper.cu's tiles.

// A team of warps multiplies a tile. Either all warpgroups are one team, or each is its own and they take
// turns.
constexpr int WARPS = HONE_GROUPS * 4; // that multiply; two more load
constexpr int TEAMS = HONE_TURNS ? HONE_GROUPS : 1;
constexpr int TEAM_WARPS = WARPS / TEAMS;

// A product is 64 rows of operand A by HONE_COLUMNS rows of operand B. Either may be the pixels.
constexpr int TILE_ROWS = TEAM_WARPS * HONE_REPEATS * 16;
constexpr int TILE_PIXELS = HONE_WEIGHTS_FIRST ? HONE_COLUMNS : TILE_ROWS;
constexpr int TILE_CHANNELS = HONE_WEIGHTS_FIRST ? TILE_ROWS : HONE_COLUMNS;
constexpr int CHANNEL_TILES = (HONE_CHANNELS + TILE_CHANNELS - 1) / TILE_CHANNELS;
constexpr int SUMS = HONE_COLUMNS / 2; // a thread, a product

// Thin pixels fill half of a step, so a product takes two taps, which count as one from here on.
constexpr bool THIN = HONE_CHUNK_BYTES == 16;
constexpr int WINDOW_TAPS = HONE_KERNEL_Y * HONE_KERNEL_X;
constexpr int TAPS = THIN ? (WINDOW_TAPS + 1) / 2 : WINDOW_TAPS;

// The input's channels are loaded in chunks and multiplied in steps. The last chunk may have fewer steps.
constexpr int CHUNK_CHANNELS = HONE_CHUNK_BYTES / HONE_INPUT_BYTES;
constexpr int CHUNK_STEPS = THIN ? 1 : HONE_CHUNK_BYTES / HONE_STEP_BYTES;
constexpr int FULL_CHUNKS = HONE_STEPS / CHUNK_STEPS;
constexpr int TAIL_STEPS = HONE_STEPS % CHUNK_STEPS;
constexpr int CHUNKS = FULL_CHUNKS + (TAIL_STEPS > 0);

// Weights are packed in the order of use: [channel tile][chunk][tap][step][half of the step][row][16 bytes].
// A step of 2:4 weights has only the kept ones, and then their positions.
constexpr int POSITION_BYTES = HONE_WEIGHT_ROW_BYTES - 32; // a row
constexpr int STEP_WEIGHT_BYTES = TILE_CHANNELS * HONE_WEIGHT_ROW_BYTES;
constexpr int TILE_WEIGHT_BYTES = TAPS * HONE_STEPS * STEP_WEIGHT_BYTES;
constexpr size_t ALL_WEIGHT_BYTES = (size_t)CHANNEL_TILES * TILE_WEIGHT_BYTES;
constexpr int CHUNK_STAGES = TAPS / HONE_STAGE_TAPS;
constexpr int WEIGHT_SLOT_BYTES =
    HONE_STAGE_TAPS * (FULL_CHUNKS ? CHUNK_STEPS : TAIL_STEPS) * STEP_WEIGHT_BYTES;

// A patch holds a tile's pixels with their halo, and each tap reads it from a different start. With a stride
// there is a plane for each phase, so that a tap's pixels are still neighbours. A product takes eight pixels
// from each row of the patch (HONE_PATCH_STRIP), or else runs on through the rows and computes the halo's
// columns for nothing.
constexpr int PLANES = HONE_PATCH ? HONE_STRIDE_Y * HONE_STRIDE_X : 1;
constexpr int LOADED_PIXELS = HONE_PATCH ? HONE_PATCH_WIDTH * HONE_PATCH_HEIGHT : TILE_PIXELS;
constexpr int INPUT_SLOT_BYTES = PLANES * HONE_PLANE_BYTES;
constexpr int PIXEL_GROUP_BYTES = (HONE_PATCH_STRIP ? HONE_PATCH_WIDTH : 8) * HONE_CHUNK_BYTES;

DEVICE unsigned tap_offset(int tap) {
    if (!HONE_PATCH)
        return 0;
    const int y = tap / HONE_KERNEL_X * HONE_DILATION_Y;
    const int x = tap % HONE_KERNEL_X * HONE_DILATION_X;
    const int plane = y % HONE_STRIDE_Y * HONE_STRIDE_X + x % HONE_STRIDE_X;
    return plane * HONE_PLANE_BYTES +
           (y / HONE_STRIDE_Y * HONE_PATCH_WIDTH + x / HONE_STRIDE_X) * HONE_CHUNK_BYTES;
}

struct TensorMaps {
    TensorMap maps[HONE_MAPS]; // the input; then, if the result is staged, each store and any residual
};

constexpr int PAIR = HONE_PAIRED ? 2 : 1;

DEVICE int channel_tile_of(unsigned number) {
    return number / PAIR % CHANNEL_TILES;
}

#if HONE_POOLED
#include "conv_hopper_bands.cuh"
#else
#include "conv_hopper_places.cuh"
#endif

// The tiles and chunks that fall to this block.
struct Share {
    int rank = blockIdx.x % HONE_SPLIT;
    int first_tile = blockIdx.x / HONE_SPLIT;
    int first_chunk = rank * CHUNKS / HONE_SPLIT;
    int end_chunk = (rank + 1) * CHUNKS / HONE_SPLIT;

    // A block with one tile has no loop over tiles, and a split block never has more.
    DEVICE bool has(const Arguments &arguments, int tile) const {
        return HONE_ONE_TILE ? tile == first_tile : tile < tile_count(arguments);
    }
    DEVICE int after(int tile, int turns = 1) const {
        return tile + turns * (HONE_ONE_TILE ? 1 : gridDim.x);
    }
};

DEVICE bool has_channel(int channel) {
    return HONE_CHANNELS % TILE_CHANNELS == 0 || channel < HONE_CHANNELS;
}
