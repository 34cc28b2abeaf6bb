// A warpgroup's way through conv_hopper.cu's rings. One stage's products are in flight while the next is
// prepared, so a slot is given back a stage late.

struct Multiplier {
    InputRing inputs;
    WeightRing weights;
    unsigned first_row; // of operand A, in the tile
    unsigned input_to_release = 0;
    unsigned weights_to_release = 0;

    // With turns, each team has a barrier on which the team before it arrives.
    unsigned turn;
    unsigned next_turn;
    unsigned turn_parity;

    DEVICE Multiplier(unsigned shared, int team, int warp)
        : inputs(shared), weights(shared), first_row(warp / 4 * HONE_REPEATS * 64),
          turn(shared + TURN_BARRIERS_AT + team * 8),
          next_turn(shared + TURN_BARRIERS_AT + (team + 1) % TEAMS * 8), turn_parity(team == 0) {
        skip_tiles(team);
    }

    DEVICE void skip_tiles(int count) {
        if (!HONE_TURNS)
            return;
        inputs.skip(count * CHUNKS * (HONE_PATCH ? 1 : TAPS));
        if (!HONE_RESIDENT)
            weights.skip(count * CHUNKS * CHUNK_STAGES);
    }

    DEVICE void release() {
        const unsigned lane = threadIdx.x % 32;
        if (HONE_REUSE_INPUTS && lane == 0 && input_to_release)
            barrier_arrive(input_to_release);
        if (HONE_PAIRED && lane < PAIR && weights_to_release)
            barrier_arrive_in_cluster(in_block(weights_to_release, lane));
        if (!HONE_PAIRED && !HONE_RESIDENT && lane == 0 && weights_to_release)
            barrier_arrive(weights_to_release);
        input_to_release = 0;
        weights_to_release = 0;
    }

    // Which weights were kept, for each of a stage's products. Of 16-bit weights two lanes in four tell it
    // all.
    template <int COUNT> DEVICE void load_positions(unsigned (&positions)[COUNT]) const {
        const unsigned thread = threadIdx.x % 128;
        const unsigned word = POSITION_BYTES == 8 ? thread : thread / 4 * 2 + thread % 2;
        const unsigned first = weights.data() + TILE_CHANNELS * 32 + first_row * POSITION_BYTES + word * 4;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            positions[i] = load_word(first + i / HONE_REPEATS * STEP_WEIGHT_BYTES +
                                     i % HONE_REPEATS * 64 * POSITION_BYTES);
    }

    template <int STEPS> DEVICE void issue(Products &products, int first_tap, const unsigned *positions) {
        constexpr unsigned PIXEL_BYTES_A_ROW = HONE_WEIGHTS_FIRST ? 0 : PIXEL_GROUP_BYTES / 8;
        constexpr unsigned WEIGHT_BYTES_A_ROW = HONE_WEIGHTS_FIRST ? 16 : 0;
        const auto filters =
            describe(weights.data() + first_row * WEIGHT_BYTES_A_ROW, 16, 128, TILE_CHANNELS * 16);
        products_begin();
#pragma unroll
        for (int i = 0; i < HONE_STAGE_TAPS * STEPS; i++) {
            const int tap = (first_tap + i / STEPS) * (THIN ? 2 : 1);
            const unsigned within = tap_offset(tap) + i % STEPS * HONE_STEP_BYTES;
            const unsigned second_half = THIN ? tap_offset(min(tap + 1, WINDOW_TAPS - 1)) - within : 16;
            const auto pixels = describe(inputs.data() + first_row * PIXEL_BYTES_A_ROW, HONE_CHUNK_BYTES,
                                         PIXEL_GROUP_BYTES, second_half);
#pragma unroll
            for (int repeat = 0; repeat < HONE_REPEATS; repeat++) {
                const auto pixel = advance(pixels, within + repeat * 64 * PIXEL_BYTES_A_ROW);
                const auto filter =
                    advance(filters, i * STEP_WEIGHT_BYTES + repeat * 64 * WEIGHT_BYTES_A_ROW);
                multiply(products[repeat], HONE_WEIGHTS_FIRST ? filter : pixel,
                         HONE_WEIGHTS_FIRST ? pixel : filter, positions[i * HONE_REPEATS + repeat]);
            }
        }
        products_commit();
    }

    // The positions' registers belong to the tensor cores until their products end, so with 2:4 weights a
    // stage is issued only once the one before it is done.
    template <int STEPS> DEVICE void stage(Products &products, int first_tap) {
        unsigned positions[HONE_STAGE_TAPS * STEPS * HONE_REPEATS] = {};
        if (POSITION_BYTES) {
            products_wait<0>();
            load_positions(positions);
        }
        issue<STEPS>(products, first_tap, positions);
        if (!POSITION_BYTES && (HONE_REUSE_INPUTS || !HONE_RESIDENT))
            products_wait<1>();
        release();
    }

    template <int STEPS> DEVICE void chunk(Products &products) {
        constexpr int UNROLL = HONE_PATCH && CHUNK_STAGES <= 4 ? CHUNK_STAGES : 1;
#pragma unroll UNROLL
        for (int i = 0; i < CHUNK_STAGES; i++) {
            // Resident weights arrive once, so their barriers stay in the first phase.
            barrier_wait(weights.filled(), HONE_RESIDENT ? 0 : weights.parity);
            if (!HONE_PATCH || i == 0)
                barrier_wait(inputs.filled(), inputs.parity);
            stage<STEPS>(products, i * HONE_STAGE_TAPS);
            weights_to_release = weights.emptied();
            weights.next();
            if (!HONE_PATCH || i == CHUNK_STAGES - 1) {
                input_to_release = inputs.emptied();
                inputs.next();
            }
        }
    }

    DEVICE void tile(Products &products, const Share &share) {
        hold_all(products);
        if (HONE_TURNS)
            barrier_wait(turn, turn_parity);

        // Round a loop that might not run, the compiler moves sums about and then serializes the products.
        constexpr bool RUNS = TAIL_STEPS == 0 || CHUNKS > HONE_SPLIT;
#pragma unroll 1
        for (int i = share.first_chunk;
             (RUNS && i == share.first_chunk) || i < min(share.end_chunk, FULL_CHUNKS); i++)
            chunk<CHUNK_STEPS>(products);
        if (TAIL_STEPS > 0 && share.end_chunk == CHUNKS)
            chunk<TAIL_STEPS ? TAIL_STEPS : 1>(products);
        if (HONE_TURNS && threadIdx.x % 32 == 0)
            barrier_arrive(next_turn);
        turn_parity ^= 1;
        skip_tiles(TEAMS - 1);
        products_wait<0>();
        hold_all(products);
        release();
    }
};
