// How blocks share an image that they first sum and then go through again. A slab is a run of channels, and
// HONE_SPLIT blocks take turns at its pixels.
//
// Generated: HONE_SLAB_CHANNELS, HONE_SPLIT, and HONE_HELD, the pixels that a thread keeps in registers
// between the passes, or 0 if it has too many and reads them again.
#include "rows.cuh"

constexpr int SLABS = (HONE_CHANNELS + HONE_SLAB_CHANNELS - 1) / HONE_SLAB_CHANNELS;
constexpr int COLUMNS = HONE_SLAB_CHANNELS / GROUP; // threads across a pixel
constexpr int ROWS = HONE_THREADS / COLUMNS;        // pixels at once
constexpr int BATCH = HONE_HELD ? HONE_HELD : 4;    // loads in flight

struct Place {
    int rank; // among the slab's blocks
    int slab;
    int image;
    int row = threadIdx.x / COLUMNS;
    int column = threadIdx.x % COLUMNS;
    int channel;
    Channels inputs[BATCH];
    Residuals<GROUP> residuals[BATCH];

    DEVICE explicit Place(const Arguments &arguments) {
        const unsigned block = block_number(arguments);
        rank = block % HONE_SPLIT;
        slab = block / HONE_SPLIT % SLABS;
        image = block / HONE_SPLIT / SLABS;
        channel = slab * HONE_SLAB_CHANNELS + column * GROUP;
    }

    // Calls visit(pixel, input, residuals) for each of this thread's pixels. Only the second pass has
    // residuals.
    template <bool SECOND, typename Visit> DEVICE void each(const Arguments &arguments, Visit visit) {
        constexpr int STEP = ROWS * HONE_SPLIT;
        const int end = (image + 1) * HONE_HEIGHT * HONE_WIDTH;
        if (row >= ROWS || channel >= HONE_CHANNELS)
            return;
        int first = image * HONE_HEIGHT * HONE_WIDTH + rank * ROWS + row;
        do {
#pragma unroll
            for (int i = 0; i < BATCH && !(HONE_HELD && SECOND); i++)
                inputs[i] = load_channels(arguments, min(first + i * STEP, end - 1), channel);
#pragma unroll
            for (int i = 0; i < BATCH && (HONE_HELD ? !SECOND : SECOND); i++)
                residuals[i].load(arguments, min(first + i * STEP, end - 1), channel);
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                if (first + i * STEP < end)
                    visit(first + i * STEP, inputs[i], residuals[i]);
            }
            first += BATCH * STEP;
        } while (!HONE_HELD && first < end);
    }
};
