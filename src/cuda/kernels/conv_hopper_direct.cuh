// One way for conv_hopper.cu's result to leave: each thread stores neighbouring channels straight from its
// registers. This takes any epilogue and any stores, and needs no shared memory.

#if !HONE_WEIGHTS_FIRST

// In each run of 32 columns a thread has 8 neighbouring channels; in a last 16, 4; in a last 8, 2.
struct Line {
    static constexpr int COUNT = OWN_PIXELS;
    static constexpr int WIDE_RUNS = HONE_COLUMNS / 32;

    Residuals<8> wide[WIDE_RUNS ? WIDE_RUNS : 1];
    Residuals<4> of_16;
    Residuals<2> of_8;

    // Calls visit(first column, residuals) for each run; the residuals' type says how wide the run is.
    template <typename Visit> DEVICE void each_run(Visit visit) {
#pragma unroll
        for (int run = 0; run < WIDE_RUNS; run++)
            visit(run * 32, wide[run]);
        if (HONE_COLUMNS & 16)
            visit(WIDE_RUNS * 32, of_16);
        if (HONE_COLUMNS & 8)
            visit(HONE_COLUMNS / 16 * 16, of_8);
    }

    template <int WIDTH>
    static DEVICE int channel_of(const Tile &tile, int column, const Residuals<WIDTH> &) {
        return tile.channel_tile * TILE_CHANNELS + column + threadIdx.x % 4 * WIDTH;
    }

    DEVICE void load(const Arguments &arguments, const Tile &tile, const Sums &sums, int line) {
        const int pixel = max(tile.pixel(arguments, sums.index_of(line)), 0);
        each_run([&](int column, auto &run) {
            const int channel = channel_of(tile, column, run);
            run.load(arguments, pixel, has_channel(channel) ? channel : 0);
        });
    }

    template <int WIDTH>
    static DEVICE void store_run(const Arguments &arguments, const Tile &tile, Sums &sums, int line,
                                 int pixel, int column, const Residuals<WIDTH> &residuals) {
        float values[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            values[i] = sums.at(line, column / 4 + i);
        const int channel = channel_of(tile, column, residuals);
        if (has_channel(channel))
            finish(arguments, pixel, channel, values, residuals);
    }

    DEVICE void store(const Arguments &arguments, const Tile &tile, Sums &sums, int line) {
        const int pixel = tile.pixel(arguments, sums.index_of(line));
        if (pixel >= 0)
            each_run(
                [&](int column, auto &run) { store_run(arguments, tile, sums, line, pixel, column, run); });
    }
};

#else

// A warp has 16 channels from each of its products. After a transpose within the warp a thread has WIDTH
// neighbouring channels of one pixel in every eight.
struct Line {
    static constexpr int COUNT = HONE_COLUMNS / 8;
    static constexpr int WIDTH = HONE_REPEATS * 4;

    Residuals<WIDTH> residuals;

    static DEVICE int channel_of(const Tile &tile, const Sums &sums) {
        return tile.channel_tile * TILE_CHANNELS + (sums.warp * 4 + sums.lane % 4) * WIDTH;
    }

    DEVICE void load(const Arguments &arguments, const Tile &tile, const Sums &sums, int line) {
        const int pixel = max(tile.pixel(arguments, line * 8 + sums.lane / 4), 0);
        const int channel = channel_of(tile, sums);
        residuals.load(arguments, pixel, has_channel(channel) ? channel : 0);
    }

    DEVICE void store(const Arguments &arguments, const Tile &tile, Sums &sums, int line) {
        const int pixel = tile.pixel(arguments, line * 8 + sums.lane / 4);
        const int channel = channel_of(tile, sums);
        const bool wanted = pixel >= 0 && has_channel(channel);
        float even[OWN_CHANNELS];
        float odd[OWN_CHANNELS];
#pragma unroll
        for (int i = 0; i < OWN_CHANNELS; i++) {
            even[i] = sums.at(line * 2, i);
            odd[i] = sums.at(line * 2 + 1, i);
        }
        store_transposed(arguments, pixel, channel, wanted, even, odd, residuals);
    }
};

#endif

// Residuals are loaded in batches, the first of them before the products so that its latency is hidden.
struct Exit {
    static constexpr int BATCH = HONE_RESIDUAL_LINES;
    Line lines[BATCH];

    DEVICE Exit(const TensorMaps &, unsigned, int) {
    }

    DEVICE void prepare(const Arguments &arguments, const TensorMaps &, const Tile &tile, const Sums &sums) {
#pragma unroll
        for (int i = 0; i < BATCH && HONE_EARLY_RESIDUALS; i++)
            lines[i].load(arguments, tile, sums, i);
    }

    DEVICE void store(const Arguments &arguments, const TensorMaps &, const Tile &tile, Sums &sums) {
#pragma unroll
        for (int first = 0; first < OWN_CHANNELS; first += LIST_RUN)
            sums.scale<LIST_RUN>(arguments, tile, first);
#pragma unroll
        for (int first = 0; first < Line::COUNT; first += BATCH) {
#pragma unroll
            for (int i = 0; i < BATCH && first + i < Line::COUNT && (first > 0 || !HONE_EARLY_RESIDUALS); i++)
                lines[i].load(arguments, tile, sums, first + i);
#pragma unroll
            for (int i = 0; i < BATCH && first + i < Line::COUNT; i++)
                lines[i].store(arguments, tile, sums, first + i);
        }
    }

    DEVICE void close() {
    }
};
