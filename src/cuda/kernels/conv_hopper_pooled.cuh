// The way for conv_hopper.cu's result to leave when a max pool of stride 2 is taken of the sums. In a strip
// with the weights first, a thread has two neighbouring columns of every row, which end a window. A third
// column is the lane's before it, or else was the last of the team's last tile.
//
// Generated: HONE_POOL_Y and HONE_POOL_X, which are 2 or 3, and the size of the image of sums.

constexpr int POOLED_WIDTH = HONE_REPEATS * 4; // channels that a thread stores

struct Exit {
    float carried[POOLED_ROWS][OWN_CHANNELS] = {};

    DEVICE Exit(const TensorMaps &, unsigned, int) {
    }

    DEVICE void prepare(const Arguments &, const TensorMaps &, const Tile &, const Sums &) {
    }

    static DEVICE void blank_outside(const Arguments &arguments, const Tile &tile, Sums &sums) {
        const Position &at = tile.corner;
        if (at.x >= 0 && at.x + 8 <= HONE_SUMS_WIDTH && at.y >= 0 &&
            at.y + HONE_TILE_HEIGHT <= HONE_SUMS_HEIGHT)
            return;
#pragma unroll
        for (int pixel = 0; pixel < OWN_PIXELS; pixel++) {
            const bool inside = (unsigned)(at.y + pixel / 2) < HONE_SUMS_HEIGHT &&
                                (unsigned)(at.x + sums.lane % 4 * 2 + pixel % 2) < HONE_SUMS_WIDTH;
#pragma unroll
            for (int channel = 0; channel < OWN_CHANNELS; channel++)
                sums.at(pixel, channel) = inside ? sums.at(pixel, channel) : -infinity();
        }
    }

    DEVICE float largest(const Tile &tile, Sums &sums, int row, int channel) {
        float columns[2];
#pragma unroll
        for (int x = 0; x < 2; x++) {
            columns[x] = sums.at(row * 4 + x, channel);
#pragma unroll
            for (int y = 1; y < HONE_POOL_Y; y++)
                columns[x] = fmaxf(columns[x], sums.at(row * 4 + y * 2 + x, channel));
        }
        const float own = fmaxf(columns[0], columns[1]);
        if (HONE_POOL_X == 2)
            return own;
        const float earlier = tile.corner.x > 0 ? carried[row][channel] : -infinity();
        carried[row][channel] = columns[1];
        return fmaxf(own,
                     __shfl_sync(~0u, sums.lane % 4 == 3 ? earlier : columns[1], (sums.lane + 3) % 4, 4));
    }

    // A transpose within the warp turns two rows into neighbouring channels of one pixel for each thread.
    DEVICE void store_two_rows(const Arguments &arguments, const Tile &tile, Sums &sums, int first) {
        float upper[OWN_CHANNELS];
        float lower[OWN_CHANNELS];
#pragma unroll
        for (int i = 0; i < OWN_CHANNELS; i++) {
            upper[i] = largest(tile, sums, first, i);
            lower[i] = first + 1 < POOLED_ROWS ? largest(tile, sums, first + 1, i) : 0.0f;
        }
        const int row = first + sums.lane / 4 % 2;
        const int y = tile.pooled.y + row;
        const int x = tile.pooled.x + sums.lane / 8;
        const int pixel = (tile.pooled.image * HONE_HEIGHT + y) * HONE_WIDTH + x;
        const int channel =
            tile.channel_tile * TILE_CHANNELS + (sums.warp * 4 + sums.lane % 4) * POOLED_WIDTH;
        const bool wanted = tile.stores && row < POOLED_ROWS && y < HONE_HEIGHT && (unsigned)x < HONE_WIDTH &&
                            has_channel(channel);
        Residuals<POOLED_WIDTH> residuals;
        if (wanted)
            residuals.load(arguments, pixel, channel);
        store_transposed(arguments, pixel, channel, wanted, upper, lower, residuals);
    }

    DEVICE void store(const Arguments &arguments, const TensorMaps &, const Tile &tile, Sums &sums) {
#pragma unroll
        for (int first = 0; first < OWN_CHANNELS; first += LIST_RUN)
            sums.scale<LIST_RUN>(arguments, tile, first);
        blank_outside(arguments, tile, sums);
#pragma unroll
        for (int first = 0; first < POOLED_ROWS; first += 2)
            store_two_rows(arguments, tile, sums, first);
    }

    DEVICE void close() {
    }
};
