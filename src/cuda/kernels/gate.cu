// Squeeze-and-excite. A cluster takes an image. The first layer is linear, so each block puts its own sums
// through its slab's weights, and only the hidden numbers go between blocks.
//
// Generated: HONE_HIDDEN, HONE_WEIGHTS, and the activations after_squeeze() and after_excite().
#include "exchange.cuh"
#include "input.cuh"
#include "slab.cuh"

constexpr int WARPS = HONE_THREADS / 32;
constexpr int EXCITING_ROWS = ROWS < (HONE_HIDDEN + 3) / 4 ? ROWS : (HONE_HIDDEN + 3) / 4;

// One slab's, as write_gate.c packs them.
struct Weights {
    Channels squeeze[HONE_HIDDEN][COLUMNS];
    Channels excite[HONE_HIDDEN][COLUMNS];
    Packed<float, GROUP> excite_bias[COLUMNS];
    float squeeze_bias[(HONE_HIDDEN + 3) / 4 * 4];
};

typedef Packed<float, GROUP> Sums;

DEVICE void sum_pixels(const Arguments &arguments, Place &place, Sums *sums) {
    float own[GROUP] = {};
    place.each<false>(arguments, [&](int, const Channels &input, const Residuals<GROUP> &) {
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            own[i] += is_counted(place.channel + i) ? input.get(i) : 0.0f;
    });
    sums[threadIdx.x].set(own);
    add_rows<ROWS, HONE_SLAB_CHANNELS>(sums);
}

// A warp takes each hidden number.
DEVICE void squeeze(const Weights &weights, const Sums *sums, Exchange<HONE_HIDDEN> &exchange) {
    const int lane = threadIdx.x % 32;
    float totals[(HONE_HIDDEN + WARPS - 1) / WARPS] = {};
    for (int column = lane; column < COLUMNS; column += 32) {
        const Sums own = sums[column];
#pragma unroll
        for (int turn = 0; turn * WARPS < HONE_HIDDEN; turn++) {
            const Channels filter =
                weights.squeeze[min(turn * WARPS + threadIdx.x / 32, HONE_HIDDEN - 1)][column];
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                totals[turn] = fmaf(own.get(i), filter.get(i), totals[turn]);
        }
    }
#pragma unroll
    for (float &total : totals)
        total = sum_across<32>(total);
#pragma unroll
    for (int turn = 0; turn * WARPS < HONE_HIDDEN; turn++) {
        const int hidden = turn * WARPS + threadIdx.x / 32;
        if (hidden < HONE_HIDDEN && lane < HONE_CLUSTER)
            exchange.send(lane, hidden, totals[turn]);
    }
}

// Rows of threads share the hidden numbers. `share` turns sums over the pixels into means.
DEVICE void excite(const Weights &weights, const Place &place, const Exchange<HONE_HIDDEN> &exchange,
                   float share, Sums *sums) {
    float own[GROUP] = {};
#pragma unroll
    for (int first = 0; first < HONE_HIDDEN; first += EXCITING_ROWS) {
        const int hidden = first + place.row;
        if (place.row < EXCITING_ROWS && hidden < HONE_HIDDEN) {
            const float before = fmaf(exchange.sum(hidden), share, weights.squeeze_bias[hidden]);
            const float after = after_squeeze(&before);
            const Channels filter = weights.excite[hidden][place.column];
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                own[i] = fmaf(after, filter.get(i), own[i]);
        }
    }
    if (place.row < EXCITING_ROWS)
        sums[threadIdx.x].set(own);
    add_rows<EXCITING_ROWS, HONE_SLAB_CHANNELS>(sums);
}

extern "C" __global__ void CLUSTER __launch_bounds__(HONE_THREADS, HONE_BLOCKS_PER_SM)
    gate(const __grid_constant__ Arguments arguments) {
    extern __shared__ __align__(16) char shared_memory[];
    __shared__ Sums sums[HONE_THREADS]; // over the pixels, and then of the second layer
    __shared__ Exchange<HONE_HIDDEN> exchange;
    __shared__ unsigned long long loaded;
    const Weights &weights = *(const Weights *)shared_memory;
    Place place(arguments);
    if (threadIdx.x == 0) {
        barrier_init(shared_address_of(&loaded), 1);
        barrier_publish();
        barrier_expect(shared_address_of(&loaded), sizeof weights);
        copy_bytes(shared_address_of(&weights), (const Weights *)HONE_WEIGHTS + place.slab, sizeof weights,
                   shared_address_of(&loaded));
    }
    exchange.open();
    wait_for_inputs();

    sum_pixels(arguments, place, sums);
    barrier_wait(shared_address_of(&loaded), 0);
    exchange.prepare();
    squeeze(weights, sums, exchange);
    __syncthreads();
    exchange.wait();
    excite(weights, place, exchange, 1.0f / ((float)HONE_HEIGHT * HONE_WIDTH), sums);
    float factors[GROUP];
#pragma unroll
    for (int i = 0; i < GROUP; i++) {
        const float before = sums[place.column].get(i) + weights.excite_bias[place.column].get(i);
        factors[i] = after_excite(&before);
    }
    place.each<true>(arguments, [&](int pixel, const Channels &input, const Residuals<GROUP> &residuals) {
        float values[GROUP];
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            values[i] = is_counted(place.channel + i) ? input.get(i) * factors[i] : 0.0f;
        finish(arguments, pixel, place.channel, values, residuals);
    });
}
