// The first of a group norm's two kernels. Each block leaves its sums in HONE_SUMS.
#include "norm_group.cuh"

extern "C" __global__ void __launch_bounds__(HONE_THREADS)
    norm_sums(const __grid_constant__ Arguments arguments) {
    Groups groups(arguments);
    wait_for_inputs();
    groups.find_origins(arguments);
    groups.sum(arguments);
    groups.hand_out<1>([&](int, int index, float sum) {
        if (float *kept = groups.kept_sum(arguments, groups.rank, index))
            *kept = sum;
    });
}
