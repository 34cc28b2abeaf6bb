// The second of a group norm's two kernels. Each block adds up what norm_sums.cu left for its slab.
#include "norm_group.cuh"

constexpr int READERS =
    HONE_THREADS / SLAB_SUMS < HONE_SPLIT ? HONE_THREADS / SLAB_SUMS : HONE_SPLIT; // of each sum

extern "C" __global__ void __launch_bounds__(HONE_THREADS)
    norm_summed(const __grid_constant__ Arguments arguments) {
    __shared__ float totals[HONE_THREADS];
    Groups groups(arguments);
    wait_for_inputs();
    groups.find_origins(arguments);
    if (HONE_HELD) // so that the pixels come while the sums do
        groups.each<false>(arguments, [](int, const Channels &, const Residuals<GROUP> &) {});
    float total = 0;
#pragma unroll
    for (int first = 0; first < HONE_SPLIT; first += READERS) {
        const int block = first + threadIdx.x / SLAB_SUMS;
        const float *kept = groups.kept_sum(arguments, block, threadIdx.x % SLAB_SUMS);
        total += load_or_zeros<1>(kept, kept && block < HONE_SPLIT).get(0);
    }
    totals[threadIdx.x] = total;
    add_rows<READERS, SLAB_SUMS>(totals);
    groups.normalise(arguments, [&](int index) { return totals[index]; });
}
