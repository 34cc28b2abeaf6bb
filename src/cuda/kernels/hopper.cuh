// Hopper's barriers, copy engine and warpgroup instructions, one function each.
// Shared memory is addressed by 32-bit offsets throughout.
#pragma once

struct alignas(64) TensorMap {
    char opaque[128];
};

DEVICE void barrier_init(unsigned barrier, unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Makes what this thread wrote to shared memory visible to the copy engine and the tensor cores.
DEVICE void publish_shared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Makes new barriers known to the copy engine and to the rest of the cluster.
DEVICE void barrier_publish() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    publish_shared();
}

// Like __syncthreads, for the threads that use the same name. That of __syncthreads is 0.
DEVICE void sync_some(int name, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

DEVICE void barrier_arrive(unsigned barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// `barrier` may be another block's.
DEVICE void barrier_arrive_in_cluster(unsigned barrier) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE void barrier_expect(unsigned barrier, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// Bounded, so that a wrong byte count traps and does not hang the GPU. No barrier here waits on another
// kernel.
DEVICE void barrier_wait(unsigned barrier, unsigned parity) {
    asm volatile("{\n"
                 ".reg .pred p;\n"
                 ".reg .u32 tries;\n"
                 "mov.u32 tries, 0;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n"
                 "@p bra.uni done;\n"
                 "add.u32 tries, tries, 1;\n"
                 "setp.lt.u32 p, tries, 0x400000;\n"
                 "@p bra.uni again;\n"
                 "trap;\n"
                 "done:\n"
                 "}" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

DEVICE bool elect_one() {
    unsigned elected;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}

DEVICE void prefetch_map(const TensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

DEVICE void prefetch_to_l1(const void *source) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(source));
}

DEVICE void prefetch_to_l2(const void *source, unsigned bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes));
}

DEVICE void copy_bytes(unsigned target, const void *source, unsigned bytes, unsigned barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
            target),
        "l"(source), "r"(bytes), "r"(barrier)
        : "memory");
}

// To the same place in both blocks of a pair, and counted on the same barrier in each.
DEVICE void copy_bytes_to_pair(unsigned target, const void *source, unsigned bytes, unsigned barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
                 "[%0], [%1], %2, [%3], %4;" ::"r"(target),
                 "l"(source), "r"(bytes), "r"(barrier), "h"((unsigned short)3)
                 : "memory");
}

DEVICE void copy_rows(unsigned target, const TensorMap &map, int channel, int row, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3}], [%4];" ::"r"(target),
                 "l"(&map), "r"(channel), "r"(row), "r"(barrier)
                 : "memory");
}

DEVICE void copy_patch(unsigned target, const TensorMap &map, int channel, int x, int y, int image,
                       unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(target),
                 "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "r"(barrier)
                 : "memory");
}

DEVICE void copy_im2col(unsigned target, const TensorMap &map, int channel, int x, int y, int image,
                        unsigned short offset_x, unsigned short offset_y, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(target),
                 "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "r"(barrier), "h"(offset_x),
                 "h"(offset_y)
                 : "memory");
}

// Stores leave out whatever is past the end of the tensor.
DEVICE void store_rows(const TensorMap &map, int channel, int row, unsigned source) {
    asm volatile(
        "cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
        "r"(channel), "r"(row), "r"(source)
        : "memory");
}

DEVICE void store_patch(const TensorMap &map, int channel, int x, int y, int image, unsigned source) {
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.tile.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(
            &map),
        "r"(channel), "r"(x), "r"(y), "r"(image), "r"(source)
        : "memory");
}

DEVICE void stores_commit() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Returns when this thread's stores have left shared memory.
DEVICE void stores_wait() {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Two 8 x 8 matrices of 16-bit values, whose rows the first 16 lanes point to.
template <bool TRANSPOSED> DEVICE void store_two_matrices(unsigned row, const unsigned (&pairs)[2]) {
    if (TRANSPOSED)
        asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row),
                     "r"(pairs[0]), "r"(pairs[1]));
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(pairs[0]),
                     "r"(pairs[1]));
}

template <bool TRANSPOSED> DEVICE void load_two_matrices(unsigned row, unsigned (&pairs)[2]) {
    if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(pairs[0]), "=r"(pairs[1])
                     : "r"(row));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(pairs[0]), "=r"(pairs[1])
                     : "r"(row));
}

// An operand in shared memory: rows in groups of eight, `group_bytes` apart. Rows of 16 bytes are unswizzled,
// and their next 16 bytes are `half_bytes` further on. Adding n to a descriptor moves it by 16 n bytes.
DEVICE unsigned long long describe(unsigned address, unsigned row_bytes, unsigned group_bytes,
                                   unsigned half_bytes) {
    const unsigned swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : row_bytes == 32 ? 3 : 0;
    const unsigned low = (address & 0x3ffff) >> 4 | half_bytes >> 4 << 16;
    return (unsigned long long)(group_bytes >> 4 | swizzle << 30) << 32 | low;
}

// Only the low word changes, which keeps the arithmetic in 32 bits.
DEVICE unsigned long long advance(unsigned long long descriptor, unsigned bytes) {
    return descriptor >> 32 << 32 | ((unsigned)descriptor + (bytes >> 4));
}

DEVICE void products_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void products_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> DEVICE void products_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Transposes the 8 x 8 matrix of 16-bit values that a warp holds two to a thread.
DEVICE unsigned transpose_pairs(unsigned pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

DEVICE void cluster_arrive() {
    asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

DEVICE void cluster_wait() {
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

DEVICE unsigned in_block(unsigned address, unsigned rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

// Four floats or integers, as they travel between blocks.
template <typename Number> union Four {
    Number numbers[4];
    unsigned words[4];
};

// Writes into another block's shared memory, and counts the bytes on its barrier.
template <typename Number> DEVICE void send_four(unsigned target, const Number *values, unsigned barrier) {
    const Four<Number> four = {{values[0], values[1], values[2], values[3]}};
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::
            "r"(target),
        "r"(four.words[0]), "r"(four.words[1]), "r"(four.words[2]), "r"(four.words[3]), "r"(barrier)
        : "memory");
}

DEVICE void send_one(unsigned target, float value, unsigned barrier) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(target),
        "r"(__float_as_uint(value)), "r"(barrier)
        : "memory");
}

template <typename Number> DEVICE Four<Number> load_four(unsigned address) {
    Four<Number> four;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(four.words[0]), "=r"(four.words[1]), "=r"(four.words[2]), "=r"(four.words[3])
                 : "r"(address)
                 : "memory");
    return four;
}

DEVICE unsigned load_word(unsigned address) {
    unsigned word;
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
    return word;
}
