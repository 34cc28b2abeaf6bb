// A thread's sums in conv_hopper.cu: which pixels and channels they are, and how they get their bias.
//
// The tensor cores give a thread two neighbouring columns out of every eight, in rows `lane / 4` and 8 more.
// hopper_weights.c permutes the channels to suit the way in which the result leaves.

constexpr int OWN_ROWS = HONE_REPEATS * 2;
constexpr int OWN_COLUMNS = HONE_COLUMNS / 4;
constexpr int OWN_PIXELS = HONE_WEIGHTS_FIRST ? OWN_COLUMNS : OWN_ROWS;
constexpr int OWN_CHANNELS = HONE_WEIGHTS_FIRST ? OWN_ROWS : OWN_COLUMNS;

// Lists hold a float for each of a tile's channels, in runs that a thread loads at once, whatever the
// permutation: [channel tile][list][run][thread's seat][channel of the run].
constexpr int LIST_RUN = OWN_CHANNELS % 4 == 0 ? 4 : 2;
constexpr int SEATS = TILE_CHANNELS / OWN_CHANNELS;

typedef Sum Products[HONE_REPEATS][SUMS];

DEVICE void hold_all(Products &products) {
#pragma unroll
    for (auto &values : products)
        hold(values);
}

struct Sums {
    float values[HONE_REPEATS][SUMS];
#if HONE_INPUT_CODED
    Products products = {};
#endif
    int warp; // in its team
    int lane = threadIdx.x % 32;
    const float *lists;

    DEVICE Sums(const Arguments &arguments, const Tile &tile, int team_warp)
        : warp(team_warp), lists((const float *)((const char *)HONE_WEIGHTS + ALL_WEIGHT_BYTES) +
                                 tile.channel_tile * HONE_LIST_COUNT * TILE_CHANNELS) {
    }

    template <typename Number>
    static DEVICE Number &of(Number (&sums)[HONE_REPEATS][SUMS], int pixel, int channel) {
        const int row = HONE_WEIGHTS_FIRST ? channel : pixel;
        const int column = HONE_WEIGHTS_FIRST ? pixel : channel;
        return sums[row / 2][column / 2 * 4 + row % 2 * 2 + column % 2];
    }

    DEVICE float &at(int pixel, int channel) {
        return of(values, pixel, channel);
    }

    // Of operand A, in the tile, for one of the warp's products.
    DEVICE int first_row(int repeat) const {
        return (warp / 4 * HONE_REPEATS + repeat) * 64 + warp % 4 * 16;
    }

    // Where one of the thread's pixels is in its operand.
    DEVICE int index_of(int pixel) const {
        return HONE_WEIGHTS_FIRST ? pixel / 2 * 8 + lane % 4 * 2 + pixel % 2
                                  : first_row(pixel / 2) + pixel % 2 * 8 + lane / 4;
    }

    // A list's numbers for the thread's channels from `first` on.
    template <int COUNT> DEVICE Packed<float, COUNT> listed(int list, int first) const {
        const int seat = HONE_WEIGHTS_FIRST ? warp * 8 + lane / 4 : lane % 4;
        return load_packed<COUNT>(lists + list * TILE_CHANNELS +
                                  (first / LIST_RUN * SEATS + seat) * LIST_RUN + first % LIST_RUN);
    }

    // For the lists that are read after the products.
    DEVICE void prefetch_lists() const {
        constexpr int FLOATS = (HONE_BIAS_LIST + HONE_INPUT_CODED) * TILE_CHANNELS;
        if ((warp * 32 + lane) * 32 < FLOATS)
            prefetch_to_l1(lists + (warp * 32 + lane) * 32);
    }

    // Products of floats are added to the bias. Those of codes start from zero, and are scaled afterwards.
    DEVICE Products &start(bool with_bias) {
#if HONE_INPUT_CODED
        return products;
#else
#pragma unroll
        for (int first = 0; first < OWN_CHANNELS; first += LIST_RUN) {
            const auto bias = with_bias ? listed<LIST_RUN>(HONE_BIAS_LIST, first) : Packed<float, LIST_RUN>{};
#pragma unroll
            for (int i = 0; i < OWN_PIXELS * LIST_RUN; i++)
                at(i / LIST_RUN, first + i % LIST_RUN) = bias.get(i % LIST_RUN);
        }
        return values;
#endif
    }

    // Makes the values of COUNT of the thread's channels ready.
    template <int COUNT> DEVICE void scale(const Arguments &arguments, const Tile &tile, int first) {
#if HONE_INPUT_CODED
        const auto multiplier = listed<COUNT>(HONE_MULTIPLIER_LIST, first);
        auto bias = listed<COUNT>(HONE_BIAS_LIST, first);
#pragma unroll
        for (int pixel = 0; pixel < OWN_PIXELS; pixel++) {
            if (HONE_BORDER_CLASSES > 1) {
                const int border = border_class(arguments, tile.position(arguments, index_of(pixel)));
                bias = listed<COUNT>(HONE_BIAS_LIST + border, first);
            }
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                float &value = at(pixel, first + i);
                value = fmaf((float)of(products, pixel, first + i), multiplier.get(i), bias.get(i));

                // Or else the compiler puts this off, and keeps every channel's numbers until then.
                if (!HONE_WEIGHTS_FIRST && !HONE_STAGING_BYTES)
                    asm volatile("" : "+f"(value));
            }
        }
#endif
    }
};

// With the weights first. A thread gives its channels' values for two of eight pixels, and after a transpose
// within the warp has WIDTH neighbouring channels of pixel `lane / 4`. The whole warp must call it.
template <int WIDTH>
DEVICE void store_transposed(const Arguments &arguments, int pixel, int channel, bool wanted,
                             const float *even, const float *odd, const Residuals<WIDTH> &residuals) {
#if HONE_16_BITS && !HONE_CODED_STORES && HONE_OPERANDS == 0 && !HONE_CLEAR_PADDING
    // This epilogue does not care where a value is, so it can come first and halve what is transposed.
    Packed<Element, WIDTH> packed;
#pragma unroll
    for (int pair = 0; pair < WIDTH / 2; pair++) {
        packed.pairs[pair] = transpose_pairs(Element::pack(epilogue(even + pair), epilogue(odd + pair)));
    }
    if (wanted)
        store_result(arguments, pixel, channel, packed);
#else
    float values[WIDTH];
#pragma unroll
    for (int pair = 0; pair < WIDTH / 2; pair++) {
        const unsigned first = __float_as_uint(even[pair]);
        const unsigned second = __float_as_uint(odd[pair]);
        const unsigned lows = transpose_pairs(__byte_perm(first, second, 0x5410));
        const unsigned highs = transpose_pairs(__byte_perm(first, second, 0x7632));
        values[pair * 2] = __uint_as_float(__byte_perm(lows, highs, 0x5410));
        values[pair * 2 + 1] = __uint_as_float(__byte_perm(lows, highs, 0x7632));
    }
    if (wanted)
        finish(arguments, pixel, channel, values, residuals);
#endif
}
