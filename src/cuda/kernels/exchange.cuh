// The HONE_CLUSTER blocks of a cluster each give COUNT numbers, and each gets their sums. It lies in shared
// memory and serves once. A block leaves only when all that is sent to it has come.
#if __CUDA_ARCH__ >= 900
#include "hopper.cuh"
#endif
#if HONE_CLUSTER > 1
#define CLUSTER __cluster_dims__(HONE_CLUSTER, 1, 1)
#else
#define CLUSTER
#endif

template <int COUNT> struct Exchange {
    unsigned long long barrier;
    float numbers[HONE_CLUSTER][COUNT];

    // All threads call open(), prepare() and wait(), in that order.
    DEVICE void open() {
#if HONE_CLUSTER > 1
        if (threadIdx.x == 0) {
            barrier_init(shared_address_of(&barrier), 1);
            barrier_expect(shared_address_of(&barrier), sizeof numbers);
            barrier_publish();
        }
        __syncwarp();
        cluster_arrive();
#endif
    }

    // Before any send(), since a block may be written to only once it has opened.
    DEVICE void prepare() {
#if HONE_CLUSTER > 1
        __syncwarp();
        cluster_wait();
#endif
    }

    // Each block must send each of its numbers to every block, itself included.
    DEVICE void send(int block, int index, float value) {
#if HONE_CLUSTER > 1
        send_one(in_block(shared_address_of(&numbers[blockIdx.x % HONE_CLUSTER][index]), block), value,
                 in_block(shared_address_of(&barrier), block));
#else
        numbers[block][index] = value;
#endif
    }

    DEVICE void wait() {
#if HONE_CLUSTER > 1
        barrier_wait(shared_address_of(&barrier), 0);
#else
        __syncthreads();
#endif
    }

    DEVICE float sum(int index) const {
        float total = 0;
#pragma unroll
        for (int block = 0; block < HONE_CLUSTER; block++)
            total += numbers[block][index];
        return total;
    }
};
