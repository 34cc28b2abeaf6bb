// Attention on Hopper's tensor cores, for 16-bit images and scores with no bias. A warpgroup has 64 queries,
// and a thread parts of two of them: rows `lane / 4` and 8 more. Where blocks are few, HONE_SHARES is 2: both
// warpgroups have the same queries, and each half of the keys.
//
// Generated: HONE_SHARES, HONE_TILE_KEYS, and multiply() and hold() for the scores of that many keys.
#include "ampere.cuh"
#include "attention.cuh"
#include "hopper.cuh"

// In shared memory a head is cut into panels of 64 channels, whose rows of 128 bytes are swizzled.
constexpr int PANELS = (HONE_HEAD_SIZE + 63) / 64;
constexpr int QUERY_PANEL_BYTES = HONE_BLOCK_QUERIES * 128;
constexpr int ROUND_KEYS = HONE_SHARES * HONE_TILE_KEYS; // that are fetched together
constexpr int KEY_PANEL_BYTES = ROUND_KEYS * 128;
constexpr int TILE_BYTES = 2 * PANELS * KEY_PANEL_BYTES; // the keys and then the values
constexpr int TILES_AT = PANELS * QUERY_PANEL_BYTES;
constexpr int SCORES = HONE_TILE_KEYS / 2;

DEVICE int place_of(int row, int piece) {
    return row * 128 + (piece ^ row % 8) * 16;
}

// Rows from `count` on, and channels past the head, become zeros.
template <int ROWS> DEVICE void fetch(char *target, const Element *source, int pitch, int count) {
    constexpr int AT_ONCE = HONE_THREADS / 8;
    const int row = threadIdx.x / 8;
    const int piece = threadIdx.x % 8;
#pragma unroll
    for (int panel = 0; panel < PANELS; panel++) {
        const int channel = panel * 64 + piece * GROUP;
#pragma unroll
        for (int first = 0; first < ROWS; first += AT_ONCE) {
            const bool present =
                first + row < count && (HONE_HEAD_SIZE % 64 == 0 || channel < HONE_HEAD_SIZE);
            if (first + AT_ONCE <= ROWS || first + row < ROWS)
                copy_async(target + (panel * ROWS + first) * 128 + place_of(row, piece),
                           source + (present ? (first + row) * pitch + channel : 0), present);
        }
    }
}

DEVICE void fetch_tile(const Arguments &arguments, const Head &head, int first_key, char *tile) {
    if (first_key < HONE_KEYS) {
        fetch<ROUND_KEYS>(tile, head.key + first_key * HONE_KEY_PITCH, HONE_KEY_PITCH, HONE_KEYS - first_key);
        fetch<ROUND_KEYS>(tile + TILE_BYTES / 2, head.value + first_key * HONE_VALUE_PITCH, HONE_VALUE_PITCH,
                          HONE_KEYS - first_key);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}

#define EIGHT(sums, at)                                                                                      \
    "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3]), "+f"(sums[at + 4]),          \
        "+f"(sums[at + 5]), "+f"(sums[at + 6]), "+f"(sums[at + 7])
#define PANEL_SUMS(sums) EIGHT(sums, 0), EIGHT(sums, 8), EIGHT(sums, 16), EIGHT(sums, 24)

// Weights of 16 keys, from registers, times a panel of their values, which is taken transposed.
DEVICE void multiply_values(float (&sums)[32], const unsigned *weights, unsigned long long values) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32." MMA_TYPES
        " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "
        "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
        : PANEL_SUMS(sums)
        : "r"(weights[0]), "r"(weights[1]), "r"(weights[2]), "r"(weights[3]), "l"(values));
}

DEVICE unsigned long long panel_at(const char *panel) {
    return describe((unsigned)__cvta_generic_to_shared(panel), 128, 1024, 1024);
}

struct Queries {
    float sums[PANELS][32] = {};
    float largest[2] = {LOWEST_SCORE, LOWEST_SCORE}; // of the products, before their scale
    float total[2] = {};                             // of this thread's keys alone, until the end
    int lane = threadIdx.x % 32;

    DEVICE void score(const char *queries, const char *tile, int keys_left, float (&scores)[SCORES]) const {
        hold(scores);
        products_begin();
#pragma unroll
        for (int step = 0; step < (HONE_HEAD_SIZE + 15) / 16; step++)
            multiply(scores, advance(panel_at(queries), step / 4 * QUERY_PANEL_BYTES + step % 4 * 32),
                     advance(panel_at(tile), step / 4 * KEY_PANEL_BYTES + step % 4 * 32), 0);
        products_commit();
        products_wait<0>();
        hold(scores);
        if (keys_left < HONE_TILE_KEYS) {
#pragma unroll
            for (int i = 0; i < SCORES; i++)
                scores[i] = i / 4 * 8 + i % 2 < keys_left - lane % 4 * 2 ? scores[i] : -infinity();
        }
    }

    // Turns one row's scores into weights, and fades what it has summed if there is a new largest score.
    DEVICE void weigh(int row, const float (&scores)[SCORES], unsigned (&weights)[SCORES / 2]) {
        const float unit = HONE_SCALE * LOG2_E;
        float pair[2] = {largest[row], largest[row]};
#pragma unroll
        for (int i = 0; i < SCORES / 2; i++)
            pair[i % 2] = fmaxf(pair[i % 2], scores[i / 2 * 4 + row * 2 + i % 2]);
        float next = fmaxf(pair[0], pair[1]);
        next = fmaxf(next, __shfl_xor_sync(~0u, next, 1));
        next = fmaxf(next, __shfl_xor_sync(~0u, next, 2));
        const float fade = power_of_two((largest[row] - next) * unit);
        largest[row] = next;
        total[row] *= fade;
#pragma unroll
        for (int i = 0; i < PANELS * 16; i++)
            sums[i / 16][i % 16 / 2 * 4 + row * 2 + i % 2] *= fade;
#pragma unroll
        for (int i = row; i < SCORES / 2; i += 2) {
            const float low = power_of_two(fmaf(scores[i * 2], unit, -next * unit));
            const float high = power_of_two(fmaf(scores[i * 2 + 1], unit, -next * unit));
            total[row] += low + high;
            weights[i] = Element::pack(low, high);
        }
    }

    DEVICE void hold_sums() {
#pragma unroll
        for (auto &panel : sums)
            asm volatile("" : PANEL_SUMS(panel)::"memory");
    }

    // Sums come out of one product laid out as the next takes its first operand.
    DEVICE void gather(const char *values, unsigned (&weights)[SCORES / 2]) {
#pragma unroll
        for (unsigned &pair : weights)
            asm volatile("" : "+r"(pair));
        hold_sums();
        products_begin();
#pragma unroll
        for (int i = 0; i < HONE_TILE_KEYS / 16 * PANELS; i++)
            multiply_values(sums[i % PANELS], weights + i / PANELS * 4,
                            advance(panel_at(values), i % PANELS * KEY_PANEL_BYTES + i / PANELS * 16 * 128));
        products_commit();
        products_wait<0>();
        hold_sums();
    }

    // Adds the second share to the first, through shared memory that nothing reads any more.
    DEVICE void merge(int share, float *spare) {
        constexpr int OWN = PANELS * 32;
        static_assert(HONE_SHARES == 1 || (OWN + 4) * 128 * sizeof(float) <= 2 * TILE_BYTES,
                      "no room to merge");
        float *handed = spare + threadIdx.x % 128;
#pragma unroll
        for (int i = 0; i < OWN && share == 1; i++)
            handed[i * 128] = sums[i / 32][i % 32];
#pragma unroll
        for (int row = 0; row < 2 && share == 1; row++) {
            handed[(OWN + row) * 128] = largest[row];
            handed[(OWN + 2 + row) * 128] = total[row];
        }
        __syncthreads();
#pragma unroll
        for (int row = 0; row < 2 && share == 0; row++) {
            const float others = handed[(OWN + row) * 128];
            const float next = fmaxf(largest[row], others);
            const float own_fade = power_of_two((largest[row] - next) * (HONE_SCALE * LOG2_E));
            const float other_fade = power_of_two((others - next) * (HONE_SCALE * LOG2_E));
            total[row] = total[row] * own_fade + handed[(OWN + 2 + row) * 128] * other_fade;
#pragma unroll
            for (int k = 0; k < OWN / 2; k++) {
                const int i = k / 2 * 4 + row * 2 + k % 2;
                sums[i / 32][i % 32] = sums[i / 32][i % 32] * own_fade + handed[i * 128] * other_fade;
            }
        }
    }

    // Through the warp's own rows of queries, which nothing reads any more, so that threads store whole
    // groups.
    DEVICE void store(const Arguments &arguments, const Head &head, char *rows) const {
        const float shares[] = {1.0f / sum_across<4>(total[0]), 1.0f / sum_across<4>(total[1])};
#pragma unroll
        for (int i = 0; i < PANELS * 16; i++) {
            const float *two = &sums[i / 16][i % 16 * 2];
            char *piece = rows + i / 16 * QUERY_PANEL_BYTES + place_of(i % 2 * 8 + lane / 4, i % 16 / 2);
            ((unsigned *)piece)[lane % 4] = Element::pack(two[0] * shares[i % 2], two[1] * shares[i % 2]);
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < PANELS * 4; i++) {
            const int row = i % 4 * 4 + lane / 8;
            const int token = head.first_query + threadIdx.x / 32 * 16 + row;
            const int channel = i / 4 * 64 + lane % 8 * GROUP;
            const auto packed = load_packed<GROUP>(
                (const Element *)(rows + i / 4 * QUERY_PANEL_BYTES + place_of(row, lane % 8)));
            if (token < head.queries && channel < HONE_HEAD_SIZE)
                store_group(arguments, head.first_pixel + token, head.channel + channel, packed);
        }
    }

    static DEVICE void store_group(const Arguments &arguments, int pixel, int channel,
                                   const Packed<Element, GROUP> &packed) {
#if HONE_CODED_STORES
        float values[GROUP];
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            values[i] = packed.get(i);
        store_values<GROUP>(arguments, pixel, channel, values);
#else
        store_result(arguments, pixel, channel, packed);
#endif
    }
};

extern "C" __global__ void __launch_bounds__(HONE_THREADS, PANELS == 1 ? 2 : 1)
    attention_hopper(const __grid_constant__ Arguments arguments) {
    extern __shared__ __align__(1024) char shared_memory[];
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const int share = HONE_SHARES > 1 ? warp / 4 : 0;
    const Head head(arguments);
    wait_for_inputs();
    fetch<HONE_BLOCK_QUERIES>(shared_memory, head.query + head.first_query * HONE_QUERY_PITCH,
                              HONE_QUERY_PITCH, head.queries - head.first_query);
    fetch_tile(arguments, head, 0, shared_memory + TILES_AT);
    fetch_tile(arguments, head, ROUND_KEYS, shared_memory + TILES_AT + TILE_BYTES);
    Queries queries;
#pragma unroll 1
    for (int first_key = 0, turn = 0; first_key < HONE_KEYS; first_key += ROUND_KEYS, turn ^= 1) {
        char *tile = shared_memory + TILES_AT + turn * TILE_BYTES;
        asm volatile("cp.async.wait_group 1;" ::: "memory");
        publish_shared();
        __syncthreads();
        const int keys_left = HONE_KEYS - first_key - share * HONE_TILE_KEYS;
        if (HONE_SHARES == 1 || keys_left > 0) {
            const char *keys = tile + share * HONE_TILE_KEYS * 128;
            float scores[SCORES] = {};
            unsigned weights[SCORES / 2];
            queries.score(shared_memory + (warp / 4 - share) * 64 * 128, keys, keys_left, scores);
            queries.weigh(0, scores, weights);
            queries.weigh(1, scores, weights);
            queries.gather(keys + TILE_BYTES / 2, weights);
        }
        __syncthreads();
        fetch_tile(arguments, head, first_key + 2 * ROUND_KEYS, tile);
    }
    if (HONE_SHARES > 1)
        queries.merge(share, (float *)(shared_memory + TILES_AT));
    if (share == 0)
        queries.store(arguments, head, shared_memory + warp * 16 * 128);
}
