// How every kernel that makes an image ends: a few neighbouring channels of one pixel go through the epilogue
// and on to each place where the result is wanted. Pixels are counted through rows and images.
//
// Generated: Element, epilogue(), is_real_channel(), HONE_CHANNELS, HONE_BATCH, HONE_HEIGHT, HONE_WIDTH,
// HONE_CLEAR_PADDING, and the lists HONE_STORES, HONE_IMAGE_OPERANDS and HONE_CHANNEL_OPERANDS.

template <int WIDTH, int REPEAT_Y, int REPEAT_X, typename Type>
DEVICE void store_repeated(Type *target, int pitch, unsigned width, unsigned pixel,
                           const Packed<Type, WIDTH> &packed) {
    if (REPEAT_Y * REPEAT_X > 1)
        pixel = (pixel / width * REPEAT_Y * width + pixel % width) * REPEAT_X;
#pragma unroll
    for (int y = 0; y < REPEAT_Y; y++) {
#pragma unroll
        for (int x = 0; x < REPEAT_X; x++)
            *(Packed<Type, WIDTH> *)(target + (pixel + y * width * REPEAT_X + x) * pitch) = packed;
    }
}

template <typename Type, int WIDTH, typename AnyGrid>
DEVICE Packed<Type, WIDTH> encoded(const AnyGrid &grid, int channel, const float *values) {
    float codes[WIDTH];
    grid.template encode<WIDTH>(channel, values, codes);
    Packed<Type, WIDTH> packed;
    packed.set(codes);
    return packed;
}

// The pixel must exist and the channel be below HONE_CHANNELS.
template <int WIDTH>
DEVICE void store_values(const Arguments &arguments, int pixel, int channel, const float *values) {
#define STORE(target, pitch, first, count, repeat_y, repeat_x, Type, grid)                                   \
    if (count == HONE_CHANNELS || (unsigned)(channel - first) < count)                                       \
        store_repeated<WIDTH, repeat_y, repeat_x>((Type *)target + (channel - first), pitch, HONE_WIDTH,     \
                                                  pixel,                                                     \
                                                  encoded<Type, WIDTH>(grid, channel - first, values));
    HONE_STORES(STORE)
#undef STORE
}

#if !HONE_CODED_STORES
template <int WIDTH>
DEVICE void store_result(const Arguments &arguments, int pixel, int channel,
                         const Packed<Element, WIDTH> &packed) {
#define STORE(target, pitch, first, count, repeat_y, repeat_x, Type, grid)                                   \
    if (count == HONE_CHANNELS || (unsigned)(channel - first) < count)                                       \
        store_repeated<WIDTH, repeat_y, repeat_x>((Type *)target + (channel - first), pitch, HONE_WIDTH,     \
                                                  pixel, packed);
    HONE_STORES(STORE)
#undef STORE
}
#endif

// Residuals are loaded apart from their use, so that a kernel can have many in flight.
template <int WIDTH> struct Residuals {
#define DECLARE(slot, source, pitch, Type, grid) Packed<Type, WIDTH> image##slot;
    HONE_IMAGE_OPERANDS(DECLARE)
#undef DECLARE

    DEVICE void load(const Arguments &arguments, int pixel, int channel) {
#define LOAD(slot, source, pitch, Type, grid)                                                                \
    image##slot = load_packed<WIDTH>((const Type *)source + pixel * pitch + channel);
        HONE_IMAGE_OPERANDS(LOAD)
#undef LOAD
    }
};

template <int WIDTH>
DEVICE void finish(const Arguments &arguments, int pixel, int channel, const float *sums,
                   const Residuals<WIDTH> &residuals) {
    float values[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        float operands[1 + HONE_OPERANDS] = {sums[i]};
#define FROM_IMAGE(slot, source, pitch, Type, grid)                                                          \
    operands[slot] = grid.template decode<WIDTH>(channel, i, residuals.image##slot.get(i));
#define FROM_LIST(slot, source) operands[slot] = __ldg((const float *)source + channel + i);
        HONE_IMAGE_OPERANDS(FROM_IMAGE)
        HONE_CHANNEL_OPERANDS(FROM_LIST)
#undef FROM_IMAGE
#undef FROM_LIST
        values[i] = !HONE_CLEAR_PADDING || is_real_channel(channel + i) ? epilogue(operands) : 0.0f;
    }
    store_values<WIDTH>(arguments, pixel, channel, values);
}

struct Position {
    int image;
    int y;
    int x;
};

DEVICE int pixel_count(const Arguments &arguments) {
    return HONE_BATCH * HONE_HEIGHT * HONE_WIDTH;
}

DEVICE Position position_of(const Arguments &arguments, unsigned pixel) {
    const unsigned row = pixel / HONE_WIDTH;
    return {(int)(row / HONE_HEIGHT), (int)(row % HONE_HEIGHT), (int)(pixel % HONE_WIDTH)};
}

#ifdef HONE_MULTIPLIERS
DEVICE int border_class_along(int first, int size, int kernel, int dilation, int most_before,
                              int most_after) {
    const int past = first + (kernel - 1) * dilation + 1 - size;
    const int before = min((max(-first, 0) + dilation - 1) / dilation, most_before);
    return before * (most_after + 1) + min((max(past, 0) + dilation - 1) / dilation, most_after);
}

// Which taps of a convolution over codes fall outside its input, as plan.h counts that.
DEVICE int border_class(const Arguments &arguments, const Position &at) {
    if (HONE_BORDER_CLASSES == 1)
        return 0;
    const int down = border_class_along(at.y * HONE_STRIDE_Y - HONE_PAD_Y, HONE_INPUT_HEIGHT, HONE_KERNEL_Y,
                                        HONE_DILATION_Y, HONE_CUT_BEFORE_Y, HONE_CUT_AFTER_Y);
    const int across = border_class_along(at.x * HONE_STRIDE_X - HONE_PAD_X, HONE_INPUT_WIDTH, HONE_KERNEL_X,
                                          HONE_DILATION_X, HONE_CUT_BEFORE_X, HONE_CUT_AFTER_X);
    return down * (HONE_CUT_BEFORE_X + 1) * (HONE_CUT_AFTER_X + 1) + across;
}

// Turns sums of products of codes into the convolution's result.
template <int WIDTH> DEVICE void scale_sums(const Arguments &arguments, int pixel, int channel, float *sums) {
    const PerChannel multipliers = {(const float *)HONE_MULTIPLIERS};
    const PerChannel bias = {(const float *)HONE_BIAS +
                             border_class(arguments, position_of(arguments, pixel)) * HONE_BIAS_STRIDE};
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        sums[i] = fmaf(sums[i], multipliers.at<WIDTH>(channel, i), bias.at<WIDTH>(channel, i));
}
#endif
