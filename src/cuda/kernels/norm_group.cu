// A group norm in one kernel. The blocks of a slab are a cluster.
#include "exchange.cuh"
#include "norm_group.cuh"

extern "C" __global__ void CLUSTER __launch_bounds__(HONE_THREADS)
    norm_group(const __grid_constant__ Arguments arguments) {
    __shared__ Exchange<SLAB_SUMS> exchange;
    Groups groups(arguments);
    exchange.open();
    wait_for_inputs();
    groups.find_origins(arguments);
    groups.sum(arguments);
    exchange.prepare();
    groups.hand_out<HONE_CLUSTER>([&](int block, int index, float sum) { exchange.send(block, index, sum); });
    exchange.wait();
    groups.normalise(arguments, [&](int index) { return exchange.sum(index); });
}
