// Convolution on ordinary arithmetic, for any GPU and any type of image. A block computes a tile of
// pixels by channels as a matrix product over (tap, input channel), staged through shared memory.
//
// Generated: the window, the input image, the tile's sizes, HONE_SPAN and span_start().
// Weights are [channel tile][tap][HONE_SPAN][HONE_TILE_CHANNELS], in f32, or in f16 with HONE_HALF_PAIRS.
#include "result.cuh"

constexpr int COLUMNS = HONE_TILE_CHANNELS / GROUP;      // threads across the channels
constexpr int ROWS = HONE_TILE_PIXELS / HONE_PER_THREAD; // and down the pixels
constexpr int THREADS = COLUMNS * ROWS;
constexpr int CHANNEL_TILES = (HONE_CHANNELS + HONE_TILE_CHANNELS - 1) / HONE_TILE_CHANNELS;
constexpr int PER_WORD = HONE_HALF_PAIRS ? 2 : 1; // numbers, in shared memory
constexpr int DEPTH = HONE_SPAN % (16 * PER_WORD) == 0 ? 16 * PER_WORD
                      : HONE_SPAN % 16 == 0            ? 16
                                                       : GROUP; // input channels a step
constexpr int STEPS_PER_TAP = HONE_SPAN / DEPTH;
constexpr int STEPS = HONE_KERNEL_Y * HONE_KERNEL_X * STEPS_PER_TAP;
constexpr int INPUT_PACKS = HONE_TILE_PIXELS * DEPTH / GROUP;
constexpr int WEIGHT_PACKS = HONE_TILE_CHANNELS * DEPTH / PER_WORD / 4;
constexpr int INPUT_LOADS = (INPUT_PACKS + THREADS - 1) / THREADS;
constexpr int WEIGHT_LOADS = (WEIGHT_PACKS + THREADS - 1) / THREADS;

// What a stage keeps of eight channels: each as a float, or the bits of two halves.
DEVICE float word_of(const Packed<Input, GROUP> &packed, int i) {
#if HONE_HALF_PAIRS
    return __uint_as_float(packed.pairs[i]);
#else
    return packed.get(i);
#endif
}

struct alignas(16) Stage {
    float inputs[DEPTH / PER_WORD][HONE_TILE_PIXELS];
    float4 weights[WEIGHT_PACKS];
};

// One thread's share of a stage, held in registers while the stage before it is multiplied.
struct Fetcher {
    Position origins[INPUT_LOADS];
    Packed<Input, GROUP> inputs[INPUT_LOADS];
    float4 weights[WEIGHT_LOADS];

    DEVICE Fetcher(const Arguments &arguments, int first_pixel) {
#pragma unroll
        for (int i = 0; i < INPUT_LOADS; i++) {
            const int pixel = first_pixel + (threadIdx.x + i * THREADS) % HONE_TILE_PIXELS;
            const Position at = position_of(arguments, min(pixel, pixel_count(arguments) - 1));
            origins[i] = {at.image, at.y * HONE_STRIDE_Y - HONE_PAD_Y, at.x * HONE_STRIDE_X - HONE_PAD_X};
        }
    }

    DEVICE void fetch(const Arguments &arguments, int channel_tile, int step) {
        const int tap = step / STEPS_PER_TAP;
#pragma unroll
        for (int i = 0; i < INPUT_LOADS; i++) {
            const int pack = threadIdx.x + i * THREADS;
            const int channel =
                span_start(channel_tile) + step % STEPS_PER_TAP * DEPTH + pack / HONE_TILE_PIXELS * GROUP;
            const unsigned y = origins[i].y + tap / HONE_KERNEL_X * HONE_DILATION_Y;
            const unsigned x = origins[i].x + tap % HONE_KERNEL_X * HONE_DILATION_X;
            const unsigned pixel = (origins[i].image * HONE_INPUT_HEIGHT + y) * HONE_INPUT_WIDTH + x;
            inputs[i] = {};
            if (pack < INPUT_PACKS && y < HONE_INPUT_HEIGHT && x < HONE_INPUT_WIDTH &&
                channel < HONE_INPUT_CHANNELS)
                inputs[i] =
                    load_packed<GROUP>((const Input *)HONE_INPUT + pixel * HONE_INPUT_PITCH + channel);
        }
        const float4 *source =
            (const float4 *)HONE_WEIGHTS + ((size_t)channel_tile * STEPS + step) * WEIGHT_PACKS;
#pragma unroll
        for (int i = 0; i < WEIGHT_LOADS; i++)
            weights[i] = __ldg(source + (threadIdx.x + i * THREADS) % WEIGHT_PACKS);
    }

    DEVICE void deliver(Stage &stage) const {
#pragma unroll
        for (int i = 0; i < INPUT_LOADS; i++) {
            const int pack = threadIdx.x + i * THREADS;
#pragma unroll
            for (int k = 0; k < GROUP / PER_WORD && pack < INPUT_PACKS; k++)
                stage.inputs[pack / HONE_TILE_PIXELS * GROUP / PER_WORD + k][pack % HONE_TILE_PIXELS] =
                    word_of(inputs[i], k);
        }
#pragma unroll
        for (int i = 0; i < WEIGHT_LOADS; i++) {
            if (threadIdx.x + i * THREADS < WEIGHT_PACKS)
                stage.weights[threadIdx.x + i * THREADS] = weights[i];
        }
    }
};

#if HONE_HALF_PAIRS

// Two weights times one of the two inputs, plus two sums. Choosing that input costs no instruction.
DEVICE unsigned multiply_pair(unsigned weights, unsigned inputs, int which, unsigned sums) {
    unsigned short halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(inputs));
    asm("{ .reg .b32 both; mov.b32 both, {%2, %2}; fma.rn.f16x2 %0, %1, both, %0; }"
        : "+r"(sums)
        : "r"(weights), "h"(halves[which]));
    return sums;
}

// Products that are summed in FP16. The error grows with their number, and not with the layer's depth.
constexpr int CHAIN = DEPTH < 16 ? DEPTH : 16;

DEVICE void add_chain(const Stage &stage, int row, int column, int first,
                      float (&sums)[HONE_PER_THREAD][GROUP]) {
    Packed<Half, GROUP> partial[HONE_PER_THREAD] = {};
#pragma unroll
    for (int k = first; k < first + CHAIN; k++) {
        const auto inputs = load_packed<HONE_PER_THREAD>(&stage.inputs[k / 2][row * HONE_PER_THREAD]);
        const auto weights =
            load_packed<GROUP>((const Half *)stage.weights + k * HONE_TILE_CHANNELS + column * GROUP);
#pragma unroll
        for (int p = 0; p < HONE_PER_THREAD; p++) {
#pragma unroll
            for (int c = 0; c < GROUP / 2; c++)
                partial[p].pairs[c] = multiply_pair(weights.pairs[c], __float_as_uint(inputs.get(p)), k % 2,
                                                    partial[p].pairs[c]);
        }
    }
#pragma unroll
    for (int i = 0; i < HONE_PER_THREAD * GROUP; i++)
        sums[i / GROUP][i % GROUP] += partial[i / GROUP].get(i % GROUP);
}

DEVICE void multiply(const Stage &stage, int row, int column, float (&sums)[HONE_PER_THREAD][GROUP]) {
#pragma unroll
    for (int first = 0; first < DEPTH; first += CHAIN)
        add_chain(stage, row, column, first, sums);
}

#else

DEVICE void multiply(const Stage &stage, int row, int column, float (&sums)[HONE_PER_THREAD][GROUP]) {
#pragma unroll
    for (int k = 0; k < DEPTH; k++) {
        const auto inputs = load_packed<HONE_PER_THREAD>(&stage.inputs[k][row * HONE_PER_THREAD]);
        const auto weights =
            load_packed<GROUP>((const float *)stage.weights + k * HONE_TILE_CHANNELS + column * GROUP);
#pragma unroll
        for (int p = 0; p < HONE_PER_THREAD; p++) {
#pragma unroll
            for (int c = 0; c < GROUP; c++)
                sums[p][c] = fmaf(inputs.get(p), weights.get(c), sums[p][c]);
        }
    }
}

#endif

extern "C" __global__ void __launch_bounds__(THREADS)
    conv_plain(const __grid_constant__ Arguments arguments) {
    __shared__ Stage stages[2];
    const int channel_tile = blockIdx.x % CHANNEL_TILES;
    const int first_pixel = blockIdx.x / CHANNEL_TILES * HONE_TILE_PIXELS;
    const int row = threadIdx.x / COLUMNS;
    const int column = threadIdx.x % COLUMNS;
    const int channel = channel_tile * HONE_TILE_CHANNELS + column * GROUP;

    float sums[HONE_PER_THREAD][GROUP];
    const auto bias = load_packed<GROUP>((const float *)HONE_BIAS + channel);
#pragma unroll
    for (int i = 0; i < HONE_PER_THREAD * GROUP; i++)
        sums[i / GROUP][i % GROUP] = HONE_INPUT_CODED ? 0.0f : bias.get(i % GROUP);

    Fetcher fetcher(arguments, first_pixel);
    wait_for_inputs();
    fetcher.fetch(arguments, channel_tile, 0);
#pragma unroll 1
    for (int step = 0; step < STEPS; step++) {
        fetcher.deliver(stages[step % 2]);
        __syncthreads();
        if (step + 1 < STEPS)
            fetcher.fetch(arguments, channel_tile, step + 1);
        multiply(stages[step % 2], row, column, sums);
    }

#pragma unroll
    for (int p = 0; p < HONE_PER_THREAD; p++) {
        const int pixel = first_pixel + row * HONE_PER_THREAD + p;
        if (pixel < pixel_count(arguments) && channel < HONE_CHANNELS) {
            Residuals<GROUP> residuals;
            residuals.load(arguments, pixel, channel);
#if HONE_INPUT_CODED
            scale_sums<GROUP>(arguments, pixel, channel, sums[p]);
#endif
            finish(arguments, pixel, channel, sums[p], residuals);
        }
    }
}
