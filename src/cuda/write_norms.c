// The generated part of the normalisation kernels.
#include "cuda/writer.h"

#include "base/number.h"

enum {
    PIXEL_THREADS = 128,
    PIXEL_THREADS_AN_SM = 512,
    MOST_PIXELS = 8,
    HELD_REGISTERS = 48,
    LINE_CHANNELS = 64, // that fill a line of the cache with halves
    FEWEST_PIXELS = 64, // of a block
    CHEAP_SHARES = 64,  // every block adds up all the shares' sums, so more pay only for large images
    LARGE_SHARE = 256,  // pixels
};

static void write_pixel_norm(hone_writer *writer) {
    int lanes = 1;
    while (lanes < 32 && lanes * HONE_CHANNEL_GROUP < writer->step->result.channels)
        lanes *= 2;
    hone_define(writer, "LANES", lanes);

    // Gains and biases are four times the bytes of a pixel, so where there are plenty a thread takes several.
    const hone_expr *pixels = hone_result_pixels(writer);
    const int64_t at_once = (int64_t)writer->device->sm_count * PIXEL_THREADS_AN_SM / lanes;
    const int64_t each = hone_max(1, hone_min(hone_divide_up(pixels->typical, at_once), MOST_PIXELS));
    hone_define(writer, "PER_THREAD", each);
    hone_write_launch(writer, "norm_pixel", PIXEL_THREADS, pixels, PIXEL_THREADS / lanes * each);
}

// An SM's time goes by the pixels that it asks for, more than by their width. So as many blocks as can be
// share the pixels, and slabs are as wide as still leaves a block for each SM.
static void write_whole_norm(hone_writer *writer, int slab) {
    const hone_result *result = &writer->step->result;
    const int sm_count = writer->device->sm_count;
    const int64_t pixels = result->height->typical * result->width->typical;
    if (slab == HONE_CHANNEL_GROUP &&
        hone_count_slabs(result, slab) >= 16) // or it would use half of each sector
        slab *= 2;
    int split = 1;
    while (writer->device->family == &hone_hopper_family && split < HONE_CLUSTER_BLOCKS &&
           pixels >= (int64_t)2 * split * FEWEST_PIXELS &&
           hone_count_slabs(result, (int)hone_max(slab, LINE_CHANNELS)) * split * 2 <= sm_count)
        split *= 2;
    while (slab < LINE_CHANNELS && hone_count_slabs(result, 2 * slab) * split * 8 >= (int64_t)sm_count * 7)
        slab *= 2;
    hone_write_cluster(writer, split);
    hone_write_slabs(writer, "norm_group", (int)hone_min(slab, result->channels), split, HELD_REGISTERS);
}

// Both steps must come to the same slabs and shares.
static void write_norm_step(hone_writer *writer, int slab) {
    const hone_result *result = &writer->step->result;
    const hone_norm *norm = &writer->step->norm;
    slab = (int)hone_min(hone_round_up(LINE_CHANNELS, slab), result->channels);
    const int64_t pixels = result->height->typical * result->width->typical;
    const int64_t useful = hone_min(pixels / FEWEST_PIXELS, hone_max(CHEAP_SHARES, pixels / LARGE_SHARE));
    const int64_t shares =
        hone_min(writer->device->sm_count / hone_max(hone_count_slabs(result, slab), 1), useful);
    hone_define_as(writer, "SUMS", hone_code_buffer(writer, norm->sums));
    hone_write_slabs(writer, norm->only_sums ? "norm_sums" : "norm_summed", slab,
                     (int)hone_max(1, hone_min(shares, HONE_MAX_NORM_SHARES)), HELD_REGISTERS);
}

static hone_status *write_group_norm(hone_writer *writer) {
    const hone_norm *norm = &writer->step->norm;
    const int group_channels = norm->channels / norm->groups;
    const int unit = (int)hone_min(group_channels & -group_channels, HONE_CHANNEL_GROUP);
    const int64_t narrowest_slab =
        hone_min((int64_t)group_channels / unit * HONE_CHANNEL_GROUP, writer->step->result.channels);
    if (narrowest_slab > (int64_t)HONE_SLAB_THREADS * HONE_CHANNEL_GROUP)
        return hone_error(HONE_UNSUPPORTED, "groups of %d channels are too wide to normalise on the GPU",
                          group_channels);
    hone_define(writer, "GROUP_CHANNELS", group_channels);
    hone_define(writer, "UNIT", unit);
    if (norm->sums)
        write_norm_step(writer, (int)narrowest_slab);
    else
        write_whole_norm(writer, (int)narrowest_slab);
    return NULL;
}

hone_status *hone_write_norm(hone_writer *writer) {
    const hone_norm *norm = &writer->step->norm;
    const size_t list_bytes = writer->step->result.channels * sizeof(float);
    hone_write_result(writer);
    hone_write_source(writer, "INPUT", &norm->input);
    hone_define(writer, "REAL_CHANNELS", norm->channels);
    hone_define_as(writer, "EPSILON", hone_code_float(writer, norm->epsilon));
    hone_define_as(writer, "BIAS", hone_code_constants(writer, list_bytes, &writer->kernel->bias_at));
    hone_define_as(writer, "GAIN", hone_code_constants(writer, list_bytes, &writer->kernel->weights_at));
    if (norm->groups > 0)
        return write_group_norm(writer);
    write_pixel_norm(writer);
    return NULL;
}
