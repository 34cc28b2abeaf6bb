// A reduction that makes an image from whole groups of channels, such as a global pool. HONE_LANES threads
// share each group, and neighbouring threads take neighbouring groups.
//
// Generated: Piece0, HONE_LENGTH, HONE_IDENTITY, HONE_COMBINE, and HONE_AT_ONCE, the loads that a thread has
// in flight.
#include "result.cuh"
#include "rows.cuh"

constexpr int COLUMNS = HONE_THREADS / HONE_LANES; // groups in a block
constexpr int OUTPUTS = COLUMNS * GROUP;

extern "C" __global__ void __launch_bounds__(HONE_THREADS)
    reduce_image(const __grid_constant__ Arguments arguments) {
    const unsigned first_group = block_number(arguments) * COLUMNS;
    const unsigned group = first_group + threadIdx.x % COLUMNS;
    const Position at =
        position_of(arguments, min(group / (HONE_CHANNELS / GROUP), pixel_count(arguments) - 1));
    const int first = group % (HONE_CHANNELS / GROUP) * GROUP;
    float values[GROUP];
#pragma unroll
    for (float &value : values)
        value = HONE_IDENTITY;
    wait_for_inputs();

    // Past the end it loads the last again, since a loop over the rest would wait for each load in turn.
    for (Index start = threadIdx.x / COLUMNS; start < HONE_LENGTH; start += HONE_AT_ONCE * HONE_LANES) {
#pragma unroll
        for (int k = 0; k < HONE_AT_ONCE * GROUP; k++) {
            const Index along = start + k / GROUP * HONE_LANES;
            const int i = k % GROUP;
            if (HONE_REAL_CHANNELS == HONE_CHANNELS || Piece0::MAY_OVERRUN ||
                first + i < HONE_REAL_CHANNELS) {
                const float value =
                    Piece0::value(arguments, at.image, at.y, at.x, first, min(along, HONE_LENGTH - 1), i);
                values[i] = HONE_COMBINE(values[i], (along < HONE_LENGTH ? value : HONE_IDENTITY));
            }
        }
    }

    __shared__ Packed<float, GROUP> partials[HONE_THREADS];
    partials[threadIdx.x].set(values);
    combine_rows<HONE_LANES, OUTPUTS>((float *)partials, [](float a, float b) { return HONE_COMBINE(a, b); });
    for (unsigned column = threadIdx.x; column < OUTPUTS; column += HONE_THREADS) {
        float value = ((const float *)partials)[column];
        const int pixel = (first_group + column / GROUP) / (HONE_CHANNELS / GROUP);
        const int channel = (first_group + column / GROUP) % (HONE_CHANNELS / GROUP) * GROUP + column % GROUP;
        value = channel < HONE_REAL_CHANNELS ? value : 0.0f;
        if (pixel < pixel_count(arguments))
            store_values<1>(arguments, pixel, channel, &value);
    }
}
