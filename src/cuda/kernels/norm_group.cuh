// The two passes of group and instance normalisation. A slab holds whole groups. Each group has two sums, of
// the distances from its first element and of their squares, which keeps a large mean from swamping the
// variance.
//
// Generated: HONE_GROUP_CHANNELS, and HONE_UNIT, the most neighbouring channels of a thread that are always
// in one group.
#include "norm.cuh"
#include "slab.cuh"

constexpr int SLAB_GROUPS = (HONE_SLAB_CHANNELS + HONE_GROUP_CHANNELS - 1) / HONE_GROUP_CHANNELS;
constexpr int SLAB_SUMS = 2 * SLAB_GROUPS;
constexpr int IMAGE_SUMS = 2 * HONE_REAL_CHANNELS / HONE_GROUP_CHANNELS;
constexpr int UNITS = GROUP / HONE_UNIT; // of a thread
constexpr int GROUP_UNITS = HONE_GROUP_CHANNELS / HONE_UNIT;

struct Groups : Place {
    float origins[UNITS];
    Affine affine;
    const float *of_units; // the block's sums for each unit of the slab

    DEVICE explicit Groups(const Arguments &arguments) : Place(arguments) {
        affine.load(arguments, min(channel, HONE_CHANNELS - GROUP));
    }

    DEVICE int group_of(int unit) const {
        return (column * UNITS + unit) / GROUP_UNITS;
    }

    DEVICE void find_origins(const Arguments &arguments) {
        const Element *first_pixel =
            (const Element *)HONE_INPUT + image * HONE_HEIGHT * HONE_WIDTH * HONE_INPUT_PITCH;
#pragma unroll
        for (int unit = 0; unit < UNITS; unit++) {
            const int first = slab * HONE_SLAB_CHANNELS + group_of(unit) * HONE_GROUP_CHANNELS;
            origins[unit] = (float)first_pixel[min(first, HONE_CHANNELS - 1)];
        }
    }

    DEVICE void sum(const Arguments &arguments) {
        __shared__ Packed<float, 2 * UNITS> of_threads[HONE_THREADS];
        float own[2 * UNITS] = {};
        each<false>(arguments, [&](int, const Channels &input, const Residuals<GROUP> &) {
#pragma unroll
            for (int i = 0; i < GROUP; i++) {
                const float distance = input.get(i) - origins[i / HONE_UNIT];
                own[i / HONE_UNIT * 2] += distance;
                own[i / HONE_UNIT * 2 + 1] += distance * distance;
            }
        });
        of_threads[threadIdx.x].set(own);
        add_rows<ROWS, COLUMNS * UNITS * 2>(of_threads);
        of_units = (const float *)of_threads;
    }

    // Calls take(copy, index, sum) for each of COPIES copies of the block's SLAB_SUMS.
    template <int COPIES, typename Take> DEVICE void hand_out(Take take) const {
        for (int at = threadIdx.x; at < COPIES * SLAB_SUMS; at += HONE_THREADS) {
            const int index = at % SLAB_SUMS;
            float total = 0;
#pragma unroll 8
            for (int i = 0; i < GROUP_UNITS; i++) {
                const int unit = index / 2 * GROUP_UNITS + i;
                total += unit < COLUMNS * UNITS ? of_units[unit * 2 + index % 2] : 0.0f;
            }
            take(at / SLAB_SUMS, index, total);
        }
    }

    // `total` gives each of the SLAB_SUMS over the whole image.
    template <typename Total> DEVICE void normalise(const Arguments &arguments, Total total) {
        const float share = 1.0f / ((float)HONE_HEIGHT * HONE_WIDTH * HONE_GROUP_CHANNELS);
        float offsets[UNITS]; // of the mean from the origin
        float scales[UNITS];
#pragma unroll
        for (int unit = 0; unit < UNITS; unit++) {
            offsets[unit] = total(2 * group_of(unit)) * share;
            const float variance = total(2 * group_of(unit) + 1) * share - offsets[unit] * offsets[unit];
            scales[unit] = rsqrtf(fmaxf(variance, 0.0f) + HONE_EPSILON);
        }
        each<true>(arguments, [&](int pixel, const Channels &input, const Residuals<GROUP> &residuals) {
            float values[GROUP];
#pragma unroll
            for (int i = 0; i < GROUP; i++) {
                const int unit = i / HONE_UNIT;
                const float normal = (input.get(i) - origins[unit] - offsets[unit]) * scales[unit];
                values[i] = is_counted(channel + i) ? affine.apply(i, normal) : 0.0f;
            }
            finish(arguments, pixel, channel, values, residuals);
        });
    }

#ifdef HONE_SUMS
    // Where one block leaves one of its SLAB_SUMS for the next kernel, or null for a group of pad lanes.
    DEVICE float *kept_sum(const Arguments &arguments, int block, int index) const {
        const int place = slab * SLAB_SUMS + index;
        return place < IMAGE_SUMS ? (float *)HONE_SUMS + (image * HONE_SPLIT + block) * IMAGE_SUMS + place
                                  : nullptr;
    }
#endif
};
