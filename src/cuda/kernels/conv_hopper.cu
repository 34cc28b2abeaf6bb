// Convolution on Hopper's tensor cores. One warp loads weights, which needs no other kernel and so starts
// while the layer before still runs. One loads pixels, where the copy engine's zero fill is the padding.
// The others multiply and store.
//
// Generated: the window, the tiling, span_start(), and multiply() and hold() for the element type and width.
#include "hopper.cuh"

// Or else a sequel's calls would find these functions too, through their arguments.
namespace convolution {

#include "result.cuh"

#include "conv_hopper_tile.cuh"

#include "conv_hopper_memory.cuh"
#include "conv_hopper_sums.cuh"

#include "conv_hopper_products.cuh"
#if HONE_POOLED
#include "conv_hopper_pooled.cuh"
#elif HONE_STAGING_BYTES
#include "conv_hopper_staged.cuh"
#else
#include "conv_hopper_direct.cuh"
#endif

// Touching a block that has gone is a fault, so a block stays until the other of its pair has released every
// slot in it. A cluster barrier would not do: it may overtake those releases.
DEVICE void outlast_releases(WeightRing &ring) {
    wait_for_inputs();
#pragma unroll 1
    for (int i = 0; i < HONE_WEIGHT_SLOTS; i++) {
        barrier_wait(ring.emptied(), ring.parity ^ 1);
        ring.next();
    }
}

DEVICE void load_weights(const Arguments &arguments, unsigned shared) {
    const Share share;
    WeightRing ring(shared);
    bool waited = false;
#if HONE_SEQUEL_BYTES
    sequel::load_weights(arguments, shared + SEQUEL_AT, shared + SEQUEL_BARRIER_AT);
#endif
    for (int tile = share.first_tile; share.has(arguments, tile); tile = share.after(tile)) {
        const char *source = (const char *)HONE_WEIGHTS + (size_t)channel_tile_of(tile) * TILE_WEIGHT_BYTES +
                             share.first_chunk * TAPS * CHUNK_STEPS * STEP_WEIGHT_BYTES;
#pragma unroll 1
        for (int stage = share.first_chunk * CHUNK_STAGES; stage < share.end_chunk * CHUNK_STAGES; stage++) {
            const int steps = stage < FULL_CHUNKS * CHUNK_STAGES ? CHUNK_STEPS : TAIL_STEPS;
            const int bytes = HONE_STAGE_TAPS * steps * STEP_WEIGHT_BYTES;
            if (!HONE_RESIDENT && ring.parity && !waited) {
                // The ring is full until the layer before ends, which may be longer than a barrier waits.
                wait_for_inputs();
                waited = true;
            }
            if (!HONE_RESIDENT)
                barrier_wait(ring.emptied(), ring.parity ^ 1);
            barrier_expect(ring.filled(), bytes);
            const int half = blockIdx.x % PAIR * bytes / 2;
            if (HONE_PAIRED)
                copy_bytes_to_pair(ring.data() + half, source + half, bytes / 2, ring.filled());
            else
                copy_bytes(ring.data(), source, bytes, ring.filled());
            source += bytes;
            ring.next();
        }
        if (HONE_RESIDENT)
            return;
    }
    if (HONE_PAIRED)
        outlast_releases(ring);
}

// Brings weights as far as L2, each block fetching a part.
DEVICE void prefetch_weights(const void *weights, unsigned bytes) {
    constexpr unsigned PIECE = 4096;
#pragma unroll 1
    for (unsigned at = blockIdx.x * PIECE; at < bytes; at += gridDim.x * PIECE)
        prefetch_to_l2((const char *)weights + at, min(PIECE, bytes - at));
}

DEVICE void load_slot(const TensorMap &input, const Tile &tile, int chunk, int tap, const InputRing &ring) {
    const int channel = span_start(tile.channel_tile) + chunk * CHUNK_CHANNELS;
    const int left = tile.corner.x * HONE_STRIDE_X - HONE_PAD_X;
    const int top = tile.corner.y * HONE_STRIDE_Y - HONE_PAD_Y;
    barrier_expect(ring.filled(), PLANES * LOADED_PIXELS * HONE_CHUNK_BYTES);
#if HONE_CHUNK_BYTES == 16
    copy_patch(ring.data(), input, left * CHUNK_CHANNELS, 0, top, tile.corner.image, ring.filled());
#elif HONE_PATCH
#pragma unroll
    for (int plane = 0; plane < PLANES; plane++)
        copy_patch(ring.data() + plane * HONE_PLANE_BYTES, input, channel, left + plane % HONE_STRIDE_X,
                   top + plane / HONE_STRIDE_X, tile.corner.image, ring.filled());
#elif HONE_IM2COL
    copy_im2col(ring.data(), input, channel, left, top, tile.corner.image,
                tap % HONE_KERNEL_X * HONE_DILATION_X, tap / HONE_KERNEL_X * HONE_DILATION_Y, ring.filled());
#else
    copy_rows(ring.data(), input, channel, tile.first_pixel, ring.filled());
#endif
}

DEVICE void load_inputs(const Arguments &arguments, const TensorMap &input, unsigned shared) {
    constexpr unsigned LOADS = HONE_PATCH ? 1 : TAPS; // a chunk
    const Share share;
    InputRing ring(shared);
    prefetch_map(input);
    if (!HONE_RESIDENT && ALL_WEIGHT_BYTES <= (16 << 20))
        prefetch_weights(HONE_WEIGHTS, ALL_WEIGHT_BYTES);
    wait_for_inputs();
    for (int number = share.first_tile; share.has(arguments, number); number = share.after(number)) {
        const Tile tile(arguments, number);
#pragma unroll 1
        for (unsigned load = share.first_chunk * LOADS; load < share.end_chunk * LOADS; load++) {
            if (HONE_REUSE_INPUTS)
                barrier_wait(ring.emptied(), ring.parity ^ 1);
            load_slot(input, tile, load / LOADS, load % LOADS, ring);
            ring.next();
        }
    }
    prefetch_weights(HONE_NEXT_WEIGHTS, HONE_NEXT_BYTES);
}

// Sends this warp's sums to the block that owns the warp, or adds the other blocks' if this one does.
DEVICE void gather(Products &products, unsigned shared, int warp, int rank) {
    constexpr int FOURS = HONE_REPEATS * SUMS / 4;
    const int owner = warp % HONE_SPLIT;
    const unsigned mine =
        shared + GATHER_AT + warp / HONE_SPLIT * (HONE_SPLIT - 1) * WARP_SUM_BYTES + threadIdx.x % 32 * 16;
    if (owner != rank) {
        const unsigned target = in_block(mine + (rank - (rank > owner)) * WARP_SUM_BYTES, owner);
        const unsigned barrier = in_block(shared + GATHER_BARRIER_AT, owner);
#pragma unroll
        for (int i = 0; i < FOURS; i++)
            send_four(target + i * 512, &products[i * 4 / SUMS][i * 4 % SUMS], barrier);
        return;
    }
    barrier_wait(shared + GATHER_BARRIER_AT, 0);
#pragma unroll
    for (int i = 0; i < (HONE_SPLIT - 1) * FOURS; i++) {
        const Four<Sum> four = load_four<Sum>(mine + i * 512);
#pragma unroll
        for (int j = 0; j < 4; j++)
            products[i % FOURS * 4 / SUMS][i * 4 % SUMS + j] += four.numbers[j];
    }
}

DEVICE void compute(const Arguments &arguments, const TensorMaps &tensors, unsigned shared, int block_warp) {
    const Share share;
    const int team = block_warp / TEAM_WARPS;
    const int warp = block_warp % TEAM_WARPS;
    const int first_tile = share.after(share.first_tile, HONE_TURNS ? team : 0);
    const bool owned = warp % HONE_SPLIT == share.rank;
    Multiplier multiplier(shared, HONE_TURNS ? team : 0, warp);
    Exit exit(tensors, shared, block_warp);
    for (int number = first_tile; share.has(arguments, number); number = share.after(number, TEAMS)) {
        const Tile tile(arguments, number);
        Sums sums(arguments, tile, warp);
        Products &products = sums.start(owned);
        if (number == first_tile)
            wait_for_inputs();
        sums.prefetch_lists();
        if (owned)
            exit.prepare(arguments, tensors, tile, sums);
        multiplier.tile(products, share);
        if (HONE_SPLIT > 1)
            gather(products, shared, warp, share.rank);
        if (!owned)
            return;
        exit.store(arguments, tensors, tile, sums);
#if HONE_SEQUEL_BYTES
        barrier_wait(shared + SEQUEL_BARRIER_AT, 0);
        sequel::compute(arguments, number, warp, exit.staging, shared + SEQUEL_AT, [&] {
            if (HONE_RESIDUAL) // the next is about to be loaded over the tile
                exit.sync_team();
        });
#endif
    }
    exit.close();
}

DEVICE void set_up_barriers(unsigned shared, int warp) {
    if (warp == 0 && elect_one()) {
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            barrier_init(shared + BARRIERS_AT + slot * 16, 1);
            if (slot < HONE_INPUT_SLOTS ? HONE_REUSE_INPUTS : !HONE_RESIDENT)
                barrier_init(shared + BARRIERS_AT + slot * 16 + 8,
                             TEAM_WARPS * (slot < HONE_INPUT_SLOTS ? 1 : PAIR));
        }
#pragma unroll
        for (int team = 0; team < TEAMS; team++) {
            if (HONE_TURNS)
                barrier_init(shared + TURN_BARRIERS_AT + team * 8, TEAM_WARPS);
            if (HONE_STAGING_BYTES)
                barrier_init(shared + RESIDUAL_BARRIERS_AT + team * 8, 1);
        }
        if (HONE_SEQUEL_BYTES)
            barrier_init(shared + SEQUEL_BARRIER_AT, 1);
        if (HONE_SPLIT > 1) {
            barrier_init(shared + GATHER_BARRIER_AT, 1);
            barrier_expect(shared + GATHER_BARRIER_AT, GATHER_BYTES);
        }
        barrier_publish();
    }
    __syncthreads();
    if (HONE_SPLIT > 1 || HONE_PAIRED) {
        cluster_arrive();
        cluster_wait();
    }
}

#if HONE_SPLIT > 1 || HONE_PAIRED
#define CLUSTER __cluster_dims__(HONE_SPLIT *PAIR, 1, 1)
#else
#define CLUSTER
#endif

extern "C" __global__ void CLUSTER __launch_bounds__((WARPS + 2) * 32, HONE_BLOCKS_PER_SM)
    conv_hopper(const __grid_constant__ Arguments arguments, const __grid_constant__ TensorMaps tensors) {
    extern __shared__ __align__(1024) char shared_memory[];
    const unsigned shared = (unsigned)__cvta_generic_to_shared(shared_memory);
    const int warp =
        __shfl_sync(~0u, threadIdx.x / 32, 0); // the shuffle tells the compiler that it is uniform
    set_up_barriers(shared, warp);
    if (warp < WARPS) {
        compute(arguments, tensors, shared, warp);
    } else if (elect_one()) {
        if (warp == WARPS)
            load_weights(arguments, shared);
        else
            load_inputs(arguments, tensors.maps[0], shared);
    }
}

} // namespace convolution
